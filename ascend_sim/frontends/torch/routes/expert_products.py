"""torch_npu's grouped products with a fused step. None has a gradient."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from ascend_sim.core.descriptors import TensorSpec, in_format
from ascend_sim.core.dtypes import F8_E4M3, F8_E5M2, F8_E8M0, HIF8, I8
from ascend_sim.core.errors import NotModelledError
from ascend_sim.frontends.torch.meta_forms import tracing
from ascend_sim.frontends.torch.numbered_dtypes import INT4_PER_INT32, dtype_of, new_result, seen_by_number
from ascend_sim.frontends.torch.private_formats import format_name, leave_alone
from ascend_sim.frontends.torch.routes.experts import require, require_matrices
from ascend_sim.frontends.torch.routes.quantized_products import tiled_weights
from ascend_sim.frontends.torch.routes.table import custom
from ascend_sim.frontends.torch.session import session
from ascend_sim.frontends.torch.tensors import as_simulated, call, empty
from ascend_sim.runtime import tensor as simulated

_TILE, _SCALED_PAIR, _SPLIT_K = (16, 32), 64, 2
#: From PyTorch's number of a float dtype to the vendor's.
_DEQUANT_DTYPES = {6: 0, 5: 1, 15: 27}
_ADDING = """Tensor x, Tensor weight, Tensor group_list, *, bool transpose_x=True, bool transpose_weight=False,
    int group_type=2, int? group_list_type=0"""

for _name in "swiglu_quant", "swiglu_quant_v2", "finalize_routing":
    leave_alone(f"npu::npu_grouped_matmul_{_name}")
leave_alone("npu::npu_quant_grouped_matmul_dequant")


@contextlib.contextmanager
def _weight(name: str, weight: Tensor, others: Any) -> Iterator[tuple[Any, bool]]:
    """The argument, and whether it is in FRACTAL_NZ. A plain tensor of five dimensions is taken for tiles."""
    with tiled_weights(name, [weight], others) as tiled:
        is_whole = weight.ndim == 5 and weight.is_contiguous() and not weight.storage_offset()
        if is_whole and not tracing.on and weight.shape[3:] == _TILE and weight.itemsize == 1:
            experts, across, down, rows, columns = weight.shape
            plain = as_simulated(weight)
            spec = in_format(TensorSpec((experts, down * rows, across * columns), plain.dtype), "FRACTAL_NZ")
            yield simulated.Tensor(plain.buffer, spec), True
        elif weight.ndim == 5 and not tracing.on:
            raise NotModelledError(f"{name} takes five dimensions only for whole, dense tiles of 16 by 32 bytes here")
        else:
            yield (tiled[0], True) if tiled else (weight, False)


@custom("""npu_grouped_matmul_swiglu_quant(Tensor x, Tensor weight, Tensor group_list, Tensor weight_scale,
    Tensor x_scale, *, Tensor? bias=None, Tensor? offset=None) -> (Tensor, Tensor, Tensor)""")
def _swiglu_quant(x: Tensor, weight: Tensor, listed: Tensor, scale: Tensor, token_scale: Tensor, **given: Any) -> Any:
    require_matrices(x=x)
    out = empty((x.size(0), scale.size(-1) // 2), torch.int8)
    outputs = out, empty((x.size(0),), token_scale.dtype), empty((), torch.float32)
    others, was_private = (given.get("bias"), given.get("offset"), scale, token_scale, listed), format_name(weight)
    with _weight("npu_grouped_matmul_swiglu_quant", weight, [x, others]) as (seen, is_tiled):
        suffix = "" if was_private and not is_tiled else "WeightNZ"
        call(f"aclnnGroupedMatmulSwigluQuant{suffix}", x, seen, *others, *outputs)
    return outputs


@custom("""npu_grouped_matmul_swiglu_quant_v2(Tensor x, Tensor[] weight, Tensor[] weight_scale, Tensor x_scale,
    Tensor group_list, *, Tensor? smooth_scale=None, Tensor[]? weight_assist_matrix=None, Tensor? bias=None,
    int? dequant_mode=0, int? dequant_dtype=0, int? quant_mode=0, int? quant_dtype=1, int? group_list_type=0,
    int[]? tuning_config=None, int? x_dtype=None, int? weight_dtype=None, int? weight_scale_dtype=None,
    int? x_scale_dtype=None) -> (Tensor, Tensor)""")
def _swiglu_quant_v2(
    x: Tensor, weights: list[Tensor], scales: list[Tensor], token_scale: Tensor, listed: Tensor, **given: Any
) -> Any:
    if len(weights) > 1 and session.has("regbase"):
        raise NotModelledError("npu_grouped_matmul_swiglu_quant_v2 with a tensor for each weight is not modelled")
    require(len(weights) == len(scales) == 1, "weight and weight_scale must each hold one tensor")
    require_matrices(x=x)
    rows, (scale,), dtype = x.size(0), scales, dtype_of(given.get("quant_dtype"))
    if given.get("weight_scale_dtype") is None:
        out, seen_out = new_result((rows, scale.size(-1) // 2), dtype if dtype in (F8_E4M3, F8_E5M2, HIF8) else I8)
        out_scale = seen_scale = empty((rows,), torch.float32)
    else:
        require(scale.ndim == 4, f"an MX weight_scale must have 4 dimensions, not {scale.ndim}")
        columns = scale.size(2) // 2
        out, seen_out = new_result((rows, columns), dtype)
        out_scale, seen_scale = new_result((rows, (columns + _SCALED_PAIR - 1) // _SCALED_PAIR, 2), F8_E8M0)
    modes = [given.get(name) or 0 for name in ("dequant_mode", "dequant_dtype", "quant_mode", "group_list_type")]
    modes[1] = _DEQUANT_DTYPES.get(modes[1], modes[1])
    assist, bias, smooth = (given.get(name) for name in ("weight_assist_matrix", "bias", "smooth_scale"))
    others = [x, scale, token_scale, listed, assist, bias, smooth]
    with _weight("npu_grouped_matmul_swiglu_quant_v2", weights[0], others) as (weight, is_tiled):
        named = {"x": x, "weight": weight, "weight_scale": scale, "x_scale": token_scale}
        x, weight, scale, token_scale = (seen_by_number(t, given.get(f"{name}_dtype")) for name, t in named.items())
        inputs = x, [weight], [scale], assist, bias, token_scale, smooth, listed
        name = f"aclnnGroupedMatmulSwigluQuant{'WeightNz' * is_tiled}V2"
        call(name, *inputs, *modes, given.get("tuning_config"), seen_out, seen_scale)
    return out, out_scale


@custom("""npu_grouped_matmul_finalize_routing(Tensor x, Tensor w, Tensor group_list, *, Tensor? scale=None,
    Tensor? bias=None, Tensor? offset=None, Tensor? pertoken_scale=None, Tensor? shared_input=None, Tensor? logit=None,
    Tensor? row_index=None, ScalarType? dtype=None, float? shared_input_weight=1.0, int? shared_input_offset=0,
    int? output_bs=0, int? group_list_type=1, int[]? tuning_config=None, int? x_dtype=None, int? w_dtype=None,
    int? scale_dtype=None, int? pertoken_scale_dtype=None) -> Tensor""")
def _finalize_routing(x: Tensor, weight: Tensor, listed: Tensor, **given: Any) -> Tensor:
    list_type, factor = given.get("group_list_type", 1), given.get("shared_input_weight")
    require(list_type in (0, 1), f"group_list_type is {list_type}; it must be 0 or 1")
    require((x.ndim, weight.ndim) == (2, 3), f"x and w must have 2 and 3 dimensions, not {x.ndim} and {weight.ndim}")
    require(given.get("dtype") in (None, torch.float32), "dtype must be float32")
    require((given.get("output_bs") or 0) >= 0, "output_bs must not be negative")
    if any(given.get(f"{name}_dtype") is not None for name in ("x", "w", "scale", "pertoken_scale")):
        raise NotModelledError("npu_grouped_matmul_finalize_routing with hifloat8 or an MX format is not modelled")
    columns = weight.size(2) * (INT4_PER_INT32 if weight.dtype == torch.int32 else 1)
    out = empty((given.get("output_bs") or x.size(0), columns), torch.float32)
    scales = *map(given.get, ("scale", "bias", "offset")), None, None, given.get("pertoken_scale")
    others = *scales, listed, *map(given.get, ("shared_input", "logit", "row_index"))
    sharing = 1.0 if factor is None else factor, given.get("shared_input_offset") or 0
    with _weight("npu_grouped_matmul_finalize_routing", weight, [x, others]) as (seen, is_tiled):
        name = f"aclnnGroupedMatmulFinalizeRouting{'WeightNzV2' if is_tiled else 'V3'}"
        call(name, x, seen, *others, 0, *sharing, False, False, list_type, given.get("tuning_config"), out)
    return out


@custom("""npu_quant_grouped_matmul_dequant(Tensor x, Tensor quantized_weight, Tensor weight_scale, Tensor group_list,
    *, Tensor? bias=None, Tensor? x_scale=None, Tensor? x_offset=None, Tensor? smooth_scale=None,
    str? quant_mode='pertoken') -> Tensor""")
def _quant_grouped_matmul_dequant(x: Tensor, weight: Tensor, scale: Tensor, listed: Tensor, **given: Any) -> Tensor:
    out = empty((x.size(0), scale.size(1)), x.dtype)
    others = scale, listed, *map(given.get, ("bias", "x_scale", "x_offset", "smooth_scale"))
    with _weight("npu_quant_grouped_matmul_dequant", weight, [x, others]) as (seen, is_tiled):
        name = f"aclnnQuantGroupedMatmulDequant{'WeightNZ' * is_tiled}"
        call(name, x, seen, *others, given.get("quant_mode") or "pertoken", True, out)
    return out


@custom(f"npu_grouped_matmul_add_(Tensor(a!) self, {_ADDING}) -> Tensor(a!)")
def _grouped_matmul_add_(self: Tensor, x: Tensor, weight: Tensor, listed: Tensor, **given: Any) -> Tensor:
    """Before the 950, op-plugin drops `group_list_type`."""
    if session.has("aclnn_only"):
        raise NotModelledError("on this SoC, npu_grouped_matmul_add needs aclnnGroupedMatmulAddV2, which is not open")
    settings = given.get("transpose_x", True), given.get("transpose_weight", False), given.get("group_type", _SPLIT_K)
    call("aclnnGroupedMatmulAdd", x, weight, listed, self, *settings)
    return self


@custom(f"npu_grouped_matmul_add(Tensor self, {_ADDING}) -> Tensor")
def _grouped_matmul_add(self: Tensor, *tensors: Tensor, **given: Any) -> Tensor:
    """It changes `self` too, as op-plugin's does."""
    return _grouped_matmul_add_(self, *tensors, **given).clone()
