"""Gives torch_npu's own operators a form for tensors without memory, which `torch.compile` traces with.

The form is the operator's route itself. While it runs, new tensors have no memory and nothing is launched.
"""

import math
import threading
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import torch

from ascend_sim.core.descriptors import TensorSpec
from ascend_sim.frontends.torch import compat, compat_tracing
from ascend_sim.frontends.torch.compat import Implementation, Overload
from ascend_sim.frontends.torch.session import session

#: Gives the outputs' descriptors, with each size of the inputs taken through the function.
OutputRule = Callable[[Callable[[Any], int]], Sequence[TensorSpec]]


class _Tracing(threading.local):
    #: While a meta form runs, the device that its tensors claim to be on.
    on: torch.device | None = None


tracing = _Tracing()


def meta_form(op: Overload, route: Implementation) -> Implementation:
    schema = compat.schema(op)

    def form(*args: Any, **kwargs: Any) -> Any:
        if not schema.returns:
            return None
        devices = [x.device for x in compat.tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor) and not x.is_cpu]
        outer, tracing.on = tracing.on, devices[0] if devices else torch.device("npu", session.current.index)
        try:
            return route(*args, **kwargs)
        finally:
            tracing.on = outer

    return form


def symbolic_shapes(rule: OutputRule, sizes: Sequence[Any]) -> list[list[Any]]:
    """The shapes that the rule gives, in terms of the symbols among `sizes`.

    Operators infer with plain numbers. So each symbol is doubled in turn, to see which of the outputs' sizes double.
    A symbol with any other effect is fixed at its present value, and PyTorch traces again when that changes.
    """
    symbols = compat_tracing.size_symbols(sizes)
    plain = [spec.shape for spec in rule(compat_tracing.size_with)]
    factors: list[list[list[Any]]] = [[[] for _ in shape] for shape in plain]
    for symbol in symbols:
        doubling = _sizes_that_double(rule, symbol, plain)
        if doubling is None:
            int(symbol)
        for output, axis in doubling or ():
            factors[output][axis].append(symbol)
    return [list(map(_scaled, shape, of_axes)) for shape, of_axes in zip(plain, factors, strict=True)]


def _sizes_that_double(rule: OutputRule, symbol: Any, plain: Sequence[Sequence[int]]) -> list[tuple[int, int]] | None:
    try:
        changed = [spec.shape for spec in rule(lambda size: compat_tracing.size_with(size, doubled=symbol))]
    except (RuntimeError, IndexError):
        return None
    if list(map(len, changed)) != list(map(len, plain)):
        return None
    moved = [(i, at) for i, shape in enumerate(plain) for at, size in enumerate(shape) if changed[i][at] != size]
    return moved if all(changed[i][at] == 2 * plain[i][at] for i, at in moved) else None


def _scaled(size: int, symbols: Sequence[torch.SymInt]) -> Any:
    ratio = Fraction(size, math.prod(map(compat_tracing.size_with, symbols)))
    return math.prod(symbols, start=ratio.numerator) // ratio.denominator
