"""Group norm's kernels, after the group_norm folders of ops-nn/norm. They compute in float32.

`swish` is the factor in y * sigmoid(swish * y), or None for no activation.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ascend_ops.normalization.common import SUM_ORDER
from ascend_sim.authoring import BLOCK, Array, Chip, Kernel, Operand, PublicCall, Shape, widen


def _grouped(x: Array, mean: Array) -> Any:
    """As batch, group, channel of the group and position."""
    return widen(x).reshape(*mean.shape, x.shape[1] // mean.shape[1], -1)


def _by_channel(parameter: Array, mean: Array) -> Any:
    return widen(parameter).reshape(mean.shape[1], -1, 1)


def _group_mean(x: Array) -> Any:
    return x.reshape(*x.shape[:2], -1).mean(2)[..., None, None]


def _sample_runs(x: Array) -> list[slice]:
    """Parts of the batch, so that the host holds no temporary of the input's size."""
    step = max(1, 2 * BLOCK * len(x) // x.size)
    return [slice(start, start + step) for start in range(0, len(x), step)]


def _group_norm(
    chip: Chip, y: Array, mean: Array, spread: Array, x: Array, *parameters: Array | None, **attributes: Any
) -> None:
    if x.size == 0:
        mean.fill(0)
        spread.fill(math.nan)
        return
    for part in _sample_runs(x):
        _normalise(chip, y[part], mean[part], spread[part], x[part], *parameters, **attributes)


def _normalise(
    chip: Chip, y: Array, mean: Array, spread: Array, x: Array, *parameters: Array | None, **attributes: Any
) -> None:
    (gamma, beta), wide = parameters, _grouped(x, mean)
    centre = _group_mean(wide)
    values = wide - centre
    if attributes.get("in_one_pass") and not chip.arch.has("regbase"):
        variance = _group_mean(wide * wide) - centre * centre
    else:
        variance = _group_mean(values * values)
    rstd = 1 / np.sqrt(variance + attributes["eps"])
    values *= rstd if gamma is None else rstd * _by_channel(gamma, mean)
    if beta is not None:
        values += _by_channel(beta, mean)
    if (swish := attributes.get("swish")) is not None:
        values /= 1 + np.exp(values * -swish)
    chip.store(y, values.reshape(y.shape))
    chip.store(mean, centre[..., 0, 0])
    chip.store(spread, (variance if attributes.get("saves_variance") else rstd)[..., 0, 0])


def _gradients(
    chip: Chip, grad_x: Array, grad_gamma: Array, grad_beta: Array, *inputs: Array, **attributes: Any
) -> None:
    if grad_x.size == 0:
        grad_gamma.fill(0)
        grad_beta.fill(0)
        return
    shares = [
        _gradient_share(chip, grad_x[part], *(x[part] for x in inputs[:4]), *inputs[4:], **attributes)
        for part in _sample_runs(grad_x)
    ]
    for out, total in zip((grad_gamma, grad_beta), np.sum(shares, 0), strict=True):
        chip.store(out, total.reshape(out.shape))


def _gradient_share(chip: Chip, grad_x: Array, *inputs: Array, **attributes: Any) -> tuple[Array, Array]:
    """Stores the input's gradient for some samples, and returns their part of the other two."""
    gradient, mean, rstd, x, gamma, *beta = inputs
    wide, scale, rstd = _grouped(gradient, mean), _by_channel(gamma, mean), widen(rstd)[..., None, None]
    normalised = (_grouped(x, mean) - widen(mean)[..., None, None]) * rstd
    if beta:
        argument = (normalised * scale + _by_channel(beta[0], mean)) * attributes["swish"]
        sigmoid = 1 / (1 + np.exp(-argument))
        wide = wide * sigmoid * (1 + argument * (1 - sigmoid))
    products, sums = (wide * normalised).sum(3, keepdims=True), wide.sum(3, keepdims=True)
    normalised *= _group_mean(products * scale) / -wide.shape[3]
    normalised += wide * scale - _group_mean(sums * scale) / wide.shape[3]
    chip.store(grad_x, (normalised * rstd).reshape(grad_x.shape))
    return products.sum(0), sums.sum(0)


def _sizes(x: Operand, mean: Operand) -> Shape:
    return *x.shape[:2], math.prod(x.shape[2:]), mean.shape[1]


def _silu_calls(*tensors: Operand, eps: float, swish: float | None) -> list[PublicCall]:
    outs, inputs = tensors[:3], tensors[3:]
    if swish is None:
        return [("aclnnGroupNorm", *inputs, *_sizes(*outs[:2]), eps, *outs)]
    return [("aclnnGroupNormSilu", *inputs, outs[1].shape[1], eps, *outs)]


def _variance_calls(*tensors: Operand, eps: float, saves_variance: bool) -> list[PublicCall]:
    spread = tensors[2]
    undoing = (
        ("aclnnInplaceMul", spread, spread),
        ("aclnnInplaceReciprocal", spread),
        ("aclnnInplaceSubs", spread, eps, 1),
    )
    return [*_silu_calls(*tensors, eps=eps, swish=None), *undoing]


def _swish_calls(*tensors: Operand, eps: float, swish: float | None) -> list[PublicCall]:
    activation = swish is not None, 1.0 if swish is None else swish
    return [("aclnnGroupNormSwish", *tensors[3:], tensors[1].shape[1], "NCHW", eps, *activation, *tensors[:3])]


def _grad_calls(*tensors: Operand) -> list[PublicCall]:
    gradient, mean, rstd, x, gamma = tensors[3:]
    return [("aclnnGroupNormBackward", gradient, x, mean, rstd, gamma, *_sizes(x, mean), [True] * 3, *tensors[:3])]


def _swish_grad_calls(*tensors: Operand, swish: float) -> list[PublicCall]:
    inputs: Sequence[Operand] = tensors[3:]
    return [("aclnnGroupNormSwishGrad", *inputs, inputs[1].shape[1], "NCHW", swish, True, True, *tensors[:3])]


#: From x, gamma and beta to y, mean and rstd. The last two are [batch, groups].
GROUP_NORM_SILU = Kernel(
    "GroupNormSilu",
    compute=functools.partial(_group_norm, in_one_pass=True),
    work="group-norm",
    fidelity=SUM_ORDER,
    hardware=_silu_calls,
)
GROUP_NORM_SWISH = replace(GROUP_NORM_SILU, type="GroupNormSwish", compute=_group_norm, hardware=_swish_calls)
#: It gives the variance for rstd.
GROUP_NORM = replace(GROUP_NORM_SILU, type="GroupNorm", hardware=_variance_calls)
#: From the gradient, mean, rstd, x and gamma to the gradients of x, gamma and beta.
GROUP_NORM_GRAD = replace(GROUP_NORM_SILU, type="GroupNormGrad", compute=_gradients, hardware=_grad_calls)
#: It also reads beta.
GROUP_NORM_SWISH_GRAD = replace(GROUP_NORM_GRAD, type="GroupNormSwishGrad", hardware=_swish_grad_calls)
