"""Writes what comes from the operators' declarations: two pages, and the index and the types of `ascend_ops`.

`python docs/generate.py` writes them all, and `python docs/generate.py index.json __init__.pyi` only those.
"""

import inspect
import json
import re
import sys
import tomllib
from itertools import groupby
from pathlib import Path

import ascend_ops
from ascend_ops import declaring
from ascend_sim.core.errors import AclError, NotModelledError
from ascend_sim.core.soc import REPRESENTATIVES
from ascend_sim.planning.declaration import descriptors
from ascend_sim.planning.program import plan_on
from ascend_sim.planning.registry import all_operators, routes_of
from ascend_sim.support import tables
from ascend_sim.support.matrix import DEFAULT_DTYPES, support_matrix

MADE_BY = "This page is written by `python docs/generate.py`."
QUOTED_TYPE = re.compile(r"(?:(?<=: )|(?<=-> ))'([^']*)'")
SHIPPED = [entry for entry in all_operators().values() if entry.function.__module__.startswith("ascend_ops.")]


def family(name):
    """Of an entry point or a function."""
    if name in declaring.written:
        return declaring.written[name].__module__.split(".")[1]
    entry_point = declaring.derived[name][1][0] if name in declaring.derived else name
    return all_operators()[entry_point].function.__module__.split(".")[1]


def index():
    names = sorted([entry.name for entry in SHIPPED] + ascend_ops.__all__, key=family)
    families = {name: " ".join(members) for name, members in groupby(names, family)}
    routes = {aten: " ".join(entry_points) for aten, entry_points in sorted(routes_of(SHIPPED).items())}
    return json.dumps({"families": families, "routes": routes}, indent=2) + "\n"


def type_stub():
    lines = [
        "# Written by `python docs/generate.py`.",
        "from collections.abc import Sequence",
        "from ascend_sim import Scalar, Tensor",
        "from ascend_sim.authoring import DTypeLike, Number",
    ]
    for module, names in groupby(sorted(declaring.written, key=home), home):
        lines.append(f"from {module} import {', '.join(f'{name} as {name}' for name in sorted(names))}")
    for name in sorted(declaring.derived.keys() - declaring.written.keys()):
        signature = QUOTED_TYPE.sub(r"\1", str(inspect.signature(getattr(ascend_ops, name))))
        lines.append(f"def {name}{signature}: ...")
    return "\n".join(lines) + "\n"


def home(function):
    return declaring.written[function].__module__


def support_page():
    header, rows = tables.overview(support_matrix([entry.name for entry in SHIPPED], "310P,910A,910B3,950"))
    return (
        f"# Dtypes by SoC\n\n{MADE_BY} It shows each operator's sample call;\n"
        "[Checking every SoC](support.md) has the command that gives reasons, other SoCs and other dtypes.\n\n"
        f"{tables.LEGEND}\n\n{tables.as_markdown(header, rows)}"
    )


def operator_section(entry):
    steps = [step for program in sample_programs(entry) for step in program.steps]
    arguments = ", ".join(f"{p.c_type} {p.name}{' (written)' * p.is_output}" for p in entry.parameters)
    lines = [f"### {entry.name}", "", f"`{arguments}`", ""]
    if entry.in_place:
        return [*lines, f"{entry.out_of_place.name}, with the first argument as the output.", ""]
    kernels = {}
    for step in steps:
        if step.fidelity.note or step.fidelity.ulp:
            grade = ": ".join(filter(None, [str(step.fidelity), step.fidelity.note]))
            kernels.setdefault((step.type, grade), set()).add(step.soc.arch)
    types = ", ".join(dict.fromkeys(step.type for step in steps))
    routes = ", ".join(f"`{route.partition('(')[0]}`" for route in entry.aten)
    facts = [f"Kernels: {types}.", f"Source: `{entry.source}`.", *[f"PyTorch: {routes}."] * bool(routes)]
    facts += ["It is an operation of ATB: it has no C symbol, and its name and statuses are ours."] * (not entry.in_c)
    lines += [entry.summary, "", " ".join(facts), ""]
    for (kernel, grade), archs in kernels.items():
        where = f" on {', '.join(sorted(archs))}" if len(archs) < len(entry.archs) else ""
        lines.append(f"- {kernel}{where}, {grade}")
    return lines + [""] * bool(kernels)


def sample_programs(entry):
    for soc in REPRESENTATIVES:
        for call in (call for dtype in DEFAULT_DTYPES for call in entry.samples(dtype)):
            try:
                yield plan_on(entry, soc, descriptors(call))
            except (AclError, NotModelledError):
                continue


def comparison_section():
    table = tomllib.loads((PACKAGE / "compared_kernels.toml").read_text(encoding="utf-8"))
    kernels, differences = table["kernels"], table["differences"]

    def outcome(name):
        results = [differences[each] for each in kernels[name].get("differences", ())]
        return ", ".join(kernels[name]["dtypes"].split()), "; ".join(results) or "the same bits"

    groups = groupby(sorted(sorted(kernels), key=outcome), outcome)
    return [
        "## Kernels compared with the vendor's code",
        "",
        f"These {len(kernels)} kernels ran beside the vendor's own Ascend C kernels, on a simulated Ascend910B3.",
        "The inputs had large and tiny values, ties, signed zeros and ragged lengths. Most element-wise kernels also",
        "got infinities and NaN. Each had a few shapes, so not every tiling ran. The 950's kernels were not compared.",
        "Elementary functions, such as exp and erf, are ours on both sides. So this checks formulas and rounding",
        "steps, and not a card's last bit.",
        "",
        tables.as_markdown(["kernels", "dtypes", "result"], [[", ".join(names), *key] for key, names in groups]),
    ]


def reference_page():
    lines = [
        "# Operator reference",
        "",
        f"{MADE_BY} Arguments are in C order, as `npu.plan` and `npu.call` take them.",
        "The kernels are those of the operator's sample call; other arguments bring others. A kernel is exact unless",
        "it is listed with a tolerance or as a stand-in, always going by the vendor's source and never by a card.",
        "[Dtypes by SoC](dtypes.md) has what each SoC accepts. Sources are in the vendor's repositories, at:",
        ", ".join(f"{name} {commit}" for name, commit in declaring.VENDOR_COMMITS.items()) + ".",
        "",
        *comparison_section(),
    ]
    for name, entries in groupby(sorted(SHIPPED, key=lambda e: family(e.name)), lambda e: family(e.name)):
        names = ", ".join(f"`{function}`" for function in ascend_ops.__all__ if family(function) == name)
        lines += [f"## {getattr(ascend_ops, name).__doc__.rstrip('.')}", "", f"In `ascend_ops`: {names}.", ""]
        for entry in entries:
            lines += operator_section(entry)
    return "\n".join(lines)


DOCS, PACKAGE = Path(__file__).parent, Path(__file__).parents[1] / "ops" / "ascend_ops"
FILES = {
    DOCS / "dtypes.md": support_page,
    DOCS / "operators.md": reference_page,
    PACKAGE / "index.json": index,
    PACKAGE / "__init__.pyi": type_stub,
}

if __name__ == "__main__":
    for path, text in FILES.items():
        if path.name in sys.argv[1:] or not sys.argv[1:]:
            path.write_text(text(), encoding="utf-8")
