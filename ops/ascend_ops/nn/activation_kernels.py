"""Activation functions and their gradients, element by element.

Their level-0 sources are in ops-nn/activation, each in the folder of its name. TanhGrad is in ops-math/math.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ascend_ops.nn.common import CORE_FLOATS, same_call
from ascend_sim.authoring import (
    EXACT,
    F32,
    I32,
    Array,
    Fidelity,
    Kernel,
    TensorSpec,
    broadcast,
    broadcast_shape,
    by_capability,
    convert,
    elementwise,
    on_cores,
    within_ulp,
)

# Both kinds of GELU are x * sigmoid(x * P(x**2)). These are P's coefficients, highest first. For "none" they are a
# minimax fit that gives the normal distribution function to within 3e-8, at a fraction of the cost of erf.
_SLOPE = math.sqrt(8 / math.pi)
_LOGITS = {
    "tanh": (0.044715 * _SLOPE, _SLOPE),
    "none": (3.51234617e-9, -2.64526834e-7, 7.92949061e-6, -1.10612396e-4, -6.51899326e-5, 7.26661691e-2, 1.59576988),
}


def _odds_against(x: Array, coefficients: Sequence[float]) -> Any:
    """exp(-x * P(x**2))."""
    square = x * x
    total = square * -coefficients[0]
    for coefficient in coefficients[1:-1]:
        total -= coefficient
        total *= square
    total -= coefficients[-1]
    total *= x
    return np.exp(total)


def gelu_values(x: Array, approximate: str = "tanh") -> Any:
    return x / (1 + _odds_against(x, _LOGITS[approximate]))


def gelu_gradient(gradient: Array, x: Array, approximate: str) -> Any:
    odds = _odds_against(x, _LOGITS[approximate])
    gate = 1 / (1 + odds)
    if approximate == "none":
        return gradient * (gate + np.exp(-0.5 * x * x) * (1 / math.sqrt(2 * math.pi)) * x)
    cubic, linear = _LOGITS["tanh"]
    bend = odds * gate * ((3 * cubic * x * x + linear) * x) * gate
    return gradient * (gate + np.where(np.isnan(bend), 0, bend))  # the odds overflow for x below -10


def factored_gelu_gradient(gradient: Array, x: Array) -> Any:
    """Of the tanh approximation. Nothing guards it, so an infinite x gives NaN."""
    (cubic, linear), gate = _LOGITS["tanh"], 1 / (1 + _odds_against(x, _LOGITS["tanh"]))
    return ((1 - gate) * x * (3 * cubic * x * x + linear) + 1) * gate * gradient


def silu_gradient(gradient: Array, x: Array) -> Any:
    gate = 1 / (1 + np.exp(-x))
    return gradient * (gate * (1 + (1 - gate) * x))


def _above(gradient: Array, x: Array, threshold: Any = 0) -> Any:
    """The gradient, or 0 where x <= threshold. Multiplying the bits is much faster than `np.where`."""
    return (gradient.view(f"i{gradient.itemsize}") * ~(x <= threshold)).view(gradient.dtype)


def _above_in_float32(gradient: Array, x: Array, threshold: Array) -> Any:
    """DAV_3510 takes integers through float32, so an int32 keeps only its leading 24 bits."""
    kept = _above(gradient.astype(F32, copy=False), x.astype(F32, copy=False), threshold)
    return convert(np.asarray(kept), I32) if gradient.dtype == I32 else kept


def _smooth(type: str, formula: Callable[..., Any], work: str, entry_point: str, fidelity: Fidelity) -> Kernel:
    return Kernel(type, compute=elementwise(formula), work=work, fidelity=fidelity, hardware=same_call(entry_point))


def _infer_tanh_gradient(y: TensorSpec, gradient: TensorSpec) -> TensorSpec | None:
    shape = broadcast_shape(y.shape, gradient.shape)
    return None if shape is None else TensorSpec(shape, gradient.dtype, format=gradient.format)


_GATED = within_ulp(4, "a chosen tolerance, in ulp of the input: the chip's exp and erf are not public")
_GRADIENT = within_ulp(8, "a chosen tolerance, in ulp of the incoming gradient: the chip's exp and erf are not public")
_CLOSED_SELECT = Fidelity(note="unknown for inf, NaN and the sign of zero")
_CLOSED_THRESHOLD = Fidelity(note="unknown for inf, NaN, int32 above 2**24, and a threshold that the dtype cannot hold")

RELU = Kernel(
    "Relu",
    infer=lambda x: TensorSpec(x.shape, x.dtype, format=x.format),
    compute=elementwise(lambda x: np.maximum(x, np.zeros_like(x))),  # vectorised only between arrays
    fidelity=Fidelity(note="unknown for NaN and the sign of zero"),
    hardware=same_call("aclnnRelu"),
)
SWISH = _smooth("Swish", lambda x: x / (1 + np.exp(-x)), "function", "aclnnSilu", _GATED)
GELU = _smooth("Gelu", gelu_values, "series", "aclnnGelu", _GATED)
GELU_V2 = replace(
    GELU, type="GeluV2", hardware=lambda out, x, approximate: [("aclnnGeluV2", x, int(approximate == "tanh"), out)]
)

RELU_GRAD = Kernel(
    "ReluGrad",
    infer=broadcast(),
    # DAV_3510 multiplies by 0 or 1, so a blocked inf becomes NaN.
    compute=elementwise(by_capability("regbase", lambda gradient, x: gradient * ~(x <= 0), otherwise=_above)),
    fidelity=by_capability("regbase", EXACT, otherwise=_CLOSED_SELECT),
    hardware=lambda out, gradient, x: [("aclnnThresholdBackward", gradient, x, 0, out)],
)
THRESHOLD_GRAD_V2_D = Kernel(
    "ThresholdGradV2D",
    infer=lambda gradient, x, threshold: broadcast()(gradient, x),
    compute=elementwise(by_capability("regbase", _above_in_float32, otherwise=_above)),
    work="selection",
    fidelity=by_capability("regbase", EXACT, otherwise=_CLOSED_THRESHOLD),
    hardware=same_call("aclnnThresholdBackward"),
)
GELU_GRAD_V2 = _smooth("GeluGradV2", gelu_gradient, "series", "aclnnGeluBackwardV2", _GRADIENT)
SILU_GRAD = replace(
    _smooth("SiluGrad", silu_gradient, "function", "aclnnSiluBackward", _GRADIENT),
    infer=lambda gradient, x: broadcast(None if gradient.dtype == x.dtype else F32)(gradient, x),
)
TANH_GRAD = Kernel(
    "TanhGrad",
    infer=_infer_tanh_gradient,
    engine=on_cores(CORE_FLOATS),
    compute=elementwise(lambda y, gradient: gradient * (1 - y * y)),
    fidelity=within_ulp(2, "a chosen tolerance, in ulp of the incoming gradient: the chip may round 1 - y*y otherwise"),
    hardware=lambda out, y, gradient: [("aclnnTanhBackward", gradient, y, out)],
)
