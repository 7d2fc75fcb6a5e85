"""Streams: their flags and attributes, and waiting for them."""

import ctypes

from ascend_sim.core.errors import AclError, NotModelledError, Status
from ascend_sim.frontends.capi.abi import ACL
from ascend_sim.frontends.capi.host import at, read_text, struct_at
from ascend_sim.frontends.capi.runtime.failures import require_running, waiting
from ascend_sim.frontends.capi.session import AclContext, AclStream
from ascend_sim.frontends.capi.state import State, exports
from ascend_sim.runtime.internals import state_of, stream_state
from ascend_sim.runtime.models import TaskList
from ascend_sim.runtime.streams import Stream

PERSISTENT, DEVICE_USE_ONLY = ACL["ACL_STREAM_PERSISTENT"], ACL["ACL_STREAM_DEVICE_USE_ONLY"]
#: The host neither waits for such a stream, nor captures it, nor runs a model on it.
NOT_THE_HOSTS = PERSISTENT | ACL["ACL_STREAM_CPU_SCHEDULE"] | DEVICE_USE_ONLY
_KNOWN_FLAGS = NOT_THE_HOSTS | ACL["ACL_STREAM_FAST_LAUNCH"] | ACL["ACL_STREAM_FAST_SYNC"] | ACL["ACL_STREAM_HUGE"]
_LEAST_PRIORITY = 7
_INVALID_HANDLE = Status.RT_INVALID_HANDLE
_ATTRIBUTES = {
    ACL["ACL_STREAM_ATTR_FAILURE_MODE"]: "failureMode",
    ACL["ACL_STREAM_ATTR_FLOAT_OVERFLOW_CHECK"]: "overflowSwitch",
    ACL["ACL_STREAM_ATTR_USER_CUSTOM_TAG"]: "userCustomTag",
    ACL["ACL_STREAM_ATTR_CACHE_OP_INFO"]: "cacheOpInfoSwitch",
    ACL["ACL_STREAM_ATTR_PRIORITY"]: "streamPriority",
}
_StateCallback = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int32, ctypes.c_void_p)


class _StateCallbacks(dict[str, tuple[int, int]]):
    """Each function with its argument, by the name that it was registered under."""


def any_stream(state: State, handle: int) -> AclStream:
    """Of any context. Null is the current context's default stream."""
    owned: AclStream = state.handles.get("aclrtStream", handle or state.context.default_stream, _INVALID_HANDLE)
    return owned


def owned_stream(state: State, handle: int) -> AclStream:
    context = state.context
    owned: AclStream = state.handles.get("aclrtStream", handle or context.default_stream, _INVALID_HANDLE)
    if owned.context is not context:
        raise AclError(Status.RT_STREAM_CONTEXT, f"stream {owned.stream.id} belongs to another context")
    return owned


def stream_of(state: State, handle: int) -> Stream:
    """For new work."""
    owned = state.thread.last_stream = owned_stream(state, handle)
    owned.last_thread = state.thread.native_id
    if owned.context.failures.is_halt_known:
        require_running(owned.context)
    return owned.stream


def add_stream(state: State, stream: Stream, context: AclContext, flags: int = 0) -> int:
    stream_state(stream).watch = context.failures
    owned = AclStream(stream, context, flags)
    if flags & PERSISTENT:
        owned.tasks = state_of(stream.device).captures[stream_state(stream)] = TaskList()
    return state.handles.add("aclrtStream", owned)


def _announce(state: State, handle: int, change: str) -> None:
    for function, argument in list(state.part(_StateCallbacks).values()):
        _StateCallback(function)(handle, ACL[change], argument)


@exports("aclrtRegStreamStateCallback")
def watch_streams(state: State, name: int, function: int, argument: int) -> None:
    callbacks, key = state.part(_StateCallbacks), read_text(name)
    if not function:
        callbacks.pop(key, None)
    elif key in callbacks:
        raise AclError(Status.RT_PARAM_INVALID, f"a callback is registered as {key!r} already")
    else:
        callbacks[key] = function, argument


@exports("aclrtCreateStream", "aclrtCreateStreamWithConfig")
def create_stream(state: State, stream: int, priority: int = 0, flags: int = 0) -> None:
    answer, flags, priority = at(stream, ctypes.c_void_p), flags & _KNOWN_FLAGS, min(priority, _LEAST_PRIORITY)
    if flags & DEVICE_USE_ONLY and flags != DEVICE_USE_ONLY:
        raise AclError(Status.RT_PARAM_INVALID, "ACL_STREAM_DEVICE_USE_ONLY goes with no other flag")
    if flags & ACL["ACL_STREAM_HUGE"]:
        state.session.require("deep_streams")
    if flags & ACL["ACL_STREAM_CPU_SCHEDULE"]:
        raise NotModelledError("a stream that the AI CPU schedules is not modelled")
    answer.value = handle = add_stream(state, state.session.npu.stream(priority), state.context, flags)
    owned_stream(state, handle).attributes["streamPriority"] = priority
    _announce(state, handle, "ACL_RT_STREAM_STATE_CREATE_POST")


@exports("aclrtCtxGetCurrentDefaultStream")
def default_stream(state: State, stream: int) -> None:
    at(stream, ctypes.c_void_p).value = state.context.default_stream


def remove_stream(state: State, handle: int, *, by_force: bool) -> None:
    owned: AclStream = state.handles.live.pop(handle)[1]
    stream = owned.stream
    if owned.tasks is not None:
        del state_of(stream.device).captures[stream_state(stream)]
    if by_force:
        owned.session.simulator.abort(stream_state(stream))
    elif stream is not stream.device.default_stream:
        stream.close()
    else:
        stream.synchronize()


def _destroy(state: State, handle: int, *, by_force: bool) -> None:
    if not handle or handle == state.context.default_stream:
        raise AclError(Status.INVALID_PARAM, "the default stream cannot be destroyed")
    if owned_stream(state, handle).model:
        raise AclError(ACL["ACL_ERROR_RT_STREAM_MODEL"], "the stream is bound to a model; unbind it first")
    _announce(state, handle, "ACL_RT_STREAM_STATE_DESTROY_PRE")
    remove_stream(state, handle, by_force=by_force)


@exports("aclrtDestroyStream")
def destroy_stream(state: State, handle: int) -> None:
    _destroy(state, handle, by_force=False)


@exports("aclrtDestroyStreamForce")
def destroy_stream_by_force(state: State, handle: int) -> None:
    _destroy(state, handle, by_force=True)


@exports("aclrtStreamAbort", "aclrtStreamStop")
def abort_stream(state: State, handle: int) -> None:
    """A stopped stream keeps its tasks, but no public call starts it again."""
    owned = owned_stream(state, handle)
    owned.session.require("stream_control")
    if owned.model:
        raise AclError(Status.RT_INTERNAL_ERROR, "a stream that is bound to a model cannot be stopped")
    owned.session.simulator.abort(stream_state(owned.stream))


@exports("aclrtSynchronizeStream", "aclrtSynchronizeStreamWithTimeout")
def synchronize_stream(state: State, handle: int, timeout_ms: int = -1) -> None:
    """Unlike other calls, it takes a stream of another context."""
    _, owned = state.context, any_stream(state, handle)
    if not owned.flags & NOT_THE_HOSTS:
        with waiting(state, owned.context):
            owned.stream.synchronize(timeout_ms)


@exports("aclrtStreamQuery")
def query_stream(state: State, handle: int, status: int) -> None:
    answer, owned = at(status, ctypes.c_int32), any_stream(state, handle)
    require_running(owned.context)
    done = not owned.tasks.tasks if owned.tasks is not None else owned.stream.query()
    answer.value = ACL["ACL_STREAM_STATUS_COMPLETE" if done else "ACL_STREAM_STATUS_NOT_READY"]


@exports("aclrtStreamGetId")
def stream_id(state: State, handle: int, id: int) -> None:
    at(id, ctypes.c_int32).value = any_stream(state, handle).stream.id


@exports("aclrtStreamGetFlags")
def stream_flags(state: State, handle: int, flags: int) -> None:
    at(flags, ctypes.c_uint32).value = any_stream(state, handle).flags


@exports("aclrtStreamGetPriority")
def stream_priority(state: State, handle: int, priority: int) -> None:
    at(priority, ctypes.c_uint32).value = any_stream(state, handle).attributes.get("streamPriority", 0)


@exports("aclrtDeviceGetStreamPriorityRange")
def priority_range(state: State, least: int, greatest: int) -> None:
    for address, priority in ((least, _LEAST_PRIORITY), (greatest, 0)):
        if address:
            at(address, ctypes.c_int32).value = priority


@exports("aclrtSetStreamFailureMode")
def set_failure_mode(state: State, handle: int, mode: int) -> None:
    """One stream that stops makes all streams of its context stop."""
    owned, stops = owned_stream(state, handle), mode & ACL["ACL_STOP_ON_FAILURE"]
    if owned.model or owned.flags & DEVICE_USE_ONLY or stops < owned.attributes.get("failureMode", 0):
        reason = "a stream cannot go back to ACL_CONTINUE_ON_FAILURE, and a model's or the device's own has no mode"
        raise AclError(Status.RT_FEATURE_NOT_SUPPORT, reason)
    owned.session.simulator.apply_effects()
    owned.attributes["failureMode"] = stops
    owned.context.failures.stops |= bool(stops)


def _attribute(kind: int) -> str:
    if kind not in _ATTRIBUTES:
        raise AclError(Status.RT_PARAM_INVALID, f"{kind} is not an attribute of a stream")
    return _ATTRIBUTES[kind]


@exports("aclrtSetStreamAttribute")
def set_attribute(state: State, handle: int, kind: int, value: int) -> None:
    given = getattr(struct_at(value, "aclrtStreamAttrValue"), name := _attribute(kind))
    if name == "failureMode":
        set_failure_mode(state, handle, given)
    else:
        any_stream(state, handle).attributes[name] = given


@exports("aclrtGetStreamAttribute")
def get_attribute(state: State, handle: int, kind: int, value: int) -> None:
    answer, name = struct_at(value, "aclrtStreamAttrValue"), _attribute(kind)
    setattr(answer, name, any_stream(state, handle).attributes.get(name, 0))


@exports("aclrtGetThreadLastTaskId")
def last_task_id(state: State, id: int) -> None:
    """Ids count a stream's calls from 0. A card counts its tasks, of which a call may make several."""
    stream = state.thread.last_stream
    at(id, ctypes.c_uint32).value = max(stream_state(stream.stream).issued - 1, 0) if stream else 0
