"""Whole PyTorch modules: the sum of their simulated kernel times against a card's.

    python benchmarks/module_accuracy.py KERNELBENCH module-times.csv

KERNELBENCH is a checkout of ScalingIntelligence/KernelBench at 21fbe5a64289. Its files are run as Python.
"""

from measure import report  # isort: skip

import argparse
import csv
import runpy
import sys
import warnings
from pathlib import Path

import numpy as np
import torch

import ascend_sim.torch


def profile_of(npu, path):
    """One forward pass, after another that warms it up."""
    names = runpy.run_path(str(path))
    with torch.device("npu"), torch.no_grad():
        model, inputs = names["Model"](*names["get_init_inputs"]()), names["get_inputs"]()
        model(*inputs)
        npu.synchronize()
        with npu.profile() as trace:
            model(*inputs)
    return trace


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="the checkout of KernelBench")
    parser.add_argument("table", type=Path, help="a CSV with the columns module and duration_us")
    parser.add_argument("--soc", default="910B2")
    args = parser.parse_args()
    npu = ascend_sim.torch.enable(args.soc, values=False, sanitize=False)
    warnings.simplefilter("ignore")
    errors, unchecked = [], 0
    for row in csv.DictReader(args.table.read_text(encoding="utf-8").splitlines()):
        trace = profile_of(npu, args.folder / "KernelBench" / f"{row['module']}.py")
        ratio = trace.kernels["duration_ns"].sum() / 1000 / float(row["duration_us"])
        gaps = {note.name for note in trace.notes if "not checked" in note.name or "on the CPU" in note.text}
        print(f"{ratio:5.2f}x  {row['module']}  {', '.join(sorted(gaps))}".rstrip(), flush=True)
        errors.append(100 * abs(ratio - 1))
        unchecked += bool(gaps)
    met = report(f"median error of {len(errors)} modules on the {npu.soc}", np.median(errors), 25, unit="%")
    report("its 90th percentile", np.percentile(errors, 90), unit="%")
    return int(not (report("modules that are not wholly checked", 100 * unchecked / len(errors), 3, unit="%") and met))


if __name__ == "__main__":
    sys.exit(main())
