"""The vendor's two phases: a plan is a program with the tensors of one call, and its launch is a command."""

from collections.abc import Sequence
from typing import Any

from ascend_sim.core.callsite import describe
from ascend_sim.core.descriptors import TensorSpec
from ascend_sim.core.errors import AclError, Status
from ascend_sim.planning.program import Program
from ascend_sim.planning.registry import find_operator
from ascend_sim.planning.steps import Step
from ascend_sim.runtime.caches import ProgramCache, VendorCache
from ascend_sim.runtime.commands import Launch
from ascend_sim.runtime.interrupts import atomic
from ascend_sim.runtime.records import HostCall, Pointer, StreamState
from ascend_sim.runtime.state import DeviceState
from ascend_sim.runtime.streams import Stream, usable
from ascend_sim.runtime.tensor import Buffer, Tensor, require_own


class PlanLauncher:
    """Turns one device's aclnn calls into commands."""

    def __init__(self, device: DeviceState) -> None:
        self.device = device
        self.lock = device.lock
        self.cache = ProgramCache(device.backend.soc)
        self.vendor_cache = VendorCache()
        #: While it is set, each launch is an inner one.
        self.is_fusing = False

    @atomic
    def plan(self, name: str, arguments: Sequence[Any], tensors: list[Tensor | None]) -> Program:
        return self._plan(self.device.begin(name, 6), arguments, tensors)

    @atomic
    def call(self, name: str, arguments: Sequence[Any], stream: StreamState) -> None:
        """Both phases, with a workspace from the pool."""
        device = self.device
        if device.host.has_framework and not (device.replay or self.is_fusing):
            device.host.charge("dispatch_ns")
        call = device.begin(name, 5)
        tensors: list[Tensor | None] = []
        program = self._plan(call, arguments, tensors)
        call.name = program.operator.name
        if not call.replayed:
            device.calls += 1
            call.id, call.start_ns, call.dequeued = device.calls, device.backend.now_ns, None
        self.launch_pooled(call, program, tensors, stream)

    def launch_pooled(self, call: HostCall, program: Program, tensors: list[Any], stream: StreamState) -> None:
        device = self.device
        if not program.workspace_size:
            self.launch(call, program, tensors, None, stream)
            return
        if lent := device.memory.lend(program.workspace_size, stream):
            self.launch(call, program, tensors, lent, stream)
            return
        workspace = device.memory.allocate(program.workspace_size, "workspace", stream, call.site)
        try:
            self.launch(call, program, tensors, workspace.whole(), stream)
        finally:
            device.memory.give_back(workspace)

    def _plan(self, call: HostCall, arguments: Sequence[Any], tensors: list[Tensor | None]) -> Program:
        device = self.device
        try:
            program, key = self.cache.find(call.name, arguments, tensors)
            cached = not program.shaped and self.vendor_cache.touch(key)
        except AclError as refusal:
            device.refuse(refusal, call)
            device.host.unpriced(0)
            program, cached = Program(find_operator(call.name), (), (), (), 0, 0, True, None), False
        for slot, spec in program.described:
            if (tensor := tensors[slot]) is not None:
                tensor.spec = spec
        if not call.replayed:
            device.host.planned(call, cached)
        if device.tracer.recorders and not self.is_fusing:
            call.name = f"{program.operator.name}GetWorkspaceSize"
            device.end(call, "plan")
        return program

    def launch(
        self, call: HostCall, program: Program, tensors: list[Any], workspace: Pointer | None, stream: StreamState
    ) -> None:
        device = self.device
        if program.tiling_refusal:
            device.refuse(AclError(*program.tiling_refusal, operator=call.name, soc=device.backend.soc.name), call)
            return
        pointers = []
        for tensor in tensors:
            if tensor is None:
                raise TypeError("a TensorSpec has no memory, so this call can be planned but not launched")
            pointer = tensor.buffer._pointer
            if tensor.device._state is not device or pointer[0].kind == "pinned":
                device_pointer(tensor.buffer, device)
            pointers.append(pointer)
        command = Launch(call, program, pointers, workspace, {} if program.shaped else None, self.is_fusing)
        if command.shapes is not None and device.keeps_upper_bounds:
            command.shapes.update({slot: tensors[slot].shape for slot in program.shaped})
        device.submit(stream, command)
        if device.tracer.recorders and not (call.replayed or self.is_fusing):
            device.end(call, "operator", stream, None, program.tensors)
            device.tracer.used(pointers, [tensor.spec for tensor in tensors])
        for observer in device.observers:
            observer.launched(call, program)
        if command.shapes is not None:
            device.wait_for(stream)
            for slot, shape in command.shapes.items():
                bound = tensors[slot].spec
                tensors[slot].spec = TensorSpec(shape, bound.dtype, offset=bound.offset, format=bound.format)


def device_pointer(buffer: Buffer, device: DeviceState) -> Pointer:
    require_own(buffer, device)
    if buffer.pinned:
        raise ValueError("kernels work on device memory, and this is pinned host memory; copy it with npu.memcpy")
    return buffer._pointer


class Plan:
    """What phase 1 returns. Launching uses it up, unless it was made repeatable."""

    def __init__(self, device: Any, name: str, arguments: Sequence[Any]) -> None:
        self._device = device
        self._launcher: PlanLauncher = device._launcher
        self._tensors: list[Tensor | None] = []
        self._program: Program = self._launcher.plan(name, arguments, self._tensors)
        self._repeatable = False
        self._last_launch: HostCall | None = None

    @property
    def workspace_size(self) -> int:
        return self._program.workspace_size

    @property
    def kernels(self) -> list[Step]:
        """Each has `.type`, `.engine` and `.fidelity`."""
        return list(self._program.steps)

    def make_repeatable(self) -> None:
        """aclSetAclOpExecutorRepeatable."""
        if self._last_launch and not self._repeatable:
            _begin_use(self._launcher, self)
        if not self._program.repeatable:
            raise AclError(
                Status.INNER,
                "this plan cannot be repeated: it has an AI CPU kernel, a DSA kernel, a copy task or a kernel that "
                f"sets shapes, or its result is already in place (kernels: {self.kernels}); plan it anew for each "
                "launch",
                operator=self._program.operator.name,
                soc=self._device.soc.name,
            )
        self._repeatable = True

    def launch(self, workspace: Buffer | None, stream: Stream | None = None) -> None:
        """Phase 2: queues the kernels and returns. `workspace` may be None if `workspace_size` is 0."""
        if not (workspace is None or isinstance(workspace, Buffer)):
            raise TypeError(f"the workspace is a buffer from npu.malloc, or None, not {type(workspace).__name__}")
        _launch(self._launcher, self, workspace, self._device.current_stream if stream is None else stream)

    def __repr__(self) -> str:
        return f"<Plan of {self._program.operator.name}: {self.kernels}, workspace {self.workspace_size} B>"


def _begin_use(launcher: PlanLauncher, plan: Plan) -> HostCall:
    call = launcher.device.begin(plan._program.operator.name, 4)
    if plan._last_launch and not plan._repeatable:
        first = describe(plan._last_launch.site)
        message = f"this plan of {call.name} was already launched at {first}, which destroyed its executor"
        fix = "plan again for each launch, or call make_repeatable() before the first"
        launcher.device.backend.reporter.report("executor-reuse", call, message, fix)
    return call


@atomic
def _launch(launcher: PlanLauncher, plan: Plan, workspace: Buffer | None, stream: Stream) -> None:
    call, device = _begin_use(launcher, plan), launcher.device
    pointer = None if workspace is None else device_pointer(workspace, device)
    launcher.launch(call, plan._program, plan._tensors, pointer, usable(stream, device))
    plan._last_launch = call
