"""An activation joined with the steps around it: a gated GELU, and the softmax of attention in windows."""

import math
from typing import Any

import numpy as np

from ascend_ops.declaring import operator
from ascend_ops.fused.common import check_alike, has_shape, like, tiling_requires, tiling_requires_shape
from ascend_ops.nn.activation_kernels import gelu_values
from ascend_ops.nn.common import CORE_FLOATS, present
from ascend_ops.quantization.launching import Formula, kernel_limit, launch
from ascend_sim.authoring import F32, Array, Op, Operand, Out, PerArch, TensorSpec, along, within_ulp

_SMOOTH = within_ulp(8, "a chosen tolerance: the chip's exp and erf are not public", of_magnitudes=True)
_HAS_WINDOW_SOFTMAX = PerArch(dav_1001=False, dav_2002=True, dav_2201=True, dav_3510=False)
_ROW_STEP = 32
_LONGEST_GATED_ROW, _MOST_GATED_ROWS = 1024, 200_000
#: What a row of the softmax needs of the buffer: float32 copies with a mask and with none, and some bytes more.
_COPIES_WITH_MASK, _COPIES, _SOFTMAX_SCRATCH = 8, 6, 288


def _gated(x: Array, *, approximate: str) -> list[Array]:
    gate, values = np.split(x, 2, -1)
    return [gelu_values(gate, approximate) * values]


def _halved(_: object, x: TensorSpec, *__: object) -> TensorSpec:
    return TensorSpec((*x.shape[:-1], *(size // 2 for size in x.shape[-1:])), x.dtype)


@operator(
    "aclnnGeluMul",
    "ops-nn/activation/gelu_mul/op_host/gelu_mul_def.cpp",
    outputs=_halved,
    sample=lambda dtype: (TensorSpec((4, 32), dtype), "none"),
)
def _gelu_mul(op: Op, input: Operand, approximate_optional: str | None, out: Out) -> None:
    """The GELU of each row's first half, times its second half. It follows the doc."""
    approximate = approximate_optional or "none"
    check_alike(op, input, out)
    tiling_requires(op, approximate in ("none", "tanh"), f"approximate is {approximate!r}; it must be none or tanh")
    tiling_requires(op, input.ndim > 1 and input.shape[-1] % 2 == 0, "input needs rows, of an even length")
    if input.shape[-1] > _LONGEST_GATED_ROW or math.prod(input.shape[:-1]) > _MOST_GATED_ROWS:
        op.warn(f"the vendor's doc allows {_MOST_GATED_ROWS} rows of {_LONGEST_GATED_ROW}, so a card may refuse more")
    if has_shape(op, _halved(None, input).shape, out) and not out.is_empty:
        formula = Formula("GeluMul", _gated, along("norm", -1), _SMOOTH).given(approximate=approximate)
        launch(op, formula, [input], [approximate], [out], limits=kernel_limit(op.has("a2_kernels"), "does not exist"))


def _window_softmax(x: Array, mask: Array | None, bias: Array, *, scale: float) -> list[Array]:
    scores = x * F32.type(scale) + bias.reshape(x.shape[-3:])
    if mask is not None:
        mask = mask.reshape(-1, 1, *x.shape[-2:])
        scores = scores.reshape(-1, len(mask), *x.shape[-3:]) + mask
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return [weights / weights.sum(-1, keepdims=True)]


@operator(
    "aclnnMaskedSoftmaxWithRelPosBias",
    "ops-nn/norm/masked_softmax_with_rel_pos_bias/op_host/masked_softmax_with_rel_pos_bias_def.cpp",
    outputs=lambda infer, x, *_: like(x),
    sample=lambda dtype: (TensorSpec((2, 2, 4, 16), dtype), None, TensorSpec((2, 4, 16), dtype), 1.0, 0),
)
def _masked_softmax_with_rel_pos_bias(
    op: Op,
    x: Operand,
    atten_mask_optional: Operand | None,
    relative_pos_bias: Operand,
    scale_value: float,
    inner_precision_mode: int,
    out: Out,
) -> None:
    """softmax(scale * x + mask + bias), with a mask for each window and a bias for each head. It follows the doc."""
    mask, bias = atten_mask_optional, relative_pos_bias
    fits = x.dtype in CORE_FLOATS[op.arch] and all(other.dtype == x.dtype for other in present(mask, bias, out))
    tiling_requires(op, fits, "all tensors must have one float dtype that this SoC takes")
    tiling_requires(op, x.ndim in (4, 5) and x.size, f"x is {list(x.shape)}; it needs 4 or 5 dimensions, none empty")
    tiling_requires(op, 3 <= bias.ndim <= 5, "relativePosBias must have 3 to 5 dimensions")
    tiling_requires_shape(op, (1,) * (bias.ndim - 3) + x.shape[-3:], bias)
    tiling_requires_shape(op, x.shape, out)
    if mask is not None:
        windows = x.shape[1] if x.ndim == 5 else max(mask.size // math.prod(x.shape[-2:]), 1)
        leading: Any = {3: (windows,), 4: (windows, 1)}.get(mask.ndim, (1, windows, 1))
        tiling_requires_shape(op, leading + x.shape[-2:], mask)
        tiling_requires(op, math.prod(x.shape[:-3]) % windows == 0, f"the {windows} windows must divide the batch")
    row = x.shape[-1] * x.dtype.itemsize
    tiling_requires(op, op.has("a2_kernels") or row % _ROW_STEP == 0, f"this SoC needs rows of whole {_ROW_STEP} bytes")
    copies = (_COPIES if mask is None else _COPIES_WITH_MASK) * F32.itemsize // x.dtype.itemsize
    needed = -(-row // _ROW_STEP) * _ROW_STEP * copies + _SOFTMAX_SCRATCH
    tiling_requires(op, needed < op.soc.ub_bytes, f"a row needs {needed} bytes of the buffer's {op.soc.ub_bytes}")
    formula = Formula("MaskedSoftmaxWithRelPosBias", _window_softmax, along("softmax", -1), _SMOOTH)
    limits = kernel_limit(_HAS_WINDOW_SOFTMAX[op.arch], "does not exist")
    settings = scale_value, inner_precision_mode
    launch(op, formula.given(scale=scale_value), [x, mask, bias], settings, [out], limits=limits)
