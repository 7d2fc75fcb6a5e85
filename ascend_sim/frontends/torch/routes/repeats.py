"""A short way for a call that repeats an earlier one with other tensors, and whose one output is a new tensor.

It knows no rule of its own. It passes the same arguments as the earlier call did, with the new tensors in their places.
"""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ascend_sim.frontends.torch.tensors import Blank, as_simulated
from ascend_sim.runtime import tensor as simulated

#: The types whose `repr` tells all.
PLAIN = frozenset({int, float, bool, str, type(None)})
_MOST_KNOWN_CALLS = 4096

Signature = tuple[Any, ...]


class _KnownCall(NamedTuple):
    name: str
    blank: Blank
    settings: list[Any]
    #: Puts the input tensors, the output and the settings into C order.
    arrange: Callable[[Sequence[Any]], tuple[Any, ...]]


known_calls: dict[Signature, _KnownCall] = {}


def signature_of(inputs: Sequence[Any], tensors: list[Any], *context: object) -> Signature | None:
    """All but the memory of the inputs, or None if one is of another kind. Their tensors are added to `tensors`."""
    parts = [torch.get_default_dtype(), *context]
    for value in inputs:
        kind = type(value)
        if kind in PLAIN:
            parts.append(repr(value))  # since 1 == 1.0 == True
        elif isinstance(value, Tensor) and not value.is_cpu:
            tensors.append(tensor := as_simulated(value))
            parts.append(tensor.spec.key)
        elif kind is torch.dtype or (kind is list and PLAIN.issuperset(map(type, value))):
            parts.append(repr(value))
        else:
            return None
    return tuple(parts)


def _is_setting(value: Any) -> bool:
    return type(value) in PLAIN or isinstance(value, list | np.dtype)


def learn(signature: Signature, tensors: int, name: str, arguments: Sequence[Any], blank: Blank, output: Any) -> None:
    """Unless the call has uploaded a number, or has read one of its tensors as a number."""
    inputs = [at for at, value in enumerate(arguments) if type(value) is simulated.Tensor and value is not output]
    settings = [at for at, value in enumerate(arguments) if _is_setting(value)]
    places = [*inputs, *(at for at, value in enumerate(arguments) if value is output), *settings]
    if len(inputs) == tensors and len(places) == len(arguments) > 1:
        if len(known_calls) >= _MOST_KNOWN_CALLS:
            known_calls.clear()
        arrange = itemgetter(*map(places.index, range(len(places))))
        values = [arguments[at] for at in settings]
        kept = [value[:] if type(value) is list else value for value in values]  # the caller may change its list
        known_calls[signature] = _KnownCall(name, blank, kept, arrange)
