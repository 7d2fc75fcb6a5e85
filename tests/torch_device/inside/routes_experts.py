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


def in_tiles(weight):
    torch.npu.config.allow_internal_format = True
    tiled = torch_npu.npu_format_cast(weight, NZ)
    torch.npu.config.allow_internal_format = False
    return tiled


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
        weights = [in_tiles(w) for w in weights]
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


def whole(*shape, limit=8):
    return torch.randint(-limit, limit, shape, generator=torch.Generator().manual_seed(sum(shape)))


def as_int4(values):
    return ((values.unflatten(-1, (-1, 8)) & 15) << 4 * torch.arange(8)).sum(-1).int().npu()


def as_words(scale):
    return scale.float().view(torch.int32).long().npu()


def by_rows(x, weight):
    return torch.einsum("mk,mkn->mn", x.float(), weight.float()[[0, 0, 0, 1]])


COUNTS = torch.tensor([3, 1])


@pytest.mark.parametrize("transposed", [False, True])
def test_floats_by_an_int4_weight_with_scales_for_stretches(transposed):
    x, weight, scale, offset = whole(4, 64, limit=2), whole(2, 64, 16), whole(2, 2, 16) / 8, whole(2, 2, 16, limit=2)
    packed = as_int4(weight.mT).mT if transposed else as_int4(weight)
    steps = {"antiquant_scale": [scale.half().npu()], "antiquant_offset": [offset.half().npu()]}
    expected = by_rows(x, (weight + offset.repeat_interleave(32, 1)) * scale.repeat_interleave(32, 1))
    assert torch.equal(product(x.half().npu(), packed, COUNTS.npu(), 1, **steps).cpu(), expected.half())


def test_integers_by_an_int4_weight():
    weight, scale, tokens = whole(2, 64, 16), whole(2, 2, 16) / 8, torch.tensor([1, 2, 0.5, 4])
    scaled = weight * scale.repeat_interleave(32, 1)
    more = {"scale": [as_words(scale)], "per_token_scale": [tokens.npu()], "output_dtype": torch.float16}
    x = whole(4, 64)
    got = product(as_int4(x), as_int4(weight), COUNTS.npu(), 1, **more)
    assert torch.equal(got.cpu(), (by_rows(x, scaled) * tokens[:, None]).half())
    x, more["bias"] = whole(4, 64, limit=128).to(torch.int8), [(8 * scaled.sum(1)).npu()]
    got = product(x.npu(), as_int4(weight), COUNTS.npu(), 1, **more)
    assert torch.equal(got.cpu(), (by_rows(x, scaled) * tokens[:, None]).half())
    with pytest.raises(ascend_sim.AclError, match="multiple of 64"):
        product(x[:, :32].contiguous().npu(), as_int4(weight[:, :32]), COUNTS.npu(), 1, **more)


def test_fused_products_take_tiled_weights():
    x, weight = whole(4, 32).to(torch.int8), whole(2, 32, 256).to(torch.int8)
    tiles = weight.view(2, 2, 16, 8, 32).permute(0, 3, 1, 2, 4).contiguous().npu()
    scale, tokens, sums = torch.full((2, 256), 1 / 64).npu(), torch.ones(4).npu(), by_rows(x, weight) / 64
    active = torch.nn.functional.silu(sums[:, :128]) * sums[:, 128:]
    for out, steps, *_ in (
        torch_npu.npu_grouped_matmul_swiglu_quant(x.npu(), tiles, COUNTS.cumsum(0).npu(), scale, tokens),
        torch_npu.npu_grouped_matmul_swiglu_quant_v2(
            x.npu(), [tiles], [scale], tokens, COUNTS.npu(), group_list_type=1
        ),
    ):
        torch.testing.assert_close(steps.cpu(), active.abs().amax(1) / 127)
        torch.testing.assert_close(out.cpu().float(), active / steps.cpu()[:, None], rtol=0, atol=0.501)
    more = {"scale": scale, "pertoken_scale": tokens, "logit": tokens, "row_index": torch.tensor([1, 0, 1, 0]).npu()}
    out = torch_npu.npu_grouped_matmul_finalize_routing(
        x.npu(), in_tiles(weight.npu()), COUNTS.npu(), output_bs=2, **more
    )
    assert torch.equal(out.cpu(), sums[[1, 0]] + sums[[3, 2]])


def test_both_forms_of_the_adding_product_change_their_input():
    x, total = whole(4, 3).half(), torch.ones(6, 3).npu()
    out = torch_npu.npu_grouped_matmul_add(total, x.npu(), x.npu(), COUNTS.cumsum(0).npu())
    expected = 1 + torch.cat([part.T @ part for part in x.float().split([3, 1])])
    assert torch.equal(out.cpu(), expected)
    assert torch.equal(total.cpu(), expected)


def test_int4_that_was_tiled_as_int8():
    x, weight, scale = whole(4, 64, limit=128).to(torch.int8), whole(2, 64, 64), torch.full((2, 1, 64), 1 / 8)
    tiled = in_tiles(as_int4(weight).view(torch.int8)).view(torch.int32)
    more = {"scale": [as_words(scale)], "bias": [weight.sum(1).float().npu()], "output_dtype": torch.float16}
    got = product(x.npu(), tiled, COUNTS.npu(), 1, per_token_scale=[torch.ones(4).npu()], **more)
    assert torch.equal(got.cpu(), (by_rows(x, weight) / 8).half())


@pytest.mark.parametrize("padded", [False, True])
def test_a_routing_map_has_gradients(padded):
    routing, (x, probs) = torch.tensor([[1, 0, 1], [0, 1, 1], [1, 1, 0]]).bool(), whole(2, 3, 3).float()
    own = [tensor.clone().requires_grad_() for tensor in (x, probs)]
    (own[0] * (own[1] ** 2 * routing).sum(1, keepdim=True)).square().sum().backward()
    x, probs = (tensor.npu().requires_grad_() for tensor in (x, probs))
    more = {"probs": probs, "drop_and_pad": padded}
    rows, shares, index = torch_npu.npu_moe_token_permute_with_routing_map(x, routing.npu(), num_out_tokens=6, **more)
    more["routing_map"] = routing.npu()
    torch_npu.npu_moe_token_unpermute_with_routing_map(
        rows * shares[:, None], index, [3, 3], **more
    ).square().sum().backward()
    torch.testing.assert_close([x.grad.cpu(), probs.grad.cpu()], [tensor.grad for tensor in own])
