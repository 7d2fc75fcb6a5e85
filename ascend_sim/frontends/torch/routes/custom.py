"""torch_npu's own operators, as `torch.ops.npu`."""

from typing import Any

import torch
from torch import Tensor

from ascend_sim.frontends.torch.kernels import library
from ascend_sim.frontends.torch.numbered_dtypes import dtype_of, seen_as
from ascend_sim.frontends.torch.routes.declared import invoke
from ascend_sim.frontends.torch.routes.gradients import gradient
from ascend_sim.frontends.torch.routes.nn import gelu_mode
from ascend_sim.frontends.torch.routes.table import custom
from ascend_sim.frontends.torch.session import session
from ascend_sim.frontends.torch.tensors import call

_SCATTER = (
    "Tensor indices, Tensor updates, Tensor quant_scales, Tensor? quant_zero_points=None, int axis=-2, "
    "int quant_axis=-1, str reduce='update', int? dst_type=None, str? round_mode='rint'"
)
_UPDATE = 1


@custom(f"npu_quant_scatter_(Tensor(a!) self, {_SCATTER}) -> Tensor(a!)")
def _quant_scatter_(
    self: Tensor,
    indices: Tensor,
    updates: Tensor,
    scales: Tensor,
    zero_points: Tensor | None = None,
    axis: int = -2,
    quant_axis: int = -1,
    reduce: str = "update",
    dst_type: int | None = None,
    round_mode: str | None = "rint",
) -> Tensor:
    """Before the 950, op-plugin ignores the last three arguments."""
    others = indices, updates, scales, zero_points, axis, quant_axis, _UPDATE
    if session.has("regbase"):
        call("aclnnInplaceQuantScatterV2", seen_as(self, dtype_of(dst_type)), *others, round_mode or "rint")
    else:
        call("aclnnInplaceQuantScatter", self, *others)
    return self


@custom(f"npu_quant_scatter(Tensor self, {_SCATTER}) -> Tensor")
def _quant_scatter(self: Tensor, *arguments: Any) -> Tensor:
    return _quant_scatter_(self.clone(), *arguments)


@custom("npu_gelu(Tensor self, *, str approximate='none') -> Tensor")
def _gelu(self: Tensor, *, approximate: str = "none") -> Any:
    return invoke("aclnnGeluV2", self, gelu_mode(approximate))


@gradient("npu::npu_gelu", saves="self")
def _gelu_backward(call: Any, grad: Tensor) -> dict[str, Tensor]:
    return {"self": invoke("aclnnGeluBackwardV2", grad, call.self, call.approximate)}


library("npu").define("npu_rms_norm(Tensor self, Tensor gamma, float epsilon=1e-06) -> (Tensor, Tensor)")


@gradient("npu::npu_rms_norm", saves="self gamma result1")
def _rms_norm_backward(call: Any, grad: Tensor) -> dict[str, Tensor]:
    grad_x, grad_gamma = torch.ops.npu.npu_rms_norm_backward(grad, call.self, call.gamma, call.result1)
    return {"self": grad_x, "gamma": grad_gamma}
