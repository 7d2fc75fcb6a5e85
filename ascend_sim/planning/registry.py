"""The one table that holds every operator, and how they get into it."""

import collections
import difflib
import functools
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, TypeVar

from ascend_sim.core.arch import Arch
from ascend_sim.core.errors import NotModelledError, Status
from ascend_sim.planning.declaration import Operator, Outputs, Sample
from ascend_sim.planning.per_arch import FIRST_THREE

Body = TypeVar("Body", bound=Callable[..., None])

_OPERATORS: dict[str, Operator] = {}


def operator(
    name: str,
    *,
    inplace: str | None = None,
    sample: Sample | None = None,
    null_status: int = Status.PARAM_NULLPTR,
    archs: Iterable[Arch] = FIRST_THREE,
    outputs: Outputs | None = None,
    pointwise: bool = False,
    aten: str | Iterable[str] = (),
    source: str = "",
    in_c: bool = True,
) -> Callable[[Body], Body]:
    """Registers `function(op, *arguments)` as an entry point; its annotations give the C signature.

    `inplace` names a second entry point whose first argument is also the output.
    `sample(dtype)` gives a small typical call for the support matrix: tensors as TensorSpec or, where their values
    matter, as numpy arrays. It may give a list of calls that differ in the other dtypes.
    A null pointer is refused with `null_status` before the function runs, unless its annotation allows None.
    `archs` are the architectures that it was written for. On any other it is NotModelledError.
    `outputs(infer, *inputs)` describes the outputs, so that callers and `sample` can leave them out.
    `pointwise` lets a caller pass a number for one of its tensors.
    `aten` names the PyTorch operators that go straight to it. "gather(self, dim, index)" also says which of their
    arguments are its inputs; by default all are, in order.
    `source` is the vendor's file that it follows.
    `in_c` is False for one that the C libraries do not export.
    """

    def register(function: Body) -> Body:
        declared = Operator(
            name=name,
            function=function,
            null_status=null_status,
            archs=tuple(map(Arch, archs)),
            sample=sample,
            outputs=outputs,
            pointwise=pointwise,
            aten=(aten,) if isinstance(aten, str) else tuple(aten),
            source=source,
            in_c=in_c,
            in_place_form=inplace,
        )
        _add(declared)
        if inplace:
            _add(replace(declared, name=inplace, outputs=None, aten=(), in_place_form=None, out_of_place=declared))
        return function

    return register


def _add(new: Operator) -> None:
    if not (name_ok := new.name.isascii() and new.name.isidentifier()) or new.name.endswith("GetWorkspaceSize"):
        raise ValueError(f"{new.name!r} {'is the name of a phase' if name_ok else 'is not a C identifier'}")
    old = _OPERATORS.get(new.name)
    # The same file may run again, as a notebook cell or under `run --soc all`.
    if old and old.function.__module__ != new.function.__module__ and _file(old) != _file(new):
        raise ValueError(f"{new.name} is already defined by {old.function.__module__}; choose another name")
    _OPERATORS[new.name] = new


def override(new: Operator) -> None:
    """It takes the place of any operator with its name."""
    known_operator(new.name)  # so that its family does not load later, over it
    _OPERATORS[new.name] = new


def _file(definition: Operator) -> str:
    return definition.function.__code__.co_filename


@functools.cache
def _lazy_packs() -> list[Any]:
    """Importing a pack registers its operators, unless it has `load_operators(name)` to do that on first use.

    Such a pack lists what its operators declare with `aten=` in `ROUTES`, as `declared_routes` gives it.
    """
    from importlib.metadata import entry_points  # slow to import

    packs = [pack.load() for pack in entry_points(group="ascend_sim.operators")]
    return [pack for pack in packs if hasattr(pack, "load_operators")]


def all_operators() -> dict[str, Operator]:
    for pack in _lazy_packs():
        pack.load_operators(None)
    return dict(sorted(_OPERATORS.items()))


def known_operator(name: str) -> Operator | None:
    """By its exact name. Only its own family is loaded."""
    if name not in _OPERATORS:
        for pack in _lazy_packs():
            pack.load_operators(name)
    return _OPERATORS.get(name)


def routes_of(operators: Iterable[Operator]) -> dict[str, list[str]]:
    """The entry points for each PyTorch operator that these declare."""
    routes: dict[str, list[str]] = {}
    for declared in operators:
        for aten in declared.aten:
            routes.setdefault(aten, []).append(declared.name)
    return routes


def declared_routes() -> dict[str, list[str]]:
    """Of every operator, without loading any."""
    listed = [getattr(pack, "ROUTES", {}) for pack in _lazy_packs()]
    return dict(collections.ChainMap(*listed, routes_of(_OPERATORS.values())))


def _key(name: str) -> str:
    """`frac_` is PyTorch's way to say InplaceFrac."""
    key = name.lower().removesuffix("getworkspacesize").removeprefix("aclnn").replace("_", "")
    return f"inplace{key}" if name.endswith("_") else key


def find_operator(name: str) -> Operator:
    """Takes aclnnFrac, Frac or frac."""
    if exact := _OPERATORS.get(name) or known_operator(name):
        return exact
    by_key = {_key(known): definition for known, definition in all_operators().items()}
    found = _OPERATORS.get(name) or by_key.get(_key(name)) or by_key.get(f"inplace{_key(name)}")
    if found:
        return found
    near = ", ".join(by_key[match].name for match in difflib.get_close_matches(_key(name), by_key, cutoff=0.7))
    raise NotModelledError(
        f"ascend-sim does not ship {name}, which says nothing about what a chip supports."
        + (f" Did you mean {near}?" if near else "")
    )
