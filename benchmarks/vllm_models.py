"""vLLM's log-probabilities on tiny random models, beside those of transformers on the CPU.

    ascend-sim run benchmarks/vllm_models.py {qwen3,moe,mla,w8a8} [--dtype float16] [vLLM's engine options]

It needs the environment of docs/serving.md. Both are compared with transformers in float32, over the ten likeliest
tokens of each step. The CPU's error, in the same dtype and with the same quantisation, is the yardstick.
"""

import json
import random
import sys
import tempfile
from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file
from vllm import LLM, EngineArgs, SamplingParams
from vllm.utils.argparse_utils import FlexibleArgumentParser

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import vllm_expert_operators  # noqa: F401

SIZES = {"vocab_size": 512, "hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 2}
SIZES |= {"max_position_embeddings": 512, "initializer_range": 0.08}
HEADS = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 128}
EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 128, "norm_topk_prob": True}
# The A2's latent attention takes only DeepSeek's own widths.
LATENT = {"kv_lora_rank": 512, "q_lora_rank": 256, "qk_rope_head_dim": 64, "qk_nope_head_dim": 128, "v_head_dim": 128}
LATENT |= {"num_attention_heads": 8, "num_key_value_heads": 8}
GROUPS = {"n_routed_experts": 8, "n_group": 2, "topk_group": 1, "topk_method": "noaux_tc", "scoring_func": "sigmoid"}
CONFIGS = {
    "qwen3": transformers.Qwen3Config(**SIZES, **HEADS),
    "w8a8": transformers.Qwen3Config(**SIZES, **HEADS),
    "moe": transformers.Qwen3MoeConfig(**SIZES, **HEADS, **EXPERTS, num_experts=8),
    "mla": transformers.DeepseekV3Config(**SIZES, **LATENT, **EXPERTS, **GROUPS, first_k_dense_replace=1),
}
#: The step of attention's inputs, which are quantised statically. They lie within 4 of zero, but for a few.
STATIC_SCALE = 1 / 32


def to_int8(values, scale):
    return (values.float() / scale).round().clamp(-128, 127)


def row_scales(values):
    return values.float().abs().amax(-1, keepdim=True) / 127


def quantise(model, folder):
    """Saves it as ModelSlim does, static for attention and dynamic for the rest. The model then rounds alike."""
    tensors = {name: value.clone() for name, value in model.state_dict().items()}
    kinds = dict.fromkeys(tensors, "FLOAT")
    for name, layer in model.model.named_modules(prefix="model"):
        if not isinstance(layer, torch.nn.Linear):
            continue
        is_static, scale = "self_attn" in name, row_scales(layer.weight).to(model.dtype)
        weight = to_int8(layer.weight, scale)
        parts = {"weight": weight.to(torch.int8), "weight_scale": scale, "weight_offset": torch.zeros_like(scale)}
        if is_static:
            parts |= {
                "input_scale": torch.tensor([STATIC_SCALE], dtype=model.dtype),
                "input_offset": torch.zeros(1, dtype=torch.int8),
                "quant_bias": torch.zeros(len(scale), dtype=torch.int32),
                "deq_scale": scale.float().flatten() * STATIC_SCALE,
            }
        tensors |= {f"{name}.{part}": value for part, value in parts.items()}
        kinds |= {f"{name}.{part}": "W8A8" if is_static else "W8A8_DYNAMIC" for part in parts}
        layer.weight.copy_(weight * scale)

        def round_input(_, inputs, is_static=is_static):
            step = STATIC_SCALE if is_static else row_scales(inputs[0])
            return (to_int8(inputs[0], step) * step).to(model.dtype)

        layer.register_forward_pre_hook(round_input)
    save_file(tensors, folder / "model.safetensors")
    (folder / "quant_model_description.json").write_text(json.dumps(kinds))


def generate(llm):
    """The long prompts are prefilled in chunks, and the last finds its start in the prefix cache."""
    prefix = random.Random(0).choices(range(3, 500), k=140)
    settings = SamplingParams(temperature=0, max_tokens=8, logprobs=10, ignore_eos=True)
    batches = [[5, 9, 200, 31, 77], [*prefix, 4, 8]], [[*prefix, 9, 10, 11]]
    return [
        answer
        for prompts in batches
        for answer in llm.generate([{"prompt_token_ids": prompt} for prompt in prompts], settings, use_tqdm=False)
    ]


def log_probabilities(model, answers):
    """Of the tokens that vLLM listed, in its order."""
    found = []
    for answer in answers:
        prompt, completion = answer.prompt_token_ids, answer.outputs[0]
        logits = model(torch.tensor([[*prompt, *completion.token_ids]])).logits[0, len(prompt) - 1 : -1]
        steps = zip(logits.float().log_softmax(-1), completion.logprobs, strict=True)
        found += [row[list(listed)] for row, listed in steps]
    return torch.cat(found)


def main():
    parser = EngineArgs.add_cli_args(FlexibleArgumentParser())
    parser.add_argument("kind", choices=CONFIGS)
    parser.set_defaults(dtype="bfloat16", max_num_batched_tokens=64, max_num_seqs=4, skip_tokenizer_init=True)
    options = parser.parse_args()
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(CONFIGS[options.kind], dtype=getattr(torch, options.dtype))
    with tempfile.TemporaryDirectory() as options.model, torch.no_grad():
        model.eval().save_pretrained(options.model)
        exact = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
        if options.kind == "w8a8":
            quantise(model, Path(options.model))
        answers = generate(LLM.from_engine_args(EngineArgs.from_cli_args(options)))
        served = [each.logprob for answer in answers for step in answer.outputs[0].logprobs for each in step.values()]
        expected = log_probabilities(exact, answers)
        for name, found in ("vLLM", torch.tensor(served)), ("CPU", log_probabilities(model, answers)):
            error = (found - expected).abs()
            print(f"{options.kind} in {options.dtype}, {name}: median {error.median():.4f}, largest {error.max():.4f}")


if __name__ == "__main__":
    main()
