"""A whole step of the Qwen3-0.6B training run: two pipeline stages, each on two cards, and two micro-batches.

The profile shows only the first stage. The second is written as Megatron's is, with its loss in float32.
"""

import os

import torch
import torch.distributed as dist
import torch_npu
from figures import tell, tell_time
from megatron_layer import TOKENS, WIDTH, Layer, Linear, angles, causal_mask, norm, sum_gradients_in_one_buffer, weight
from torch.nn import functional

import ascend_sim.torch

LAYERS, VOCABULARY, REPLICAS = 14, 151936, 2
ADAMW = {"lr": 1e-4, "beta1": 0.9, "beta2": 0.95, "weight_decay": 0.1, "eps": 1e-8, "amsgrad": False, "maximize": False}


class Loss(torch.autograd.Function):
    """The cross entropy of tensor parallelism, which works in place and keeps the softmax."""

    @staticmethod
    def forward(context, logits, labels):
        logits = logits.float()
        logits -= logits.max(-1, keepdim=True).values
        chosen = logits.gather(-1, labels)
        total = logits.exp_().sum(-1, keepdim=True)
        context.save_for_backward(logits.div_(total), labels)
        return total.log() - chosen

    @staticmethod
    def backward(context, gradient):
        softmax, labels = context.saved_tensors
        softmax.scatter_(-1, labels, softmax.gather(-1, labels) - 1)
        return softmax.mul_(gradient), None


class Stage:
    def __init__(self, rank):
        self.is_first, self.peer = rank < REPLICAS, (rank + REPLICAS) % (2 * REPLICAS)
        self.replicas = [dist.new_group(ranks) for ranks in ([0, 1], [2, 3])][rank // REPLICAS]
        self.stages = [dist.new_group(ranks) for ranks in ([0, 2], [1, 3])][rank % REPLICAS]
        self.layers = torch.nn.ModuleList(Layer() for _ in range(LAYERS))
        self.embedding, self.last_norm, self.mask = weight(VOCABULARY, WIDTH), weight(WIDTH), causal_mask()
        self.tokens = torch.ones(TOKENS, 1, dtype=torch.int64).npu()
        parameters = [*self.layers.parameters(), self.embedding]
        self.sums = sum_gradients_in_one_buffer(parameters)
        self.weights = torch.zeros(len(self.sums), dtype=torch.bfloat16, device="npu")
        sizes = [parameter.numel() for parameter in parameters]
        for parameter, part in zip(parameters, self.weights.split(sizes), strict=True):
            parameter.data = part.view(parameter.shape)
        # The optimizer of each replica has half of the values, which is about half of the tensors.
        self.own_sums, self.own_weights = (x.chunk(REPLICAS)[rank % REPLICAS] for x in (self.sums, self.weights))
        pieces = [*sizes[: len(sizes) // 2], sizes[-1] // REPLICAS]
        self.pieces = list(zip(self.own_sums.split(pieces), self.own_weights.split(pieces), strict=True))
        self.states = [[torch.zeros_like(gradient) for _ in range(3)] for gradient, _ in self.pieces]
        self.count = torch.ones((), dtype=torch.int64).npu()

    def exchange(self, sent=None, *, receives=False):
        received = torch.empty(TOKENS, 1, WIDTH, dtype=torch.bfloat16, device="npu") if receives else None
        ends = ((dist.isend, sent), (dist.irecv, received))
        messages = [dist.P2POp(call, x.detach(), self.peer, self.stages) for call, x in ends if x is not None]
        for work in dist.batch_isend_irecv(messages):
            work.wait()
        torch.npu.synchronize()
        return received

    def through_layers(self, x):
        angle = angles()
        for layer in self.layers:
            x = layer(x, angle, self.mask)
        return x

    def run_first(self):
        def forward():
            return self.through_layers(functional.embedding(self.tokens, self.embedding))

        self.exchange(first := forward())
        second = forward()
        first.backward(self.exchange(second, receives=True))
        second.backward(self.exchange(receives=True))

    def run_last(self):
        x = self.exchange(receives=True)
        for has_more in True, False:
            hidden = norm(self.through_layers(x.requires_grad_()), self.last_norm)
            Loss.apply(Linear.apply(hidden, self.embedding), self.tokens[..., None]).mean().backward()
            x = self.exchange(x.grad, receives=has_more)

    @torch.no_grad()
    def update(self):
        self.sums.norm().isfinite().item()
        dist.reduce_scatter_tensor(self.own_sums, self.sums.mul_(1 / REPLICAS), group=self.replicas)
        dist.all_reduce(self.embedding.main_grad, group=self.stages)
        squares = sum(gradient.norm() ** 2 for gradient, _ in self.pieces)
        dist.all_reduce(squares)
        squares.item()
        for (gradient, target), (value, mean, variance) in zip(self.pieces, self.states, strict=True):
            gradient.mul_(0.5)
            torch._fused_adamw_([value], [gradient], [mean], [variance], [], [self.count], **ADAMW)
            target.copy_(value)
        dist.all_gather_into_tensor(self.weights, self.own_weights, group=self.replicas)

    def step(self):
        self.sums.zero_()
        self.run_first() if self.is_first else self.run_last()
        self.update()
        dist.barrier()


def main():
    torch_npu.npu.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("hccl")
    npu, stage = ascend_sim.torch.enable(), Stage(dist.get_rank())
    stage.step()
    torch.npu.reset_peak_memory_stats()
    before = npu.totals
    stage.step()
    if dist.get_rank() == 0:
        tell_time("whole step, PP 2 x DP 2", "ms", npu.totals - before)
        tell("stage 0, two micro-batches", "peak allocated GiB", torch.npu.max_memory_allocated() / 2**30)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
