"""The program's functions that run when a stream reaches them, on a thread of the program's or on one of ours."""

import ctypes
import math
import threading
import time
from collections import defaultdict
from dataclasses import dataclass

from ascend_sim.backends.simulator.gates import Passage
from ascend_sim.core.errors import AclError, Status
from ascend_sim.frontends.capi.abi import ACL
from ascend_sim.frontends.capi.runtime.streams import owned_stream, stream_of
from ascend_sim.frontends.capi.session import AclContext, AclStream, ToolkitDevice
from ascend_sim.frontends.capi.state import LOCK, State, exports
from ascend_sim.frontends.capi.turns import Turns, pause, queue_gate, stepping_aside
from ascend_sim.runtime.internals import state_of

_STREAM_SUBSCRIBE, _THREAD_SUBSCRIBE = ACL["ACL_ERROR_RT_STREAM_SUBSCRIBE"], ACL["ACL_ERROR_RT_THREAD_SUBSCRIBE"]
_IDLE_SECONDS = 0.005
#: A callback whose turn has come runs after this long, even if the host neither waits nor rests.
_OVERDUE_SECONDS = 1.0


@dataclass(eq=False)
class _Callback:
    function: int
    argument: int
    passage: Passage
    session: ToolkitDevice
    due_since: float | None = None


class _Queues(defaultdict[int | AclContext, list[_Callback]]):
    """By the thread that runs them: a subscribed one, or the one that a context has for host functions."""

    def __init__(self) -> None:
        super().__init__(list)


def _is_due(turns: Turns, callback: _Callback) -> bool:
    """Not before the host waits, if that can be helped: so a race with the host is found whatever the real timing."""
    if not callback.passage.is_reached:
        return False
    callback.due_since = callback.due_since or time.monotonic()
    is_overdue = time.monotonic() - callback.due_since > _OVERDUE_SECONDS
    return bool(turns.waiting_threads or turns.is_host_resting or is_overdue or callback.passage.is_known_to_host)


def _run_next(state: State, queue: list[_Callback]) -> bool:
    turns = state.part(Turns)
    for orphan in [each for each in queue if each.session not in state.sessions.values()]:
        queue.remove(orphan)
        turns.callbacks.discard(orphan.passage)
    callback = next((each for each in queue if _is_due(turns, each)), None)
    if callback is None:
        return False
    passage, device = callback.passage, state_of(callback.session.npu)
    try:
        with device.lock:
            callback.session.simulator.apply_effects()
            passage.tell_host()
        if not passage.is_cancelled:
            with stepping_aside(state):
                ctypes.CFUNCTYPE(None, ctypes.c_void_p)(callback.function)(callback.argument)
    finally:
        queue.remove(callback)
        turns.callbacks.discard(passage)
        with device.lock:
            passage.open()
    return True


def _serve_host_functions(state: State, queue: list[_Callback]) -> None:
    with LOCK:
        while queue:
            if not _run_next(state, queue):
                pause(state)


def _launch(state: State, name: str, stream: int, function: int, argument: int, *, holds: bool) -> None:
    owned = owned_stream(state, stream)
    server = owned.context if owned.subscriber is None else owned.subscriber

    def watch(passage: Passage) -> None:
        queue = state.part(_Queues)[server]
        queue.append(_Callback(function, argument, passage, owned.session))
        state.part(Turns).callbacks.add(passage)
        if server is owned.context and len(queue) == 1:
            threading.Thread(target=_serve_host_functions, args=(state, queue), name=name, daemon=True).start()

    queue_gate(state, stream_of(state, stream), name, "its callback", watch, holds=holds)


def _require_function(function: int) -> None:
    if not function:
        raise AclError(Status.RT_PARAM_INVALID, "the function is null")


def _require_one_way(owned: AclStream, *, is_host_function: bool) -> None:
    if owned.subscriber is not None if is_host_function else owned.has_host_functions:
        raise AclError(_STREAM_SUBSCRIBE, "a stream takes aclrtLaunchHostFunc or aclrtSubscribeReport, and not both")


@exports("aclrtLaunchHostFunc")
def launch_host_function(state: State, stream: int, function: int, argument: int) -> None:
    _require_function(function)
    _require_one_way(owned := owned_stream(state, stream), is_host_function=True)
    owned.has_host_functions = True
    _launch(state, "aclrtLaunchHostFunc", stream, function, argument, holds=True)


@exports("aclrtLaunchCallback")
def launch_callback(state: State, function: int, argument: int, block_type: int, stream: int) -> None:
    if block_type not in (ACL["ACL_CALLBACK_NO_BLOCK"], ACL["ACL_CALLBACK_BLOCK"]):
        raise AclError(Status.INVALID_PARAM, f"{block_type} is not an aclrtCallbackBlockType")
    _require_function(function)
    _require_one_way(owned := owned_stream(state, stream), is_host_function=False)
    if owned.subscriber is None:
        raise AclError(ACL["ACL_ERROR_RT_STREAM_NO_CB_REG"], "call aclrtSubscribeReport for this stream first")
    _launch(state, "aclrtLaunchCallback", stream, function, argument, holds=bool(block_type))


def _streams_of(state: State, thread: int) -> list[AclStream]:
    streams = (owned for kind, owned in state.handles.live.values() if kind == "aclrtStream")
    return [owned for owned in streams if owned.subscriber == thread]


@exports("aclrtSubscribeReport")
def subscribe(state: State, thread: int, stream: int) -> None:
    _require_one_way(owned := owned_stream(state, stream), is_host_function=False)
    if owned.subscriber is not None:
        raise AclError(_STREAM_SUBSCRIBE, "a thread is subscribed to this stream already")
    if any(other.session is not owned.session for other in _streams_of(state, thread)):
        raise AclError(_THREAD_SUBSCRIBE, "this thread is subscribed to a stream of another device")
    owned.subscriber = thread


@exports("aclrtUnSubscribeReport")
def unsubscribe(state: State, thread: int, stream: int) -> None:
    owned = owned_stream(state, stream)
    if owned.subscriber != thread:
        status = _STREAM_SUBSCRIBE if owned.subscriber is None else _THREAD_SUBSCRIBE
        raise AclError(status, "this thread is not subscribed to this stream")
    owned.subscriber = None


@exports("aclrtProcessReport")
def process_report(state: State, timeout_ms: int) -> int:
    """Programs call it in a loop, so its two usual statuses have no message."""
    if timeout_ms < -1 or not timeout_ms:
        raise AclError(Status.INVALID_PARAM, f"the time-out is {timeout_ms}; it must be positive, or -1 for none")
    own, thread = threading.get_ident(), state.thread  # which is pthread_self()
    end = math.inf if timeout_ms == -1 else time.monotonic() + timeout_ms / 1000
    queue = state.part(_Queues)[own]
    thread.is_waiting = True
    try:
        while not _run_next(state, queue):
            if not (queue or _streams_of(state, own)):
                pause(state, _IDLE_SECONDS)  # or the loop would keep the other threads out
                return _THREAD_SUBSCRIBE
            if time.monotonic() > end:
                return ACL["ACL_ERROR_RT_REPORT_TIMEOUT"]
            pause(state) if queue else pause(state, _IDLE_SECONDS)
    finally:
        thread.is_waiting = False
    return Status.SUCCESS
