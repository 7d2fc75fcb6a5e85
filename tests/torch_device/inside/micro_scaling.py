"""The small floats of the Ascend 950, against plain PyTorch on the CPU."""

import importlib

import pytest
import torch

import ascend_sim.torch

ascend_sim.torch.enable("Ascend950PR_9599")
torch_npu = importlib.import_module("torch_npu")
FLOAT4, E8M0 = torch_npu.float4_e2m1fn_x2, torch_npu.float8_e8m0fnu


def exact(*shape):
    """Every format here holds these values."""
    return torch.randint(-4, 5, shape, generator=torch.Generator().manual_seed(sum(shape))).bfloat16()


@pytest.mark.parametrize(
    ("first", "second"), [(torch.float8_e4m3fn,) * 2, (FLOAT4, FLOAT4), (torch.float8_e4m3fn, FLOAT4)]
)
def test_a_layer_in_an_mx_format(first, second):
    x, weight = exact(3, 128), exact(16, 128) / 4
    codes, tokens = torch_npu.npu_dynamic_mx_quant(x.npu(), dst_type=first, scale_alg=0)
    stored, scale = torch_npu.npu_dynamic_mx_quant(weight.npu(), dst_type=second)
    dtypes = {"x1_dtype": first, "x2_dtype": second, "scale_dtype": E8M0, "pertoken_scale_dtype": E8M0}
    given = {"pertoken_scale": tokens, "output_dtype": torch.bfloat16, "group_sizes": [1, 1, 32], **dtypes}
    y = torch_npu.npu_quant_matmul(codes, stored.T, scale.transpose(0, 1), **given)
    assert torch.equal(y.cpu(), (x.float() @ weight.float().T).bfloat16())
    with pytest.raises(RuntimeError, match="transposed"):
        torch_npu.npu_quant_matmul(codes, stored.T, scale.transpose(0, 1).contiguous(), **given)


@pytest.mark.parametrize(("dtype", "row"), [(FLOAT4, 4), (torch_npu.hifloat8, 8)])
def test_casts_there_and_back(dtype, row):
    codes = torch_npu.npu_dtype_cast(exact(2, 8).npu(), dtype)
    assert (codes.dtype, codes.shape) == (torch.uint8, (2, row))
    assert torch.equal(torch_npu.npu_dtype_cast(codes, torch.bfloat16, dtype).cpu(), exact(2, 8))


def test_float4_weights_packed_in_tiles():
    x, weight, scale = exact(3, 64), exact(64, 16).float(), torch.full((2, 16), 128, dtype=torch.uint8)
    tiled = torch_npu.npu_format_cast(weight.npu(), 29, customize_dtype=torch.bfloat16)
    packed = torch_npu.npu_convert_weight_to_int4pack(tiled)
    y = torch_npu.npu_weight_quant_batchmatmul(x.npu(), packed, scale.npu(), antiquant_group_size=32)
    assert torch.equal(y.cpu(), (x.float() @ weight * 2).bfloat16())


@pytest.mark.parametrize(("dtype", "mode"), [(torch.float8_e4m3fn, "rint"), (torch_npu.hifloat8, "round")])
def test_a_cache_of_8_bit_floats(dtype, mode):
    cache = torch_npu.npu_dtype_cast(torch.zeros(1, 2, 32).npu(), dtype)
    inputs = torch.tensor([1]).npu(), exact(1, 1, 32).half().npu(), torch.full((32,), 0.5).npu()
    torch_npu.npu_quant_scatter_(cache, *inputs, dst_type=dtype, round_mode=mode)
    values = torch_npu.npu_dtype_cast(cache, torch.bfloat16, dtype).cpu()
    assert torch.equal(values, torch.cat([0 * exact(1, 1, 32), 2 * exact(1, 1, 32)], 1))
