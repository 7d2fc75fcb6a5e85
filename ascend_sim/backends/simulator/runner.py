"""Does a kernel's arithmetic when its time has come."""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import ml_dtypes
import numpy as np

from ascend_sim.backends.simulator.audits import Audit
from ascend_sim.backends.simulator.inspection import Elements, Inspection
from ascend_sim.backends.simulator.kernels import LaunchedKernel, QueuedLaunch, ReadyStep
from ascend_sim.backends.simulator.storage import Storage
from ascend_sim.core.descriptors import Shape
from ascend_sim.core.dtypes import COMPLEX, FLOATS, Array, dtype_name
from ascend_sim.core.errors import AclError, NotModelledError, Status
from ascend_sim.core.rounding import widen
from ascend_sim.core.soc import Engine, Soc
from ascend_sim.planning.arithmetic import Chip, KernelFault
from ascend_sim.planning.operands import place_of
from ascend_sim.planning.steps import Step
from ascend_sim.runtime.interrupts import KernelAbandoned, can_start_again
from ascend_sim.runtime.reporter import Reporter

_FAULTS = {Engine.AI_CPU: Status.RT_AICPU_EXCEPTION, Engine.AI_VECTOR_CORE: Status.RT_VECTOR_CORE_EXCEPTION}
_LAZY_ZEROS_FROM = 1 << 24


def fault_status(engine: Engine) -> Status:
    return _FAULTS.get(engine, Status.RT_AICORE_EXCEPTION)


def fault(engine: Engine, soc: Soc) -> AclError:
    """As on a card, it does not say which call caused it."""
    reason = "a kernel queued earlier made an illegal memory access; with the sanitizer on, it would be named"
    return AclError(fault_status(engine), reason, soc=soc.name)


class _Stopped(Exception):
    """Ends a kernel whose error the sanitizer has taken over."""


def _is_finite(array: Array | None) -> bool:
    return array is None or array.dtype not in FLOATS | COMPLEX or bool(np.isfinite(widen(array)).all())


def writes_over_an_input(launch: QueuedLaunch, step: Step) -> bool:
    def storages(operands: Any) -> set[object]:
        places = (place_of(x) for x in operands if x is not None)
        return {place if place.slot is None else launch.pointers[place.slot].allocation for place in places}

    return not storages(step.outputs).isdisjoint(storages(step.inputs))


class KernelRunner:
    def __init__(self, soc: Soc, reporter: Reporter, gives_way: Callable[[], bool]) -> None:
        self._soc = soc
        self._reporter = reporter
        self._watches_overflow = reporter.severities["overflow"] != "silent"
        self._inspects = any(reporter.severities[kind] != "silent" for kind in ("unwritten-output", "written-input"))
        self._chip, self._saturating_chip = (
            Chip(
                soc.arch,
                saturate,
                self._on_bad_index,
                self._on_shape,
                self._on_saturation,
                self._on_reach,
                self._on_zeros,
            )
            for saturate in (False, True)
        )
        self._saturated = False
        self._running: LaunchedKernel
        self._arrays: Sequence[Any] = ()
        self._paged: tuple[tuple[Array, Storage], ...] = ()
        # Kernels overflow in silence. Entering a context costs a tenth of what np.errstate does.
        self._quiet = contextvars.Context()
        self._quiet.run(np.seterr, all="ignore")
        self._quiet.run(can_start_again.set, gives_way)

    def run(self, kernel: LaunchedKernel) -> None:
        launch, ready = self._running = kernel
        blocks, pointers, stream = launch.blocks, launch.pointers, launch.stream
        if blocks is None:
            return
        try:
            if launch.workspace_needed > stream.scratch.nbytes:
                stream.scratch.grow(launch.workspace_needed)
            # A full audit reads every byte, and so does watching for overflow.
            if ready.spares_paged and not self._watches_overflow:
                self._arrays = arrays = self._paged_arrays(launch, ready, blocks)
            else:
                self._arrays = arrays = []
                for slot, layout, extra in ready.operands:  # a comprehension would cost a call
                    arrays.append(extra if layout is None else blocks[slot].array(layout, pointers[slot][1], extra))
            arrays.reverse()
            chip = self._saturating_chip if stream.saturate and ready.step.engine is not Engine.AI_CPU else self._chip
            if ready.audit is not None and self._inspects:
                self._run_inspected(launch, ready.step, ready.audit, arrays, chip)
            elif self._watches_overflow:
                self._run_watching(launch, ready.step, arrays, chip)
            else:
                self._quiet.run(ready.compute, chip, *arrays)
        except KernelFault:
            stream.fault = fault(ready.step.engine, self._soc)
        except _Stopped:
            launch.blocks = None
        except KernelAbandoned:
            if writes_over_an_input(launch, ready.step):
                launch.blocks = None
                problem = f"kernel {ready.step.type} of {launch.call.name} works in place, and a second Ctrl-C stopped"
                self._reporter.pending.append(NotModelledError(f"{problem} it halfway; its output is undefined"))
            raise
        except Exception as error:  # a bug in a kernel's own code, or the host out of memory
            raiser = f"kernel {ready.step.type} of {launch.call.name}"
            error.add_note(f"raised by {raiser}, which ran late, as queued work does")
            self._reporter.pending.append(error)
            launch.blocks = None
        finally:
            self._arrays = self._paged = ()

    def _paged_arrays(self, launch: QueuedLaunch, ready: ReadyStep, blocks: list[Any]) -> list[Any]:
        arrays = []
        for position, (slot, layout, extra) in zip(reversed(range(len(ready.operands))), ready.operands, strict=True):
            if layout is None:
                arrays.append(extra)
            elif position in ready.step.kernel.paged and isinstance(blocks[slot], Storage):
                arrays.append(blocks[slot].untouched(layout, launch.pointers[slot][1]))
                self._paged += ((arrays[-1], blocks[slot]),)
            else:
                arrays.append(blocks[slot].array(layout, launch.pointers[slot][1], extra))
        return arrays

    def _on_reach(self, paged: Array, items: Array) -> None:
        for array, storage in self._paged:
            if array.base is paged.base:
                storage.reach(paged, items)
                return

    def _run_inspected(self, launch: QueuedLaunch, step: Step, audit: Audit, arrays: list[Any], chip: Chip) -> None:
        def compute(arrays: list[Any]) -> None:
            self._quiet.run(step.compute, chip, *arrays, **step.attributes)

        def is_error(kind: str, problem: str, elements: Elements, fix: str) -> bool:
            what, first, found, total = elements
            counted = f"{found:,} of the {total:,} elements of {what}; the first is at {first}"
            message = f"{launch.call.name} (kernel {step.type}) {problem} {counted}"
            return self._reporter.report(kind, launch.call, message, fix, kernel=step.type, late=True)

        if self._reporter.severities["unwritten-output"] == "silent":
            audit = replace(audit, outputs=())
        inspection = Inspection(audit, arrays, len(step.outputs))
        try:
            if self._watches_overflow:
                self._run_watching(launch, step, arrays, chip)
            else:
                compute(arrays)
        except BaseException:
            inspection.abandon()
            raise
        finally:
            fix = "compute on a copy of the input; to update it in place, make it one of the kernel's outputs too"
            if (changed := inspection.changed_input()) and is_error("written-input", "changes", changed, fix):
                inspection.restore_inputs()
                launch.blocks = None
        fix = "write every element, as chip.store(out, values) does; to use its old values, make it an input too"
        if (left := inspection.unwritten_output(compute)) and is_error("unwritten-output", "does not write", left, fix):
            launch.blocks = None

    def _run_watching(self, launch: QueuedLaunch, step: Step, arrays: list[Any], chip: Chip) -> None:
        outputs, inputs = arrays[: len(step.outputs)], arrays[len(step.outputs) :]
        was_finite = all(map(_is_finite, inputs))
        self._saturated = False
        self._quiet.run(step.compute, chip, *arrays, **step.attributes)
        broken = next((out for out in outputs if not _is_finite(out)), None)
        if was_finite and (self._saturated or broken is not None):
            out = outputs[0] if broken is None else broken
            if broken is None:
                effect = f"saturates at {float(ml_dtypes.finfo(out.dtype).max):g}"
            else:
                position = [int(i) for i in np.argwhere(~np.isfinite(widen(broken)))[0]]
                effect = f"gives {broken[tuple(position)]} at {position}"
            self._reporter.report(
                "overflow",
                launch.call,
                f"{launch.call.name} (kernel {step.type}) {effect} in {dtype_name(out.dtype)}{list(out.shape)}, "
                "from finite inputs",
                "scale the inputs, or compute in a wider dtype",
                kernel=step.type,
                late=True,
            )

    def _on_saturation(self) -> None:
        self._saturated = True
        launch, step = self._running[0], self._running[1].step
        # An infinite scalar, such as a mask's, is no overflow. Whether a card agrees is unknown.
        if all(_is_finite(x) for x in self._arrays[len(step.outputs) :] if x is not None and x.size == 1):
            launch.stream.overflowed = True

    def _on_zeros(self, out: Array) -> bool:
        """Whether all of a large allocation was cleared, without touching its pages."""
        launch, step = self._running[0], self._running[1].step
        if out.nbytes < _LAZY_ZEROS_FROM or len(step.outputs) > 1 or out is not self._arrays[0]:
            return False
        slot = place_of(step.outputs[0]).slot
        if step.work.kind != "fill" or slot is None or launch.blocks is None or not out.flags.c_contiguous:
            return False
        if is_whole := out.nbytes == launch.blocks[slot].nbytes:
            launch.blocks[slot].clear()
        return bool(is_whole)

    def _on_shape(self, out: Array, shape: Shape) -> None:
        launch, step = self._running[0], self._running[1].step
        given = [operand for operand, array in zip(step.outputs, self._arrays, strict=False) if array is out]
        if not (step.kernel.sets_shapes and given):
            raise ValueError("set_shape takes an output, as compute got it, of a kernel that has sets_shapes=True")
        if launch.shapes is not None and (slot := place_of(given[0]).slot) is not None:
            launch.shapes[slot] = shape

    def _on_bad_index(self, problem: str) -> None:
        launch, step = self._running[0], self._running[1].step
        message = f"{launch.call.name} (kernel {step.type}): {problem}"
        fix = "keep the indices in range; a card checks nothing, and faults later or touches other data"
        if self._reporter.report("bad-index", launch.call, message, fix, kernel=step.type, late=True):
            raise _Stopped
