"""A short way for a call that repeats an earlier one, and whose one output is a new tensor. Most calls do."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ascend_sim.core.callsite import call_site
from ascend_sim.core.descriptors import TensorSpec
from ascend_sim.planning.program import Program
from ascend_sim.planning.registry import find_operator
from ascend_sim.runtime.caches import CallKey
from ascend_sim.runtime.interrupts import atomic
from ascend_sim.runtime.plan import PlanLauncher
from ascend_sim.runtime.records import HostCall
from ascend_sim.runtime.tensor import Buffer, Tensor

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
        self._launcher = launcher
        #: By whatever the front end tells its calls apart with.
        self.known: dict[object, KnownCall] = {}

    @atomic
    def learn(self, signature: object, name: str, arguments: Sequence[Any]) -> None:
        """Of a call that has just been made, with tensors and settings that `signature` describes in full."""
        tensors: list[Tensor] = []
        key = self._launcher.cache.key_of(name, arguments, tensors)[0]
        program, inputs = self._launcher.cache.programs.get(key), len(tensors) - 1
        if program is None or program.shaped or program.described or not tensors[-1].size:
            return
        if all(type(argument) is Tensor for argument in arguments[:inputs]) and _lie_apart(tensors):
            if len(self.known) >= _MOST_KNOWN_CALLS:
                self.known.clear()
            self.known[signature] = KnownCall(program, key, inputs, arguments[inputs:-1], tensors[-1].spec)

    @atomic
    def repeat(self, known: KnownCall, arguments: Sequence[Any], owner: Any) -> Tensor:
        """`empty` and `call` on the Device `owner`, with no look at the descriptors unless something is unusual."""
        launcher, program, tensors = self._launcher, known.program, [*arguments[: known.inputs]]
        device, name = launcher.device, program.operator.name
        if (
            device.closed
            or device.captures
            or device.tracer.recorders
            or device.host.has_framework
            or (known.inputs > 1 and not _lie_apart(tensors))
            or find_operator(name) is not program.operator
        ):
            output: Tensor = owner.empty(known.output.shape, known.output.dtype)
            owner.call(name, *tensors, *known.settings, output)
            return output
        stream, site, buffer = owner._usable(None), call_site(_OUR_FRAMES), Buffer(owner, None)
        buffer._pointer = device.memory.allocate(known.output.span[1], "tensor", stream, site, buffer).whole()
        tensors.append(output := Tensor(buffer, known.output))
        device.calls += 2  # one for each phase
        call = HostCall(device.calls, name, site, 0)
        device.host.planned(call, launcher.vendor_cache.touch(known.key))
        call.start_ns = device.backend.now_ns
        launcher.launch_pooled(call, program, tensors, stream)
        return output


def _lie_apart(tensors: Sequence[Tensor]) -> bool:
    return len({tensor.buffer.address for tensor in tensors}) == len(tensors)
