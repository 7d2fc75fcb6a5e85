"""Where every call from C arrives. No exception gets past it, and one thread is inside at a time."""

import atexit
import ctypes
import dataclasses
import functools
import struct
import traceback
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from ascend_sim.backends.cann.abi import SIMULATOR_MARKER, Prototype, SimulatorStatus
from ascend_sim.core.callsite import call_site, describe
from ascend_sim.core.errors import AclError, NotModelledError, SanitizerError, SanitizerWarning
from ascend_sim.core.findings import Finding
from ascend_sim.frontends.capi import abi, callers, executors, runtime  # noqa: F401  (they fill EXPORTS)
from ascend_sim.frontends.capi.aclnn.functions import catalogued
from ascend_sim.frontends.capi.following import follow_framework, frameworks_object, own_stream
from ascend_sim.frontends.capi.host import unpack_at, write_word
from ascend_sim.frontends.capi.session import ToolkitDevice, fail_the_run, say
from ascend_sim.frontends.capi.state import EXPORTS, LOCK, State
from ascend_sim.frontends.capi.tensor_table import TensorTable
from ascend_sim.frontends.capi.unmodelled import refusal_of
from ascend_sim.frontends.coexistence import coexistence
from ascend_sim.planning.registry import known_operator

_EXIT = Prototype("exit", "aclError", (), ())
_PROTOTYPES = (
    abi.RUNTIME | abi.BASE | abi.MORE_BASE | abi.ASCEND_C | {each.name: each for each in (SIMULATOR_MARKER, _EXIT)}
)
#: The slots before the arguments: result, return address and thread.
_HEADER = struct.Struct("QQQ")
_HEADER_BYTES, _WORD_MASK = _HEADER.size, (1 << 64) - 1
#: What the sanitizer advises in Python's terms, in C's.
_FIXES = {
    "call free()": "call aclrtFree or aclrtFreeHost before aclrtResetDevice",
    "npu.malloc(plan.workspace_size)": "as many bytes from aclrtMalloc as phase 1 asked for, and that size",
    ", or just drop the buffer, which releases it in stream order": "; aclrtFree does not wait",
    "empty and malloc leave": "aclrtMalloc leaves",
}
_REMEMBERED_MESSAGES = 1000


class _Export(NamedTuple):
    function: Callable[..., int | None]
    arguments: struct.Struct
    returns_status: bool


def _name_in(key: bytes) -> str:
    return key.decode().partition("(")[0]


@functools.cache
def _export(key: bytes) -> _Export:
    name = _name_in(key)
    prototype, function = _PROTOTYPES.get(name), EXPORTS.get(abi.OLDER_SPELLINGS.get(name, name))
    if operator := known_operator(name.removesuffix("GetWorkspaceSize")):
        first, second = abi.prototypes_of(operator)
        is_first = name == first.name
        prototype, function = (first, executors.planner(operator)) if is_first else (second, executors.launch)
    elif prototype is None:
        prototype, function = catalogued(name)
    else:
        function = function or refusal_of(name)
    if prototype is None or function is None or abi.call_key(prototype) != key.decode():
        raise ValueError(f"ascend-sim no longer has {key.decode()}; run `ascend-sim sdk` again")
    layout = struct.Struct("".join(map(abi.slot_kind, prototype.types)))
    return _Export(function, layout, prototype.returns in ("aclError", "aclnnStatus"))


class Boundary:
    def __init__(self, *, embedded: bool) -> None:
        self.state = State()
        self._embedded = embedded
        coexistence.stream_of_c = lambda handle: own_stream(self.state, handle)
        self.state.handles.foreign = functools.partial(frameworks_object, self.state)
        self._said: set[str] = set()
        #: Whether the program must not exit with status 0.
        self._failed = False

    def serve(self, key: bytes, slots: int) -> bool:
        _, caller, thread = unpack_at(slots, _HEADER)
        with LOCK:
            self.state.enter(thread)
            frame = caller and callers.frame_at(caller)
            result = frame(self._call, key, slots) if frame else self._call(key, slots, False)
            write_word(slots, result & _WORD_MASK)
            return self._failed

    def at_exit(self) -> None:
        header = ctypes.create_string_buffer(_HEADER_BYTES)
        self.serve(abi.call_key(_EXIT).encode(), ctypes.addressof(header))

    def _call(self, key: bytes, slots: int, from_c: bool) -> int:
        state, returns_status, raised = self.state, True, None
        try:
            function, layout, returns_status = _export(key)
            arguments = unpack_at(slots + _HEADER_BYTES, layout)
            if coexistence.framework:
                follow_framework(state)
            result = function(state, *arguments) or 0
        except BaseException as error:
            raised = error.finding if isinstance(error, SanitizerError) else None
            status, message = _explain(_name_in(key), error)
            state.thread.last_status = status
            state.thread.messages.append(f"{_text_code(status)}: {message}")
            self._failed |= status in (SimulatorStatus.SANITIZER, SimulatorStatus.FAILURE)
            if isinstance(error, NotModelledError) or key == b"exit()":
                fail_the_run(error)
            # Python callers raise the refusals themselves.
            if from_c or raised or not isinstance(error, AclError | NotModelledError) or key == b"exit()":
                self._say_once(message)
            result = status if returns_status else 0
        while state.closed_sessions:
            self._show_findings(state.closed_sessions.pop(0), raised)
        for session in state.sessions.values():
            if session.findings_shown < len(session.simulator.reporter.findings):
                self._show_findings(session, raised)
        return result

    def _show_findings(self, session: ToolkitDevice, shown: Finding | None) -> None:
        """As soon as they are found: the program may never reach the synchronise that would return an error."""
        findings = session.simulator.reporter.findings
        for finding in findings[session.findings_shown :]:
            self._failed |= finding.severity == "error"
            if finding is not shown and (self._embedded or finding.severity == "error"):  # else Python has warned
                self._say_once(_in_c_terms(finding))
        session.findings_shown = len(findings)

    def _say_once(self, message: str) -> None:
        if message not in self._said:
            if len(self._said) >= _REMEMBERED_MESSAGES:
                self._said.clear()
            self._said.add(message)
            say(message)


def _explain(name: str, error: BaseException) -> tuple[int, str]:
    if isinstance(error, AclError):
        error.operator, error.location = error.operator or name, describe(call_site())
        return error.status, callers.tidy(str(error))
    if isinstance(error, SanitizerError):
        notes = [note for note in getattr(error, "__notes__", ()) if "npu.findings" not in note]
        return SimulatorStatus.SANITIZER, "\n  ".join([_in_c_terms(error.finding), *notes])
    if isinstance(error, NotModelledError):
        return SimulatorStatus.NOT_MODELLED, f"{name}: not modelled: {error}"
    if isinstance(error, KeyboardInterrupt):
        return SimulatorStatus.INTERRUPTED, f"{name} was interrupted"
    if isinstance(error, ValueError | OSError):
        return SimulatorStatus.FAILURE, f"{name}: {error}"
    return SimulatorStatus.FAILURE, f"{name} failed in the simulator:\n{''.join(traceback.format_exception(error))}"


def _in_c_terms(finding: Finding) -> str:
    fix = finding.fix
    for python, c in _FIXES.items():
        fix = fix.replace(python, c)
    return callers.tidy(f"sanitizer {finding.severity}, {dataclasses.replace(finding, fix=fix)}")


def _text_code(status: int) -> str:
    """The code that starts the vendor's messages for aclnn statuses, which programs match on."""
    if status // 1000 % 100 == 61:
        return {1: "EZ1001", 3: "EZ9903"}.get(status // 100_000, "EZ9999")
    return "ascend-sim"


#: The process's one simulated toolkit, and its entry as C sees it.
attached: list[tuple[Boundary, Any]] = []


def attach(slot: int, *, embedded: bool, tensor_table: int = 0) -> None:
    """Called by the core library, which gives the address of its function pointer. Older ones have no table."""
    if not attached:
        boundary = Boundary(embedded=embedded)
        attached.append((boundary, ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_void_p)(boundary.serve)))
        if embedded and tensor_table:  # beside a framework, each call must first follow that
            boundary.state.handles.kept_in_c = TensorTable(tensor_table)
        if embedded:
            warnings.simplefilter("ignore", SanitizerWarning)
        else:
            atexit.register(boundary.at_exit)
    ctypes.c_void_p.from_address(slot).value = ctypes.cast(attached[0][1], ctypes.c_void_p).value
