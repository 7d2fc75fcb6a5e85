"""How the shipped operators and their Python functions are declared."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

from ascend_sim import authoring
from ascend_sim.authoring import Arch

#: The vendor's repositories under hicann/, at the commits (CANN 9.1) that every `source=` refers to.
VENDOR_COMMITS = {
    "ops-math": "c41933244c31",
    "ops-nn": "e5c3fa9327ea",
    "ops-cv": "6ae87653464d",
    "ops-transformer": "c29bc1069d32",  # an older release
    "opbase": "aa3cd74b7f6d",
    "ascend-transformer-boost": "ddcc8b6225b8",
}
#: The architectures whose branches in that source were followed.
PORTED = (Arch.DAV_1001, Arch.DAV_2002, Arch.DAV_2201, Arch.DAV_3510)
#: Those on which ATB runs kernels of its own. It hands its work to aclnn on the 950, and has other kernels on the 910A.
ATB_PORTED = (Arch.DAV_2002, Arch.DAV_2201)
ATB_THROUGH_ACLNN = (Arch.DAV_3510,)

Function = TypeVar("Function", bound=Callable[..., Any])

#: By name, the functions that are written out, and the signature and entry points of those that are derived.
written: dict[str, Callable[..., Any]] = {}
derived: dict[str, tuple[str, list[str]]] = {}


def operator(
    name: str, source: str, *, function: str | tuple[str, ...] = (), inplace: bool = False, **declaration: Any
) -> Callable[[Function], Function]:
    """`authoring.operator` for the entry point `name` and, with `inplace`, its aclnnInplace twin.

    `source` is the vendor's file, or else the folder that holds it as aclnn_<name in snake case>.cpp.
    `function` is the signature of its function in `ascend_ops`; the twin's is the same with _ after the name.
    Entry points that differ in taking a tensor or a scalar can share one.
    """
    if not source.endswith(".cpp"):
        source += f"/**/{re.sub(r'(?<=[a-z])(?=[A-Z])', '_', name).lower()}.cpp"
    twin = name.replace("aclnn", "aclnnInplace", 1) if inplace else None
    for signature in [function] if isinstance(function, str) else function:
        _derive(signature, name)
        if twin:
            _derive(signature.replace("(", "_(", 1), twin)
    declaration.setdefault("archs", PORTED)
    return authoring.operator(name, source=source, inplace=twin, **declaration)


def _derive(signature: str, entry_point: str) -> None:
    derived.setdefault(signature.partition("(")[0], (signature, []))[1].append(entry_point)


def public(function: Function) -> Function:
    """Exports a function that is more than one call of an entry point. It replaces a derived one of its name."""
    written[function.__name__] = function
    return function
