"""The GroupedMatmul kernel. Its tensors come as one flat list, which a `Grouping` cuts up again."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ascend_ops.grouped.arithmetic import int8_by_int4, scaled_product, spans, values_of
from ascend_ops.grouped.call import ENDS, FAST_GELU, GELU_TANH, NO_SPLIT, RELU, SILU, SPLIT_K
from ascend_ops.kernels.layout import swapped
from ascend_ops.linalg.kernels import ND, NZ, as_float32
from ascend_ops.quantization.codes import NIBBLES
from ascend_ops.quantization.launching import from_bytes
from ascend_ops.quantized_products.scales import exact_product, requantized, scale_values
from ascend_sim import TensorSpec
from ascend_sim.authoring import (
    BF16,
    F16,
    F32,
    I4,
    I8,
    I32,
    Array,
    Checks,
    Chip,
    DType,
    Engine,
    Kernel,
    Operand,
    PublicCall,
    Work,
    rounded,
    stand_in,
    widen,
    within_ulp,
)

Item = TypeVar("Item")

_INT4_STEP, _MOST_INT4_DEPTH = 64, 18432
_ACTIVATIONS = {
    RELU: lambda x: np.maximum(x, 0),
    GELU_TANH: lambda x: x / (1 + np.exp(-1.5957691216 * (x + 0.044715 * x**3))),
    FAST_GELU: lambda x: x / (1 + np.exp(-1.702 * x)),
    SILU: lambda x: x / (1 + np.exp(-x)),
}


class Grouping(NamedTuple):
    #: Of the outputs, x, the weights, each of the `Extras`, and the group list.
    lengths: tuple[int, ...]
    transposed: tuple[bool, bool]
    split_item: int
    group_type: int
    list_type: int
    activation: int
    host_ends: tuple[int, ...] | None
    #: The dtypes of the values in x and in the weights. The kernel sees narrow ones as bytes, or packed in int32.
    held: tuple[DType, DType]

    def lists(self, tensors: Sequence[Item]) -> list[list[Item]]:
        remaining = iter(tensors)
        return [list(islice(remaining, length)) for length in self.lengths]


def _one_group(chip: Chip, out: Array, x: Array, weight: Array, extras: Sequence[Any], form: Grouping) -> None:
    bias, scale, offset, weight_scale, weight_offset, token_scale = extras
    is_float = x.dtype in (F32, F16, BF16)
    x = x if is_float else values_of(x, form.held[0])
    if weight_scale is not None or not is_float:
        weight = values_of(weight, form.held[1], transposed=form.transposed[1])
    if is_float:
        if weight_scale is not None:
            offsets, scales = (_for_each_row(vector, len(weight)) for vector in (weight_offset, weight_scale))
            weight = rounded((weight + offsets) * scales, x.dtype)
        result = as_float32(x, None) @ as_float32(weight, None)
    elif form.held == (I8, I4):
        result, bias = int8_by_int4(x, weight, scale, token_scale, bias, offset), None
    elif form.held != (I8, I8):
        result = scaled_product(x, weight, scale, token_scale)
    else:
        result = exact_product(x, weight)
        if bias is not None and bias.dtype == I32:
            result, bias = result + bias, None
        if scale is not None and out.dtype == I8:
            result = requantized(result, scale)
        elif scale is not None and out.dtype != I32:
            result = result.astype(np.float32) * scale_values(scale)
            result = result if token_scale is None else result * token_scale[:, None]
    result = result if bias is None else result + widen(bias)
    chip.store(out, _ACTIVATIONS[form.activation](result) if form.activation else result)


def _for_each_row(vector: Array | None, rows: int) -> Any:
    """A matrix has a row for each stretch of the summed axis."""
    if vector is None:
        return 0
    return widen(vector) if vector.ndim == 1 else np.repeat(widen(vector), rows // len(vector), 0)


def _compute(chip: Chip, *arrays: Array, form: Grouping) -> None:
    ys, xs, weights, *extras, token_scales, listed = form.lists(arrays)
    xs, weights = (
        [x.mT if swap else x for x in given] for given, swap in zip((xs, weights), form.transposed, strict=True)
    )
    if form.group_type == SPLIT_K:
        for group, span in spans(chip, listed[0], form.list_type, len(weights[0]), len(ys[0])):
            if group < len(ys[0]):
                _one_group(chip, ys[0][group], xs[0][:, span], weights[0][span], [None] * 6, form)
        return

    is_stacked = len(weights) == 1 and form.group_type != NO_SPLIT
    stacks: list[Any] = [given[0] if is_stacked and given else given for given in (weights, *extras)]
    if form.group_type == NO_SPLIT or len(xs) > 1:
        ends = np.cumsum([len(x) for x in xs])
        stretches = spans(chip, ends, ENDS, int(ends[-1]), len(xs))
    else:
        stretches = spans(chip, listed[0], form.list_type, len(xs[0]), len(stacks[0]))
    for group, rows in stretches:
        x, y = (given[group] if len(given) > 1 else given[0][rows] for given in (xs, ys))
        if y.size:
            weight, *own = (stack[group] if len(stack) else None for stack in stacks)
            assert weight is not None
            _one_group(chip, y, x, weight, [*own, token_scales[0][rows] if token_scales else None], form)


def _work(*tensors: TensorSpec, form: Grouping) -> Work:
    """The sizes of the groups are values, so the cost model assumes them."""
    ys, xs, weights, *_extras, listed = form.lists(tensors)
    x_is_transposed, _ = form.transposed
    groups = max(len(weights), listed[0].shape[0] if listed else 1)
    packing = 2 * xs[0].dtype.itemsize if form.held[0] in NIBBLES else 1
    n, k = max(ys[0].shape[-1], 1), xs[0].shape[-1 - x_is_transposed] * packing
    rows = sum(y.size for y in ys) // n
    if form.group_type == SPLIT_K:
        sizes, macs, groups = (groups, rows // groups, n, -(-k // groups)), xs[0].size * n, 0
    else:
        columns = [ys[at % len(ys)].shape[-1] for at in range(len(xs))]
        sizes, macs = (1, rows, n, k), sum(x.size * size for x, size in zip(xs, columns, strict=True))
    read = sum(x.nbytes for x in (*xs, *weights, *listed))
    written = sum(y.nbytes for y in ys)
    dtype = xs[0].dtype if xs[0].dtype == form.held[0] else I8
    return Work(
        "matmul",
        read,
        written,
        dtype,
        cube_operations=2 * macs * packing,
        product=sizes,
        result_dtype=ys[0].dtype,
        groups=groups,
    )


def _on_card(*tensors: Operand, form: Grouping) -> list[PublicCall]:
    ys, *matrices, listed = form.lists(
        [x.view(x.shape, format=ND) if x.is_packed and x.in_workspace else x for x in tensors]
    )
    for at, swap in enumerate(form.transposed):
        stored = [from_bytes(x, form.held[at]) for x in matrices[at]]
        matrices[at] = [swapped(x) if swap else x for x in stored]
    lists = [given or None for given in matrices]
    if form.host_ends is not None:
        return [("aclnnGroupedMatmul", *lists[:-1], form.host_ends or None, form.split_item, ys)]
    settings = form.split_item, form.group_type, form.list_type, form.activation
    return [("aclnnGroupedMatmulV4", *lists, next(iter(listed), None), None, None, None, *settings, ys, None, None)]


def _int8_by_int4_limits(checks: Checks, *tensors: Operand, form: Grouping) -> None:
    _, (x,), _, _, (scale,), *_ = form.lists(tensors)
    depth, cuts = x.shape[1], scale.shape[1] if scale.ndim == 3 else 1
    checks.require(cuts and depth % cuts == 0, f"the scale cuts K into {cuts} parts; they must divide {depth}")
    fits = depth % _INT4_STEP == 0 and depth <= _MOST_INT4_DEPTH
    checks.require(fits, f"K is {depth}; it must be a multiple of {_INT4_STEP}, up to {_MOST_INT4_DEPTH}")


GROUPED_MATMUL = Kernel(
    "GroupedMatmul",
    engine=lambda soc, *_, **__: Engine.MIX_AIC if soc.arch.has("split_cores") else Engine.AI_CORE,
    compute=_compute,
    work=_work,
    fidelity=within_ulp(
        8,
        "a chosen tolerance, on the sum of the products' magnitudes: floats sum in float32, in the host's order",
        of_magnitudes=True,
        in_float32=True,
    ),
    hardware=_on_card,
    formats={NZ},
    writes_part_of=[0],
)
INT8_BY_INT4 = replace(
    GROUPED_MATMUL,
    tiling=_int8_by_int4_limits,
    fidelity=stand_in(
        "we sum in float32; the chip sums two int4 halves of x in float16, and may overwrite x with them"
    ),
)
