"""Runs the programs of one launch."""

import functools
import math
import os
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import triton.language as tl
from triton.compiler.errors import CompilationError
from triton.runtime.interpreter import TensorHandle

from ascend_sim.core.dtypes import U64
from ascend_sim.core.errors import AclError, NotModelledError
from ascend_sim.core.soc import Soc
from ascend_sim.frontends.triton.builder import AscendBuilder, handle_of, tagged
from ascend_sim.frontends.triton.evaluating import Evaluator
from ascend_sim.frontends.triton.lockstep import DependentRounds, LockstepBuilder
from ascend_sim.frontends.triton.rewriting import USERS_CODE, rewritten
from ascend_sim.frontends.triton.surveying import Survey, Surveyor
from ascend_sim.runtime.commands import UndoableMemory


def uses_lockstep() -> bool:
    return os.environ.get("ASCEND_SIM_TRITON_LOCKSTEP") != "0"


@dataclass(frozen=True)
class RuntimeArgument:
    """A number or a pointer that the kernel gets at run time."""

    type: str  #: as Triton writes it in a signature
    value: int | float


@dataclass(frozen=True)
class Invocation:
    """A launch, apart from where its tensors lie. Each pointer's value is its slot."""

    kernel: Any  #: the function under `@jit`
    arguments: tuple[Any, ...]
    grid: tuple[int, int, int]
    soc: Soc
    slots: int
    #: 1, 1.0 and True are equal to Python.
    types: tuple[type, ...]

    def _bound(self, builder: AscendBuilder, addresses: list[int]) -> Callable[[], None]:
        def given(value: Any) -> Any:
            if not isinstance(value, RuntimeArgument):
                return tuple(map(given, value)) if type(value) is tuple else value
            dtype = tl.str_to_ty(value.type, None)
            if dtype.is_ptr():
                slot = int(value.value)
                return tl.tensor(TensorHandle(np.array([tagged(slot, addresses[slot])], U64), dtype), dtype)
            return tl.tensor(handle_of(value.value, dtype), dtype)

        builder.set_grid_dim(*self.grid)
        return functools.partial(rewritten(self.kernel)(Evaluator(builder)), *given(self.arguments))

    def run(self, memory: UndoableMemory, addresses: list[int], debug: bool) -> None:
        """In lockstep where that gives what a run in order would."""
        builder = LockstepBuilder(self.soc, memory, self.slots, debug, survey_of(self).largest_block)
        programs, most_lanes = range(math.prod(self.grid)), builder.most_lanes
        while programs and uses_lockstep() and self._ran_in_lockstep(builder, addresses, programs[:most_lanes]):
            programs = programs[most_lanes:]
        if programs:
            self.run_in_order(AscendBuilder(self.soc, memory, self.slots, debug), addresses, programs)

    def _ran_in_lockstep(self, builder: LockstepBuilder, addresses: list[int], programs: range) -> bool:
        function, undo = self._bound(builder, addresses), builder.memory.checkpoint()
        try:
            with np.errstate(all="ignore"):
                for group in builder.programs(programs):
                    with group:
                        function()
        except DependentRounds:
            undo()
            builder.spreads_loops = False
            return self._ran_in_lockstep(builder, addresses, programs)
        except Exception:  # the run in order meets it too, if it is the kernel's, and says where
            undo()
            return False
        builder.memory.commit()
        return True

    def run_in_order(self, builder: AscendBuilder, addresses: list[int], programs: Iterable[int]) -> None:
        function = self._bound(builder, addresses)
        try:
            with np.errstate(all="ignore"):
                for program in programs:
                    builder.set_grid_idx(*map(int, np.unravel_index(program, self.grid, order="F")))
                    function()
        except (AclError, CompilationError, MemoryError, Warning):
            raise
        except NotModelledError as limit:
            raise NotModelledError(f"{limit} (at {_line_of(limit)})") from None
        except Exception as error:
            raise CompilationError(None, None, f"{_line_of(error)}: {type(error).__name__}: {error}") from error


def _line_of(error: Exception) -> str:
    lines = [
        (frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__) if id(frame.f_code) in USERS_CODE
    ]
    return f"{lines[-1][0].co_filename}:{lines[-1][1]}" if lines else "the kernel's start"


@functools.lru_cache(maxsize=4096)
def survey_of(invocation: Invocation) -> Survey:
    surveyor, programs = Surveyor(invocation.soc, invocation.slots), math.prod(invocation.grid)
    invocation.run_in_order(surveyor, [0] * invocation.slots, surveyor.iterations(0, programs, 1))
    return surveyor.survey(programs)
