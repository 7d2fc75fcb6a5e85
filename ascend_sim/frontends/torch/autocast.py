"""`torch.autocast("npu")` with the rules of torch_npu's AutoCastOps.cpp."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ascend_sim.frontends.torch import compat
from ascend_sim.frontends.torch.compat import Overload
from ascend_sim.frontends.torch.kernels import find, library
from ascend_sim.frontends.torch.tensors import on_npu

_KEY = "AutocastPrivateUse1"

_NARROW = """
    _convolution _convolution.deprecated _scaled_dot_product_flash_attention _thnn_fused_gru_cell _thnn_fused_lstm_cell
    addbmm addmm addmv addr baddbmm bmm chain_matmul conv1d conv2d conv3d conv_tbc conv_transpose1d
    conv_transpose2d.input conv_transpose3d.input convolution einsum gru_cell linalg_multi_dot linear lstm_cell matmul
    mm mv prelu rnn_relu_cell rnn_tanh_cell scaled_dot_product_attention
"""
_FLOAT32 = """
    acos asin binary_cross_entropy_with_logits cdist cosh cosine_embedding_loss cosine_similarity dist erfinv exp expm1
    frobenius_norm.dim group_norm hinge_embedding_loss huber_loss kl_div l1_loss layer_norm log log10 log1p log2
    logsumexp margin_ranking_loss mse_loss multi_margin_loss multilabel_margin_loss native_layer_norm nll_loss
    nll_loss2d norm.Scalar norm.ScalarOpt_dim nuclear_norm nuclear_norm.dim pdist poisson_nll_loss pow.Scalar
    pow.Tensor_Scalar pow.Tensor_Tensor reciprocal renorm rsqrt sinh smooth_l1_loss soft_margin_loss softplus tan
    triplet_margin_loss
"""
_FLOAT32_UNLESS_NAMED = """
    cumprod cumsum linalg_matrix_norm linalg_matrix_norm.str_ord linalg_vector_norm log_softmax.int prod prod.dim_int
    softmax.int sum sum.dim_IntList
"""
_WIDEST = "addcdiv addcmul atan2 bilinear cross dot grid_sampler index_put scatter_add tensordot"

Call = tuple[Any, dict[str, Any]]


class _CastWeights(threading.local):
    """A weight is cast once, and the result serves until the outermost autocast block ends."""

    def __init__(self) -> None:
        self.by_id: dict[int, tuple[Tensor, Tensor]] = {}


_cast_weights = _CastWeights()
_CACHES_WITH_GRAD = compat.autocast_caches_with_grad()


def _is_eligible(value: Any) -> bool:
    return on_npu(value) and value.is_floating_point() and value.dtype != torch.float64


def _cast(value: Any, dtype: torch.dtype) -> Any:
    if isinstance(value, list):
        return [_cast(item, dtype) for item in value]
    if not _is_eligible(value) or value.dtype == dtype:
        return value
    is_weight = value.dtype == torch.float32 and value.requires_grad and value.is_leaf and compat.viewed(value) is value
    if not is_weight or not torch.is_autocast_cache_enabled() or torch.is_inference_mode_enabled():
        return value.to(dtype)
    if id(value) not in _cast_weights.by_id:
        with torch.set_grad_enabled(_CACHES_WITH_GRAD or torch.is_grad_enabled()):
            _cast_weights.by_id[id(value)] = value, value.to(dtype)
    return _cast_weights.by_id[id(value)][1]


def _all_in(dtype: torch.dtype, args: Any, kwargs: dict[str, Any]) -> Call:
    return _cast(list(args), dtype), {name: _cast(value, dtype) for name, value in kwargs.items()}


def _narrow(op: Overload, args: Any, kwargs: dict[str, Any]) -> Call:
    return _all_in(torch.get_autocast_dtype("npu"), args, kwargs)


def _float32(op: Overload, args: Any, kwargs: dict[str, Any]) -> Call:
    return _all_in(torch.float32, args, kwargs)


def _float32_unless_named(op: Overload, args: Any, kwargs: dict[str, Any]) -> Call:
    if not _is_eligible(args[0]) or any(isinstance(x, torch.dtype) for x in (*args, *kwargs.values())):
        return args, kwargs
    return args, kwargs | {"dtype": torch.float32}


def _widest(op: Overload, args: Any, kwargs: dict[str, Any]) -> Call:
    widest = narrow = torch.get_autocast_dtype("npu")
    for tensor in filter(_is_eligible, compat.tree_leaves((args, kwargs))):
        if torch.float32 in (widest, tensor.dtype):
            widest = torch.float32
        elif tensor.dtype != narrow:
            raise RuntimeError(f"Unexpected floating ScalarType: {op.name()} got {tensor.dtype} in {narrow} autocast")
    return _all_in(widest, args, kwargs)


def _banned(op: Overload, args: Any, kwargs: dict[str, Any]) -> Call:
    raise RuntimeError("binary_cross_entropy and BCELoss are unsafe to autocast; use the forms that take logits")


@compat.untraced
def _run(op: Overload, rule: Callable[[Overload, Any, dict[str, Any]], Call], /, *args: Any, **kwargs: Any) -> Any:
    with compat.excluding(_KEY):
        args, kwargs = rule(op, args, kwargs)
        return op(*args, **kwargs)


def register_rules() -> None:
    library("_").fallback(torch.library.fallthrough_kernel, _KEY)
    rules = {
        _NARROW: _narrow,
        _FLOAT32: _float32,
        _FLOAT32_UNLESS_NAMED: _float32_unless_named,
        _WIDEST: _widest,
        "binary_cross_entropy": _banned,
    }
    for names, rule in rules.items():
        for name in names.split():
            library("aten").impl(name, functools.partial(_run, find(name), rule), _KEY)
    clear_torchs_cache = torch.clear_autocast_cache

    def clear_autocast_cache() -> None:
        _cast_weights.by_id.clear()
        clear_torchs_cache()

    vars(torch).update(clear_autocast_cache=clear_autocast_cache)
