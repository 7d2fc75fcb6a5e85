"""The private names of `torch.compile` and of its traced sizes."""

import functools
import importlib
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ascend_sim.frontends.torch.compat import Implementation


def wrap_inductor(wrap: Callable[[Implementation], Implementation]) -> None:
    """Wraps the method that hands a traced graph to `torch.compile`'s default back end."""
    back_end: Any = torch._TorchCompileInductorWrapper
    back_end.__call__ = wrap(back_end.__call__)


@functools.cache
def on_traced_import_failure(retry: Callable[[Implementation, str], bool]) -> None:
    """`retry` gets the traced function whose import has failed, and the module. If it says so, tracing starts again."""
    tracer: Any = importlib.import_module("torch._dynamo.symbolic_convert")
    give_up = tracer.unimplemented

    def unimplemented(*args: Any, **kwargs: Any) -> Any:
        if kwargs.get("gb_type") == "Import failure":
            names = sys._getframe(1).f_locals
            function = getattr(getattr(names["self"], "funcvar", None), "fn", None)
            if function and retry(function, names["module_name"]):
                names["self"].speculation_log.clear()  # the next attempt takes another path
                raise tracer.exc.RestartAnalysis(restart_reason="an optional import failed")
        return give_up(*args, **kwargs)

    tracer.unimplemented = unimplemented


def size_symbols(sizes: Sequence[Any]) -> list[torch.SymInt]:
    """The symbols that the traced sizes among these are made of."""
    nodes = [size.node for size in sizes if isinstance(size, torch.SymInt)]
    homes = {symbol: node.shape_env for node in nodes for symbol in node.expr.free_symbols}
    return [env.create_symintnode(symbol, hint=int(_examples(env)[symbol])) for symbol, env in homes.items()]


def _examples(shape_env: Any) -> dict[Any, Any]:
    return dict(getattr(shape_env, "backed_var_to_val", None) or shape_env.var_to_val)


def size_with(size: Any, doubled: torch.SymInt | None = None) -> int:
    """The value of a size in the example that is being traced, without fixing it to that."""
    if not isinstance(size, torch.SymInt):
        return int(size)
    values = _examples(size.node.shape_env)
    if doubled is not None and doubled.node.expr in values:
        values[doubled.node.expr] *= 2
    return int(size.node.expr.xreplace(values))
