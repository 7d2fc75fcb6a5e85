"""Quantisation and quantised products, against plain PyTorch on the CPU."""

import importlib

import pytest
import torch

import ascend_sim.torch
from tests.torch_device.inside.helpers import watching

ascend_sim.torch.enable()
torch_npu = importlib.import_module("torch_npu")


def normal(*shape, dtype=torch.float16):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(dtype)


def whole(*shape, limit=128):
    return torch.randint(-limit, limit, shape, generator=torch.Generator().manual_seed(sum(shape)), dtype=torch.int8)


def assert_near(got, expected, tolerance):
    torch.testing.assert_close(got.cpu().float(), expected.float(), rtol=0, atol=tolerance)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_dynamic_int8_layer_is_within_its_quantisation_error(dtype):
    x, weight, scale = normal(5, 64, dtype=dtype), whole(64, 32), torch.full((32,), 2.0**-10)
    tiled = torch_npu.npu_format_cast(weight.npu(), 29)
    with watching() as seen:
        codes, tokens = torch_npu.npu_dynamic_quant(x.npu())
        y = torch_npu.npu_quant_matmul(codes, tiled, scale.npu(), pertoken_scale=tokens, output_dtype=dtype)
    assert (seen.calls, seen.not_checked) == (["aclnnDynamicQuantV2", "aclnnQuantMatmulWeightNz"], {})
    assert_near(y, x.float() @ weight.float() * scale, 0.03)


def test_static_quantisation_multiplies_or_divides():
    x, scale, offset = normal(5, 64), torch.full((64,), 64.0).half(), torch.full((64,), 3.0).half()
    expected = (x.float() * 64 + 3).round().clamp(-128, 127)
    assert_near(torch_npu.npu_quantize(x.npu(), scale.npu(), offset.npu(), torch.qint8, -1, False), expected, 0)
    assert_near(torch_npu.npu_quantize(x.npu(), 1 / scale.npu(), offset.int().npu(), torch.qint8), expected, 0)


def test_fused_norms_equal_their_parts():
    x1, x2, gamma = normal(2, 3, 64), normal(6, 64).view(2, 3, 64), normal(64)
    norm, given = torch.rms_norm(x1.float() + x2, [64], gamma.float(), 1e-6), [x.npu() for x in (x1, x2, gamma)]
    y, _, total = torch_npu.npu_add_rms_norm_quant(*given, torch.full((64,), 0.25).npu(), None, beta=gamma.npu())
    assert_near(y, (norm + gamma) * 4, 0.501)
    assert_near(total, x1 + x2, 0)
    y, second, _, scale, _ = torch_npu.npu_add_rms_norm_dynamic_quant(*given, output_mask=[True, False])
    assert_near(scale, norm.abs().amax(-1) / 127, 1e-6)
    assert_near(y, norm / scale.cpu()[..., None], 0.501)
    assert second.shape == ()


def test_a_transposed_product_puts_the_batch_second():
    x, weight = normal(3, 4, 32), normal(4, 32, 16)
    y = torch_npu.npu_transpose_batchmatmul(x.npu(), weight.npu(), perm_x1=(1, 0, 2), perm_y=(1, 0, 2))
    assert_near(y, torch.einsum("mbk,bkn->mbn", x.float(), weight.float()), 0.02)
