"""`ascend-sim verify`: every operator's samples on the simulator and on a card."""

import argparse
import sys
from pathlib import Path
from typing import cast

from rich.console import Console
from rich.progress import track

from ascend_sim.backends.cann import Card
from ascend_sim.cli.output import print_json, print_table, printable
from ascend_sim.core.dtypes import VALUELESS, as_dtype
from ascend_sim.core.files import new_file
from ascend_sim.opening import open_device
from ascend_sim.planning.own_operators import load_operators
from ascend_sim.planning.registry import all_operators, find_operator
from ascend_sim.runtime.internals import state_of
from ascend_sim.support.matrix import DEFAULT_DTYPES
from ascend_sim.support.verify import compare_all
from ascend_sim.support.verify_report import STAND_IN_NOTICE, VerifyReport

_MOST_SHOWN = 20


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("operators", nargs="*", metavar="OPERATOR", help="default: all")
    add("--dtype", help="a comma-separated list (default: those of the support matrix)")
    add("--load", action="append", default=[], metavar="FILE", help="a file or module that defines your own operators")
    add("--device", type=int, default=0, metavar="ID", help="which card (default: 0)")
    add("--dispatch", choices=["operator", "kernels"], default="operator", help="the vendor's operator, or our kernels")
    add("-o", "--output", type=Path, default=Path("ascend-sim-verify.md"), help="the report (default: %(default)s)")
    add("--force", action="store_true", help="replace the report")
    add("--json", action="store_true", help="print every comparison as JSON")


def run(args: argparse.Namespace) -> int:
    for source in args.load:
        load_operators(source)
    operators = [find_operator(name) for name in args.operators] or [x for x in all_operators().values() if x.in_c]
    dtypes = [as_dtype(name.strip()) for name in args.dtype.split(",")] if args.dtype else DEFAULT_DTYPES
    if VALUELESS.intersection(dtypes):
        raise ValueError(f"--dtype {args.dtype} names a dtype for which the simulator has no values to compare")
    with (
        new_file(args.output, overwrite=args.force) as draft,
        open_device(backend="hardware", dispatch=args.dispatch, device_id=args.device) as card,
        open_device(card.soc) as simulator,
    ):
        shown = track(operators, "Comparing", console=Console(stderr=True), disable=not sys.stderr.isatty())
        report = VerifyReport(
            cast(Card, state_of(card).backend), args.dispatch, list(compare_all(simulator, card, shown, dtypes))
        )
        draft.write_text(report.as_markdown(), encoding="utf-8")
    if args.json:
        print_json(report.as_json())
    else:
        _print_summary(report, args.output)
    return 1 if report.disagreements or report.counts["not run"] == len(report.comparisons) else 0


def _print_summary(report: VerifyReport, path: Path) -> None:
    title = f"{report.card.soc}: the simulator and {'the stand-in' if report.card.simulated else 'the card'}"
    print_table(["outcome", "calls"], report.counts.items(), title=title, right=["calls"])
    if rows := [(c.operator, c.arguments, c.outcome, c.detail) for c in report.disagreements[:_MOST_SHOWN]]:
        print_table(["operator", "arguments", "outcome", "detail"], rows, title="The first disagreements")
    if report.card.simulated:
        print(STAND_IN_NOTICE)
    print(printable(f"The report is in {path}"))
