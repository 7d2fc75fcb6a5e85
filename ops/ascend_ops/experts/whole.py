"""Entry points that are one kernel, and whose arguments are inputs, then settings, then outputs."""

from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any, NamedTuple

from ascend_ops.fused.common import like
from ascend_ops.kernels import contiguous, view_copy
from ascend_ops.quantization.launching import as_bytes, from_bytes
from ascend_sim.authoring import Chip, DType, Kernel, Op, Operand, PublicCall, TensorSpec, Work


class Spare(NamedTuple):
    """An output that the call has to name, or may leave null, and that the kernel does not write."""

    tensor: TensorSpec | None


class _WholeCall(NamedTuple):
    name: str
    settings: tuple[Any, ...]
    #: None for each output that is written.
    outputs: tuple[Spare | None, ...]
    #: Of the kernel's outputs and inputs, some of which it sees as bytes.
    dtypes: tuple[DType | None, ...]
    in_lists: Container[int]
    among_inputs: tuple[tuple[int, Any], ...]

    def spread(self, tensors: Sequence[Any]) -> list[Any]:
        """The outputs, with None for each spare one, and then the inputs."""
        rest = iter(tensors)
        return [*(None if spare else next(rest) for spare in self.outputs), *rest]

    def on_card(self, tensors: Sequence[Any]) -> list[PublicCall]:
        spread = self.spread(
            [x if held is None else from_bytes(x, held) for x, held in zip(tensors, self.dtypes, strict=True)]
        )
        outputs = [spare.tensor if spare else x for spare, x in zip(self.outputs, spread, strict=False)]
        inputs = [[x] if x is not None and at in self.in_lists else x for at, x in enumerate(spread[len(outputs) :])]
        for at, setting in self.among_inputs:
            inputs.insert(at, setting)
        return [(self.name, *inputs, *self.settings, *outputs)]


def whole_kernel(type: str, compute: Callable[..., None], work: Callable[..., Work], **fields: Any) -> Kernel:
    """`compute` and `work` get None for a spare output."""

    def computing(chip: Chip, *tensors: Any, whole: _WholeCall, **attributes: Any) -> None:
        compute(chip, *whole.spread(tensors), **attributes)

    return Kernel(
        type,
        compute=computing,
        work=lambda *tensors, whole, **_: work(*whole.spread(tensors)),
        hardware=lambda *tensors, whole, **_: whole.on_card(tensors),
        **fields,
    )


def written_if(condition: object, out: Operand | None) -> Operand | Spare:
    return out if condition and out is not None else Spare(None if out is None else like(out))


def launch_whole(
    op: Op,
    kernel: Kernel,
    inputs: Sequence[Operand | None],
    settings: Sequence[Any],
    outs: Sequence[Operand | Spare],
    *,
    in_place: Container[int] = (),
    in_lists: Container[int] = (),
    among_inputs: Mapping[int, Any] | None = None,
    **attributes: Any,
) -> None:
    """The inputs at the positions `in_place` are read where they lie. Those at `in_lists` are lists of one tensor.

    `among_inputs` has the settings that the entry point takes before its last input, by their positions.
    """
    written = [x for x in outs if not isinstance(x, Spare)]
    if all(x.is_empty for x in written):
        return
    spares = tuple(x if isinstance(x, Spare) else None for x in outs)
    dtypes = tuple(None if x is None else x.dtype for x in (*written, *inputs))
    seen = [None if x is None else as_bytes(op, x) for x in inputs]
    dense = [x if x is None or at in in_place else contiguous(op, x) for at, x in enumerate(seen)]
    targets = [as_bytes(op, x) for x in written]
    results = [op.temporary(like(x), f"the {kernel.type} result") for x in targets]
    whole = _WholeCall(op.name, tuple(settings), spares, dtypes, in_lists, tuple((among_inputs or {}).items()))
    op.run_many(kernel, *dense, outputs=results, whole=whole, **attributes)
    for result, out in zip(results, targets, strict=True):
        view_copy(op, result, out)


def check_each(op: Op, dtype: DType, *tensors: Operand | None) -> None:
    for x in tensors:
        if x is not None:
            op.check_dtype(x, {dtype})


def total_bytes(*tensors: TensorSpec | None) -> int:
    return sum(x.nbytes for x in tensors if x is not None)


def moving_rows(rows: TensorSpec, written: int, *, operations: int = 0, kind: str = "routing") -> Work:
    """Each row of `rows` is moved once, with so many operations on each element."""
    length = max(rows.shape[-1], 1)
    return Work(
        kind,
        read=rows.nbytes,
        written=written,
        dtype=rows.dtype,
        vector_operations=operations * rows.size,
        elements=rows.size,
        runs=rows.size // length,
        run_length=length,
    )
