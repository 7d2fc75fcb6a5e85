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


def restored(codes, scales, axis=-1):
    source = FLOAT4 if codes.dtype == torch.uint8 else codes.dtype
    return torch_npu.npu_anti_mx_quant(codes, scales, axis=axis, src_type=source).cpu()


def test_the_other_mx_forms_restore_their_input():
    x = exact(64, 64)
    first, along_rows, second, along_columns = torch_npu.npu_dynamic_mx_quant_with_dual_axis(x.npu())
    square, *of_square = torch_npu.npu_dynamic_block_mx_quant(x.npu())
    grouped, of_groups = torch_npu.npu_grouped_dynamic_mx_quant(x.npu(), torch.tensor([64]).int().npu())
    gated = torch_npu.npu_swiglu_mx_quant(torch.cat([x / 32, torch.full_like(x, 32)], 1).npu())
    forms = [(first, along_rows), (second, along_columns, -2), (square, of_square[0]), (square, of_square[1], -2)]
    for form in *forms, (grouped, of_groups[:1], 0), gated:
        assert torch.equal(restored(*form), x)


def test_two_levels_of_scales():
    x = torch.tensor([3, -1.5, 0.5, 0]).repeat(2, 256).bfloat16() * torch.tensor([1, 5]).repeat_interleave(512)
    codes, outer, inner = torch_npu.npu_dynamic_dual_level_mx_quant(x.npu())
    assert torch.equal(restored(codes, inner) * outer.cpu().repeat_interleave(512, 1), x.float())


def test_hyper_connections():
    mixing = torch_npu.npu_mhc_sinkhorn(exact(2, 4, 4).float().npu() / 4)[0]
    torch.testing.assert_close([mixing.sum(axis).cpu() for axis in (1, 2)], [torch.ones(2, 4)] * 2, atol=1e-4, rtol=0)
    x, result, shares = exact(2, 4, 8).npu().requires_grad_(), exact(2, 8).npu(), torch.ones(2, 4).npu()
    torch_npu.npu_mhc_post(x, mixing, result, shares).sum().backward()
    assert torch.equal(x.grad.cpu(), torch.ones(2, 4, 8).bfloat16())


def test_latent_attention_in_float8():
    """The rotary part of the query comes divided by the scales of both the query and the key."""
    query, cache, query_rope, key_rope = (
        exact(1, 4, 1, 512),
        exact(2, 1, 128, 512),
        exact(1, 4, 1, 64),
        exact(2, 1, 128, 64),
    )
    codes, half = [x.to(torch.float8_e4m3fn).npu() for x in (query, cache)], torch.tensor([0.5]).npu()
    given = {"query_rope": query_rope.npu(), "key_rope": key_rope.npu(), "block_table": torch.tensor([[1]]).int().npu()}
    given |= {
        "dequant_scale_query": torch.full((1, 4, 1), 0.25).npu(),
        "dequant_scale_key": half,
        "dequant_scale_value": half,
    }
    given |= {"num_query_heads": 4, "num_key_value_heads": 1, "input_layout": "BNSD", "query_quant_mode": 3}
    given |= {"block_size": 128, "actual_seq_kvlen": [100], "softmax_scale": 0.1, "key_dtype": torch.float8_e4m3fn}
    found, _ = torch_npu.npu_fused_infer_attention_score_v2(*codes, codes[1], **given, out_dtype=torch.bfloat16)
    scores = torch.cat([query, query_rope], 3).float() @ torch.cat([cache, key_rope], 3)[1, :, :100].float().mT
    wanted = (scores / 80).softmax(3) @ cache[1, :, :100].float() / 2
    torch.testing.assert_close(found.cpu().float(), wanted, atol=1e-2, rtol=1e-2)
