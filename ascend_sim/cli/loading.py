"""The options that load a user's own operators."""

import argparse
import os

from ascend_sim.planning.own_operators import INCLUDE_VARIABLE


def add_load_options(parser: argparse.ArgumentParser) -> None:
    what = "your own operators: an Ascend C operator folder, or a Python file or module"
    parser.add_argument("--load", action="append", default=[], metavar="SOURCE", help=what)
    parser.add_argument(
        "--include", action="append", default=[], metavar="DIR", help="more headers for operator folders"
    )


def sources_to_load(args: argparse.Namespace) -> list[str]:
    """The include folders go into the environment, where the processes under this one find them too."""
    if args.include:
        folders = [*map(os.path.abspath, args.include), os.environ.get(INCLUDE_VARIABLE, "")]
        os.environ[INCLUDE_VARIABLE] = os.pathsep.join(filter(None, folders))
    return list(args.load)
