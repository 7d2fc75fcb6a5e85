"""A mixture of experts from torch_npu's operators, against a loop over the tokens on the CPU."""

import pytest
import torch

import ascend_sim.torch

ascend_sim.torch.enable()

import torch_npu  # noqa: E402

TOKENS, WIDTH, INNER, EXPERTS, K = 6, 64, 32, 8, 2
NZ = 29


def layer(seed=0):
    generator = torch.Generator().manual_seed(seed)
    shapes = (TOKENS, WIDTH), (TOKENS, EXPERTS), (EXPERTS, WIDTH, 2 * INNER), (EXPERTS, INNER, WIDTH)
    x, logits, up, down = (torch.randn(shape, generator=generator) for shape in shapes)
    return x.half(), logits.half(), (up / 8).half(), (down / 6).half()


def by_loop(x, logits, up, down, local):
    shares, experts = logits.float().softmax(-1).topk(K)
    out = torch.zeros(x.shape)
    for token, choice in torch.cartesian_prod(torch.arange(TOKENS), torch.arange(K)).tolist():
        if (expert := int(experts[token, choice])) in local:
            gate, value = (x[token].float() @ up[expert].float()).chunk(2)
            out[token] += shares[token, choice] * ((gate * gate.sigmoid() * value) @ down[expert].float())
    return out


def product(x, weight, counts, list_type, **more):
    settings = {"split_item": 2, "group_type": 0, "group_list": counts, "group_list_type": list_type}
    return torch_npu.npu_grouped_matmul([x], [weight], **settings, **more)[0]


def routed(x, logits, local, **more):
    shares, experts, _ = torch_npu.npu_moe_gating_top_k(logits.npu(), K)
    shares = shares * ((experts >= local.start) & (experts < local.stop))
    settings = {"expert_num": EXPERTS, "expert_tokens_num_flag": True, "active_expert_range": [local.start, local.stop]}
    return shares, *torch_npu.npu_moe_init_routing_v2(x.npu(), experts, active_num=TOKENS * K, **settings, **more)


@pytest.mark.parametrize("local", [range(EXPERTS), range(2, 5)], ids=["all", "some"])
@pytest.mark.parametrize(("list_type", "tiled"), [(0, False), (1, True)])
def test_a_layer_leaves_other_ranks_rows_alone(local, list_type, tiled):
    x, logits, up, down = layer()
    weights = [w[local.start : local.stop].npu() for w in (up, down)]
    if tiled:
        torch.npu.config.allow_internal_format = True
        weights = [torch_npu.npu_format_cast(w, NZ) for w in weights]
        torch.npu.config.allow_internal_format = False
    shares, rows, places, counts, _ = routed(x, logits, local, expert_tokens_num_type=list_type)
    rows = product(torch_npu.npu_swiglu(product(rows, weights[0], counts, list_type)), weights[1], counts, list_type)
    for index in places, places.abs():
        out = torch_npu.npu_moe_token_unpermute(rows, index, shares)
        torch.testing.assert_close(out.cpu().float(), by_loop(x, logits, up, down, local), atol=5e-3, rtol=5e-3)
    out = torch_npu.npu_moe_finalize_routing(rows, None, None, None, shares, places, None, 2)
    torch.testing.assert_close(out.cpu().float(), by_loop(x, logits, up, down, local), atol=5e-3, rtol=5e-3)


def as_int8(weight):
    scale = weight.float().abs().amax(1) / 127
    return (weight / scale[:, None]).round().to(torch.int8).npu(), scale.npu()


def test_an_int8_layer_is_within_its_quantisation_error():
    (x, logits, up, down), local = layer(), range(2, 6)
    shares, rows, places, counts, scales = routed(x, logits, local, expert_tokens_num_type=1, quant_mode=1)
    weight, scale = as_int8(up[2:6])
    rows = product(rows, weight, counts, 1, scale=[scale], per_token_scale=[scales], output_dtype=torch.float16)
    rows = product(torch_npu.npu_swiglu(rows), down[2:6].npu(), counts, 1)
    out = torch_npu.npu_moe_token_unpermute(rows, places.abs(), shares)
    torch.testing.assert_close(out.cpu().float(), by_loop(x, logits, up, down, local), atol=0.03, rtol=0.03)


def test_the_first_versions_number_the_choices_down_the_columns():
    x, logits, *_ = layer()
    shares, experts, numbers = torch_npu.npu_moe_gating_top_k_softmax(logits.npu(), None, K)
    rows, places, in_order = torch_npu.npu_moe_init_routing(x.npu(), numbers, experts, TOKENS)
    ends = torch_npu.npu_moe_compute_expert_tokens(in_order, EXPERTS)
    best = logits.float().softmax(-1).topk(K)
    assert ends.tolist() == best.indices.flatten().bincount(minlength=EXPERTS).cumsum(0).tolist()
    out = torch_npu.npu_moe_finalize_routing(rows, None, None, None, shares, places, experts)
    torch.testing.assert_close(out.cpu(), (x * best.values.sum(1, keepdim=True)).half(), atol=2e-3, rtol=2e-3)


def test_outputs_that_are_not_asked_for_are_none():
    outputs = torch_npu.npu_moe_init_routing_quant(torch.ones(2, 8).npu(), torch.zeros(2, 1, dtype=torch.int32).npu())
    assert [x is None for x in outputs] == [False, False, True, True, False]
    assert outputs[0].tolist() == [[127] * 8] * 2
