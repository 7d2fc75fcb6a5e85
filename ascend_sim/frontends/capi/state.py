"""What the simulated toolkit remembers between calls: handles, threads, and its own simulated devices."""

from __future__ import annotations

import ctypes
import os
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from ascend_sim.core.errors import AclError
from ascend_sim.frontends.capi.abi import ACL
from ascend_sim.frontends.capi.session import AclContext, AclStream, ToolkitDevice

Function = TypeVar("Function", bound=Callable[..., Any])
Part = TypeVar("Part")

#: The Python function behind each exported name. It takes the State, then the C arguments as numbers.
EXPORTS: dict[str, Callable[..., int | None]] = {}
#: Held by the thread that is inside a call.
LOCK = threading.RLock()
#: Handles are never used twice, and lie where no program's memory does.
FIRST_HANDLE, HANDLE_STEP = 0x0A5C_0000_0000, 16
#: The kinds of handle that end with their device.
_OF_A_DEVICE = (
    *("aclrtContext", "aclrtStream", "aclrtEvent", "aclrtNotify", "aclrtDrvMemHandle"),
    *("aclmdlRI", "aclrtTaskGrp", "aclrtLabel", "aclmdlRICondHandle"),
)


def exports(*names: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        EXPORTS.update(dict.fromkeys(names, function))
        return function

    return register


class KeptTensors(Protocol):
    """The tensors whose handles the C library has given by itself."""

    def find(self, handle: int) -> Any: ...
    def has_given(self, handle: int) -> bool: ...
    def release(self, handle: int) -> None: ...


class Handles:
    """The objects that C holds, each of a kind such as aclTensor."""

    def __init__(self) -> None:
        self.live: dict[int, tuple[str, Any]] = {}
        self._next = FIRST_HANDLE
        #: Gives the object of a kind behind a handle that someone else made, or None.
        self.foreign: Callable[[str, int], Any] = lambda *_: None
        self.kept_in_c: KeptTensors | None = None

    def add(self, kind: str, thing: Any) -> int:
        self._next += HANDLE_STEP
        self.live[self._next] = kind, thing
        return self._next

    def get(self, kind: str, handle: int, status: int, null_status: int | None = None) -> Any:
        found = self.live.get(handle)
        if not found and self.kept_in_c and (tensor := self.kept_in_c.find(handle)):
            found = "aclTensor", tensor
        if found and found[0] == kind:
            return found[1]
        if not handle:
            raise AclError(null_status or status, f"the {kind} is null")
        if not found and (foreign := self.foreign(kind, handle)):
            return foreign
        if found:
            raise AclError(status, f"{handle:#x} is an {found[0]}, not an {kind}")
        if FIRST_HANDLE < handle <= self._next or (self.kept_in_c and self.kept_in_c.has_given(handle)):
            how = "been launched, which destroys it unless it is repeatable, or " if kind == "aclOpExecutor" else ""
            raise AclError(status, f"the {kind} {handle:#x} has already {how}been destroyed")
        raise AclError(status, f"{handle:#x} is not an {kind} that this library made")

    def remove(self, handle: int) -> None:
        if not self.live.pop(handle, None) and self.kept_in_c:
            self.kept_in_c.release(handle)

    def of(self, session: ToolkitDevice, *kinds: str) -> list[int]:
        return [handle for handle, (kind, thing) in self.live.items() if kind in kinds and thing.session is session]


@dataclass
class Thread:
    context: int = 0
    native_id: int = field(default_factory=threading.get_native_id)
    #: Inside a call, for something that only another thread can do.
    is_waiting: bool = False
    last_stream: AclStream | None = None
    #: The stream whose limits on cores it has taken.
    limiting_stream: AclStream | None = None
    last_status: int = 0
    capture_mode: int = ACL["ACL_MODEL_RI_CAPTURE_MODE_GLOBAL"]
    messages: deque[str] = field(default_factory=lambda: deque(maxlen=32))
    #: The text that aclGetRecentErrMsg last pointed to.
    shown: ctypes.Array[ctypes.c_char] | None = None


class State:
    def __init__(self) -> None:
        self.handles = Handles()
        self.thread = Thread()  #: the one that is calling
        self.initialized = False
        self.finalized = False
        #: What aclrtSetDeviceSatMode has chosen, for every device of the process.
        self.overflow_mode: str | None = None
        #: The open devices, by index.
        self.sessions: dict[int, ToolkitDevice] = {}
        #: Those that the current call closed, whose findings are still to be shown.
        self.closed_sessions: list[ToolkitDevice] = []
        self._threads: dict[int, Thread] = {}
        #: pyACL and a C library give one Python thread different numbers.
        self._in_python = threading.local()
        self._texts: dict[str, ctypes.Array[ctypes.c_char]] = {}
        self._parts: dict[Any, Any] = {}
        self._ids: Counter[str] = Counter()

    def part(self, make: Callable[[], Part]) -> Part:
        """The one `make()` of this process, for what a group of functions remembers."""
        if make not in self._parts:
            self._parts[make] = make()
        part: Part = self._parts[make]
        return part

    def new_id(self, kind: str) -> int:
        """They count from 0."""
        self._ids[kind] += 1
        return self._ids[kind] - 1

    def enter(self, thread: int) -> None:
        if thread not in self._threads:
            self._threads[thread] = vars(self._in_python).setdefault("thread", Thread())
        self.thread = self._threads[thread]

    @property
    def threads(self) -> Iterable[Thread]:
        return self._threads.values()

    def lasting_text(self, text: str) -> int:
        return ctypes.addressof(self._texts.setdefault(text, ctypes.create_string_buffer(os.fsencode(text))))

    @property
    def context(self) -> AclContext:
        found = self.handles.live.get(self.thread.context)
        if found is None:
            raise AclError(ACL["ACL_ERROR_RT_CONTEXT_NULL"], "this thread has no device; call aclrtSetDevice first")
        context: AclContext = found[1]
        return context

    @property
    def session(self) -> ToolkitDevice:
        """The device, for a thread that has a context."""
        return self.context.session

    @property
    def open_session(self) -> ToolkitDevice | None:
        """The thread's device or, if it has none, any that is open."""
        if found := self.handles.live.get(self.thread.context):
            session: ToolkitDevice = found[1].session
            return session
        return next(iter(self.sessions.values()), None)

    def holder_of(self, address: int) -> ToolkitDevice:
        """The device that allocated the memory there, or else the thread's. Devices share one range of addresses."""
        own = self.session
        others = (session for session in self.sessions.values() if session is not own)
        return next((session for session in others if session.addresses.find(address) is not None), own)

    def close_session(self, session: ToolkitDevice) -> None:
        try:
            session.finish_work()  # while the threads that run its callbacks can still find it
        finally:
            self._remove(session)

    def _remove(self, session: ToolkitDevice) -> None:
        del self.sessions[session.index]
        self.closed_sessions.append(session)
        for handle in self.handles.of(session, *_OF_A_DEVICE):
            del self.handles.live[handle]
        if heir := next(iter(self.sessions.values()), None):
            session.addresses.leave_pinned_to(heir.addresses)
        session.close()
