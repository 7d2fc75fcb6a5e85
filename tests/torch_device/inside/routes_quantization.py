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


@pytest.mark.parametrize("transposed", [False, True])
def test_int4_weights_with_a_scale_for_each_group(transposed):
    x, weight, scale = normal(3, 64), whole(64, 16, limit=8).int(), normal(2, 16) / 8
    turn = (lambda x: x.T) if transposed else (lambda x: x)
    packed = turn(torch_npu.npu_convert_weight_to_int4pack(turn(weight).contiguous().npu()))
    y = torch_npu.npu_weight_quant_batchmatmul(
        x.npu(), packed, turn(turn(scale).contiguous().npu()), antiquant_group_size=32
    )
    assert_near(y, x.float() @ (weight * scale.float().repeat_interleave(32, 0)), 0.02)


def test_int8_weights_are_read_in_their_tiles():
    x, weight, scale = normal(3, 64), whole(64, 32), torch.full((32,), 2.0**-8).half()
    tiled = torch_npu.npu_format_cast(weight.npu(), 29)
    with watching() as seen:
        y = torch_npu.npu_weight_quant_batchmatmul(x.npu(), tiled, scale.npu())
    assert (seen.calls, seen.not_checked) == (["aclnnWeightQuantBatchMatmulV2"], {})
    assert_near(y, x.float() @ weight.float() / 256, 0.01)


def test_int8_by_int4_needs_its_offset():
    x, weight = whole(2, 256), whole(256, 16, limit=8).int()
    packed, scale = torch_npu.npu_convert_weight_to_int4pack(weight.npu()), torch.full((16,), 2.0**-8).npu()
    given = {"offset": (8 * weight.sum(0) / 256).npu(), "pertoken_scale": torch.ones(2, 1).npu()}
    scale = torch_npu.npu_trans_quant_param(scale)[None]
    y = torch_npu.npu_quant_matmul(x.npu(), packed, scale, output_dtype=torch.float16, group_sizes=[0, 0, 256], **given)
    assert_near(y, (x.int() @ weight / 256).half(), 0)


def test_flat_quantisation_feeds_an_int4_product():
    x, weight, eye = whole(3, 4, 8, limit=7).half(), whole(16, 32, limit=8).int(), torch.eye(8).half().npu()
    x[:, 0, 0] = 7
    codes, scale = torch_npu.npu_kronecker_quant(x.npu(), eye[:4, :4], eye)
    assert_near(torch_npu.npu_anti_quant(codes, torch.ones(1).npu()), x, 0)
    packed = torch_npu.npu_convert_weight_to_int4pack(weight.npu()).T
    y = torch_npu.npu_quant_matmul(codes.view(3, 4), packed, torch.ones(16).npu(), pertoken_scale=scale, output_dtype=5)
    assert_near(y, x.view(3, 32).int() @ weight.T, 0)


def test_gated_units_equal_their_parts():
    x = normal(4, 128)
    gated = torch.nn.functional.silu(x[:, :64].float()) * x[:, 64:]
    y, scale = torch_npu.npu_dequant_swiglu_quant(x.npu(), activate_left=True, quant_mode=1)
    assert_near(y, gated / scale.cpu()[:, None], 0.501)
    y, factor = torch_npu.npu_swiglu_quant(x.npu(), activate_left=True, quant_mode=1)
    assert_near(y, gated * factor.cpu()[:, None], 0.501)
    assert_near(torch_npu.npu_clipped_swiglu(x.npu(), alpha=1, bias=0, interleaved=False), gated, 0.01)


def test_norms_that_write_several_results():
    x1, x2, gamma = normal(3, 64), normal(3, 1, 64)[:, 0], normal(64)
    norm, given = torch.rms_norm(x1.float() + x2, [64], gamma.float(), 1e-6), [x.npu() for x in (x1, x2, gamma)]
    assert_near(torch_npu.npu_add_rms_norm_cast(*given)[0], norm, 0.01)  # a float16 result, widened
    assert_near(torch_npu.npu_add_rms_norm_v2_functional(*given)[1], norm, 0.01)
    assert_near(torch_npu.npu_gemma_rms_norm(given[0] + given[1], given[2] - 1)[0], norm, 0.01)
