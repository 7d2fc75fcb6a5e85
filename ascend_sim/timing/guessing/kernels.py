"""Chooses the guess for a kernel's type, and makes those for vector kernels and matrix products.

A profile records no attributes, so axes, permutations and transpositions are inferred from the output's shape.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

from ascend_sim.core.descriptors import Shape
from ascend_sim.core.dtypes import F16
from ascend_sim.core.errors import require_choice
from ascend_sim.timing import walks
from ascend_sim.timing.catalogue import DEFAULT_KINDS, identify
from ascend_sim.timing.guessing import attention, windows
from ascend_sim.timing.guessing.rows import ProfiledKernel, ProfiledTensor
from ascend_sim.timing.walks import Pattern, Stored, Tensors, Walk, largest, nbytes, shared_tail
from ascend_sim.timing.work import Work


def guess_work(kernel: ProfiledKernel, family: str | None = None) -> Work | None:
    """None for an unknown type, or for shapes that do not show the work, unless a family stands in."""
    if family is not None:
        require_choice("family", family, tuple(DEFAULT_KINDS))
    found = identify(kernel.type)
    kind = found[0] if found else DEFAULT_KINDS.get(family or "")
    if kind and kind.pattern in _OWN_SHAPES:
        if work := _OWN_SHAPES[kind.pattern](kind, kernel):
            return work
        kind = DEFAULT_KINDS.get(family or "")
    if kind is None:
        return None
    if kind.pattern == "matmul":
        return _grouped(kernel) if found and found[1].startswith("Grouped") else _product(kernel)
    return walks.vector_work(kind, _PATTERNS[kind.pattern], kernel.inputs, kernel.outputs, kernel.engine, kernel.type)


def _squeezed(shape: Shape) -> Shape:
    return tuple([extent for extent in shape if extent != 1]) or (1,)


def _matrix_shape(tensor: Stored) -> Shape:
    """The shape with at least two axes, and with the blocks of FRACTAL_NZ (..., N/16, M/16, 16, 16) merged."""
    shape = tensor.shape
    looks_blocked = not tensor.format and shape[-2:] in ((16, 16), (16, 32))
    if len(shape) >= 4 and (tensor.format.startswith("FRACTAL_NZ") or looks_blocked):
        return (*shape[:-4], shape[-3] * shape[-2], shape[-4] * shape[-1])
    return (1,) * (2 - len(shape)) + shape


def _recorded(outputs: Tensors) -> Tensors:
    """Nothing, if the profile leaves out their shapes."""
    return outputs if outputs and outputs[0].shape else ()


def _map(inputs: Tensors, outputs: Tensors) -> Walk:
    if not _recorded(outputs):
        source = largest(inputs)
        axes = zip_longest(*(reversed(tensor.shape) for tensor in inputs), fillvalue=1)
        extents = [set(axis) - {1} for axis in axes]
        shape = source.shape
        if all(len(extent) <= 1 for extent in extents):
            shape = tuple(max(extent, default=1) for extent in reversed(extents))
        outputs = (ProfiledTensor(shape, outputs[0].dtype if outputs else source.dtype), *outputs[1:])
    return walks.pointwise(inputs, outputs)


def _halves(inputs: Tensors, outputs: Tensors) -> Walk:
    source = largest(inputs)
    walk = walks.halves(inputs, outputs, math.prod(source.shape[-1:]))
    return walk if _recorded(outputs) else walk._replace(written=source.nbytes / 2)


def _fill(inputs: Tensors, outputs: Tensors) -> Walk:
    walk = walks.fill(inputs, _recorded(outputs))
    return walk._replace(written=max(walk.written, nbytes(outputs)))


def _slice(inputs: Tensors, outputs: Tensors) -> Walk:
    source, result = inputs[0], (outputs or inputs)[0]
    same_rank = len(source.shape) == len(result.shape)
    shapes = (source.shape, result.shape) if same_rank else (_squeezed(source.shape), _squeezed(result.shape))
    tail, _, kept = shared_tail(*shapes)
    return walks.cut(source, result, tail * kept if same_rank or tail == 1 else tail)


def _view(inputs: Tensors, outputs: Tensors) -> Walk:
    """Strides are not recorded, so each row is taken to be a run."""
    # A card's ViewCopy lists the destination's whole storage and then the source, each with sizes, strides and offset.
    moved = inputs[4] if len(inputs) == 8 else (outputs or inputs)[0]
    return walks.move(moved).in_runs_of(_squeezed(moved.shape)[-1])


def _permute(inputs: Tensors, outputs: Tensors) -> Walk:
    source = inputs[0]
    before = _squeezed(source.shape)
    after = _squeezed(outputs[0].shape) if _recorded(outputs) else before[::-1]
    if len(before) > 2 and before[-1] == after[-1] and before != after:
        return walks.swap_rows(source, shared_tail(before, after)[0])
    return walks.turn_blocks(source, before[-1], after[-1])


def _reduce(inputs: Tensors, outputs: Tensors) -> Walk:
    walk = walks.stream(inputs, outputs)
    before = _squeezed(largest(inputs).shape)
    after = _squeezed(outputs[0].shape) if outputs else (1,)
    kept = math.prod(after)
    if kept == 1 or kept >= walk.elements:
        return walk
    if before[-1] == after[-1] and before[: len(after)] != after:  # rows are added to one another
        return walk.in_runs_of(shared_tail(before, after)[0])
    row = math.prod(before[_end_of(after, before) :])
    return walk.in_runs_of(row)._replace(rows=kept) if row > 1 else walk


def _end_of(kept: Sequence[int], shape: Shape) -> int:
    """Where the axes that a reduction keeps end within the input's shape."""
    position = 0
    for extent in kept:
        if extent not in shape[position:]:
            return len(shape)
        position = shape.index(extent, position) + 1
    return position


def _rows(inputs: Tensors, outputs: Tensors) -> Walk:
    source = largest(inputs)
    return walks.rows(inputs, _recorded(outputs) or (source,), _matrix_shape(source)[-1])


def _groups(inputs: Tensors, outputs: Tensors) -> Walk:
    """The second output is the mean of each group. Without it, the usual 32 groups are assumed."""
    batch, channels = (*largest(inputs).shape, 1, 1)[:2]
    return walks.groups(inputs, outputs[1].size if _recorded(outputs[1:]) else batch * min(channels, 32))


def _gather(inputs: Tensors, outputs: Tensors) -> Walk:
    lookups, row = walks.lookups(inputs[1:]), math.prod(inputs[0].shape[1:])
    elements = outputs[0].size if _recorded(outputs) else lookups * row
    return walks.gather(inputs, elements, max(1, min(elements // lookups, row)))


def _routed(inputs: Tensors, outputs: Tensors) -> Walk:
    """The largest tensor has a row for each pair of a token and an expert, and each row is moved once."""
    rows = largest([inputs[0], *outputs[:1]])
    moved = Walk(rows.size * inputs[0].dtype.itemsize, nbytes(outputs), rows.size, inputs[0].dtype)
    is_summed = bool(outputs) and outputs[0].size < rows.size
    return moved.in_runs_of(math.prod(rows.shape[-1:]))._replace(passes=is_summed)


def _gating(inputs: Tensors, outputs: Tensors) -> Walk:
    walk = walks.rows(inputs[:1], outputs, math.prod(inputs[0].shape[-1:]))
    return walk._replace(passes=math.log2(2 + (math.prod(outputs[0].shape[-1:]) if outputs else 0)))


def _tokens(inputs: Tensors, outputs: Tensors) -> Walk:
    """The keys come first, and values of their size go with them."""
    key = inputs[0]
    return Walk(2 * key.nbytes, 2 * key.nbytes, 2 * key.size, key.dtype).in_runs_of(math.prod(key.shape[1:]))


_OWN_SHAPES = {"attention": attention.guess, "convolution": windows.guess_convolution, "pool": windows.guess_pooling}
_PATTERNS: dict[str, Pattern] = {
    "map": _map,
    "move": lambda inputs, outputs: walks.stream(inputs, outputs or [largest(inputs)]),
    "update": walks.update,
    "halves": _halves,
    "fill": _fill,
    "shuffle": lambda inputs, outputs: walks.shuffle(inputs, _recorded(outputs)),
    "slice": _slice,
    "view": _view,
    "join": lambda inputs, outputs: walks.join(inputs, outputs) if _recorded(outputs) else walks.stream(inputs, inputs),
    "broadcast": lambda inputs, outputs: walks.spread(inputs, _recorded(outputs) or inputs),
    "permute": _permute,
    "layout": lambda inputs, outputs: walks.change_format(inputs, _recorded(outputs) or inputs),
    "reduce": _reduce,
    "rows": _rows,
    "groups": _groups,
    "gather": _gather,
    "scatter": walks.scatter,
    "segments": walks.segments,
    "routed": _routed,
    "gating": _gating,
    "tokens": _tokens,
    "sort": lambda inputs, outputs: walks.sort(inputs[0], outputs, _squeezed(inputs[0].shape)[-1]),
}


def _product(kernel: ProfiledKernel) -> Work:
    inputs, outputs = kernel.inputs, kernel.outputs
    if not inputs or any(0 in tensor.shape for tensor in (inputs + outputs[-1:])[:2] + outputs[:1]):
        return Work("matmul", 0, nbytes(outputs), F16, engine=kernel.engine, type=kernel.type)
    left, right = (*inputs, *(inputs + outputs)[-1:])[:2]
    first, second = _matrix_shape(left), _matrix_shape(right)
    result = _matrix_shape(outputs[0]) if _recorded(outputs) else None
    m, n, k = _sizes(first[-2:], second[-2:], result[-2:] if result else None)
    matrices = math.prod(result) / (m * n) if result else max(math.prod(first[:-2]), math.prod(second[:-2]))
    batch = max(1, round(matrices))
    result_dtype = (outputs[0] if outputs else left).dtype
    return Work(
        "matmul",
        nbytes(inputs),
        batch * m * n * result_dtype.itemsize,
        left.dtype,
        cube_operations=2 * batch * m * n * k,
        product=walks.product(batch, m, n, k, shares_right=math.prod(second[:-2]) == 1),
        result_dtype=result_dtype,
        engine=kernel.engine,
        type=kernel.type,
    )


def _grouped(kernel: ProfiledKernel) -> Work:
    """One matrix of rows, and a stack of weights. A gate after the product halves the output's width."""
    work = _product(kernel)
    shapes = [_matrix_shape(x) for x in kernel.inputs[:2]]
    if not work.product or [len(shape) for shape in shapes] != [2, 3]:
        return work
    (rows, depth), weights = shapes
    if "swiglu" in kernel.type.lower():
        sizes = 1, rows, math.prod(weights[1:]) // depth, depth
        work = replace(work, product=sizes, cube_operations=2 * math.prod(sizes), written=nbytes(kernel.outputs))
    return replace(work, groups=weights[0]) if work.product and work.product[0] == 1 else work


def _sizes(left: Shape, right: Shape, result: Shape | None) -> tuple[int, int, int]:
    """M, N and K under the first transposition that fits best. Blocked formats pad, so a fit may be inexact."""
    best, least = (0, 0, 0), math.inf
    for m, k in (left, left[::-1]):
        for depth, n in (right, right[::-1]):
            misfit = abs(math.log(k / depth))
            if result:
                misfit += abs(math.log(m / result[0])) + abs(math.log(n / result[1]))
            if not misfit:
                return m, n, k
            if misfit < least:
                best, least = (m, n, k), misfit
    return best
