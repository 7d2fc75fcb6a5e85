"""The cost model's error on measured kernels, beside two baselines. Prints the tables of docs/timing.md.

python benchmarks/timing_accuracy.py kernel-times.csv kernel-times-2.csv --plot docs/images/timing.png
"""

import argparse
import sys

import numpy as np

from ascend_sim.core.arch import Arch
from ascend_sim.timing import FAMILIES
from ascend_sim.timing.fitting import FOLDS, LEAST_GAIN, cross_validate, fit
from ascend_sim.timing.formulas import Peaks, macs_per_cycle
from ascend_sim.timing.samples import collect, error_percentiles
from ascend_sim.trace.work import read_measurement_table

COLOURS = {Arch.DAV_1001: "#0072b2", Arch.DAV_2201: "#d55e00", Arch.DAV_3510: "#009e73"}


def baselines(soc, case):
    """In ns: a roofline, and the formula of the vendor's msmodeling. Both get the bytes that the model counts."""
    peaks, load = Peaks.of(soc), case.load
    memory = (load.read + load.written) / peaks.hbm_rate
    is_matmul = hasattr(load, "operand_size")
    if is_matmul:
        compute = case.flops / (2 * macs_per_cycle(load.operand_size, peaks) * peaks.cube_cores * peaks.ghz)
    else:
        compute = getattr(load, "span", 0) / (256 * peaks.vector_cores * peaks.ghz)
    bandwidth_share, cube_share = (0.8, 0.9) if soc.arch is Arch.DAV_3510 else (0.6, 0.7)
    vendor = max(memory / bandwidth_share, is_matmul * compute / cube_share) + (5000 if is_matmul else 2000)
    return max(memory, compute), vendor


def plot(path, measured, predicted, archs):
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(1, 3, figsize=(10.5, 3.8), sharex=True, sharey=True, layout="constrained")
    ends = np.array([0.8, 2e5])
    for panel, (arch, colour) in zip(panels, COLOURS.items(), strict=True):
        panel.fill_between(ends, ends / 2, ends * 2, color="0.92", linewidth=0)
        panel.plot(ends, ends, color="0.5", linewidth=0.7)
        chosen = archs == arch
        panel.scatter(measured[chosen] / 1000, predicted[chosen] / 1000, s=6, color=colour, alpha=0.55, linewidth=0)
        panel.set(xscale="log", yscale="log", xlim=ends, ylim=ends, xlabel="measured (us)")
        panel.set_title(f"{arch}, {chosen.sum():,} cases")
    panels[0].set_ylabel("predicted, left out of the fit (us)")
    figure.savefig(path, dpi=100)


def compare_sizes(samples, groups):
    measured = np.array([sample.duration_ns for sample in samples])
    print("| least gain | factors | " + " | ".join(groups) + " |")
    for gain in 0, LEAST_GAIN, 4 * LEAST_GAIN:
        count = sum(map(len, fit(samples, None, gain).factors.values()))
        predicted = cross_validate(samples, None, least_gain=gain)
        scores = ("{:.1f} / {:.0f}".format(*error_percentiles(predicted[at], measured[at])) for at in groups.values())
        print(f"| {gain:g} | {count} | " + " | ".join(scores) + " |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "table", help="measurements of vector kernels and matmuls, as `ascend-sim calibrate` reads them"
    )
    parser.add_argument("second", help="measurements of attention, int8 matmuls and other kernels")
    parser.add_argument("--sizes", action="store_true", help="compare models with more and fewer factors instead")
    parser.add_argument("--plot", metavar="PNG", help="where to draw predicted against measured")
    args = parser.parse_args()
    first, second = (collect(read_measurement_table(path, None)) for path in (args.table, args.second))
    samples = first + second
    measured = np.array([sample.duration_ns for sample in samples])
    socs, archs, families, kernels = np.array(
        [(each.soc.name, each.soc.arch, each.case.family, each.case.kernel) for each in samples]
    ).T
    is_first = np.arange(len(samples)) < len(first)
    is_attention, is_int8 = families == "attention", ~is_first & (kernels == "QuantBatchMatmul")
    groups = {
        "vector kernels and matmuls": is_first,
        "attention": is_attention,
        "int8 matmul, with its quantisation": is_int8,
        "the other kernels": ~(is_first | is_attention | is_int8),
    }
    if args.sizes:
        return compare_sizes(samples, groups)
    sums = [np.sum([baselines(each.soc, case) for case in (each.case, *each.others)], axis=0) for each in samples]
    roofline, vendor = np.array(sums).T
    model = cross_validate(samples, None)

    def row(label, chosen, predicted):
        scores = [error_percentiles(times[chosen], measured[chosen]) for times in (roofline, vendor, predicted)]
        print(
            f"| {label} | {chosen.sum():,} | " + " | ".join(f"{a:.0f} / {b:.0f}" for a, b in scores) + " |", flush=True
        )
        return scores[-1]

    def header(first):
        print(f"\n| {first} | cases | roofline | msmodeling formula | this model |\n|---|--:|--:|--:|--:|")

    header("kernels")
    results = []
    for (name, chosen), targets in zip(groups.items(), [(9, 35), *[(15, 50)] * 3], strict=True):
        scores = row(name, chosen, model)
        results += zip((f"median, {name}", f"90th percentile, {name}"), scores, targets, strict=True)
    row("attention, above the host's floor", is_attention & ~np.array([each.is_upper_bound for each in samples]), model)
    vector = ~np.isin(families, ("matmul", "attention", "convolution"))
    for arch in COLOURS:
        row(f"{arch} vector", (archs == arch) & vector, model)
        row(f"{arch} cube", (archs == arch) & ~vector, model)
    for family in FAMILIES:
        row(family, families == family, model)

    header("left out of the fit")
    for soc in ("Ascend910A", "Ascend910B4"):
        score = row(f"the whole {soc}", socs == soc, cross_validate(samples, None, np.where(socs == soc, 0, -1)))
        results.append((f"median, {soc} left out", score[0], 25))
    by_type = np.where(vector, np.unique(kernels, return_inverse=True)[1] % FOLDS, -1)
    row("the vector kernel's type, on every SoC", vector, cross_validate(samples, None, by_type))

    print()
    for name, figure, target in results:
        print(f"{name}: {figure:.1f}%, target {target}%: {'met' if figure <= target else 'missed'}")
    if args.plot:
        plot(args.plot, measured, model, archs)
    return int(any(figure > target for _, figure, target in results))


if __name__ == "__main__":
    sys.exit(main())
