"""KV caches, position embeddings, sampling and ATB's functions, against their formulas on the CPU."""

import pytest
import torch
import torch.nn.functional as F

import ascend_sim.torch
from tests.torch_device.inside.helpers import assert_close, watching

ascend_sim.torch.enable()
import torch_npu  # noqa: E402

NZ = 29


def halves(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).half()


def ints(*values):
    return torch.tensor(values, dtype=torch.int32)


def attention(query, key, value, **options):
    heads_first = (x.transpose(0, 1).float() for x in (query, key, value))
    return F.scaled_dot_product_attention(*heads_first, scale=0.2, enable_gqa=True, **options).transpose(0, 1).half()


def rotated(x, angles):
    (first, second), (cos, sin) = x.float().unflatten(1, (-1, 32)).chunk(2, -1), angles.float()[:, None].chunk(2, -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1).flatten(1).half()


def test_a_decoding_step_reads_only_what_was_cached():
    from torch_npu.op_plugin.atb._atb_ops import _register_atb_extensions

    _register_atb_extensions()
    blocks = 256
    key, value, query = halves(130, 2, 32), halves(130, 2, 32) * 2, halves(1, 4, 32)
    slots = torch.cat([torch.arange(128) + 128 * (blocks - 1), torch.tensor([128 * 7, -1])]).int()
    with watching() as seen:
        caches = [torch.empty(blocks, 128, 2, 32, dtype=torch.half, device="npu") for _ in range(2)]
        torch_npu._npu_reshape_and_cache(key.npu(), value.npu(), *caches, slots.npu())
        out = torch.empty(1, 4, 32, dtype=torch.half, device="npu")
        arguments = query.npu(), *caches, 2, 4, 0.2, ints([blocks - 1, 7, -1]).npu(), ints(129), out
        torch_npu._npu_paged_attention(*arguments, workspace=torch_npu._npu_paged_attention_get_workspace(*arguments))
        assert_close(out, attention(query, key[:129], value[:129]), 2e-3)
        assert caches[0][7, 1].cpu().isnan().all()
    assert seen.calls[:2] == ["atbReshapeAndCache", "atbPagedAttention"]
    assert not seen.not_checked
    with pytest.raises(RuntimeError, match="must be a CPU tensor"):
        torch_npu._npu_paged_attention(*arguments[:7], ints(129).npu(), out)


@pytest.mark.parametrize("scatter", [torch_npu.npu_scatter_pa_kv_cache, torch_npu._npu_reshape_and_cache])
def test_a_tiled_cache_is_written_as_it_is_stored(scatter):
    key, expected = halves(1, 2, 16), halves(2, 2, 16, 16)
    caches = [torch_npu.npu_format_cast(expected.npu(), NZ) for _ in range(2)]
    with watching() as seen:
        scatter(key.npu(), key.npu(), *caches, ints(19).npu())
    expected[1, :, 3] = key[0]
    assert len(seen.calls) == 1
    assert_close(caches, [expected] * 2, 0)


def test_rotation_by_position_and_the_table_that_atb_keeps():
    positions, query, key, table = torch.tensor([3, 0]), halves(2, 64), halves(2, 32), halves(5, 32)
    expected = [rotated(x, table[positions]) for x in (query, key)]
    assert_close(torch_npu.npu_mrope(positions.npu(), query.npu(), key.npu(), table.npu(), 32), expected, 2e-3)
    ours = query.npu(), key.npu()
    torch_npu._npu_rotary_embedding(positions.npu(), *ours, 32, table.npu(), True)
    assert_close(ours, expected, 2e-3)
    ours = query.npu(), key.npu()
    with pytest.warns(UserWarning, match="uses the first one"):
        torch_npu._npu_rotary_embedding(positions.npu(), *ours, 32, halves(9, 32).npu(), True)
    assert_close(ours, expected, 2e-3)


def test_top_k_and_top_p():
    logits = torch.tensor([[0.1, 0.4, 0.2, 0.3]] * 2).log()
    kept = torch_npu.npu_top_k_top_p(logits.npu(), p=torch.tensor([1, 0.5]).npu(), k=ints(3, 4).npu()).cpu()
    assert kept.isfinite().tolist() == [[False, True, True, True], [False, True, False, True]]


def test_a_product_is_added_in_float32():
    x, weight, total = halves(2, 4), halves(2, 3), torch.ones(4, 3).npu()
    torch_npu._npu_matmul_add_fp32(x.npu(), weight.npu(), total)
    assert_close(total, 1 + x.float().T @ weight.float())


def test_prompts_with_and_without_a_prefix():
    query, key, value = halves(130, 4, 32), halves(130, 2, 32), halves(130, 2, 32).flip(0)
    expected, mask = attention(query, key, value, is_causal=True), torch.full((130, 130), -torch.inf).triu(1).half()
    out = torch.empty_like(query).npu()
    torch_npu._npu_flash_attention(query.npu(), key.npu(), value.npu(), mask.npu(), ints(130), 0.2, 4, 2, out)
    assert_close(out, expected, 2e-3)
    caches = [F.pad(x, (0, 0, 0, 0, 0, 126)).view(2, 128, 2, 32).npu() for x in (key, value)]
    last, table = query[128:].npu(), ints([0, 1]).npu()
    out = torch_npu.atb.npu_self_attention_prefix_encoder(last, *caches, table, [2], [130], 4, 0.2, 2)
    assert_close(out, expected[128:], 2e-3)
    torch_npu._npu_paged_attention_splitfuse(
        last, *caches, table, ints(130), mask[128:].npu(), ints(2), 2, 4, 0.2, out.zero_()
    )
    assert_close(out, expected[128:], 2e-3)


def test_a_latent_key_is_cached_and_loaded_again():
    kv, gamma, cos, sin = halves(2, 1, 1, 576), halves(512), halves(2, 1, 1, 64), halves(2, 1, 1, 64).flip(0)
    caches = [torch.empty(3, 16, 1, depth, dtype=torch.half, device="npu") for depth in (64, 512)]
    inputs = [x.npu() for x in (kv, gamma, cos, sin, torch.tensor([32, 33]))]
    with watching() as seen:
        *_, rope, latent = torch_npu.npu_kv_rmsnorm_rope_cache(*inputs, *caches, cache_mode="PA", is_output_kv=True)
        assert_close(latent, F.rms_norm(kv[..., :512].float(), [512], gamma.float(), 1e-5).half(), 2e-3)
        assert_close(rope, torch_npu.npu_interleave_rope(inputs[0][..., 512:], *inputs[2:4]), 0)
        place = ints([2]).npu(), ints(2).npu()
        loaded = torch_npu.atb.npu_paged_cache_load(*caches, *place)
        assert_close(loaded, (rope[:, 0], latent[:, 0]), 0)
        assert_close(
            torch_npu.npu_gather_pa_kv_cache_functional(*caches, *place, *map(torch.zeros_like, loaded)), loaded, 0
        )
    assert not seen.not_checked


def test_the_two_forms_of_the_delta_rule_agree():
    query, value, state = ((halves(*shape) / 4).bfloat16().npu() for shape in ((3, 1, 16), (3, 2, 16), (3, 2, 16, 16)))
    given = {"beta": torch.full((3, 2), 0.5).bfloat16().npu(), "actual_seq_lengths": ints(3).npu(), "scale": 0.25}
    out, final = torch_npu.npu_chunk_gated_delta_rule(query, query, value, initial_state=state[:1], **given)
    places = ints(0, 1, 2).npu()
    again, states = torch_npu.npu_recurrent_gated_delta_rule_functional(
        query, query, value, state, ssm_state_indices=places, **given
    )
    assert_close((again, states[2:]), (out, final), 1e-2)


@pytest.mark.parametrize("mode", ["qSample", "multiNomial"])
def test_a_sample_comes_from_the_tokens_that_stay(mode):
    limits = ints(1, 0).npu(), torch.tensor([1, 0.1]).half().npu()
    chosen, _ = torch_npu.npu_top_k_top_p_sample((logits := halves(2, 50) * 4).npu(), *limits, post_sample=mode)
    assert chosen.tolist() == logits.argmax(1).tolist()


def test_an_update_by_index_and_a_prefetch():
    x = torch.zeros(3, 2).npu()
    assert torch_npu.npu_scatter_nd_update(x, ints([2], [-1]).npu(), torch.ones(2, 2).npu()).sum(1).tolist() == [
        0,
        0,
        2,
    ]
    torch_npu.npu_prefetch(x, None, 100, 23)
    with pytest.raises(RuntimeError, match="offset out of range"):
        torch_npu.npu_prefetch(x, None, 100, 24)
