"""How each pattern of kernel passes over its tensors: bytes, elements, and the runs that they come in.

Nothing is inferred here. Where shapes do not decide the matter, a function is given the axes or the run.
"""

import math
from collections.abc import Callable, Collection, Sequence
from itertools import takewhile, zip_longest
from typing import NamedTuple, Protocol

from ascend_sim.core.descriptors import Shape
from ascend_sim.core.dtypes import F16, F32, DType
from ascend_sim.core.soc import Engine
from ascend_sim.timing.catalogue import Kind
from ascend_sim.timing.formulas import BLOCK_BYTES, CUBE_SIDE
from ascend_sim.timing.work import Work

BURST_BYTES = 512  #: a gap shorter than this is read rather than skipped
#: The two ends of a filter's change of format. A table may leave out the output's.
_FILTER_FORMATS = ({"NCHW", "FRACTAL_Z"}, {"NCHW", ""}, {"FRACTAL_Z", ""})


class Stored(Protocol):
    """A tensor as it lies in memory, so with the blocks of a format such as FRACTAL_NZ."""

    @property
    def shape(self) -> Shape: ...
    @property
    def dtype(self) -> DType: ...
    @property
    def format(self) -> str: ...
    @property
    def size(self) -> int: ...
    @property
    def nbytes(self) -> int: ...


Tensors = Sequence[Stored]


class Walk(NamedTuple):
    """A `Work` before its kind says how many operations an element takes in each pass."""

    read: float
    written: float
    elements: float
    dtype: DType
    runs: float = 0
    run_length: float = 0
    rows: float = 0
    tasks: float = 0
    passes: float = 1

    def in_runs_of(self, run: int) -> "Walk":
        return self._replace(runs=self.elements / run, run_length=run) if run else self


Pattern = Callable[[Tensors, Tensors], Walk]


def vector_work(
    kind: Kind, pattern: Pattern, inputs: Tensors, outputs: Tensors, engine: Engine | None, type: str
) -> Work:
    """The pattern sees no empty tensor, and at least one input."""
    if not all(tensor.size for tensor in outputs[:1] or inputs[:1]):
        inputs = outputs = ()
    inputs, outputs = [x for x in inputs if x.size], [x for x in outputs if x.size]
    walk = pattern(inputs, outputs) if inputs else fill(inputs, outputs) if outputs else Walk(0, 0, 0, F32)
    return Work(
        kind.name,
        walk.read,
        walk.written,
        walk.dtype,
        vector_operations=walk.elements * kind.operations * walk.passes,
        elements=walk.elements,
        runs=walk.runs,
        run_length=walk.run_length,
        rows=walk.rows,
        tasks=walk.tasks,
        engine=engine,
        type=type,
    )


def nbytes(tensors: Tensors) -> int:
    return sum([tensor.nbytes for tensor in tensors])


def largest(tensors: Tensors) -> Stored:
    return tensors[0] if len(tensors) == 1 else max(tensors, key=lambda tensor: (tensor.size, tensor.nbytes))


def shared_tail(first: Shape, second: Shape) -> tuple[int, int, int]:
    """The elements in the trailing axes that both shapes share, and the two extents at which they part."""
    tail = 1
    for one, other in zip_longest(reversed(first), reversed(second), fillvalue=1):
        if one != other:
            return tail, one, other
        tail *= one
    return tail, 1, 1


def _broadcast_run(operand: Shape, result: Shape) -> int:
    """The elements after which a broadcast operand stops advancing or stops repeating. 0 if there is no such break."""
    pairs = [pair for pair in zip_longest(reversed(operand), reversed(result), fillvalue=1) if pair != (1, 1)]
    if any(own not in (1, extent) for own, extent in pairs):
        return 0  # a packed mask, or a list of unrelated tensors
    run = 1
    for axis, (own, extent) in enumerate(pairs):
        if (own == 1) != (pairs[0][0] == 1):
            # An operand that only repeats whole, such as a bias, is laid out once and reused.
            return 0 if all(outer == 1 for outer, _ in pairs[axis:]) else run
        run *= extent
    return 0


def _innermost(shape: Shape, axes: Collection[int]) -> tuple[int, bool]:
    """The elements in the trailing axes that are all among `axes` or all outside them, and whether they are among."""
    wide = [(extent, axis in axes) for axis, extent in enumerate(shape) if extent != 1][::-1]
    among = not wide or wide[0][1]
    return math.prod(extent for extent, _ in takewhile(lambda each: each[1] == among, wide)), among


def stream(inputs: Tensors, outputs: Tensors) -> Walk:
    source = largest(inputs)
    return Walk(nbytes(inputs), nbytes(outputs), source.size, source.dtype)


def pointwise(inputs: Tensors, outputs: Tensors) -> Walk:
    result, source = largest(outputs or inputs), largest(inputs)
    dtype = source.dtype if source.dtype.itemsize >= result.dtype.itemsize else result.dtype
    elements = sum([output.size for output in outputs]) or source.size
    breaks = [_broadcast_run(tensor.shape, result.shape) for tensor in inputs if tensor.shape != result.shape]
    run = min(filter(None, breaks), default=0) if len(outputs) == 1 else 0
    return Walk(nbytes(inputs), nbytes(outputs), elements, dtype).in_runs_of(run)


def update(inputs: Tensors, outputs: Tensors) -> Walk:
    """An optimizer writes back every large input but the gradient, whether or not it lists them as outputs."""
    state = largest(inputs)
    copies = sum(tensor.shape == state.shape for tensor in inputs)
    return Walk(nbytes(inputs), max(nbytes(outputs), (copies - 1) * state.nbytes), state.size, state.dtype)


def halves(inputs: Tensors, outputs: Tensors, row: int) -> Walk:
    walk = stream(inputs, outputs)
    return walk._replace(runs=walk.elements / row, run_length=row / 2)


def fill(inputs: Tensors, outputs: Tensors) -> Walk:
    result = largest(outputs or inputs)
    return Walk(0, max(result.nbytes, nbytes(outputs)), result.size, result.dtype)


def shuffle(inputs: Tensors, outputs: Tensors) -> Walk:
    walk = fill(inputs, outputs)
    return walk._replace(read=walk.written, passes=math.log2(1 + walk.elements))


def cut(source: Stored, result: Stored, run: int) -> Walk:
    read = max(result.nbytes, min(source.nbytes, result.size / run * BURST_BYTES))
    return Walk(read, result.nbytes, result.size, result.dtype).in_runs_of(run)


def move(moved: Stored) -> Walk:
    return Walk(moved.nbytes, moved.nbytes, moved.size, moved.dtype)


def join(inputs: Tensors, outputs: Tensors, axis: int | None = None) -> Walk:
    """Many pieces to one whole, or the reverse. They meet on `axis`, or else where the shapes last differ."""
    pieces, whole = (outputs, largest(inputs)) if len(outputs) > 1 else (inputs, outputs[0])
    piece = largest(pieces)
    if axis is None:
        tail, extent, _ = shared_tail(piece.shape, whole.shape)
        run = tail * extent if len(piece.shape) == len(whole.shape) else tail
    else:
        run = math.prod(piece.shape[axis:])
    runs = piece.size / run * sum(tensor.dtype == piece.dtype for tensor in pieces)
    return Walk(nbytes(inputs), nbytes(outputs), whole.size, whole.dtype, runs, run)


def spread(inputs: Tensors, outputs: Tensors) -> Walk:
    source, result = inputs[0], outputs[0]
    run = _broadcast_run(source.shape, result.shape)
    return Walk(source.nbytes, result.nbytes, result.size, result.dtype).in_runs_of(run)


def swap_rows(source: Stored, run: int) -> Walk:
    """A transposition in which whole rows change places."""
    return move(source).in_runs_of(run)._replace(passes=0)


def turn_blocks(source: Stored, row_before: int, row_after: int) -> Walk:
    """The vector unit turns square blocks, each of whose lines is a transfer."""
    aligned = math.gcd(row_before, row_after) * source.dtype.itemsize % BLOCK_BYTES == 0
    return move(source)._replace(runs=source.size / 64, run_length=BLOCK_BYTES + (not aligned))


def change_format(inputs: Tensors, outputs: Tensors) -> Walk:
    source, result = inputs[0], outputs[0]
    plain, blocked = sorted((source, result), key=lambda tensor: len(tensor.shape))
    walk = Walk(source.nbytes, result.nbytes, max(source.size, result.size), source.dtype)
    if len(source.shape) == len(result.shape) == 4 and {source.format, result.format} in _FILTER_FORMATS:
        walk = walk._replace(rows=walk.elements / CUBE_SIDE)  # each line of a block is gathered from as many windows
    if len(blocked.shape) == len(plain.shape) + 2 or "FRACTAL_NZ" in (source.format, result.format):
        # The lines of a block stay together, so the copy engines do it all.
        run, passes = math.prod(plain.shape[-1:]), 0.0
    else:
        run, passes = math.prod(plain.shape[2:]), source.dtype.itemsize / F16.itemsize  # turned as 16-bit values
    if run == 1 or len(plain.shape) == len(blocked.shape):
        return walk._replace(passes=passes)
    return walk._replace(runs=plain.size / run, run_length=run, passes=passes)


def reduce(inputs: Tensors, outputs: Tensors, axes: Collection[int]) -> Walk:
    walk, shape = stream(inputs, outputs), inputs[0].shape
    kept = math.prod(extent for axis, extent in enumerate(shape) if axis not in axes)
    if kept in (1, walk.elements):
        return walk
    run, is_reduced = _innermost(shape, axes)
    return walk.in_runs_of(run)._replace(rows=kept * is_reduced)  # otherwise rows are added to one another


def rows(inputs: Tensors, outputs: Tensors, row: int) -> Walk:
    """Each row is reduced, and the result is applied to it."""
    walk = stream(inputs, outputs)
    return walk._replace(run_length=row, rows=walk.elements / row, tasks=walk.elements / row)


def rows_or_columns(inputs: Tensors, outputs: Tensors, axes: Collection[int]) -> Walk:
    shape = inputs[0].shape
    inner = math.prod(shape[max(axes, default=len(shape)) + 1 :])
    if inner > 1:  # neighbouring columns share an instruction, so nothing is reduced within a run
        return stream(inputs, outputs).in_runs_of(inner)
    return rows(inputs, outputs, math.prod(shape[axis] for axis in axes))


def groups(inputs: Tensors, count: int) -> Walk:
    source = largest(inputs)
    planes = math.prod(source.shape[:2])
    return Walk(nbytes(inputs), source.nbytes, source.size, source.dtype, 0, source.size / planes, planes, count)


def lookups(tensors: Tensors) -> int:
    return max([tensor.size for tensor in tensors if tensor.dtype.kind in "iu"], default=1)


def gather(inputs: Tensors, elements: int, run: int) -> Walk:
    table, others = inputs[0], inputs[1:]
    written = elements * table.dtype.itemsize
    return Walk(min(written, table.nbytes) + nbytes(others), written, elements, table.dtype).in_runs_of(run)


def scatter(inputs: Tensors, outputs: Tensors) -> Walk:
    """Only the updated part of the first input is touched. Each index moves an equal share of the updates."""
    target, others = inputs[0], inputs[1:]
    sizes = sorted(tensor.size for tensor in others if tensor.dtype.kind in "iu")
    if len(sizes) > 1 and target.dtype.kind in "iu" and largest(others).dtype == target.dtype:
        sizes.pop()  # the updates are integers too
    elements = max([tensor.size for tensor in others], default=1)
    run = max(1, min(elements // max(sizes, default=1), math.prod(target.shape[1:])))
    return Walk(nbytes(others), elements * target.dtype.itemsize, elements, target.dtype).in_runs_of(run)


def segments(inputs: Tensors, outputs: Tensors) -> Walk:
    source = largest(inputs)
    indices = max([tensor.size for tensor in inputs if tensor is not source], default=1)
    return Walk(nbytes(inputs), source.nbytes, source.size, source.dtype).in_runs_of(max(1, source.size // indices))


def sort(source: Stored, outputs: Tensors, row: int) -> Walk:
    """Merges until the pieces are as long as the part of a row that is kept."""
    kept = row * min(1, outputs[0].size / source.size) if outputs and outputs[0].shape else row
    written = nbytes(outputs) or source.nbytes
    return Walk(source.nbytes, written, source.size, source.dtype, 0, row, source.size / row, 0, math.log2(2 + kept))


def product(batch: int, m: int, n: int, k: int, *, shares_right: bool) -> tuple[int, int, int, int]:
    """Where one right-hand matrix serves the whole batch, the left-hand ones are a single tall matrix."""
    return (1, batch * m, n, k) if shares_right else (batch, m, n, k)
