"""`ascend-sim support`: operators by dtype by SoC."""

import argparse
from dataclasses import asdict

from ascend_sim.cli.loading import add_load_options, sources_to_load
from ascend_sim.cli.output import print_json, print_table
from ascend_sim.planning.own_operators import load_operators
from ascend_sim.support import tables
from ascend_sim.support.matrix import support_diff, support_matrix


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("operators", nargs="*", metavar="OP", help="aclnnFrac, Frac or frac (default: an overview of all)")
    socs = parser.add_mutually_exclusive_group()
    socs.add_argument("--soc", action="append", help="a comma-separated list (default: one of each family)")
    socs.add_argument("--diff", nargs=2, metavar=("A", "B"), help="show only what changes between two SoCs")
    add("--dtype", action="append", help="a comma-separated list, such as bf16,int64")
    add_load_options(parser)
    add("--format", choices=["table", "markdown", "csv", "json"], default="table")
    add("--json", dest="format", action="store_const", const="json", help="the same as --format json")


def run(args: argparse.Namespace) -> int:
    for source in sources_to_load(args):
        load_operators(source)
    operators, socs, dtypes = (",".join(words) if words else None for words in (args.operators, args.soc, args.dtype))
    if args.diff:
        cells = [cell for pair in support_diff(args.diff[0], args.diff[1], operators, dtypes) for cell in pair]
    else:
        cells = support_matrix(operators, socs, dtypes)

    in_detail = operators or dtypes or args.diff
    if args.format == "json":
        print_json({"cells": [asdict(cell) | {"supported": cell.supported} for cell in cells]})
    elif args.format == "csv":
        print(tables.as_csv(cells), end="")
    elif not cells:
        print("The two SoCs give the same verdicts.")
    else:
        header, rows = tables.detailed(cells) if in_detail else tables.overview(cells)
        if args.format == "markdown":
            print(tables.as_markdown(header, rows), end="")
        else:
            print_table(header, rows)
        if not in_detail:
            print(f"\n{tables.LEGEND} Name an operator to see why.")
    return 0
