"""One layer of the Qwen3-0.6B training run, forward and backward."""

import torch
from figures import tell
from megatron_layer import TOKENS, WIDTH, Layer, angles, causal_mask, sum_gradients_in_one_buffer

import ascend_sim.torch

WORKLOAD = "one layer, forward and backward, 4096 tokens"


def main():
    npu, layer, tables = ascend_sim.torch.enable(), Layer(), (angles(), causal_mask())
    sum_gradients_in_one_buffer(list(layer.parameters()))
    x, gradient = torch.zeros(2, TOKENS, 1, WIDTH, dtype=torch.bfloat16, device="npu").unbind()
    x = x.clone().requires_grad_()
    torch.npu.synchronize()
    with npu.profile() as trace:
        layer(x, *tables).backward(gradient)
    tell(WORKLOAD, "kernel ms", int(trace.kernels["duration_ns"].sum()) / 1e6)
    tell(WORKLOAD, "kernels", len(trace.kernels), types=list(trace.kernels["type"]))


if __name__ == "__main__":
    main()
