"""A short way for a call that repeats an earlier one, and whose one output is a new tensor. Most calls do."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ascend_sim.core.callsite import call_site
from ascend_sim.core.descriptors import TensorSpec
from ascend_sim.planning.program import Program
from ascend_sim.planning.registry import find_operator
from ascend_sim.runtime.caches import CallKey
from ascend_sim.runtime.commands import Launch
from ascend_sim.runtime.interrupts import atomic
from ascend_sim.runtime.plan import PlanLauncher
from ascend_sim.runtime.records import HostCall, Pointer
from ascend_sim.runtime.tensor import NO_POINTER_YET, Buffer, Tensor

_MOST_KNOWN_CALLS = 2048
#: `call_site`, `repeat`, its guard, and the front end's two functions.
_OUR_FRAMES = 5


@dataclass(slots=True)
class KnownCall:
    """Its arguments are some tensors that share no memory, then settings, then the output."""

    program: Program
    key: CallKey
    inputs: int
    settings: Sequence[Any]
    output: TensorSpec


class Repeater:
    def __init__(self, launcher: PlanLauncher) -> None:
        self.lock = launcher.lock
        self._launcher, self._device = launcher, launcher.device
        #: By whatever the front end tells its calls apart with.
        self.known: dict[object, KnownCall] = {}

    @atomic
    def learn(self, signature: object, name: str, arguments: Sequence[Any]) -> None:
        """Of a call that has just been made, with tensors and settings that `signature` describes in full."""
        tensors: list[Tensor] = []
        key, addresses = self._launcher.cache.key_of(name, arguments, tensors)
        program, inputs = self._launcher.cache.programs.get(key), len(tensors) - 1
        if program is None or program.shaped or program.described or program.tiling_refusal or not tensors[-1].size:
            return
        if all(type(argument) is Tensor for argument in arguments[:inputs]) and len(set(addresses)) == len(addresses):
            if len(self.known) >= _MOST_KNOWN_CALLS:
                self.known.clear()
            self.known[signature] = KnownCall(program, key, inputs, arguments[inputs:-1], tensors[-1].spec)

    @atomic
    def repeat(self, known: KnownCall, arguments: Sequence[Any], owner: Any) -> Tensor:
        """`empty` and `call` on the Device `owner`, with no look at the descriptors unless something is unusual."""
        device, program, inputs = self._device, known.program, arguments[: known.inputs]
        name, pointers = program.operator.name, []
        for tensor in inputs:
            allocation = tensor.buffer._pointer.allocation
            if tensor.device is owner and allocation.freed is None and allocation.kind != "pinned":
                pointers.append(tensor.buffer._pointer)
        if (
            len(pointers) < known.inputs
            or (known.inputs > 1 and not _lie_apart(pointers))
            or device.closed
            or device.captures
            or device.tracer.recorders
            or device.host.has_framework
            or find_operator(name) is not program.operator
        ):
            output: Tensor = owner.empty(known.output.shape, known.output.dtype)
            owner.call(name, *inputs, *known.settings, output)
            return output

        stream, site, buffer = owner._usable(None), call_site(_OUR_FRAMES), Buffer(owner, NO_POINTER_YET)
        buffer._pointer = device.memory.allocate(known.output.span[1], "tensor", stream, site, buffer).whole()
        pointers.append(buffer._pointer)
        output = Tensor(buffer, known.output)
        device.calls += 2  # one for each phase
        call = HostCall(device.calls, name, site, 0)
        device.host.planned(call, self._launcher.vendor_cache.touch(known.key))
        call.start_ns = device.backend.now_ns
        workspace = None
        if program.workspace_size and not (workspace := device.memory.lend(program.workspace_size, stream)):
            self._launcher.launch_pooled(call, program, [*inputs, output], stream)
            return output
        device.submit(stream, Launch(call, program, pointers, workspace))
        for observer in device.observers:
            observer.launched(call, program)
        return output


def _lie_apart(pointers: Sequence[Pointer]) -> bool:
    return len({allocation.address + start for allocation, start, _ in pointers}) == len(pointers)
