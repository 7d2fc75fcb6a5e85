"""Kernels that compute and also exchange with the other ranks of a group.

Here such a kernel is a collective between inner launches. Those give the values and take no time. The collective has
the whole time, and the row in the trace.
"""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from torch import Tensor

from ascend_sim.core.arch import Arch
from ascend_sim.core.errors import AclError, Status
from ascend_sim.core.soc import Engine
from ascend_sim.frontends.torch.hccl.backend import group_named
from ascend_sim.frontends.torch.hccl.groups import KINDS, HcclGroup
from ascend_sim.frontends.torch.session import session
from ascend_sim.frontends.torch.tensors import as_simulated
from ascend_sim.planning.checks import Checks
from ascend_sim.planning.declaration import Operator
from ascend_sim.planning.kernel import EXACT, Kernel
from ascend_sim.planning.op import Op
from ascend_sim.planning.operands import Operand
from ascend_sim.planning.program import plan_on
from ascend_sim.planning.signature import Out
from ascend_sim.runtime.internals import launcher_of, state_of, stream_state
from ascend_sim.runtime.meetings import FusedKernel
from ascend_sim.timing import CostModel
from ascend_sim.timing.work import Work

#: The work is taken to go in so many pieces, each exchanged while the next is computed. None has been measured.
_PIECES = 4

_UNDECLARED: dict[str, Any] = {
    "null_status": Status.PARAM_NULLPTR,
    "sample": None,
    "outputs": None,
    "pointwise": False,
    "aten": (),
    "source": "",
}

_cost_model = functools.cache(CostModel)


class FusedCall(Checks):
    def __init__(self, entry_point: str, kernel: str, engine: Engine) -> None:
        super().__init__(entry_point, session.device.soc)
        self._kernel, self._engine = kernel, engine
        self.group: HcclGroup

    def limit(self, condition: object, reason: str) -> None:
        self.require(condition, f"{reason} (refused by the kernel's tiling)", Status.INNER_TILING)

    def join(self, name: str, size: int | None = None) -> None:
        group = group_named(name)
        if group is None:
            self.refuse(f"no group is named {name!r}; get_hccl_comm_name gives the name", Status.INNER)
        self.limit(size in (None, group.size), f"the world size is {size}, but the group has {group.size} ranks")
        self.group = group

    def stage(self, compute: Callable[..., None], outputs: Sequence[Tensor], *inputs: Tensor | None) -> None:
        """Queues `compute(chip, *outputs, *inputs)`. It may leave parts of its outputs and its first input alone."""
        kernel = Kernel(self._kernel, compute=compute, fidelity=EXACT, copies=[0], writes_part_of=range(len(outputs)))

        def function(op: Op, output: Sequence[Out], input: Sequence[Operand]) -> None:
            given = iter(input)
            op.run_many(kernel, *(None if x is None else next(given) for x in inputs), outputs=output)

        device = session.device
        lists = [[as_simulated(x) for x in tensors if x is not None] for tensors in (outputs, inputs)]
        operator = Operator(name=self.name, function=function, archs=tuple(Arch), **_UNDECLARED)
        program = plan_on(operator, self.soc, [[x.spec for x in tensors] for tensors in lists])
        with state_of(device).lock:
            call, stream = state_of(device).begin(self.name), stream_state(device.current_stream)
            launcher_of(device).launch(call, program, [*lists[0], *lists[1]], None, stream)

    def exchange(
        self,
        collective: str,
        source: Tensor,
        target: Tensor,
        *,
        work: Work,
        nbytes: int,
        inputs: Sequence[Tensor | None],
        outputs: Sequence[Tensor],
        **details: Any,
    ) -> None:
        """`nbytes` are those that a card's collective has, and `inputs` and `outputs` are for the trace."""
        calibration = state_of(session.device).options.calibration
        costs = _cost_model(self.soc, None if calibration is None else os.fspath(calibration))
        local = costs.estimate(replace(work, engine=self._engine, type=self._kernel))
        link = self.group.world.fabric().collective(KINDS[collective], nbytes, self.group.ranks)
        shorter, longer = sorted((local, link), key=lambda each: each.duration_ns)
        duration_ns = longer.duration_ns + shorter.duration_ns // _PIECES
        estimate = replace(local, duration_ns=duration_ns, bound=longer.bound, trust="assumed")
        session.add_to_verdict("the time of kernels that also communicate is assumed: none was measured")
        specs = ([None if x is None else as_simulated(x).spec for x in tensors] for tensors in (inputs, outputs))
        fused = FusedKernel(self._kernel, self._engine, *specs)
        self.group.call_in_kernel(
            self.name, collective, source, target, estimate=estimate, fused=fused, known=None, **details
        )


@contextmanager
def fused_call(entry_point: str, kernel: str, engine: Engine) -> Iterator[FusedCall]:
    """Every launch in the block is an inner one."""
    launcher, state = launcher_of(session.device), state_of(session.device)
    launcher.is_fusing = True
    try:
        call = FusedCall(entry_point, kernel, engine)
        yield call
    except AclError as refusal:
        if refusal.operator != entry_point:
            raise
        state.refuse(refusal, state.begin(entry_point))
    finally:
        launcher.is_fusing = False
