"""Finds the devices and the memory of a framework in the same process."""

import bisect

from ascend_sim.backends.cann.runtime import is_driving_a_card
from ascend_sim.frontends.coexistence import Framework, coexistence
from ascend_sim.runtime.device import Device
from ascend_sim.runtime.internals import state_of
from ascend_sim.runtime.records import Allocation, Pointer
from ascend_sim.runtime.tensor import Buffer

#: The dead allocations that an index may hold, beyond one for each that is live.
_SPARE_ENTRIES = 64


def framework() -> Framework | None:
    """None unless it has open devices, and where this runtime plays the card behind the hardware back end."""
    found = coexistence.framework
    if found is None or not found.devices or is_driving_a_card():
        return None
    states = [state_of(device) for device in list(found.devices.values())]
    return found if all(state.options.backend == "sim" and not state.closed for state in states) else None


def is_frameworks(npu: Device) -> bool:
    return coexistence.framework is not None and npu in coexistence.framework.devices.values()


class FrameworksMemory:
    """An index of one device's storages by address. The framework tells it nothing, so each search updates it."""

    def __init__(self, npu: Device) -> None:
        self._npu = npu
        self._device = state_of(npu)
        self._seen: set[Allocation] = set()
        self._starts: list[int] = []
        self._storages: dict[int, Allocation] = {}

    def find(self, address: int) -> Buffer | None:
        """From the address to the end of a tensor's storage."""
        if coexistence.framework is None or not is_frameworks(self._npu):
            return None
        with self._device.lock:
            self._device.memory.collect()
            self._add_new()
            storage = self._last_from(address)
        if storage and (start := address - storage.address) < storage.nbytes:
            return Buffer(self._npu, Pointer(storage, start, storage.nbytes - start))
        return coexistence.framework.pinned_at(address)

    def _add_new(self) -> None:
        live = self._device.memory.live
        if len(self._seen) > 2 * len(live) + _SPARE_ENTRIES:  # most are dead
            self._seen, self._starts, self._storages = set(), [], {}
        for allocation in reversed(live):  # the newest first
            if allocation in self._seen:
                break
            if allocation.kind != "pinned":  # which can leave for another device, and return as the newest
                self._seen.add(allocation)
            if allocation.kind == "storage" and allocation.nbytes:
                if allocation.address not in self._storages:
                    bisect.insort(self._starts, allocation.address)
                self._storages[allocation.address] = allocation

    def _last_from(self, address: int) -> Allocation | None:
        """The live storage that starts there, or else closest before."""
        for position in reversed(range(bisect.bisect_right(self._starts, address))):
            storage = self._storages[self._starts[position]]
            if storage in self._device.memory.live:
                return storage
            del self._storages[self._starts.pop(position)]
        return None
