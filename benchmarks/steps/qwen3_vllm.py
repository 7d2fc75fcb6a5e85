"""Qwen3-14B in vLLM's eager mode, with dummy weights. It needs the environment of docs/serving.md."""

import os
import tempfile

os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"  # so that the device is this process's

import torch
import transformers
from figures import tell, tell_time
from vllm import LLM, SamplingParams

import ascend_sim.torch

PROMPT, ANSWER = 1024, 128

npu = ascend_sim.torch.enable()


def generation(llm, length, new_tokens):
    llm.reset_prefix_cache()
    torch.npu.synchronize()
    before = npu.totals
    settings = SamplingParams(temperature=0, max_tokens=new_tokens, ignore_eos=True)
    llm.generate({"prompt_token_ids": [1] * length}, settings, use_tqdm=False)
    torch.npu.synchronize()
    return npu.totals - before


with tempfile.TemporaryDirectory() as folder:
    transformers.Qwen3Config(
        architectures=["Qwen3ForCausalLM"],
        dtype="bfloat16",
        hidden_size=5120,
        intermediate_size=17408,
        num_hidden_layers=40,
        num_attention_heads=40,
        num_key_value_heads=8,
        head_dim=128,
    ).save_pretrained(folder)
    llm = LLM(folder, load_format="dummy", skip_tokenizer_init=True, enforce_eager=True, max_model_len=4096)

for length in 2 * PROMPT, PROMPT:
    generation(llm, length, 2)  # it fills the caches
    tell_time(f"prefill 1x{length}", "ms", prefill := generation(llm, length, 1))
decode, steps = generation(llm, PROMPT, ANSWER) - prefill, ANSWER - 1
ends = [end / 1e6 / steps for end in decode.range]
workload = f"decode, batch 1, {PROMPT} in, {ANSWER} out"
tell(workload, "ms per token", decode.time_ns / 1e6 / steps, range=ends, limit=decode.limit)
