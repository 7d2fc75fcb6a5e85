"""Weights of 8 and 4 bits for products with 16-bit floats."""

from typing import Any

import torch
from torch import Tensor

from ascend_sim.frontends.torch import private_formats
from ascend_sim.frontends.torch.numbered_dtypes import INT4_PER_INT32, is_transposed, narrowed, seen_by_number
from ascend_sim.frontends.torch.routes.quantized_products import tiled_weights
from ascend_sim.frontends.torch.routes.table import custom
from ascend_sim.frontends.torch.session import session
from ascend_sim.frontends.torch.tensors import call, empty

_GROUP_MULTIPLE = 32
_FLOAT4_MAGNITUDES = 0, 0.5, 1, 1.5, 2, 3, 4, 6
#: op-plugin finds a float4 from the sign, the exponent and one bit of the mantissa of a float32.
_FLOAT4_SHIFT = 22

private_formats.leave_alone("npu::npu_weight_quant_batchmatmul")
private_formats.leave_alone("npu::npu_convert_weight_to_int4pack")


def _words(weight: Tensor) -> Tensor:
    """On the host. A float that is no float4 counts as 0."""
    codes = weight.view(torch.int32)
    if weight.is_floating_point():
        values = torch.tensor(_FLOAT4_MAGNITUDES, dtype=torch.float32, device="cpu")
        table = codes.new_zeros(1 << 32 - _FLOAT4_SHIFT)
        table[torch.cat([values, -values]).view(torch.int32) >> _FLOAT4_SHIFT] = torch.arange(16, device="cpu").int()
        codes = table[codes >> _FLOAT4_SHIFT]
    low = codes.to(torch.uint8) & 0xF
    return (low[..., ::2] | low[..., 1::2] << 4).contiguous().view(weight.dtype)


@custom("npu_convert_weight_to_int4pack(Tensor weight, int inner_k_tiles=0) -> Tensor")
def _convert_weight_to_int4pack(weight: Tensor, inner_k_tiles: int = 0) -> Tensor:
    """op-plugin packs on the host. Before the 950 it gives only the first matrix of a stack."""
    is_newer = session.has("regbase")
    dtypes = (torch.int32, torch.float32) if is_newer else (torch.int32,)
    if not weight.is_contiguous() or weight.ndim not in (2, 3) or not weight.numel() or weight.dtype not in dtypes:
        raise RuntimeError(f"weight must be contiguous, of 2 or 3 dimensions, not empty, and one of {dtypes}")
    result = empty(narrowed(weight.shape if is_newer else weight.shape[-2:], INT4_PER_INT32), weight.dtype)
    format = private_formats.format_name(weight)
    if session.timing_only:
        result.zero_()
    else:
        with private_formats.in_base_format(weight):
            host = weight.cpu()
        result.copy_(_words(host if host.ndim == result.ndim else host[0]))
    if format:
        session.note("npu::npu_convert_weight_to_int4pack", f"the plain layout stood in for {format}")
        private_formats.label(result.untyped_storage(), vars(weight.untyped_storage())["npu_format"])
    return result


def _product_shape(x: Tensor, weight: Tensor, group: int) -> tuple[int, ...]:
    if min(x.ndim, weight.ndim) < 2 or (min(x.ndim, weight.ndim) > 2 and x.shape[:-2] != weight.shape[:-2]):
        raise RuntimeError(f"x and weight must be matrices or equal stacks, not {x.shape} and {weight.shape}")
    k, n = weight.shape[-2:]
    if weight.dtype in (torch.int32, torch.float32):
        k, n = (k * INT4_PER_INT32, n) if is_transposed(weight) else (k, n * INT4_PER_INT32)
    if x.shape[-1] != k:
        raise RuntimeError(f"the k of x and weight must be equal, but they are {x.shape[-1]} and {k}")
    if group and (group % _GROUP_MULTIPLE or not 0 < group < k):
        raise RuntimeError(f"antiquant_group_size must be 0, or a multiple of 32 below k = {k}, not {group}")
    return (*(x if x.ndim > weight.ndim else weight).shape[:-2], x.shape[-2], n)


@custom(
    """npu_weight_quant_batchmatmul(Tensor x, Tensor weight, Tensor antiquant_scale, Tensor? antiquant_offset=None,
    Tensor? quant_scale=None, Tensor? quant_offset=None, Tensor? bias=None, int antiquant_group_size=0,
    int inner_precise=0, int? weight_dtype=None) -> Tensor"""
)
def _weight_quant_batchmatmul(
    x: Tensor,
    weight: Tensor,
    scale: Tensor,
    offset: Tensor | None = None,
    quant_scale: Tensor | None = None,
    quant_offset: Tensor | None = None,
    bias: Tensor | None = None,
    group: int = 0,
    inner_precise: int = 0,
    weight_dtype: int | None = None,
) -> Tensor:
    if quant_scale is None and quant_offset is not None:
        raise RuntimeError("quant_offset needs quant_scale")
    if inner_precise not in (0, 1):
        raise RuntimeError(f"inner_precise must be 0 or 1, not {inner_precise}")
    result = empty(_product_shape(x, weight, group), x.dtype if quant_scale is None else torch.int8)
    if quant_scale is not None and quant_scale.dtype == torch.float32:
        packed, inner_precise = empty(quant_scale.shape, torch.int64), 0
        call("aclnnTransQuantParamV2", quant_scale, quant_offset, packed)
        quant_scale = packed
    vectors = scale, offset, quant_scale, quant_offset, bias
    with tiled_weights("npu_weight_quant_batchmatmul", [weight], [x, vectors]) as tiled:
        version: Any = "Nz" if tiled and session.has("regbase") else "V3" if inner_precise else "V2"
        seen = seen_by_number(tiled[0] if tiled else weight, weight_dtype)
        call(f"aclnnWeightQuantBatchMatmul{version}", x, seen, *vectors, group, *[1] * (version == "V3"), result)
    return result
