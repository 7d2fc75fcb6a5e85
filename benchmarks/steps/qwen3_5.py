"""Qwen3.5-4B in transformers, run as its measurements were: one forward pass, then a synchronise."""

import sys

import torch
import transformers
from figures import tell, tell_time

import ascend_sim.torch

#: Later releases solve the delta rule's triangular systems with other operators, so their prefill is another program.
MEASURED_RELEASE = "5.16.1"
CONTEXT = 324

npu = ascend_sim.torch.enable()


def build():
    config = transformers.Qwen3_5TextConfig(
        vocab_size=248320,
        hidden_size=2560,
        intermediate_size=9216,
        num_hidden_layers=32,
        num_attention_heads=16,
        num_key_value_heads=4,
        head_dim=256,
        linear_num_key_heads=16,
        linear_num_value_heads=32,
        tie_word_embeddings=True,
    )
    with torch.device("npu"):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()


def timed(step):
    """The second of two steps, since the first fills the caches."""
    for _ in range(2):
        torch.npu.synchronize()
        before = npu.totals
        step()
        torch.npu.synchronize()
    return npu.totals - before


def tokens(batch, length):
    return torch.ones(batch, length, dtype=torch.int64).npu()


def serve(model, batch):
    prompt, token, cache = tokens(batch, CONTEXT), tokens(batch, 1), []
    masks = iter([tokens(batch, CONTEXT + 1), tokens(batch, CONTEXT + 2)])

    def prefill():
        cache[:] = [model(prompt, attention_mask=prompt, use_cache=True, logits_to_keep=1).past_key_values]

    def decode():
        model(token, attention_mask=next(masks), past_key_values=cache[0], use_cache=True, logits_to_keep=1)

    tell_time(f"prefill {batch}x{CONTEXT}", "ms", timed(prefill))
    totals = timed(decode)
    tell_time(f"decode, batch {batch}, context {CONTEXT}", "ms per step", totals)
    tell(f"decode, batch {batch}", "kernel ms per step", totals.device_ns / 1e6)
    tell(f"decode, batch {batch}", "kernels per step", totals.kernels)


@torch.no_grad()
def main():
    if transformers.__version__ != MEASURED_RELEASE:
        print(f"the prefill rows need transformers {MEASURED_RELEASE}, not {transformers.__version__}", file=sys.stderr)
    model = build()
    serve(model, 1)
    serve(model, 32)
    prompt, workload = tokens(1, 4096), "prefill 1x4096, all logits"
    totals = timed(lambda: model(prompt))
    tell_time(workload, "ms", totals)
    tell(workload, "kernel ms", totals.device_ns / 1e6)
    tell(workload, "kernels", totals.kernels)


if __name__ == "__main__":
    main()
