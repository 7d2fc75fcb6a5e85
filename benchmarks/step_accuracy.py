"""Whole steps of real models, predicted and measured.

    python benchmarks/step_accuracy.py model-times.csv [--profile llm-train-cann83] [--vllm PYTHON] [--model NAME]

The table and the profile are not part of this project. To add a model, put its program in steps/ and list it in RUNS.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from steps.figures import MARK

import ascend_sim as sim

STEPS = Path(__file__).with_name("steps")
COMMAND = [sys.executable, "-m", "ascend_sim"]
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
TOLERANCE, COUNT_TOLERANCE = 0.25, 0.10


class Run(NamedTuple):
    model: str
    soc: str
    program: str
    cards: int = 1
    #: Whether it was measured with the profiler on, which slows the host. `--profile` then calibrates the host.
    was_profiled: bool = False
    needs_vllm: bool = False


RUNS = [
    Run("Qwen3.5-4B", "Ascend910B2", "qwen3_5.py"),
    Run("Qwen3-14B", "Ascend910B4-1", "qwen3_vllm.py", needs_vllm=True),
    Run("Qwen3-0.6B", "Ascend910B4", "qwen3_layer.py"),
    Run("Qwen3-0.6B", "Ascend910B4", "qwen3_pipeline.py", cards=4, was_profiled=True),
]


def simulate(run, *options, python=sys.executable):
    launcher = [python] if run.cards == 1 else [*TORCHRUN, "--nproc-per-node", str(run.cards)]
    options = "--timing-only", "--soc", run.soc, "--cards", str(run.cards), *options
    command = [*COMMAND, "run", *options, "--", *launcher, str(STEPS / run.program)]
    quiet = os.environ | {"PYTHONWARNINGS": "ignore"}
    lines = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, env=quiet).stdout.splitlines()
    return [json.loads(line.removeprefix(MARK)) for line in lines if line.startswith(MARK)]


def host_speed(profile, soc):
    """As `calibrate` finds it. Its fit of the kernels is left aside."""
    with tempfile.TemporaryDirectory() as folder:
        command = [*COMMAND, "calibrate", str(profile), "--soc", soc, "--json", "-o", str(Path(folder, "card.json"))]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["host_speed"]


def compare(row, figure, remark=""):
    """Prints one line. Returns whether the target is met, and whether the measurement is in the range, if any."""
    measured, ends = float(row["measured"]), figure.get("range")
    ratio = figure["value"] / measured
    met = abs(ratio - 1) <= (COUNT_TOLERANCE if row["metric"].startswith("kernels") else TOLERANCE)
    more = f"{ends[0]:,.0f} to {ends[1]:,.0f}, limited by {figure['limit']}" if ends else ""
    name = f"{row['model']}, {row['workload']}: {row['metric']}{remark}"
    print(f"{name:<76}{measured:>10,.5g}{figure['value']:>10,.5g}{ratio:>7.2f}  {'met' if met else 'MISSED':<8}{more}")
    return met, ends and ends[0] <= measured <= ends[1]


def compare_types(profile, ours):
    """With one layer's kernels: those between two attention kernels of the forward pass, and of the backward pass."""
    types, theirs = list(sim.load_trace(profile).kernels["type"]), Counter()
    for attention in "FlashAttentionScore", "FlashAttentionScoreGrad":
        first, second, *_ = (at for at, name in enumerate(types) if name == attention)
        theirs.update(types[first:second])
    theirs["MatMulV2"] += theirs.pop("MatMulV3", 0)  # a closed library chooses between the two
    extra, missing = Counter(ours) - theirs, theirs - Counter(ours)
    print(f"  of its {theirs.total()} kernels by type, missing: {dict(missing)}; ours alone: {dict(extra)}")
    return max(extra.total(), missing.total()) <= COUNT_TOLERANCE * theirs.total()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("--profile", type=Path, help="of the Qwen3-0.6B run")
    parser.add_argument("--vllm", metavar="PYTHON", help="of the environment of docs/serving.md")
    parser.add_argument("--model", choices=sorted({run.model for run in RUNS}))
    args = parser.parse_args()
    with args.table.open(encoding="utf-8") as file:
        rows = {(row["model"], row["workload"], row["metric"]): row for row in csv.DictReader(file)}
    print(f"{'':<76}{'measured':>10}{'predicted':>10}{'ratio':>7}")
    results = []
    for run in (run for run in RUNS if args.model in (None, run.model)):
        if run.needs_vllm and not args.vllm:
            print(f"{run.model} is left out: it needs --vllm")
            continue
        for figure in simulate(run, python=args.vllm if run.needs_vllm else sys.executable):
            if row := rows.get((run.model, figure["workload"], figure["metric"])):
                results.append(compare(row, figure))
            if "types" in figure and args.profile:
                results.append((compare_types(args.profile, figure["types"]), None))
        if run.was_profiled and args.profile:
            speed = host_speed(args.profile, run.soc)
            for figure in (figure for figure in simulate(run, "--host-speed", str(speed)) if "range" in figure):
                compare(rows[run.model, figure["workload"], figure["metric"]], figure, f", host at {speed:.2f}")
    inside = [is_inside for _, is_inside in results if is_inside is not None]
    print(f"{sum(inside)} of {len(inside)} times are inside their 80% range")
    return int(not all(met for met, _ in results))


if __name__ == "__main__":
    sys.exit(main())
