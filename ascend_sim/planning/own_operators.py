"""Registers the operators that a user defines in a file, a module or an operator folder."""

import importlib
import os
import runpy
import sys
from collections.abc import Iterable
from pathlib import Path

#: More folders of headers for operator folders, as in PATH.
INCLUDE_VARIABLE = "ASCEND_SIM_INCLUDE"
#: It plugs in from above, as operator packs do.
_FOLDER_READER = "ascend_sim.frontends.ascendc.operators.entry_points"


def load_operator_folder(
    folder: str | os.PathLike[str], *, include: Iterable[str | os.PathLike[str]] = ()
) -> list[str]:
    """Builds the Ascend C operators in a folder with op_host/ and op_kernel/, and returns their entry points' names.

    `include` names more folders of headers.
    """
    folders = [include] if isinstance(include, str | os.PathLike) else include
    names: list[str] = importlib.import_module(_FOLDER_READER).load_folder(folder, folders)
    return names


def _is_folder(source: str) -> bool:
    """A bare name stays a module's, unless that folder has op_host/."""
    return not source.endswith(".py") and (os.sep in source or source == "." or Path(source, "op_host").is_dir())


def load_operators(source: str) -> str:
    """Returns a name for the source that works from any folder."""
    path = Path(source).resolve()
    if _is_folder(source):
        load_operator_folder(path)
    elif source.endswith(".py"):
        sys.path.insert(0, str(path.parent))
        runpy.run_path(str(path), run_name=path.stem)
    else:
        importlib.import_module(source)
        return source
    return str(path)
