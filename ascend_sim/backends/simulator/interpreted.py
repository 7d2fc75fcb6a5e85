"""Runs an interpreted kernel when its time has come, and checks each of its loads and stores."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import numpy as np

from ascend_sim.backends.simulator.accesses import byte_run
from ascend_sim.backends.simulator.effects import Effects
from ascend_sim.backends.simulator.hindsight import Touch, WatchedKernel
from ascend_sim.backends.simulator.kernels import Engines, cost_fields
from ascend_sim.backends.simulator.regions import ByteSet
from ascend_sim.backends.simulator.sanitizer import Block, Sanitizer, block_of
from ascend_sim.backends.simulator.scheduler import QueuedTask, SimulatedStream
from ascend_sim.backends.simulator.storage import POISON
from ascend_sim.backends.simulator.unwritten import Written
from ascend_sim.core.callsite import describe
from ascend_sim.core.descriptors import byte_span
from ascend_sim.core.dtypes import Array, DType
from ascend_sim.runtime.commands import InterpretedLaunch
from ascend_sim.runtime.records import Allocation
from ascend_sim.runtime.reporter import Reporter
from ascend_sim.runtime.tracer import Tracer

#: An allocation, what the kernel calls it, whether it is written, and the kernel's line.
_Use: TypeAlias = tuple[Allocation, str, bool, str]
#: Kernels often load a neighbouring element and discard it. Within one block of the allocator, that is a warning.
_NEAR_BYTES = 512
_VERBS = {False: "loads from", True: "stores to"}
_MASK_IT = "mask the access, or correct its offsets"


class _Ended(BaseException):
    """Ends a kernel whose error the sanitizer has taken over."""


class _Runs:
    """Collects elements, as runs of adjoining bytes."""

    _MERGED_EVERY = 256

    def __init__(self) -> None:
        self._merged = ByteSet()
        self._pieces: list[tuple[Array, Array]] = []

    def add(self, starts: Array, width: int) -> None:
        breaks = np.flatnonzero(starts[1:] - starts[:-1] != width)
        self._pieces.append((starts[np.append(0, breaks + 1)], starts[np.append(breaks, -1)] + width))
        if len(self._pieces) > max(self._MERGED_EVERY, len(self._merged)):
            self.merged()

    def copy(self) -> "_Runs":
        twin = _Runs()
        twin._merged, twin._pieces = self._merged, list(self._pieces)
        return twin

    def merged(self) -> ByteSet:
        if self._pieces:
            self._merged = self._merged.union(*map(np.concatenate, zip(*self._pieces, strict=True)))
            self._pieces.clear()
        return self._merged


class CheckedMemory:
    """The UndoableMemory of one launch."""

    def __init__(self, command: InterpretedLaunch, stream: int, reporter: Reporter) -> None:
        self._command, self._stream, self._reporter = command, stream, reporter
        # As of now: a tensor may be dropped once the kernel is queued, and its allocation then lets go of its block.
        self._blocks: dict[Allocation, Block | None] = {x: x.handle for x in command.reachable}
        self._blocks.update({x.allocation: block_of(x.allocation) for x in command.pointers})
        self._names = [f"{name} {spec!r}" for name, spec in command.tensors]
        self._spans = [byte_span(spec) if spec.size else (0, 0) for _, spec in command.tensors]
        self._used: defaultdict[_Use, _Runs] = defaultdict(_Runs)
        self._poisoned: defaultdict[_Use, _Runs] = defaultdict(_Runs)
        self._overwritten: list[tuple[Array, Array, Array]] = []

    def load(self, slot: int | None, addresses: Array, dtype: DType, line: str) -> Array:
        bits = np.full(len(addresses) * dtype.itemsize, POISON, np.uint8).view(f"u{dtype.itemsize}")
        poison = bits[0]
        for use, chosen, starts in self._locate(slot, addresses, dtype.itemsize, False, line):
            elements, indices = _elements(self._block(use[0]), starts, bits.dtype)
            bits[chosen] = found = elements[indices]
            if self._block(use[0]).written.known is not True and found.max() == poison:
                self._note_poison(use, starts[found == poison], dtype.itemsize)
        return bits.view(dtype)

    def store(self, slot: int | None, addresses: Array, values: Array, line: str) -> None:
        bits = values.view(f"u{values.itemsize}")
        for use, chosen, starts in self._locate(slot, addresses, values.itemsize, True, line):
            elements, indices = _elements(self._block(use[0]), starts, bits.dtype)
            elements[indices] = bits[chosen]

    def load_rows(self, slot: int, addresses: Array, length: int, dtype: DType, line: str) -> Array | None:
        if (found := self._rows(slot, addresses, length * dtype.itemsize, False, line)) is None:
            return None
        use, starts, rows, indices = found
        bits = rows[indices].view(f"u{dtype.itemsize}").reshape(-1, length)
        if self._block(use[0]).written.known is not True and bits.max() == (poison := np.iinfo(bits.dtype).max):
            row, column = np.nonzero(bits == poison)
            self._note_poison(use, starts[row] + column * dtype.itemsize, dtype.itemsize)
        return bits.view(dtype)

    def store_rows(self, slot: int, addresses: Array, rows: Array, line: str) -> bool:
        if found := self._rows(slot, addresses, rows[0].nbytes, True, line):
            *_, target, indices = found
            self._overwritten.append((target, indices, target[indices]))
            target[indices] = np.ascontiguousarray(rows).view(target.dtype).ravel()
        return found is not None

    def _rows(
        self, slot: int, addresses: Array, width: int, writes: bool, line: str
    ) -> tuple[_Use, Array, Array, Array] | None:
        if not self._is_inside(slot, addresses, width):
            return None
        allocation = self._command.pointers[slot].allocation
        use, starts = (allocation, self._names[slot], writes, line), addresses - allocation.address
        self._used[use].add(starts, width)
        return use, starts, *_elements(self._block(allocation), starts, np.dtype(f"V{width}"))

    def checkpoint(self) -> Callable[[], None]:
        stores = len(self._overwritten)
        used, poisoned = ({use: runs.copy() for use, runs in x.items()} for x in (self._used, self._poisoned))

        def undo() -> None:
            while len(self._overwritten) > stores:
                target, indices, old = self._overwritten.pop()
                target[indices] = old
            self._used, self._poisoned = defaultdict(_Runs, used), defaultdict(_Runs, poisoned)

        return undo

    def commit(self) -> None:
        self._overwritten.clear()

    def report(self, kind: str, problem: str, fix: str, line: str, *, at_most_warn: bool = False) -> None:
        call = self._command.call
        message = f"{call.name}, launched at {describe(call.site)}, {problem}"
        if self._reporter.report(
            kind, call, message, fix, kernel=call.name, late=True, location=line, at_most_warn=at_most_warn
        ):
            raise _Ended

    def touches(self) -> tuple[list[Touch], list[Touch], dict[Allocation, Written]]:
        """All accesses, the loads of poison, and the record of what is written in each allocation."""
        written = {allocation: self._block(allocation).written for allocation, *_ in self._used}
        return self._as_touches(self._used), self._as_touches(self._poisoned), written

    def write_everything(self) -> None:
        """For a kernel that does not run: no later read of its tensors can be called unwritten."""
        for (allocation, base, _), (low, high) in zip(self._command.pointers, self._spans, strict=True):
            if high > low:
                self._block(allocation).written.mark_bytes(ByteSet(np.array([base + low]), np.array([base + high])))

    def _block(self, allocation: Allocation) -> Block:
        block = self._blocks[allocation] = self._blocks[allocation] or block_of(allocation)
        return block

    def _as_touches(self, found: dict[_Use, _Runs]) -> list[Touch]:
        """By line, so that findings do not depend on which program came first."""
        in_order = sorted(found.items(), key=lambda item: (len(item[0][3]), item[0][3], item[0][2], item[0][1]))
        return [
            Touch(self._command.call, self._stream, allocation, runs.merged(), writes, what, line)
            for (allocation, what, writes, line), runs in in_order
        ]

    def _note_poison(self, use: _Use, starts: Array, width: int) -> None:
        for (allocation, _, writes, _), runs in self._used.items():
            if writes and allocation is use[0]:
                starts = starts[~runs.merged().covers(starts, width)]
        if len(starts):
            self._poisoned[use].add(starts, width)

    def _locate(
        self, slot: int | None, addresses: Array, width: int, writes: bool, line: str
    ) -> Iterator[tuple[_Use, Array | slice, Array]]:
        """For each allocation that is hit: which of the addresses lie in it, and how far in."""
        if slot is None:
            hits = self._search(addresses, width, writes, line)
        else:
            hits = self._within_argument(slot, addresses, width, writes, line)
        for allocation, chosen in hits:
            use = allocation, "an address" if slot is None else self._names[slot], writes, line
            starts = addresses[chosen] - allocation.address
            if len(starts):
                self._used[use].add(starts, width)
                yield use, chosen, starts

    def _is_inside(self, slot: int, addresses: Array, width: int) -> bool:
        (allocation, base, _), (low, high) = self._command.pointers[slot], self._spans[slot]
        start = allocation.address + base
        return bool(addresses.min() >= start + low and addresses.max() <= start + high - width)

    def _within_argument(
        self, slot: int, addresses: Array, width: int, writes: bool, line: str
    ) -> Sequence[tuple[Allocation, Array | slice]]:
        (allocation, base, room), (low, high) = self._command.pointers[slot], self._spans[slot]
        start = allocation.address + base
        if self._is_inside(slot, addresses, width):
            return [(allocation, slice(None))]
        in_storage = (addresses >= start) & (addresses + width <= start + room)
        is_own = bool(in_storage.all())  # a kernel may mean to reach the rest of a sliced tensor
        outside = (addresses < start + low) | (addresses + width > start + high) if is_own else ~in_storage
        first = (int(addresses[outside][0]) - start - low) // width
        problem = (
            f"{_VERBS[writes]} {self._names[slot]} at offset {first:,}, outside its {(high - low) // width:,} elements"
            f"{' but inside its storage' * is_own} (bad addresses: {int(outside.sum()):,})"
        )
        is_near = addresses.min() >= start - _NEAR_BYTES and addresses.max() < start + room + _NEAR_BYTES
        self.report("out-of-bounds", problem, _MASK_IT, line, at_most_warn=is_own or (is_near and not writes))
        return [(allocation, in_storage)]

    def _search(
        self, addresses: Array, width: int, writes: bool, line: str
    ) -> Sequence[tuple[Allocation, Array | slice]]:
        hits, left = [], np.ones(len(addresses), bool)
        while left.any():
            first = int(addresses[left][0])
            home = next((x for x in self._blocks if x.address <= first <= x.address + x.nbytes - width), None)
            if home is None:
                fix = f"keep the tensor whose address this is until the kernel is launched; or {_MASK_IT}"
                self.report(
                    "out-of-bounds", f"{_VERBS[writes]} address {first:#x}, which is in no live tensor", fix, line
                )
                break
            inside = left & (addresses >= home.address) & (addresses <= home.address + home.nbytes - width)
            hits.append((home, inside))
            left &= ~inside
        return hits


def _elements(block: Block, starts: Array, dtype: DType) -> tuple[Array, Array]:
    """An array with an element at every byte, so that no alignment is needed, and the indices of `starts` in it."""
    low, high = int(starts.min()), int(starts.max())
    data = block.run(low, high - low + dtype.itemsize)
    return np.ndarray((high - low + 1,), dtype, data, 0, (1,)), starts - low


class InterpretedLaunches:
    def __init__(
        self, engines: Engines, sanitizer: Sanitizer, effects: Effects, reporter: Reporter, tracer: Tracer, values: bool
    ) -> None:
        self._engines, self._sanitizer, self._effects = engines, sanitizer, effects
        self._reporter, self._tracer, self._values = reporter, tracer, values

    def tasks(self, command: InterpretedLaunch, stream: SimulatedStream) -> list[QueuedTask]:
        # Accesses of no bytes: they find freed memory, and tell the allocator that this stream uses the tensors.
        uses = [
            byte_run(slot, 0, f"{name} {spec!r}", writes=False) for slot, (name, spec) in enumerate(command.tensors)
        ]
        if footprint := self._sanitizer.locate(command.call, uses, command.pointers, stream.id):
            self._sanitizer.on_stream(footprint, stream.order, stream.issued + 1)
        allocations = [pointer.allocation for pointer in command.pointers]
        estimate, demand = self._engines.kernel(command.work)
        memory, kernel = CheckedMemory(command, stream.id, self._reporter), None
        if self._values:
            kernel = self._sanitizer.hindsight.issue(stream.order, stream.issued + 1, allocations)
        else:
            memory.write_everything()
        host = self._engines.costs.host
        return [QueuedTask(demand, self._ended, (command, estimate, memory, kernel), host.execute_ns + host.launch_ns)]

    def _ended(self, task: QueuedTask) -> None:
        command, estimate, _, kernel = task.payload
        if self._tracer.recorders:
            specs = [spec for _, spec in command.tensors]
            self._tracer.task(
                call=command.call.id,
                kind="kernel",
                name=command.call.name,
                type=command.call.name,
                engine=command.work.engine,
                inputs=[spec for slot, spec in enumerate(specs) if slot not in command.outputs],
                outputs=[spec for slot, spec in enumerate(specs) if slot in command.outputs],
                **task.times,
                **cost_fields(estimate) | {"trust": "assumed"},  # no compiled Triton kernel has been measured
            )
        if kernel is not None:
            self._effects.add(self._compute, task)

    def _compute(self, task: QueuedTask) -> None:
        command, _, memory, _ = task.payload
        kernel: WatchedKernel = task.payload[3]
        if kernel.touches is not None:  # a second Ctrl-C, or a warning that was made an error, has broken it off
            return
        try:
            command.run(memory)
        except _Ended:
            memory.write_everything()
        except Exception as error:
            memory.write_everything()
            error.add_note(f"raised by {command.call.name} from {describe(command.call.site)}, which ran late")
            self._reporter.pending.append(error)
        finally:
            self._sanitizer.hindsight.has_run(kernel, *memory.touches())
