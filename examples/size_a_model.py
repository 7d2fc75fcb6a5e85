"""Says for each SoC whether a Hugging Face model fits on N cards, and how fast it trains or serves there.

python examples/size_a_model.py config.json --task train --cards 8
python examples/size_a_model.py config.json --task serve --batch 16 --soc 910B3,310P3

Only the config is read. Training shards the model with FSDP2, and keeps float32 weights for AdamW. Serving splits the
heads and the MLPs among the cards, and runs transformers' eager code; an engine such as vLLM is faster.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

#: The sizes that tensor parallelism divides among the cards.
SPLIT_SIZES = "num_attention_heads", "num_key_value_heads", "intermediate_size", "moe_intermediate_size"


def build(config, dtype, device):
    import torch
    from transformers import AutoModelForCausalLM

    with torch.device(device):
        return AutoModelForCausalLM.from_config(config, dtype=dtype)


def layers_of(model):
    return [module for module in model.modules() if type(module).__name__ in model._no_split_modules]


def training_steps(config, dtype, args):
    """Each step has a name, the number of tokens that all the cards get through, and a function."""
    import torch
    from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

    model = build(config, torch.float32, "meta").train()
    if args.recompute:
        model.gradient_checkpointing_enable({"use_reentrant": False})
    for module in *layers_of(model), model:
        fully_shard(module, mp_policy=MixedPrecisionPolicy(dtype, torch.float32))
    model.to_empty(device="npu")
    with torch.no_grad():
        for tensor in *model.parameters(), *model.buffers():
            tensor.zero_()
    optimizer = torch.optim.AdamW(model.parameters())
    text = torch.ones(args.batch, args.tokens, dtype=torch.int64).npu()

    def step():
        model(text, labels=text, use_cache=False).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return [("train", args.cards * args.batch * args.tokens, step)]


def one_cards_share(config, cards):
    config.head_dim = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    if config.num_attention_heads % cards:
        raise ValueError(f"{config.num_attention_heads} heads cannot be split among {cards} cards")
    for name in SPLIT_SIZES:
        if size := getattr(config, name, None):
            setattr(config, name, max(1, size // cards))
    return config


def serving_steps(config, dtype, args):
    import torch

    def join_shares(module, inputs, output):
        torch.distributed.all_reduce(output[0] if isinstance(output, tuple) else output)

    model = build(one_cards_share(config, args.cards), dtype, "npu").eval().requires_grad_(False)
    for layer in layers_of(model) if args.cards > 1 else ():
        if not (hasattr(layer, "self_attn") and hasattr(layer, "mlp")):
            raise ValueError(f"this example cannot split a {type(layer).__name__} among cards")
        layer.self_attn.register_forward_hook(join_shares)
        layer.mlp.register_forward_hook(join_shares)
    text, cache = torch.ones(args.batch, args.tokens, dtype=torch.int64).npu(), []

    def prefill():
        cache.clear()
        cache.append(model(text, use_cache=True, logits_to_keep=1).past_key_values)

    def decode():
        model(text[:, :1], past_key_values=cache[0], use_cache=True)

    return [("prefill", args.batch * args.tokens, prefill), ("decode", args.batch, decode)]


def play_one_card(args):
    """Runs under `ascend-sim run`, once for each SoC, and adds a line to the report."""
    import torch
    from transformers import AutoConfig

    import ascend_sim.torch

    warnings.simplefilter("ignore")  # the verdict has all that matters
    npu, lines = ascend_sim.torch.enable(), []
    torch.distributed.init_process_group("hccl")
    config = AutoConfig.from_pretrained(args.config).get_text_config()
    dtype = torch.bfloat16 if torch.npu.is_bf16_supported() else torch.float16
    capacity = f"{npu.memory.capacity / 2**30:.0f} GiB"
    try:
        for name, tokens, step in (training_steps if args.task == "train" else serving_steps)(config, dtype, args):
            for _ in range(2):  # the first fills the caches, and makes the optimizer's state
                before = npu.totals
                step()
                torch.npu.synchronize()
            took = npu.totals - before
            lines.append(f"  {name}: {tokens / took.time_ns * 1e9:,.0f} tokens/s; a step takes {took}")
        lines.insert(0, f"fits, with {torch.npu.max_memory_reserved() / 2**30:.1f} of {capacity} on each card")
    except torch.OutOfMemoryError:
        lines = [f"does not fit in {capacity} on each card"]
    torch.distributed.destroy_process_group()
    Path(args.report, npu.soc.name).write_text("\n".join(lines), encoding="utf-8")


def compare_socs(args):
    with tempfile.TemporaryDirectory() as folder:
        simulator = ["-m", "ascend_sim", "run", "--json", "--timing-only", "--soc", args.soc, "--world", args.cards]
        command = [sys.executable, *map(str, simulator), __file__, *sys.argv[1:], "--report", folder]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if not done.stdout:
            sys.exit(done.stderr.strip())
        for run in json.loads(done.stdout)["runs"]:
            if run["verdict"] == "passed":
                print(f"{run['soc']}: {Path(folder, run['soc']).read_text(encoding='utf-8')}")
            else:
                print(f"{run['soc']}: {run['verdict']}: {str(run['error']).splitlines()[0]}")
            for entry in run["not_checked"]:
                print(f"  not checked: {entry['name']}, {entry['how']}")
    return done.returncode


def count(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("config", help="a config.json, a folder with one, or a model's name on the hub")
    parser.add_argument("--task", choices=["train", "serve"], default="train")
    parser.add_argument("--cards", type=count, default=1)
    parser.add_argument("--soc", default="all", help="as for ascend-sim run (default: all)")
    parser.add_argument("--batch", type=count, default=1, help="sequences: for each card in training, else in all")
    parser.add_argument("--tokens", type=count, default=2048, help="in each sequence")
    parser.add_argument("--recompute", action="store_true", help="in training, keep only each layer's input")
    parser.add_argument("--report", help=argparse.SUPPRESS)
    args = parser.parse_args()
    return play_one_card(args) if args.report else compare_socs(args)


if __name__ == "__main__":
    sys.exit(main())
