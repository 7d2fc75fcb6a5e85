"""Stands in for the compiler: runs a few of a kernel's programs without memory, to learn its work and UB use.

Every load gives zeros, so a timing-only device gets the same answer as any other.
"""

import functools
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from triton.runtime.interpreter import TensorHandle

from ascend_sim.core.dtypes import F32, U16, U32, U64, Array, DType
from ascend_sim.core.soc import Engine, Soc
from ascend_sim.frontends.triton.builder import AscendBuilder, kernel_line
from ascend_sim.frontends.triton.values import numpy_dtype
from ascend_sim.timing.work import Work

#: This many programs of a grid, and rounds of a loop, stand for all.
_SAMPLES = 3
#: With zeros for values, a `while` loop may never end.
_MOST_WHILE_ROUNDS = 256
_UB_ALIGNMENT = 32
_VIEWS = {"create_bitcast", "create_broadcast", "create_expand_dims", "create_reshape", "create_splat"}
_LOADS = {"create_load", "create_masked_load", "create_descriptor_load"}
_STORES = {"create_store", "create_masked_store", "create_descriptor_store"}
_OPERATIONS = [name for name in dir(AscendBuilder) if name.startswith(("create_", "compute"))]
#: The vendor's pages for `load`, `store` and `cast` list these as unsupported, and those for arithmetic do not.
_DOUBTFUL = U16, U32, U64


@dataclass(frozen=True)
class Survey:
    work: Work
    outputs: frozenset[int]
    largest_block: int  #: in elements
    ub_bytes: int
    ub_line: str  #: where the most is in use
    doubtful_dtypes: dict[DType, str]  #: each with the line that loads or stores it


@dataclass(slots=True)
class _Tile:
    """A block that comes from memory. Offsets and masks are left out, since the compiler turns them into strides."""

    nbytes: int
    born: int
    last_use: int
    line: str
    from_cube: bool
    in_ub: bool = False


class _NoMemory:
    """Counts what a kernel moves."""

    def __init__(self) -> None:
        self.weight = 1.0
        self.amounts: Counter[str] = Counter()
        self.outputs: set[int] = set()
        self.doubtful: dict[DType, str] = {}

    def count(self, what: str, amount: int) -> None:
        self.amounts[what] += amount * self.weight  # type: ignore[assignment]

    def load(self, slot: int | None, addresses: Array, dtype: DType, line: str) -> Array:
        self.count("read", len(addresses) * dtype.itemsize)
        if dtype in _DOUBTFUL:
            self.doubtful.setdefault(dtype, line)
        return np.zeros(len(addresses), dtype)

    def store(self, slot: int | None, addresses: Array, values: Array, line: str) -> None:
        self.count("written", values.nbytes)
        self.outputs.update(() if slot is None else (slot,))

    def report(self, kind: str, problem: str, fix: str, line: str, *, at_most_warn: bool = False) -> None:
        """Zeros prove nothing."""


class Surveyor(AscendBuilder):
    def __init__(self, soc: Soc, slots: int) -> None:
        self._tally = _NoMemory()
        super().__init__(soc, self._tally, slots, debug=False)
        self._tiles: list[_Tile] = []
        self._step = self._while_rounds = 0
        self._largest_block = 1
        self._is_nested = False
        self._cube_dtype = F32
        for name in _OPERATIONS:
            setattr(self, name, functools.partial(self._observe, name, getattr(self, name)))
        self.create_print = lambda *_: None

    def iterations(self, start: int, end: int, step: int) -> Iterable[int]:
        steps = range(start, end, step) if step else range(0)  # a loaded step is zero here
        count, outer = min(len(steps), _SAMPLES), self._tally.weight
        try:
            for sample in range(count):
                self._tally.weight = outer * len(steps) / count
                yield steps[sample * (len(steps) - 1) // max(count - 1, 1)]
        finally:
            self._tally.weight = outer

    def may_go_on(self) -> bool:
        self._while_rounds += 1
        return self._while_rounds <= _MOST_WHILE_ROUNDS

    def _observe(self, name: str, operation: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if self._is_nested:
            return operation(*args, **kwargs)
        self._is_nested = True
        try:
            result = operation(*args, **kwargs)
        finally:
            self._is_nested = False
        operands = [x for x in args if isinstance(x, TensorHandle)]
        made = [x for x in (result if isinstance(result, tuple) else [result]) if isinstance(x, TensorHandle)]
        self._largest_block = max([self._largest_block, *(x.data.size for x in made)])
        self._record(name, operands, made)
        return result

    def _record(self, name: str, operands: list[Any], made: list[Any]) -> None:
        tiles = [x.attr["tile"] for x in operands if "tile" in x.attr]
        if name in _VIEWS:
            made[0].attr.update({"tile": tiles[0]} if tiles else {})
            return
        self._step += 1
        on_cube = name == "create_dot"
        for tile in tiles:
            tile.last_use = self._step
            tile.in_ub |= not (on_cube or name == "create_trans" or (name in _STORES and tile.from_cube))
        if on_cube:
            self._tally.count("cube", 2 * made[0].data.size * operands[0].data.shape[-1])
            self._cube_dtype = numpy_dtype(operands[0].dtype.scalar)
        elif name not in _LOADS and not (tiles and made):
            return
        elif name not in _LOADS:
            self._tally.count("vector", max(x.data.size for x in (*operands, *made)))
        for block in made:
            if block.data.size > 1 and not block.dtype.is_ptr():
                bits = block.data.size * block.dtype.primitive_bitwidth
                nbytes = -(-bits // (8 * _UB_ALIGNMENT)) * _UB_ALIGNMENT
                block.attr["tile"] = _Tile(nbytes, self._step, self._step, kernel_line(), on_cube)
                self._tiles.append(block.attr["tile"])

    def survey(self, programs: int) -> Survey:
        """A result takes the place of an operand that is not used again, and no buffer is doubled: the least need."""
        tiles = [tile for tile in self._tiles if tile.in_ub]
        changes = [(x.born, x.nbytes, x.line) for x in tiles] + [(x.last_use, -x.nbytes, x.line) for x in tiles]
        used, peak = 0, (0, "")
        for _, change, line in sorted(changes):
            used += change
            peak = (used, line) if used > peak[0] else peak
        amounts = self._tally.amounts
        on_cube = Engine.MIX_AIC if amounts["vector"] else Engine.AI_CORE
        work = Work(
            "arithmetic",
            amounts["read"],
            amounts["written"],
            self._cube_dtype,
            vector_operations=amounts["vector"],
            cube_operations=amounts["cube"],
            tasks=programs,
            engine=on_cube if amounts["cube"] else self.soc.vector_engine,
        )
        return Survey(work, frozenset(self._tally.outputs), self._largest_block, *peak, self._tally.doubtful)
