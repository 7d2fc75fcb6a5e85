"""Copies, fills, and the host's reads and writes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ascend_sim.backends.simulator.accesses import Access, byte_run
from ascend_sim.backends.simulator.effects import Effects
from ascend_sim.backends.simulator.kernels import NO_POINTER, Engines, cost_fields
from ascend_sim.backends.simulator.ordering import HOST
from ascend_sim.backends.simulator.sanitizer import Footprint, Sanitizer
from ascend_sim.backends.simulator.scheduler import QueuedTask, SimulatedStream
from ascend_sim.backends.simulator.storage import Layout
from ascend_sim.core.descriptors import TensorSpec
from ascend_sim.core.dtypes import U8, Array
from ascend_sim.core.errors import NotModelledError
from ascend_sim.core.soc import Engine
from ascend_sim.runtime.commands import Copy, Fill, Read, Write, on_device
from ascend_sim.runtime.records import HostCall, Pointer
from ascend_sim.runtime.tracer import Tracer

_NAMES = {"h2d": "MemcpyHostToDevice", "d2h": "MemcpyDeviceToHost", "d2d": "CopyNpuToNpu", "p2p": "MemcpyPeerToPeer"}


class Transfer(NamedTuple):
    call: HostCall
    accesses: list[Access]
    pointers: list[Pointer]
    move: Callable[[list[Any]], Array | None]  #: given the blocks behind the pointers
    direction: str
    nbytes: int
    device_ids: tuple[int, int] | None = None


class Copies:
    def __init__(self, engines: Engines, sanitizer: Sanitizer, effects: Effects, tracer: Tracer, values: bool) -> None:
        self._engines = engines
        self._sanitizer = sanitizer
        self._effects = effects
        self._tracer = tracer
        self._values = values

    def tasks(self, command: Copy | Fill, stream: SimulatedStream) -> list[QueuedTask]:
        transfer = _transfer_of(command)
        footprint = self._locate(transfer, stream.id)
        self._sanitizer.on_stream(footprint, stream.order, stream.issued + 1)

        def move(_: QueuedTask) -> None:
            transfer.move(footprint.blocks)

        return [self._task(transfer, self._engines.costs.host.launch_ns, move if self._values else None)]

    def at_once(self, command: Copy | Fill | Read | Write) -> tuple[Array | None, QueuedTask | None]:
        """Moves the bytes. Returns the values of a read, and the task that the host has to wait for."""
        gives_values = (isinstance(command, Read) and command.gives_values) or (
            isinstance(command, Copy) and isinstance(command.source, Pointer) and isinstance(command.target, np.ndarray)
        )
        if gives_values and not self._values:
            raise NotModelledError("this device is timing-only (values=False), so it has no values to read")
        if isinstance(command, Read | Write) and not command.spec.size:
            return np.empty(command.spec.shape, command.spec.dtype), None
        transfer = _transfer_of(command)
        footprint = self._locate(transfer, HOST)
        self._sanitizer.on_host(footprint)
        values = transfer.move(footprint.blocks) if self._values else None
        if transfer.direction == "h2h":
            return values, None
        return values, self._task(transfer, self._engines.costs.host.copy_ns, None)

    def _locate(self, transfer: Transfer, stream: int) -> Footprint:
        footprint = self._sanitizer.locate(transfer.call, transfer.accesses, transfer.pointers, stream)
        if footprint is None:
            name = transfer.call.name
            raise NotModelledError(f"{name} reaches outside live memory; what a card's driver answers is unknown")
        return footprint

    def _task(self, transfer: Transfer, host_ns: int, effect: Callable[[QueuedTask], None] | None) -> QueuedTask:
        call, *_, direction, nbytes, device_ids = transfer
        if device_ids:
            estimate, demand = self._engines.peer_copy(nbytes, *device_ids)
        else:
            is_pageable = len(transfer.accesses) == 1  # the other end is an array
            estimate, demand = self._engines.copy(
                nbytes, "set" if direction == "h2h" else direction, pageable=is_pageable
            )

        def finish(task: QueuedTask) -> None:
            name, fields = _NAMES.get(direction, "Memset"), task.times | cost_fields(estimate) | {"nbytes": nbytes}
            self._tracer.task(call=call.id, kind="copy", name=name, type=name, engine=Engine.MEMCPY, **fields)
            if effect:
                self._effects.add(effect, task)

        return QueuedTask(demand, finish, None, host_ns)


def _transfer_of(command: Copy | Fill | Read | Write) -> Transfer:
    if isinstance(command, Copy):
        return _copy(command)
    return _fill(command) if isinstance(command, Fill) else _host_access(command)


def _copy(command: Copy) -> Transfer:
    source, target, nbytes = command.source, command.target, command.nbytes
    ends = (source, target)
    if command.rows:
        height, *pitches = command.rows
        views = (Layout(TensorSpec((height, nbytes // height), U8, strides=(pitch, 1))) for pitch in pitches)
        read, write = Access(0, next(views), False, "its source"), Access(1, next(views), True, "its target")
    else:
        read, write = byte_run(0, nbytes, "its source", writes=False), byte_run(1, nbytes, "its target", writes=True)
    if isinstance(target, Pointer) and target.allocation.hold is not None:
        read.copied_to = target.allocation
    accesses = [access for access, end in zip((read, write), ends, strict=True) if isinstance(end, Pointer)]
    pointers = [end if isinstance(end, Pointer) else NO_POINTER for end in ends]
    if command.combine:
        accesses.insert(1, byte_run(1, nbytes, "its target", writes=False))
        read.computed_by = accesses[1].computed_by = "Reduce"
    else:
        write.copy_of = read

    def bytes_of(access: Access, blocks: list[Any]) -> Array:
        end, layout = ends[access.slot], access.layout
        if not isinstance(end, Pointer):
            return np.ndarray(layout.shape, U8, end, 0, layout.strides)
        array: Array = blocks[access.slot].array(layout, end.start, access.writes and not command.combine)
        return array

    def move(blocks: list[Any]) -> None:
        origin, result = bytes_of(read, blocks), bytes_of(write, blocks)
        if command.combine:
            join, dtype = command.combine
            with np.errstate(all="ignore"):
                origin = join(result.view(dtype), origin.view(dtype)).view(U8)
        result[...] = origin

    direction = "p2p" if command.device_ids else "2".join("d" if on_device(end) else "h" for end in ends)
    return Transfer(command.call, accesses, pointers, move, direction, nbytes, command.device_ids)


def _fill(command: Fill) -> Transfer:
    target, nbytes = command.target, command.nbytes

    def move(blocks: list[Any]) -> None:
        blocks[0].run(target.start, nbytes, True).view(command.word).fill(command.byte)

    accesses = [byte_run(0, nbytes, "its target", writes=True)]
    return Transfer(command.call, accesses, [target], move, "set" if on_device(target) else "h2h", nbytes)


def _host_access(command: Read | Write) -> Transfer:
    pointer, spec, writes = command.pointer, command.spec, isinstance(command, Write)
    layout = Layout(spec)

    def move(blocks: list[Any]) -> Array | None:
        array: Array = blocks[0].array(layout, pointer.start, writes)
        if isinstance(command, Read):
            return array.copy()
        np.copyto(array, command.values)
        return None

    direction = "h2h" if not on_device(pointer) else "h2d" if writes else "d2h"
    return Transfer(command.call, [Access(0, layout, writes, repr(spec))], [pointer], move, direction, spec.nbytes)
