"""Adapts Triton as soon as the program has imported it. Importing this is cheap."""

from __future__ import annotations

import re
import sys
import warnings
from collections.abc import Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

_OLDEST, _NEWEST = (3, 6), (3, 9)


class _AdaptingLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _adapt(module)


class _TritonFinder(MetaPathFinder):
    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "triton" else None
        if spec is None or spec.origin is None:
            return None
        spec.loader = _AdaptingLoader(name, spec.origin)
        return spec


FINDER = _TritonFinder()


def adapt_triton_when_imported() -> None:
    if FINDER not in sys.meta_path:
        sys.meta_path.insert(0, FINDER)
        if (triton := sys.modules.get("triton")) is not None:
            _adapt(triton)


def _adapt(triton: ModuleType) -> None:
    """PyTorch imports Triton wherever it finds one, so a release that does not fit must not stop the program."""
    version = getattr(triton, "__version__", "0.0")
    if not _OLDEST <= tuple(map(int, re.findall(r"\d+", version)[:2])) <= _NEWEST:
        wanted = "triton {}.{} to {}.{}".format(*_OLDEST, *_NEWEST)
        remedy = "pip install 'ascend-sim[triton]'"
        warnings.warn(
            f"Triton kernels need {wanted} to run on the simulator; this is {version}. Run: {remedy}", stacklevel=1
        )
        return
    from ascend_sim.frontends.triton.installing import install

    install()
