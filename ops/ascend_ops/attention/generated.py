"""Entry points that the vendor generates from a kernel's definition: one launch, with the same arguments."""

import contextlib
import dataclasses
from collections.abc import Callable, Collection, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

from ascend_ops.attention.signatures import Outputs, Signature
from ascend_ops.kernels import contiguous, view_copy
from ascend_sim import AclError
from ascend_sim.authoring import Chip, Engine, Kernel, Op, Status, TensorSpec, Work


@contextlib.contextmanager
def as_tiling(op: Op, status: int = Status.INNER_TILING) -> Iterator[None]:
    """Such an entry point runs its kernel's tiling in phase 1, and has one status for all that it refuses."""
    try:
        yield
    except AclError as refusal:
        op.refuse(refusal.reason, status)


class SingleKernel:
    """`compute` and `work` get all the arguments as one namespace, outputs too. An absent tensor is None.

    The inputs in `partly_read` need not be written in whole. Those in `caches` too, and they are never copied.
    `compute` names to `chip.reach` what it uses of those, and of the tensors that it updates.
    """

    def __init__(
        self,
        signature: Signature[Any],
        kernel_type: str,
        compute: Callable[[Chip, Any], None],
        work: Callable[[Any], Work],
        *,
        engine: Engine = Engine.MIX_AIC,
        partly_read: Collection[str] = (),
        caches: Collection[str] = (),
        **fields: Any,
    ) -> None:
        self._signature, self._caches = signature, caches

        def named(tensors: tuple[Any, ...], written: tuple[str, ...], settings: Mapping[str, Any]) -> Any:
            given = dict(zip((*written, *signature.tensors), tensors, strict=True))
            return SimpleNamespace(**dict.fromkeys(signature.outputs) | given | dict(settings))

        self._kernel = Kernel(
            kernel_type,
            engine=lambda soc, *_, **__: engine if soc.arch.has("a2_kernels") else None,
            compute=lambda chip, *tensors, **attributes: compute(chip, named(tensors, **attributes)),
            work=lambda *tensors, **attributes: work(named(tensors, **attributes)),
            hardware=lambda *tensors, **attributes: [signature.call(**vars(named(tensors, **attributes)))],
            copies=[signature.tensors.index(name) for name in (*partly_read, *caches)],
            writes_part_of=range(len(signature.updated)),
            **fields,
        )

    def run(self, op: Op, call: Any, outputs: Outputs) -> None:
        inputs = {name: getattr(call, name) for name in self._signature.tensors}
        dense = [
            x if x is None or name in self._caches or x.format in self._kernel.formats else contiguous(op, x)
            for name, x in inputs.items()
        ]
        results = {name: getattr(call, name) for name in self._signature.updated}
        settings = {name: value for name, value in vars(call).items() if name not in inputs | results}
        results |= {name: op.temporary(TensorSpec(out.shape, out.dtype), out.name) for name, out in outputs.items()}
        paged = [at for at, name in enumerate([*results, *inputs]) if name in (*self._caches, *self._signature.updated)]
        kernel = dataclasses.replace(self._kernel, paged=paged)
        op.run_many(kernel, *dense, outputs=list(results.values()), written=tuple(results), settings=settings)
        for name, out in outputs.items():
            view_copy(op, results[name], out)


def check_outputs(op: Op, outputs: Outputs, wanted: Mapping[str, TensorSpec]) -> Outputs:
    """Gives those that are wanted and not empty. The kernel leaves the others alone."""
    due = {name: spec for name, spec in wanted.items() if spec.size}
    for name, spec in due.items():
        op.require(name in outputs, f"the output {name} is null, but these arguments give one")
        op.check_dtype(outputs[name], {spec.dtype})
        op.check_shape(outputs[name], spec.shape)
    return {name: outputs[name] for name in due}
