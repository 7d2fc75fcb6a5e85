"""torch_npu's fused layers, against the same steps in PyTorch on the CPU."""

import pytest
import torch
import torch.nn.functional as F

import ascend_sim.torch
from ascend_sim import AclError, SanitizerError

ascend_sim.torch.enable()

import torch_npu  # noqa: E402


def random(*shapes, dtype=torch.float32):
    generator = torch.Generator().manual_seed(0)
    return [(torch.randn(shape, generator=generator) / 2).to(dtype) for shape in shapes]


def moved(tensors):
    return [x.npu() for x in tensors]


def agree(found, wanted, tolerance=1e-4):
    torch.testing.assert_close(found.cpu().float(), wanted.float(), atol=tolerance, rtol=tolerance)


def agree_with_gradients(function, reference, inputs):
    results = []
    for run, tensors in (function, moved(inputs)), (reference, inputs):
        result = run(*(x.requires_grad_() for x in tensors))
        results.append([result, *torch.autograd.grad(result.square().sum(), tensors)])
    for found, wanted in zip(*results, strict=True):
        agree(found, wanted)


def test_a_layer_norm_of_a_sum_has_gradients_through_both_results():
    def both(*inputs):
        y, mean, rstd, total = torch_npu.npu_add_layer_norm(*inputs, 1e-5, True)
        assert not mean.requires_grad
        assert rstd.shape == (3, 1)
        return y + total

    inputs = random((3, 8), (3, 8), 8, 8)
    agree_with_gradients(both, lambda a, b, gamma, beta: F.layer_norm(a + b, [8], gamma, beta) + a + b, inputs)


def test_deep_norm_has_gradients():
    agree_with_gradients(
        lambda *inputs: torch_npu.npu_deep_norm(*inputs)[2],
        lambda x, gx, beta, gamma: F.layer_norm(0.3 * x + gx, [8], gamma, beta, 1e-6),
        random((3, 8), (3, 8), 8, 8),
    )


def test_a_sparse_gather_has_a_gradient():
    index = torch.tensor([2, 0, 2])
    agree_with_gradients(
        lambda x: torch_npu.npu_gather_sparse_index(x, index.npu()), lambda x: x[index], random((4, 3))
    )


def test_activations():
    x, mask, bias = random((2, 3, 4, 8), (2, 4, 8), (3, 4, 8))
    agree(torch_npu.npu_gelu_mul(x.npu()), F.gelu(x[..., :4]) * x[..., 4:])
    agree(
        torch_npu.npu_masked_softmax_with_rel_pos_bias(*moved([x, mask, bias])), (x + mask[:, None] + bias).softmax(3)
    )


@pytest.mark.parametrize(("length", "fits"), [(8176, True), (8184, False)])
def test_a_row_of_a_window_must_fit_the_buffer(length, fits):
    x = torch.zeros(1, 1, 1, length).npu()
    if fits:
        agree(torch_npu.npu_masked_softmax_with_rel_pos_bias(x, None, x).sum(), torch.tensor(1.0))
    else:
        with pytest.raises(AclError, match="bytes of the buffer"):
            torch_npu.npu_masked_softmax_with_rel_pos_bias(x, None, x)


@pytest.mark.parametrize("experts", [{"expert_tokens": [1, 0, 2]}, {"expert_tokens_index": [1, 1, 3]}])
def test_a_feed_forward_block_for_each_expert(experts):
    x, first, second = inputs = random((3, 16), (3, 16, 32), (3, 32, 16), dtype=torch.float16)
    wanted = [
        F.silu(row.float() @ first[at].float()) @ second[at].float() for row, at in zip(x, [0, 2, 2], strict=True)
    ]
    agree(torch_npu.npu_ffn(*moved(inputs), "silu", **experts), torch.stack(wanted), 5e-3)
    with pytest.raises(AclError, match="innerPrecise 1"):
        torch_npu.npu_ffn(*moved([x, first[0], second[0, :16]]), "swiglu")


@pytest.mark.parametrize("form", ["plain", "tiled", "int4"])
def test_a_quantised_product_with_a_gelu(form):
    x, weight = ((4 * part).clamp(-8, 7).to(torch.int8) for part in random((3, 64), (64, 32)))
    matrices = moved([x, weight])
    if form == "tiled":
        matrices[1] = torch_npu.npu_format_cast(matrices[1], 29)
    if form == "int4":
        matrices = moved((part[:, ::2] & 15 | part[:, 1::2] << 4).view(torch.int32) for part in (x, weight))
    found = torch_npu.npu_quant_matmul_gelu(*matrices, *moved([torch.full([3], 0.25), torch.full([32], 0.125)]))
    agree(found, F.gelu(x.float() @ weight.float() / 32), 2e-3)


@pytest.mark.parametrize("name", ["npu_batch_gather_matmul", "npu_batch_gather_matmul_"])
def test_both_forms_of_an_adapter_change_y(name):
    y, x, up = inputs = random((2, 16), (2, 16), (2, 1, 16, 16), dtype=torch.float16)
    own, indices = moved(inputs), torch.tensor([1, -1]).int().npu()
    result = getattr(torch_npu, name)(*own, indices, scale=2.0)
    for found in result, own[0]:
        agree(found, torch.stack([y[0] + 2 * up[1, 0].float() @ x[0].float(), y[1].float()]), 5e-3)


def test_a_list_of_caches():
    caches, updates = moved(torch.zeros(2, 1, 4, 2)), torch.ones(2, 1, 1, 2).npu()
    found = torch_npu.npu_scatter_list(caches, torch.tensor([3, 1]).npu(), updates)
    assert [x[0, :, 0].tolist() for x in (*found, caches[0])] == [[0, 0, 0, 1], [0, 1, 0, 0], [0] * 4]
    with pytest.raises(SanitizerError, match="the start in tensor 0"):
        torch_npu.npu_scatter_list(caches, torch.tensor([4, 1]).npu(), updates)[0].cpu()


def test_signs_there_and_back():
    (x,) = random(16)
    packed = torch_npu.npu_sign_bits_pack(x.npu(), 1)
    agree(torch_npu.npu_sign_bits_unpack(packed[0], 2, torch.float16), x.sign().view(2, 8))


@pytest.mark.parametrize("keeps_logits", [False, True])
def test_cross_entropy_in_three_steps(keeps_logits):
    inputs, target = random((5, 16), (128, 16), dtype=torch.float16), torch.tensor([3, 127, 0, 9, 9])
    wide = [x.float().requires_grad_() for x in inputs]
    wanted = F.cross_entropy(wide[0] @ wide[1].T, target, reduction="none")
    *sums, mask, own, logits = torch_npu.npu_fused_linear_online_max_sum(
        *moved([*inputs, target]), 0, 128, keeps_logits
    )
    loss, softmax = torch_npu.npu_fused_cross_entropy_loss_with_max_sum(*sums, vocab_parallel_logits=logits)
    arguments = torch.ones(5).npu(), *moved(inputs), mask, own, 0.0, *sums[:2], softmax
    grads = torch_npu.npu_fused_linear_cross_entropy_loss_with_max_sum_backward(*arguments)
    for pair in zip([loss, *grads], [wanted, *torch.autograd.grad(wanted.sum(), wide)], strict=True):
        agree(*pair, 5e-3)


@pytest.mark.parametrize("is_integer", [False, True])
def test_a_quarter_turn_into_int8_caches(is_integer):
    x, caches = torch.arange(96).view(2, 48), moved(torch.zeros(2, 2, 4, 1, 16, dtype=torch.int8))
    tables, scale = moved(torch.tensor([0, 1]).half().view(2, 1, 1).repeat(1, 2, 16)), torch.ones(16).npu()
    others = *tables, *caches, torch.tensor([3, 1]).int().npu(), scale, -scale, [16] * 3
    if is_integer:
        halves = torch.full([48], 0.5).npu()
        query, *_ = torch_npu.npu_dequant_rope_quant_kvcache(2 * x.int().npu(), *others, weight_scale=halves)
    else:
        query, *_ = torch_npu.npu_rope_quant_kvcache(x.half().npu(), *others)
    agree(query[:, 0], torch.cat([-x[:, 8:16], x[:, :8]], 1))
    agree(caches[0][0, 3, 0], torch.cat([-x[0, 24:32], x[0, 16:24]]))
    agree(caches[1][1, 1, 0], -x[1, 32:])


def test_a_step_advances_one_query_for_each_vector_core():
    tokens, positions, lengths, slots = moved(torch.full((4, 50), 5))
    sampled, table = moved([torch.full((48, 1), 9), torch.zeros(50, 2, dtype=torch.int64)])
    torch_npu.npu_advance_step_flashattn(tokens, sampled, positions, lengths, slots, table, 50, 48, 16)
    assert tokens.tolist() == [9] * 40 + [5] * 8 + [0, 5]
