"""PyTorch's attention operators, and the masked softmax of attention that is not fused."""

import functools
import math
from typing import Any

import torch
from torch import Tensor

from ascend_sim.core.errors import NotModelledError
from ascend_sim.frontends.torch import compat
from ascend_sim.frontends.torch.error_codes import ErrCode, ops_error
from ascend_sim.frontends.torch.fallback import run_on_cpu_as_on_a_card
from ascend_sim.frontends.torch.kernels import find, register
from ascend_sim.frontends.torch.npu.options import are_compatible_impl_enabled, flash_sdp_enabled, math_sdp_enabled
from ascend_sim.frontends.torch.routes.declared import invoke
from ascend_sim.frontends.torch.routes.gradients import gradient
from ascend_sim.frontends.torch.routes.table import custom, route
from ascend_sim.frontends.torch.session import session

_FUSED_DTYPES = torch.float16, torch.bfloat16, torch.float32
_MAX_HEADS, _MAX_DEPTH, _MAX_COMPATIBLE_DEPTH, _FLOAT32_DEPTH_STEP = 2048, 512, 256, 4
_CAUSAL_MASK_SIDE, _LEFT_UP_CAUSAL, _ZEROES_BLIND_ROWS, _ALL_TOKENS = 2048, 2, 2, 2**31 - 1
#: As `mask_type`: a mask of the scores' own shape.
_FULL_MASK = 2


def _refusal(message: str) -> RuntimeError:
    return RuntimeError(message + ops_error(ErrCode.NOT_SUPPORT))


def _require(condition: object, message: str) -> None:
    if not condition:
        raise _refusal(message)


def _check_inputs(tensors: tuple[Tensor, ...], mask: Tensor | None) -> None:
    """In PyTorch's words, which its tests look for."""
    for what, found in ("dtype", [x.dtype for x in tensors]), ("device type", [x.device for x in tensors]):
        if len(set(found)) > 1:
            raise _refusal(f"Expected query, key, and value to have the same {what}, but got {found}")
    ranks = [x.ndim for x in tensors]
    if min(ranks) < 2:
        raise _refusal(f"Expected query, key, and value to all be at least 2 dimensional, but got {ranks}")
    if mask is not None and mask.dtype not in (torch.bool, tensors[0].dtype):
        raise _refusal(
            f"Expected attn_mask dtype to be bool or to match query dtype, {tensors[0].dtype}, but got {mask.dtype}"
        )


@functools.cache
def _is_compatible() -> bool:
    """op-plugin reads this option once, in the first call that needs it."""
    return are_compatible_impl_enabled()


def _is_fused(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> bool:
    """op-plugin has a second fused path, for inference. The first takes every call that it would."""
    depths = [x.size(-1) for x in (query, key, value)]
    prefers_math = (math_sdp_enabled() and not flash_sdp_enabled()) or max(depths) > _MAX_COMPATIBLE_DEPTH
    return (
        not (query.dtype == torch.float32 and any(depth % _FLOAT32_DEPTH_STEP for depth in depths))
        and not (_is_compatible() and prefers_math)
        and session.has("a2_kernels")
        and query.dtype in _FUSED_DTYPES
        and (mask is None or mask.dtype == torch.bool)
        and query.ndim == key.ndim == value.ndim == 4
        and 0 < key.size(1) <= query.size(1) <= _MAX_HEADS
        and query.size(1) % key.size(1) == 0
        and depths[0] <= _MAX_DEPTH
    )


def _hidden(visible: Tensor, query: Tensor, key: Tensor) -> Tensor:
    """A mask that the kernel does not take as it is grows to the size of all scores."""
    batch, heads, *square = scores = *query.shape[:3], key.size(2)
    taken = [square, [1, 1, *square], [batch, 1, *square], list(scores)]
    sizes = zip(reversed(visible.shape), reversed(scores), strict=False)
    expands = 2 <= visible.ndim <= 4 and all(size in (1, whole) for size, whole in sizes)
    return (
        visible.expand(batch, heads, *square) if expands and list(visible.shape) not in taken else visible
    ).logical_not()


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """The fused kernel takes grouped heads whatever `enable_gqa` says. PyTorch's math path holds all scores."""
    _check_inputs((query, key, value), mask)
    if not _is_fused(query, key, value, mask):
        if mask is not None and mask.dtype == torch.bool:
            mask = torch.zeros_like(mask, dtype=query.dtype).masked_fill_(mask.logical_not(), -math.inf)
        math_path = find("_scaled_dot_product_attention_math")
        return math_path(query, key, value, mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa)[0]
    hidden = None
    if is_causal:
        _require(mask is None, "attn_mask should be None when is_causal is true")
        hidden = query.new_ones((_CAUSAL_MASK_SIDE, _CAUSAL_MASK_SIDE), dtype=torch.bool).triu(1)
    elif mask is not None:
        hidden = _hidden(mask, query, key)
    fused = find("npu::npu_fusion_attention" if session.has("regbase") else "npu::npu_fusion_attention_v3")
    return fused(
        *(query, key, value, query.size(1), "BNSD"),
        atten_mask=hidden,
        scale=max(query.size(3), 1) ** -0.5 if scale is None else scale,
        keep_prob=1 - dropout_p,
        next_tockens=0 if is_causal else _ALL_TOKENS,
        inner_precise=_ZEROES_BLIND_ROWS * (mask is not None and query.size(2) > 1),
        sparse_mode=_LEFT_UP_CAUSAL * is_causal,
    )[0]


for _key in "PrivateUse1", "AutogradPrivateUse1":  # it has no derivative, so autograd must see the pieces
    register("scaled_dot_product_attention", _attention, _key)


@route("_fused_sdp_choice")
def _backend(*_: Any, **__: Any) -> int:
    return int(torch.nn.attention.SDPBackend.OVERRIDEABLE.value)


@route("_native_multi_head_attention")
def _multi_head_attention(*arguments: Any) -> Any:
    """op-plugin hands the device's tensors to PyTorch's CPU kernel, which only calls other operators."""
    return compat.cpu_kernel(find("_native_multi_head_attention"))(*arguments)


@route("_masked_softmax")
def _masked_softmax(self: Tensor, mask: Tensor, dim: int | None = None, mask_type: int | None = None) -> Any:
    if self.ndim != 4 or dim not in (None, -1, 3) or mask_type != _FULL_MASK:
        return run_on_cpu_as_on_a_card(find("_masked_softmax"), self, mask, dim, mask_type)
    _require(mask.dtype == torch.bool, "Mask should be a boolean tensor")
    _require(mask.shape == self.shape, f"Mask shape should match input: {list(mask.shape)}, {list(self.shape)}")
    return invoke("aclnnScaledMaskedSoftmax", self, mask, 1.0, False)


def _scaled_and_masked(
    name: str, entry_point: str, tensors: list[Tensor], mask: Tensor, scale: Any, causal: bool
) -> Any:
    """Before the 950, torch_npu runs a closed aclop kernel, which can also make the causal mask itself."""
    if not session.has("a2_kernels"):
        raise NotModelledError(f"on this SoC, {name} is an aclop kernel, which is not modelled")
    if not session.has("aclnn_only"):
        session.note(f"npu::{name}", f"{entry_point} stood in for an aclop kernel")
        if causal:
            mask, causal = mask.new_ones((1, 1, *tensors[0].shape[-2:]), dtype=torch.bool).triu(1), False
    return invoke(entry_point, *tensors, mask, float(scale), causal)


@custom("npu_scaled_masked_softmax(Tensor x, Tensor mask, Scalar scale=1, bool fixed_triu_mask=False) -> Tensor")
def _scaled_masked_softmax(x: Tensor, mask: Tensor, scale: Any = 1, causal: bool = False) -> Any:
    return _scaled_and_masked("npu_scaled_masked_softmax", "aclnnScaledMaskedSoftmax", [x], mask, scale, causal)


@custom("""npu_scaled_masked_softmax_backward(Tensor y_grad, Tensor y, Tensor mask, Scalar scale, bool fixed_triu_mask)
    -> Tensor""")
def _scaled_masked_softmax_backward(grad: Tensor, y: Tensor, *rest: Any) -> Any:
    return _scaled_and_masked(
        "npu_scaled_masked_softmax_backward", "aclnnScaledMaskedSoftmaxBackward", [grad, y], *rest
    )


@gradient("npu::npu_scaled_masked_softmax", saves="mask result0")
def _scaled_masked_softmax_gradient(call: Any, grad: Tensor) -> dict[str, Tensor]:
    return {"x": _scaled_masked_softmax_backward(grad, call.result0, call.mask, call.scale, call.fixed_triu_mask)}
