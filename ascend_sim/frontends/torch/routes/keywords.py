"""For torch_npu's operators that have dozens of arguments."""

import functools
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

from ascend_sim.frontends.torch import compat, tensors
from ascend_sim.frontends.torch.error_codes import ErrCode, ops_error
from ascend_sim.frontends.torch.kernels import find
from ascend_sim.frontends.torch.routes.table import custom
from ascend_sim.planning.registry import find_operator


def taking_namespace(name: str, function: Callable[[Any], Any]) -> Callable[..., Any]:
    """A route for the operator of that name, from a function that takes all the arguments as one namespace."""

    @functools.cache
    def defaults() -> dict[str, Any]:
        return {x.name: x.default_value for x in compat.schema(find(name)).arguments}

    def kernel(*args: Any, **kwargs: Any) -> Any:
        return function(SimpleNamespace(**defaults() | dict(zip(defaults(), args, strict=False)) | kwargs))

    return kernel


def by_keywords(schema: str) -> Callable[[Callable[[Any], Any]], Callable[[Any], Any]]:
    """`custom`, for such a function."""

    def decorate(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        custom(schema)(taking_namespace(f"npu::{schema.partition('(')[0]}", function))
        return function

    return decorate


def optional(kind: str, names: str) -> str:
    """A part of a schema."""
    return ", ".join(f"{kind}? {name}=None" for name in names.split())


def require(condition: object, message: str, code: ErrCode = ErrCode.PARAM) -> None:
    if not condition:
        raise RuntimeError(message + ops_error(code))


def call_by_name(entry_point: str, values: Mapping[str, Any]) -> None:
    """The names are the entry point's, without "_optional". What `values` lacks is null or 0."""
    tensors.call(
        entry_point,
        *(
            values.get(p.python_name.removesuffix("_optional"), None if p.c_type.endswith("*") else 0)
            for p in find_operator(entry_point).parameters
        ),
    )
