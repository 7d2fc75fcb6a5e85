"""The KV cache and the speed of a model that is too large for this computer. It needs only the model's config.json.

ascend-sim run --timing-only --cards 2 examples/vllm_timing.py examples/configs/qwen3-32b --tensor-parallel-size 2

It takes all of vLLM's engine options.
"""

import os

os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"  # only then can a function be sent to the workers

import torch
from vllm import LLM, EngineArgs, SamplingParams
from vllm.utils.argparse_utils import FlexibleArgumentParser


def lap_ms(worker):
    """The time on the worker's card since the last call."""
    torch.npu.synchronize()
    now = torch.npu.Event(enable_timing=True)
    now.record()
    now.synchronize()
    last, worker.last_lap = getattr(worker, "last_lap", now), now
    return last.elapsed_time(now)


def generation_ms(llm, batch, prompt_length, new_tokens):
    llm.reset_prefix_cache()
    prompts = [{"prompt_token_ids": [number + 1] * prompt_length} for number in range(batch)]
    llm.collective_rpc(lap_ms)
    llm.generate(prompts, SamplingParams(temperature=0, max_tokens=new_tokens, ignore_eos=True), use_tqdm=False)
    return max(llm.collective_rpc(lap_ms))


def main():
    parser = EngineArgs.add_cli_args(FlexibleArgumentParser())
    parser.add_argument("folder")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--prompt-lengths", type=int, nargs="+", default=[1024])
    parser.add_argument("--steps", type=int, default=8, help="of decoding")
    parser.set_defaults(load_format="dummy", skip_tokenizer_init=True, max_model_len=4096, max_num_seqs=4)
    options = parser.parse_args()
    options.model = options.folder
    llm = LLM.from_engine_args(EngineArgs.from_cli_args(options))
    cache = llm.llm_engine.vllm_config.cache_config
    print(f"KV cache: {cache.num_gpu_blocks * cache.block_size} tokens")
    for length in options.prompt_lengths:
        generation_ms(llm, options.batch, length, 2)  # the first call with a shape is slower
        prefill, whole = (generation_ms(llm, options.batch, length, 1 + steps) for steps in (0, options.steps))
        decode = (whole - prefill) / options.steps
        print(f"{options.batch} x {length} tokens: prefill {prefill:.1f} ms, then {decode:.1f} ms for each token")


if __name__ == "__main__":
    main()
