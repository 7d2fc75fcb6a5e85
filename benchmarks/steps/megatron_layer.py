"""A Qwen3-0.6B layer as Megatron with MindSpeed runs it: tokens first, fused operators, float32 gradient sums."""

import torch
import torch_npu
from torch import nn

TOKENS, WIDTH, HIDDEN, HEADS, GROUPS, HEAD_WIDTH = 4096, 1024, 3072, 16, 8, 128
#: The attention kernel's mode for a causal mask, which it takes as a fixed square.
CAUSAL, MASK_SIDE = 2, 2048


def weight(*shape):
    return nn.Parameter(torch.zeros(shape, dtype=torch.bfloat16, device="npu"))


class Linear(torch.autograd.Function):
    """Megatron's own, whose weight gradient needs no transposition."""

    @staticmethod
    def forward(context, x, matrix):
        context.save_for_backward(x, matrix)
        return x @ matrix.T

    @staticmethod
    def backward(context, gradient):
        x, matrix = context.saved_tensors
        return gradient @ matrix, gradient.flatten(0, 1).T @ x.flatten(0, 1)


def norm(x, gamma):
    return torch_npu.npu_rms_norm(x, gamma)[0]


def angles():
    """Megatron keeps the angles, and each layer takes their cosines and sines."""
    half = torch.outer(torch.arange(TOKENS, dtype=torch.float32, device="npu"), torch.ones(64, device="npu"))
    return torch.cat((half, half), -1)[:, None, None]


def causal_mask():
    return torch.ones(MASK_SIDE, MASK_SIDE, dtype=torch.bool).triu(1).npu()


def rotate(x, angle, scale=1.0):
    turned, kept = x[..., : angle.size(-1)], x[..., angle.size(-1) :]
    cos, sin = ((function(angle) * scale).to(x.dtype) for function in (torch.cos, torch.sin))
    return torch.cat((torch_npu.npu_rotary_mul(turned, cos, sin), kept), -1)


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention_norm, self.mlp_norm = weight(WIDTH), weight(WIDTH)
        self.query_norm, self.key_norm = weight(HEAD_WIDTH), weight(HEAD_WIDTH)
        self.qkv, self.mix = weight((HEADS + 2 * GROUPS) * HEAD_WIDTH, WIDTH), weight(WIDTH, HEADS * HEAD_WIDTH)
        self.up, self.down = weight(2 * HIDDEN, WIDTH), weight(WIDTH, HIDDEN)

    def forward(self, x, angle, mask):
        grouped = Linear.apply(norm(x, self.attention_norm), self.qkv).view(TOKENS, 1, GROUPS, -1)
        q, k, v = grouped.split([HEADS // GROUPS * HEAD_WIDTH, HEAD_WIDTH, HEAD_WIDTH], -1)
        q, k = norm(q.reshape(TOKENS, 1, HEADS, HEAD_WIDTH), self.query_norm), norm(k, self.key_norm)
        q, k, v = (part.flatten(2) for part in (rotate(q, angle), rotate(k, angle), v))
        seen = torch_npu.npu_fusion_attention(
            q, k, v, HEADS, "SBH", atten_mask=mask, scale=HEAD_WIDTH**-0.5, next_tockens=0, sparse_mode=CAUSAL
        )[0]
        x = x + Linear.apply(seen, self.mix)
        gated = torch_npu.npu_swiglu(Linear.apply(norm(x, self.mlp_norm), self.up))
        return x + Linear.apply(gated, self.down)


def sum_gradients_in_one_buffer(parameters):
    """Each gradient is added to its part of a float32 buffer, and dropped. Returns the buffer."""
    sizes = [parameter.numel() for parameter in parameters]
    sums = torch.zeros(sum(sizes), device="npu")

    def add(parameter):
        parameter.main_grad.add_(parameter.grad)
        parameter.grad = None

    for parameter, part in zip(parameters, sums.split(sizes), strict=True):
        parameter.main_grad = part.view(parameter.shape)
        parameter.register_post_accumulate_grad_hook(add)
    return sums
