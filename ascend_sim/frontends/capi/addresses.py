"""Tells what a raw pointer from C points into."""

import bisect
from collections import deque

import numpy as np

from ascend_sim.backends.cann.views import host_bytes
from ascend_sim.backends.simulator import Simulator
from ascend_sim.core.callsite import call_site
from ascend_sim.core.dtypes import Array
from ascend_sim.core.errors import AclError, Status
from ascend_sim.frontends.capi.borrowing import FrameworksMemory
from ascend_sim.frontends.capi.host import require_mapped
from ascend_sim.runtime.device import Device
from ascend_sim.runtime.internals import hand_over_pinned, pointer_of, state_of
from ascend_sim.runtime.records import Allocation, MemoryKind, Pointer
from ascend_sim.runtime.tensor import Buffer

#: Freed buffers that are remembered, so that a use after free can name the free.
_REMEMBERED = 4096
_PINNED_ALIGNMENT = 64


class AddressSpace:
    """Device addresses are the simulator's. Pinned memory is real, since the program dereferences it."""

    def __init__(self, npu: Device, simulator: Simulator) -> None:
        self._npu = npu
        self._simulator = simulator
        self._frameworks = FrameworksMemory(npu)
        self._starts: list[int] = []
        self._buffers: dict[int, Buffer] = {}
        #: Answers that every launch needs. None is about a framework's memory, which changes unseen.
        self._found_on_device: dict[int, Buffer] = {}
        self._workspaces: dict[tuple[int, int], Pointer] = {}
        self._freed: deque[int] = deque()
        #: Memory that other calls than aclrtMalloc and aclrtMallocHost have made, and that these cannot free.
        self._shown: set[int] = set()

    def malloc(self, nbytes: int) -> int:
        buffer = self._npu.malloc(nbytes)
        return self._add(buffer.address, buffer)

    def malloc_host(self, nbytes: int) -> int:
        try:
            data = np.empty(nbytes + _PINNED_ALIGNMENT, np.uint8)
        except (MemoryError, ValueError):
            raise AclError(Status.RT_MEMORY_ALLOCATION, f"the host has no {nbytes} bytes") from None
        data = data[-data.ctypes.data % _PINNED_ALIGNMENT :][:nbytes]
        buffer = self._npu.malloc_host(nbytes)
        self._simulator.lend(pointer_of(buffer).allocation, data)
        return self._add(data.ctypes.data, buffer)

    def leave_pinned_to(self, heir: "AddressSpace") -> None:
        """Pinned memory is the host's, so it lasts while any device is open."""
        for address, buffer in list(self._buffers.items()):
            if buffer.pinned and address not in self._shown:
                heir._add(address, hand_over_pinned(buffer, heir._npu))
                self._forget(address)

    def show(self, address: int, buffer: Buffer) -> None:
        self._shown.add(self._add(address, buffer))

    def over(self, data: Array, kind: MemoryKind) -> Buffer:
        """Bytes that something else owns and changes. They take none of the device's memory."""
        allocation = Allocation(self._simulator.allocate(len(data), False), len(data), 0, kind, call_site())
        self._simulator.lend(allocation, data)
        state_of(self._npu).memory.live[allocation] = None
        return Buffer(self._npu, Pointer(allocation, 0, len(data)))

    def hide(self, address: int) -> None:
        self._shown.remove(address)
        self._forget(address)

    def _add(self, address: int, buffer: Buffer) -> int:
        self._forget_answers()
        bisect.insort(self._starts, address)
        self._buffers[address] = buffer
        return address

    def _forget(self, address: int) -> None:
        self._forget_answers()
        del self._buffers[address], self._starts[bisect.bisect_left(self._starts, address)]

    def _forget_answers(self) -> None:
        self._found_on_device.clear()
        self._workspaces.clear()

    def free(self, address: int, *, pinned: bool) -> None:
        if not address:
            raise AclError(Status.INVALID_PARAM, "the pointer is null")
        buffer = None if address in self._shown else self._buffers.get(address)
        if buffer is None or buffer.pinned != pinned or pointer_of(buffer).allocation.freed:
            problem = "has already been freed" if buffer and buffer.pinned == pinned else "is not a live pointer"
            maker = "aclrtMallocHost" if pinned else "aclrtMalloc"
            raise AclError(
                Status.RT_PARAM_INVALID, f"{address:#x} {problem} (from {maker}); a card's status is unknown"
            )
        buffer.free()
        if pinned:  # the host may be given these bytes again
            self._forget(address)
            return
        self._freed.append(address)
        if len(self._freed) > _REMEMBERED:
            self._forget(self._freed.popleft())

    def find(self, address: int) -> Buffer | None:
        """Device or pinned memory, from the address to the end of its allocation."""
        return self._find_own(address) or self._frameworks.find(address)

    def _find_own(self, address: int) -> Buffer | None:
        position = bisect.bisect_right(self._starts, address)
        if not position:
            return None
        start = self._starts[position - 1]
        buffer = self._buffers[start]
        end = start + buffer.nbytes + (not buffer.pinned)  # an empty tensor may start at the very end
        return buffer[address - start :] if address < end else None

    def on_device(self, address: int) -> Buffer | None:
        if (buffer := self._found_on_device.get(address)) is not None:
            return buffer
        own = self._find_own(address)
        buffer = own or self._frameworks.find(address)
        if buffer is None or buffer.pinned:
            return None
        if own and len(self._found_on_device) < _REMEMBERED:
            self._found_on_device[address] = own
        return buffer

    def for_kernel(self, address: int) -> Buffer:
        """It is empty if the address is not device memory, so a kernel that uses it is out of bounds."""
        return self._found_on_device.get(address) or self.on_device(address) or self._nothing_at(address)

    def _nothing_at(self, address: int) -> Buffer:
        return Buffer(self._npu, Pointer(Allocation(address, 0, 0, "raw", None), 0, 0))

    def workspace(self, address: int, nbytes: int) -> Pointer:
        if (pointer := self._workspaces.get((address, nbytes))) is None:
            pointer = pointer_of(self.for_kernel(address)[:nbytes])
            if (address in self._found_on_device or not address) and len(self._workspaces) < _REMEMBERED:
                self._workspaces[address, nbytes] = pointer
        return pointer

    def copy_end(self, address: int, nbytes: int) -> Buffer | Array:
        buffer = self.find(address)
        if buffer is not None:
            return buffer
        require_mapped(address, nbytes, Status.RT_PARAM_INVALID)
        return host_bytes(address, nbytes)
