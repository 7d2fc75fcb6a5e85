"""Reads the descriptors that tensors.c keeps for a C program. It has the same layout, with the same names."""

import ctypes
import struct
from functools import lru_cache

from ascend_sim.core.descriptors import TensorSpec
from ascend_sim.frontends.capi.descriptors import AclTensor, decoded
from ascend_sim.frontends.capi.host import HEAP_START, STACK_END, STACK_START
from ascend_sim.frontends.capi.state import FIRST_HANDLE, HANDLE_STEP

_PLACES, _MOST_DIMENSIONS = 1024, 8
#: Between those that Python gives.
_FIRST_HANDLE = FIRST_HANDLE + HANDLE_STEP // 2
_DESCRIPTION = struct.Struct("qqqQQQ" + 3 * f"{8 * _MOST_DIMENSIONS}s")
_PLACE = struct.Struct(f"QQQ{_DESCRIPTION.size}s")
_PLACE_BYTES = _PLACE.size


class _Table(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_uint64) for name in ("first_handle", "stack_start", "stack_end", "heap_start")),
        ("release", ctypes.PYFUNCTYPE(ctypes.c_bool, ctypes.c_uint64)),
        ("places", ctypes.c_uint8 * (_PLACES * _PLACE_BYTES)),
    )


@lru_cache(maxsize=4096)
def _spec(description: bytes) -> TensorSpec:
    dtype, offset, format, rank, has_strides, storage_rank, shape, strides, stored = _DESCRIPTION.unpack(description)
    steps = strides[: 8 * rank] if has_strides else None
    return decoded(shape[: 8 * rank], dtype, steps, offset, format, stored[: 8 * storage_rank])


class TensorTable:
    def __init__(self, address: int) -> None:
        self._table = table = _Table.from_address(address)
        self._places = memoryview(table.places)
        #: The tensor last read from each place, with its handle. Later calls change this one, and not the place.
        self._read: dict[int, tuple[int, AclTensor]] = {}
        table.stack_start, table.stack_end, table.heap_start = STACK_START, STACK_END, HEAP_START
        table.first_handle = _FIRST_HANDLE

    def find(self, handle: int) -> AclTensor | None:
        place = handle // HANDLE_STEP % _PLACES
        kept, _, address, description = _PLACE.unpack_from(self._places, place * _PLACE_BYTES)
        if kept != handle or not handle:
            return None
        read = self._read.get(place)
        if read is None or read[0] != handle:
            read = self._read[place] = handle, AclTensor(_spec(description), address)
        return read[1]

    def has_given(self, handle: int) -> bool:
        latest: int = _PLACE.unpack_from(self._places, handle // HANDLE_STEP % _PLACES * _PLACE_BYTES)[1]
        return handle in range(_FIRST_HANDLE, latest + 1, HANDLE_STEP)

    def release(self, handle: int) -> None:
        self._table.release(handle)
