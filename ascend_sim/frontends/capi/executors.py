"""The two phases of every operator, and repeatable executors."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ascend_sim.core.dtypes import UNDEFINED
from ascend_sim.core.errors import AclError, NotModelledError, SanitizerError, Status
from ascend_sim.frontends.capi.addresses import AddressSpace
from ascend_sim.frontends.capi.descriptors import DTYPES, NULLPTR, AclTensor, lookup
from ascend_sim.frontends.capi.host import require_mapped, write_word
from ascend_sim.frontends.capi.runtime.streams import stream_of
from ascend_sim.frontends.capi.session import ToolkitDevice
from ascend_sim.frontends.capi.state import State, exports
from ascend_sim.planning.declaration import Operator
from ascend_sim.planning.program import Program
from ascend_sim.runtime.internals import is_repeatable, program_of
from ascend_sim.runtime.interrupts import atomic
from ascend_sim.runtime.plan import Plan, PlanLauncher
from ascend_sim.runtime.records import Pointer
from ascend_sim.runtime.streams import Stream, usable
from ascend_sim.runtime.tensor import Tensor

_KIND = "aclOpExecutor"
_MEMBERS = {"aclTensorList*": "aclTensor*", "aclScalarList*": "aclScalar*"}


@dataclass(slots=True)
class AclExecutor:
    session: ToolkitDevice
    plan: Plan
    program: Program
    #: Both by slot. Phase 2 reads the descriptors' addresses again, which is how aclSetTensorAddr takes effect.
    descriptors: list[AclTensor]
    tensors: list[Tensor]


def _converted(
    state: State, c_type: str, value: Any, addresses: AddressSpace, descriptors: list[Any], tensors: list[Any]
) -> Any:
    """An argument as the operator takes it. Each tensor is added to `tensors`, and its descriptor to `descriptors`."""
    if c_type == "aclTensor*" and value:
        described = lookup(state, "aclTensor", value)
        tensor = Tensor(addresses.for_kernel(described.address), described.spec)
        descriptors.append(described)
        tensors.append(tensor)
        return tensor
    if c_type == "aclDataType":
        return DTYPES.get(value, UNDEFINED)
    if not c_type.endswith("*"):
        return value
    if not value:
        return None
    if c_type == "char*":
        require_mapped(value, 1, Status.PARAM_INVALID)
        return ctypes.string_at(value).decode(errors="replace")
    found = lookup(state, c_type[:-1], value)
    if c_type == "aclScalarList*" and 0 in found:
        raise AclError(Status.PARAM_NULLPTR, "a scalar of the list is null")
    if c_type in _MEMBERS:
        return [_converted(state, _MEMBERS[c_type], member, addresses, descriptors, tensors) for member in found]
    return found


def planner(operator: Operator) -> Callable[..., None]:
    """The operator's GetWorkspaceSize."""
    c_types = list(enumerate(parameter.c_type for parameter in operator.parameters))

    def plan(state: State, *arguments: Any) -> None:
        size_pointer, executor_pointer = arguments[-2:]
        require_mapped(size_pointer, 8, NULLPTR)
        require_mapped(executor_pointer, 8, NULLPTR)
        session = state.open_session
        if session is None:
            raise AclError(Status.RUNTIME_ERROR, "there is no device; call aclrtSetDevice first")

        converted = []
        descriptors: list[AclTensor] = []
        tensors: list[Tensor] = []
        for position, c_type in c_types:
            try:
                converted.append(
                    _converted(state, c_type, arguments[position], session.addresses, descriptors, tensors)
                )
            except AclError as error:
                raise AclError(error.status, f"{operator.parameters[position].name}: {error.reason}") from None
        planned = Plan(session.npu, operator.name, converted)
        program = program_of(planned)
        for slot, spec in program.described:
            descriptors[slot].spec = spec
        write_word(size_pointer, program.workspace_size)
        write_word(
            executor_pointer, state.handles.add(_KIND, AclExecutor(session, planned, program, descriptors, tensors))
        )

    return plan


def launch(state: State, workspace: int, size: int, handle: int, stream: int) -> None:
    executor: AclExecutor = lookup(state, _KIND, handle)
    session, descriptors, tensors = executor.session, executor.descriptors, executor.tensors
    if not is_repeatable(executor.plan) or (size and not workspace):
        del state.handles.live[handle]
    if size and not workspace:
        raise AclError(Status.PARAM_NULLPTR, f"the workspace is null, and its size is given as {size}")
    try:
        target = stream_of(state, stream)
    except AclError as error:
        raise AclError(Status.RUNTIME_ERROR, f"the runtime answers {error.status}: {error.reason}") from None
    if session is not state.context.session:
        if session in state.sessions.values():
            raise NotModelledError(f"this executor was made on device {session.index}; a launch on another is unknown")
        raise AclError(Status.PARAM_INVALID, "the device has been reset since this executor was made")
    if session.peers:
        _require_no_peers_memory(state, workspace, *(described.address for described in descriptors))
    for slot, described in enumerate(descriptors):
        tensors[slot].buffer = session.addresses.for_kernel(described.address)
    try:
        _queue(session.launcher, executor, session.addresses.workspace(workspace, size), target)
    except SanitizerError as error:
        _note_stray_pointers(state, executor, error)
        raise
    for slot in executor.program.shaped:
        descriptors[slot].spec = tensors[slot].spec


@atomic
def _queue(launcher: PlanLauncher, executor: AclExecutor, workspace: Pointer, stream: Stream) -> None:
    """`Plan.launch` checks what cannot happen here: a second launch, and a workspace that is not this device's."""
    device, program = launcher.device, executor.program
    call = device.begin(program.operator.name, 6)
    launcher.launch(call, program, executor.tensors, workspace, usable(stream, device))


def _note_stray_pointers(state: State, executor: AclExecutor, error: SanitizerError) -> None:
    for described, operand in zip(executor.descriptors, executor.program.tensors, strict=True):
        if described.spec.size and executor.session.addresses.on_device(described.address) is None:
            holder = state.holder_of(described.address)
            is_abroad = holder.addresses.on_device(described.address) is not None
            what = f"memory of device {holder.index}" if is_abroad else "not memory from aclrtMalloc"
            error.add_note(f"{operand.name} points to {described.address:#x}, which is {what}")


def _require_no_peers_memory(state: State, *addresses: int) -> None:
    for address in addresses:
        holder = state.holder_of(address)
        if holder.index in state.session.peers and holder.addresses.on_device(address) is not None:
            raise NotModelledError(f"a kernel that uses the memory of its peer, device {holder.index}; copy it first")


def _executor(state: State, handle: int) -> AclExecutor:
    executor: AclExecutor = lookup(state, _KIND, handle, Status.INNER_NULLPTR)
    return executor


@exports("aclSetAclOpExecutorRepeatable")
def make_repeatable(state: State, handle: int) -> None:
    _executor(state, handle).plan.make_repeatable()


@exports("aclDestroyAclOpExecutor")
def destroy_executor(state: State, handle: int) -> None:
    _executor(state, handle)
    del state.handles.live[handle]


@exports("aclSetTensorAddr", "aclSetInputTensorAddr", "aclSetOutputTensorAddr")
def set_address(state: State, handle: int, index: int, tensor: int, address: int) -> None:
    """Like the vendor's composite operators, this ignores the index."""
    lookup(state, "aclTensor", tensor, Status.INNER_NULLPTR).address = address
    _executor(state, handle)


@exports("aclSetDynamicTensorAddr", "aclSetDynamicInputTensorAddr", "aclSetDynamicOutputTensorAddr")
def set_member_address(state: State, handle: int, index: int, member: int, tensors: int, address: int) -> None:
    members = lookup(state, "aclTensorList", tensors, Status.INNER_NULLPTR)
    if member >= len(members):
        raise AclError(Status.PARAM_INVALID, f"the list has {len(members)} tensors, so none is number {member}")
    set_address(state, handle, index, members[member], address)
