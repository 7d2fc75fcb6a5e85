"""aclnnFFNV2: two products with an activation between them, for one expert or for several."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ascend_ops.declaring import operator
from ascend_ops.experts.whole import check_each, launch_whole, total_bytes, whole_kernel
from ascend_ops.fused.common import has_shape, tiling_requires
from ascend_ops.nn.activation_kernels import gelu_values
from ascend_ops.quantization.codes import encoded
from ascend_ops.quantized_products.scales import PACKED, exact_product, scale_values
from ascend_sim.authoring import (
    BF16,
    F16,
    F32,
    I4,
    I8,
    I32,
    Array,
    Chip,
    Engine,
    NotModelledError,
    Op,
    Operand,
    Out,
    PerArch,
    Shape,
    TensorSpec,
    Work,
    rounded,
    widen,
    within_ulp,
)

#: DAV_1001 has no kernel. Those of DAV_2002 and DAV_3510 have other rules.
_IS_FOLLOWED = PerArch(dav_1001=True, dav_2002=False, dav_2201=True, dav_3510=False)
_DEEPEST, _MOST_EXPERTS = 65535, 256
_ACTIVATIONS: dict[str, Any] = {
    "fastgelu": lambda x: x / (1 + np.exp(-1.702 * x)),
    "gelu": gelu_values,
    "relu": lambda x: np.maximum(x, 0),
    "silu": lambda x: x / (1 + np.exp(-x)),
}
#: These multiply the left half by that activation of the right half.
_GATES = {"geglu": "gelu", "swiglu": "silu", "reglu": "relu"}


class _Layer(NamedTuple):
    """One product's tensors, as operands or as arrays."""

    weight: Any
    bias: Any
    result_scale: Any
    weight_scale: Any
    weight_offset: Any

    def times(self, x: Array) -> Array:
        if self.result_scale is not None:
            sums = exact_product(x, self.weight) + (0 if self.bias is None else self.bias)
            return np.asarray(sums.astype(F32) * scale_values(self.result_scale))
        weight = self.weight
        if self.weight_scale is not None:
            offset, scale = (np.atleast_2d(widen(part)) for part in (self.weight_offset, self.weight_scale))
            groups = weight.reshape(len(scale), -1, weight.shape[1])
            weight = rounded((groups + offset[:, None]) * scale[:, None], x.dtype).reshape(weight.shape)
        return np.asarray(widen(x) @ widen(weight) + (0 if self.bias is None else widen(self.bias)))


def _layers(weight1: Any, weight2: Any, bias1: Any, bias2: Any, _: Any, __: Any, *scales: Any) -> list[_Layer]:
    return [_Layer(weight1, bias1, *scales[::2]), _Layer(weight2, bias2, *scales[1::2])]


def _compute(chip: Chip, out: Array, x: Array, *tensors: Any, ends: Sequence[int] | None, activation: str) -> None:
    x, results = x.reshape(-1, x.shape[-1]), []
    for expert, (start, end) in enumerate(itertools.pairwise([0, *(ends or [len(x)])])):
        own = [part[expert] if ends and part is not None else part for part in tensors]
        (first, second), (scale, offset) = _layers(*own), own[4:6]
        hidden = first.times(x[start:end])
        if activation in _GATES:
            values, gate = np.split(hidden, 2, 1)
            hidden = values * _ACTIVATIONS[_GATES[activation]](gate)
        else:
            hidden = _ACTIVATIONS[activation](hidden)
        results.append(
            second.times(rounded(hidden, x.dtype) if scale is None else encoded(hidden * scale + offset, I8))
        )
    chip.store(out, np.concatenate(results).reshape(out.shape))


def _work(out: Operand, x: Operand, weight1: Operand, weight2: Operand, *_: object) -> Work:
    """With few rows, few experts' weights are read."""
    depth, experts = x.shape[-1], weight1.shape[0] if weight1.ndim == 3 else 1
    rows, width = x.size // depth, weight1.shape[-1] + weight2.shape[-2]
    used = min(experts, rows)
    read = x.nbytes + total_bytes(weight1, weight2) * used / experts
    product = used, -(-rows // used), width, depth
    return Work("matmul", read, out.nbytes, x.dtype, cube_operations=2 * rows * depth * width, product=product)


_FFN = whole_kernel(
    "FFN",
    _compute,
    _work,
    engine=lambda soc, *_, **__: Engine.MIX_AIC if soc.arch.has("a2_kernels") else None,
    fidelity=within_ulp(
        4,
        "a chosen tolerance: innerPrecise 1 activates in float16 on the chip, and a near tie may be quantised the "
        "other way",
        of_magnitudes=True,
    ),
)


def _ends(op: Op, counts: Sequence[int] | None, are_ends: bool, rows: int) -> tuple[int, ...] | None:
    if not counts:
        return None
    op.require(len(counts) <= _MOST_EXPERTS, f"there are {len(counts)} experts; the limit is {_MOST_EXPERTS}")
    ends = tuple(counts if are_ends else itertools.accumulate(counts))
    if [0, *ends] != sorted([0, *ends]) or ends[-1] != rows:
        op.not_modelled(f"experts whose tokens do not add up to the {rows} rows of x")
    return ends


def _check_layer(op: Op, layer: _Layer, x: Operand, y: Operand, experts: Shape) -> None:
    is_integer, is_weight_only = x.dtype == I8, x.dtype != I8 and layer.weight.dtype == I8
    *_, depth, columns = layer.weight.shape
    op.check_dtype(layer.weight, {x.dtype, I8})
    op.require(depth <= _DEEPEST, f"{layer.weight.name} has {depth} rows; the limit is {_DEEPEST}")
    op.require((layer.result_scale is not None) == is_integer, "the deqScales go with an int8 x, and only with it")
    given = [part is not None for part in (layer.weight_scale, layer.weight_offset)]
    op.require(given == [is_weight_only] * 2, "the antiquant tensors go with a float x and int8 weights, and only so")
    check_each(op, I32 if is_integer else F32 if x.dtype == BF16 else F16, layer.bias)
    check_each(op, x.dtype, layer.weight_scale, layer.weight_offset)
    if is_integer:
        op.check_dtype(layer.result_scale, {BF16} if y.dtype == BF16 else {*PACKED, F32})
    for vector in filter(None, (layer.bias, layer.result_scale)):
        op.check_shape(vector, (*experts, columns))
    if is_weight_only:
        groups = layer.weight_scale.shape[len(experts) : -1][:1]
        op.require(all(count and depth % count == 0 for count in groups), f"the groups must divide the {depth} rows")
        for vector in layer.weight_scale, layer.weight_offset:
            op.check_shape(vector, (*experts, *groups, columns))


def _check_hidden_scale(op: Op, scale: Operand, offset: Operand, first: _Layer, experts: Shape) -> None:
    check_each(op, F32, scale, offset)
    op.check_shape(offset, experts or (1,))
    if scale.shape != offset.shape:
        op.check_shape(scale, (*experts, first.weight.shape[-1]))
        op.require(first.result_scale.dtype != F32, "a scale for each channel goes with no float32 deqScale")


def _sample(dtype: Any) -> tuple[Any, ...]:
    return *[TensorSpec((16, 16), dtype)] * 3, *[None] * 11, "relu", 0, False


@operator(
    "aclnnFFNV2",
    "ops-transformer/ffn/ffn/op_host/op_api/aclnn_ffn.cpp",
    outputs=lambda infer, x, first, second, *_: TensorSpec(
        x.shape[:-1] + second.shape[-1:], F16 if x.dtype == I8 else x.dtype
    ),
    sample=_sample,
)
def _ffn(
    op: Op,
    x: Operand,
    weight1: Operand,
    weight2: Operand,
    expert_tokens: Sequence[int] | None,
    bias1: Operand | None,
    bias2: Operand | None,
    scale: Operand | None,
    offset: Operand | None,
    deq_scale1: Operand | None,
    deq_scale2: Operand | None,
    antiquant_scale1: Operand | None,
    antiquant_scale2: Operand | None,
    antiquant_offset1: Operand | None,
    antiquant_offset2: Operand | None,
    activation: str,
    inner_precise: int,
    tokens_index_flag: bool,
    y: Out,
) -> None:
    """activation(x @ weight1 + bias1) @ weight2 + bias2. expertTokens counts each expert's rows, or gives their ends.

    The weights, or all three matrices, may be int8. int4 weights are not modelled, nor are DAV_2002 and DAV_3510.
    """
    if weight1.dtype == I4 or not _IS_FOLLOWED[op.arch]:
        raise NotModelledError(f"{op.name} is not modelled with int4 weights, nor on this SoC")
    tensors = [weight1, weight2, bias1, bias2, scale, offset, deq_scale1, deq_scale2]
    tensors += [antiquant_scale1, antiquant_scale2, antiquant_offset1, antiquant_offset2]
    names, is_gated = [*_ACTIVATIONS, *_GATES], activation.lower() in _GATES
    op.require(activation.lower() in names, f"activation is {activation!r}; it must be one of {', '.join(names)}")
    op.check_dtype(x, {F16, BF16, I8})
    op.check_dtype(y, {F16, BF16} if x.dtype == I8 else {x.dtype})
    op.check_same_dtype(weight1, weight2)
    op.check_rank(x, least=2)
    experts, depth = (len(expert_tokens),) if expert_tokens else (), x.shape[-1]
    op.check_rank(weight1, weight2, least=len(experts) + 2, most=len(experts) + 2)
    hidden = weight2.shape[-2]
    op.check_shape(weight1, (*experts, depth, hidden * (1 + is_gated)))
    op.check_shape(weight2, (*experts, hidden, depth))
    layers = _layers(*tensors)
    for layer in layers:
        _check_layer(op, layer, x, y, experts)
    op.require([scale is not None, offset is not None] == [x.dtype == I8] * 2, "scale and offset go with an int8 x")
    if scale is not None and offset is not None:
        _check_hidden_scale(op, scale, offset, layers[0], experts)
    tiling_requires(op, inner_precise in (0, 1), f"innerPrecise is {inner_precise}; it must be 0 or 1")
    op.require(weight1.dtype != BF16 or not inner_precise, "bfloat16 needs innerPrecise 0")
    fits = not is_gated or (weight1.dtype == F16 and inner_precise and not experts)
    op.require(fits, f"{activation} needs float16, innerPrecise 1 and no experts")
    if has_shape(op, x.shape, y) and x.size:
        ends = _ends(op, expert_tokens, tokens_index_flag, x.size // depth)
        settings = activation, inner_precise, tokens_index_flag
        how: dict[str, Any] = {"ends": ends, "activation": activation.lower()}
        launch_whole(op, _FFN, [x, *tensors], settings, [y], among_inputs={3: expert_tokens}, **how)
