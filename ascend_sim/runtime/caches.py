"""Two caches of phase 1: a model of the vendor's, which saves simulated time, and our own, which saves real time."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import numpy as np

from ascend_sim.core.descriptors import Scalar, TensorSpec
from ascend_sim.core.soc import Soc
from ascend_sim.planning.program import Program, plan_call
from ascend_sim.planning.registry import find_operator
from ascend_sim.runtime.tensor import Tensor

#: The vendor's K_CACHE_LIMIT and K_CACHE_SHRINK_NUM, in opbase's op_cache.h.
_VENDOR_ENTRIES = 10_000
_VENDOR_EVICTS = 30
_OUR_PROGRAMS = 2048

CallKey = tuple[Any, ...]


class VendorCache:
    """Which calls the vendor's cache would hold. When it is full, it drops those that were used longest ago."""

    def __init__(self) -> None:
        self._keys: OrderedDict[CallKey, None] = OrderedDict()

    def touch(self, key: CallKey) -> bool:
        """Whether the call was there. It is from now on."""
        try:
            self._keys.move_to_end(key)
        except KeyError:
            if len(self._keys) >= _VENDOR_ENTRIES:
                for _ in range(_VENDOR_EVICTS):
                    self._keys.popitem(last=False)
            self._keys[key] = None
            return False
        return True


class ProgramCache:
    """Phase 1 depends only on descriptors and on which tensors share a buffer, so equal calls share its result."""

    def __init__(self, soc: Soc) -> None:
        self._soc = soc
        self.programs: dict[CallKey, Program] = {}

    def key_of(self, name: str, arguments: Sequence[Any], tensors: list[Any]) -> tuple[CallKey, list[Any]]:
        """Also gives the addresses of the call's tensors, and adds those to `tensors`. A TensorSpec has None."""
        parts: list[Any] = [find_operator(name)]
        addresses: list[Any] = []
        _describe(arguments, parts, tensors, addresses)
        if len(set(addresses)) != len(addresses):
            parts.append(tuple(address and addresses.index(address) for address in addresses))
            parts.append(tuple(map(bool, addresses)))
        return tuple(parts), addresses

    def find(self, name: str, arguments: Sequence[Any], tensors: list[Any]) -> tuple[Program, CallKey]:
        key, addresses = self.key_of(name, arguments, tensors)
        program = self.programs.get(key)
        if program is None:
            program = plan_call(key[0], self._soc, without_memory(arguments), addresses)
            if len(self.programs) >= _OUR_PROGRAMS:
                del self.programs[next(iter(self.programs))]
            self.programs[key] = program
        return program, key


def _describe(arguments: Any, parts: list[Any], tensors: list[Any], addresses: list[Any]) -> None:
    for argument in arguments:
        kind = type(argument)
        if kind is Tensor:
            parts.append(argument.spec.key)
            tensors.append(argument)
            pointer = argument.buffer._pointer
            addresses.append(pointer[0].address + pointer[1])
        elif kind is int or argument is None:
            parts.append(argument)
        elif kind is list or kind is tuple or isinstance(argument, list | tuple | range):
            parts.append("[")
            _describe(argument, parts, tensors, addresses)
            parts.append("]")
        elif kind is TensorSpec:
            parts.append(argument.key)
            tensors.append(None)
            addresses.append(None)
        elif kind is Scalar:
            parts.append((argument.dtype, repr(argument.value)))
        elif isinstance(argument, np.dtype):
            parts.append((kind, argument))
        elif isinstance(argument, np.ndarray):
            parts.append((argument.dtype, argument.shape, argument.tobytes()))
        else:  # by its text, since 0.0 == -0.0, 1 == True and NaN != NaN
            parts.append((kind, repr(argument)))


def without_memory(arguments: Sequence[Any]) -> list[Any]:
    """The arguments with each tensor as its descriptor."""
    return [
        a.spec if isinstance(a, Tensor) else without_memory(a) if isinstance(a, list | tuple) else a for a in arguments
    ]
