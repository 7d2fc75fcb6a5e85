"""Values that decide how much work a timing-only device does."""

import pytest
import torch
from transformers import AutoModelForCausalLM, MixtralConfig, Qwen3MoeConfig

import ascend_sim.torch
from tests.torch_device.inside.helpers import watching

npu = ascend_sim.torch.enable(values=False)

import torch_npu  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:this device is timing-only")

TOKENS, WIDTH, HIDDEN, EXPERTS, CHOSEN = 8192, 64, 96, 8, 2
SIZES = {"hidden_size": WIDTH, "num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 2}
SIZES |= {"vocab_size": 50, "num_experts_per_tok": CHOSEN, "intermediate_size": HIDDEN}
BALANCED = {"values that decide the work": "routing is assumed to be balanced in timing-only mode"}


def unknown(*shape):
    return torch.ones(shape, device="npu")


@pytest.mark.parametrize("implementation", ["eager", "grouped_mm", "batched_mm"])
@pytest.mark.parametrize(
    "config",
    [
        MixtralConfig(num_local_experts=EXPERTS, **SIZES),
        Qwen3MoeConfig(num_experts=EXPERTS, moe_intermediate_size=HIDDEN, **SIZES),
    ],
    ids=["Mixtral", "Qwen3-MoE"],
)
def test_experts_do_all_their_work(config, implementation):
    with torch.device("npu"):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16, experts_implementation=implementation)
    x = unknown(1, TOKENS, WIDTH).bfloat16().requires_grad_()
    with watching() as seen, npu.profile() as trace:
        model.model.layers[0].mlp(x).sum().backward()
    products = trace.kernels[trace.kernels["type"].str.contains("MatMul")]
    weights = CHOSEN * 3 * WIDTH * HIDDEN + WIDTH * EXPERTS
    # A batched product of one row has a weight gradient that is no matrix product.
    fewest = 4 if implementation == "batched_mm" else 6
    assert fewest * TOKENS * weights <= products["flops"].sum() <= 6 * TOKENS * weights
    assert seen.not_checked == ({} if implementation == "batched_mm" else BALANCED)


@pytest.mark.parametrize(
    "choose",
    [
        lambda scores: scores.topk(2).indices,
        lambda scores: scores.T.topk(2, 0).indices.T,
        lambda scores: scores.argsort(-1, descending=True)[:, :2],
        lambda scores: scores.argmax(-1, keepdim=True),
        lambda scores: scores.max(1, keepdim=True).indices,
        lambda scores: torch_npu.npu_moe_gating_top_k_softmax(scores, None, 2)[1].long(),
    ],
)
def test_each_expert_gets_as_many_tokens(choose):
    scores = unknown(64, EXPERTS)
    with watching() as seen:
        chosen = choose(scores)
        counts = torch.zeros_like(scores).int().scatter(1, chosen, 1).sum(0).tolist()
    assert counts == [chosen.numel() // EXPERTS] * EXPERTS
    assert seen.not_checked == BALANCED


@pytest.mark.parametrize(("kind", "expected"), [(0, [16, 32, 48]), (1, [16, 16, 16])])
def test_fused_routing_counts_its_tokens(kind, expected):
    chosen = unknown(64, EXPERTS).topk(2).indices.int()
    options = {"expert_num": EXPERTS, "active_expert_range": [2, 5], "expert_tokens_num_flag": True}
    counts = torch_npu.npu_moe_init_routing_v2(unknown(64, 32), chosen, expert_tokens_num_type=kind, **options)[2]
    assert counts.tolist() == expected


@pytest.mark.parametrize("size", [100, 1 << 21])
def test_half_of_a_mask_is_true(size):
    x = unknown(size)
    with watching() as seen:
        assert len(x[x > 0]) == len(x.nonzero()) == len(x.masked_select(x < 3)) == size // 2
    assert "half of each mask" in seen.not_checked["values that decide the work"]


def test_a_count_agrees_with_its_mask_and_checks_for_trouble_find_none():
    x = unknown(100)
    assert (x > 0).sum().item() == 50
    assert not (x < 0).any() and not x.isnan().any() and len(x.isnan().nonzero()) == 0


def test_no_sequence_picks_the_token_that_ends_a_text():
    assert unknown(32, 32000).argmax(-1).tolist() == [0] * 32


def test_known_values_replace_an_assumption():
    chosen = unknown(4, EXPERTS).topk(2).indices
    with watching() as seen:
        assert chosen.copy_(torch.full((4, 2), 7)).sum().item() == 56
    assert seen.not_checked == {}
