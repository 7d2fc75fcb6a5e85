"""The fused optimizers, and the two operators behind gradient scaling."""

from typing import Any

import torch
from torch import Tensor

from ascend_sim.frontends.torch.error_codes import ErrCode, pta_error
from ascend_sim.frontends.torch.fallback import with_values
from ascend_sim.frontends.torch.kernels import find, kernel, library, register_meta_form
from ascend_sim.frontends.torch.npu import overflow
from ascend_sim.frontends.torch.routes.lists import are_alike, call_in_pieces
from ascend_sim.frontends.torch.routes.table import on_device, route
from ascend_sim.frontends.torch.session import session
from ascend_sim.frontends.torch.tensors import call, on_npu
from ascend_sim.frontends.torch.transfers import download

_UNSCALE = "_amp_foreach_non_finite_check_and_unscale_"
_MOST_UNSCALED = 250
_ADAM_W = (
    "Scalar beta1_power, Scalar beta2_power, Scalar lr, Scalar weight_decay, Scalar beta1, Scalar beta2, "
    "Scalar epsilon, Tensor grad, Tensor? max_grad_norm, bool? amsgrad, bool? maximize"
)


def _require(condition: object, reason: str, code: ErrCode = ErrCode.PARAM) -> None:
    if not condition:
        raise RuntimeError(reason + pta_error(code))


@route("_fused_adamw_")
def _fused_adamw(
    params: list[Tensor],
    grads: list[Tensor],
    averages: list[Tensor],
    squares: list[Tensor],
    peaks: list[Tensor],
    steps: list[Tensor],
    *,
    amsgrad: bool,
    maximize: bool,
    grad_scale: Tensor | None = None,
    found_inf: Tensor | None = None,
    **given: float,
) -> None:
    lists: tuple[list[Any], ...] = params, averages, squares, peaks or [None] * len(params), grads
    _require({len(tensors) for tensors in lists} == {len(steps)}, "the lists of tensors must have one length")
    if grad_scale is not None or found_inf is not None:
        session.add_to_verdict(
            "torch_npu's fused AdamW ignores grad_scale and found_inf, so it neither unscales the gradients nor skips "
            "a step after an overflow; turn `fused` off under a GradScaler"
        )
    settings = [given[name] for name in ("lr", "beta1", "beta2", "weight_decay", "eps")]
    for step, *tensors in zip(steps, *lists, strict=True):
        call("aclnnApplyAdamWV2", *tensors, step.sub(1), *settings, amsgrad, maximize)


@route("_fused_sgd_", "_fused_sgd_.tensor_lr")
def _fused_sgd(
    params: list[Tensor],
    grads: list[Tensor],
    buffers: list[Tensor],
    *,
    lr: float | Tensor,
    grad_scale: Tensor | None = None,
    found_inf: Tensor | None = None,
    **given: Any,
) -> None:
    if isinstance(lr, Tensor):
        for name, value in {"grad_scale": grad_scale, "found_inf": found_inf, "lr": lr}.items():
            _require(value is None or on_npu(value), f"{name} must be on the same NPU device as the params")
    if found_inf is not None and found_inf.item() == 1:
        return
    _require(given["momentum"] > 0, f"torch_npu's fused SGD needs a positive momentum, not {given['momentum']}")
    _require(are_alike(params, grads), "the parameters and gradients must be dense, and alike in dtype and strides")
    settings = given["weight_decay"], given["momentum"], float(lr), given["dampening"]
    flags = given["nesterov"], given["maximize"], given["is_first_step"]
    call("aclnnFusedSgd", params, grads, buffers, grad_scale, *settings, *flags)


library("npu").define(f"npu_apply_adam_w.out({_ADAM_W}, *, Tensor(a!)[] out) -> (Tensor, Tensor, Tensor)")


@kernel("npu::npu_apply_adam_w.out")
def _apply_adam_w_out(*arguments: Any, out: list[Tensor]) -> tuple[Tensor, ...]:
    *numbers, grad, peak, amsgrad, maximize = arguments
    _require(len(out) == 3, f"out must be (var, m, v), not {len(out)} tensors")
    _require(peak is not None or not amsgrad, "amsgrad needs max_grad_norm")
    if not session.has("aclnn_only"):
        session.note("npu::npu_apply_adam_w", "aclnnApplyAdamW stood in for the aclop operator ApplyAdamW")
    settings = [on_device(number, grad.dtype) for number in numbers]
    call("aclnnApplyAdamW", *out, *settings, grad, peak, bool(amsgrad), bool(maximize))
    return tuple(out)


register_meta_form(find("npu::npu_apply_adam_w.out"), _apply_adam_w_out)
library("npu").define(f"npu_apply_adam_w({_ADAM_W}) -> (Tensor, Tensor, Tensor)")


@kernel("npu::npu_apply_adam_w")
def _apply_adam_w(*_: Any) -> None:
    _require(False, "npu_apply_adam_w works only in place; pass out=(var, m, v)")


@route("_amp_update_scale_")
def _update_scale(scale: Tensor, streak: Tensor, found: Tensor, growth: float, backoff: float, interval: int) -> Tensor:
    call("aclnnAmpUpdateScale", scale, streak, found, growth, backoff, interval, scale, streak)
    return scale


def _is_finite(grad: Tensor) -> bool:
    """Our float32 kernels and the CPU fallback give an infinity where the chip would saturate and raise its flag."""
    return session.timing_only or bool(download(grad).isfinite().all())


_unscale_at_once = with_values(
    find(_UNSCALE),
    lambda *arguments: call_in_pieces("aclnnForeachNonFiniteCheckAndUnscale", _MOST_UNSCALED, *arguments),
)


@kernel(_UNSCALE)
def _check_and_unscale(grads: list[Tensor], found: Tensor, inverse: Tensor) -> None:
    _require(on_npu(inverse), "inv_scale must be on the NPU")
    for name, x in ("inv_scale", inverse), ("found_inf", found):
        _require(x.numel() == 1, f"{name} must have one element")
        _require(x.dtype == torch.float32, f"{name} must be float32", ErrCode.TYPE)
    if overflow.is_support_inf_nan():
        _unscale_at_once(grads, found, inverse)
    elif grads and (overflow.read_flag(clear=True) or not all(map(_is_finite, grads))):
        found.fill_(1)
    else:
        for grad in grads:
            _require(grad.dtype == grads[0].dtype, "the gradients must have one dtype", ErrCode.TYPE)
            grad.mul_(inverse)
