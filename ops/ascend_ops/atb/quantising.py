"""Quantises activations to int8."""

import numpy as np

from ascend_ops.atb.declaring import HALVES, operation, run_dense, specs
from ascend_ops.caches.latent import rms_normalised, to_int8
from ascend_ops.caches.pages import tile_width
from ascend_ops.nn.common import present
from ascend_sim.authoring import I8, Array, Chip, Kernel, Op, Operand, Out, along, widen, within_ulp

_OFF_BY_ONE = within_ulp(1, "a chosen tolerance: the chip passes through float16 before it rounds to int8")


def _quantise(_: Chip, out: Array, x: Array, scale: Array, offset: Array | None) -> None:
    out[...] = to_int8(np.rint(widen(x) / widen(scale)) + (0 if offset is None else offset))


def _normalise(_: Chip, out: Array, *inputs: Array, epsilon: float) -> None:
    x, gamma, beta, scale, offset = inputs
    out[...] = to_int8(
        (rms_normalised(x, gamma.reshape(-1), epsilon) + widen(beta).reshape(-1)) / widen(scale) + offset
    )


_QUANTISE = Kernel("AtbQuantPerChannelKernel", compute=_quantise, work="division", fidelity=_OFF_BY_ONE)
_NORMALISE = Kernel("RmsNormQuantKernel", compute=_normalise, work=along("norm", -1), fidelity=_OFF_BY_ONE)


def _check_quantised(op: Op, x: Operand, scale: Operand, offset: Operand | None, out: Operand) -> None:
    op.check_dtype(x, HALVES)
    op.check_same_dtype(x, scale)
    for each in present(offset, out):
        op.check_dtype(each, {I8})
    op.check_same_shape(x, out)
    op.check_same_shape(scale, *present(offset))


@operation(
    "atbQuantPerChannel", "elewise", sample=lambda dtype: (*specs(dtype, (2, 32), (32,)), None, *specs(I8, (2, 32)))
)
def _quant_per_channel(op: Op, x: Operand, scale: Operand, offset: Operand | None, out: Out) -> None:
    """round(x / scale) + offset, as int8. The scale is one value, or has the last sizes of x."""
    offset = None if offset is None or offset.is_empty else offset
    _check_quantised(op, x, scale, offset, out)
    fits = scale.ndim <= x.ndim and (scale.size == 1 or scale.shape == x.shape[x.ndim - scale.ndim :])
    op.require(fits, f"scale is {list(scale.shape)}; it must be one value, or have the last sizes of {list(x.shape)}")
    run_dense(op, _QUANTISE, [x, scale, offset], [out])


@operation(
    "atbRmsNormQuant",
    "rms_norm",
    sample=lambda dtype: (*specs(dtype, (2, 32), (32,), (32,), (1,)), *specs(I8, (1,)), 1e-5, *specs(I8, (2, 32))),
)
def _rms_norm_quant(
    op: Op, x: Operand, gamma: Operand, beta: Operand, scale: Operand, offset: Operand, epsilon: float, out: Out
) -> None:
    """round((RmsNorm(x) + beta) / scale + offset), as int8."""
    _check_quantised(op, x, scale, offset, out)
    op.check_same_dtype(x, gamma, beta)
    op.check_rank(x, least=1)
    op.check_shape(scale, [1])
    for each in gamma, beta:
        op.check_shape(each, (*[1] * (each.ndim - 1), x.shape[-1]))
    op.require(x.shape[-1] % tile_width(x.dtype) == 0, "the last size of x must be a multiple of 32 bytes")
    run_dense(op, _NORMALISE, [x, gamma, beta, scale, offset], [out], epsilon=epsilon)
