"""The C program's own memory."""

import ctypes
import mmap
import os
import re
import struct
from pathlib import Path
from typing import Any

from ascend_sim.core.errors import AclError, Status
from ascend_sim.frontends.capi.declared import layout

_PROCESS = ctypes.CDLL(None)
_msync = _PROCESS["msync"]
_msync.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
_MS_ASYNC = 1
#: All of the process's memory from address 1 on, since a view cannot start at null. It is quicker than ctypes.
_MEMORY = memoryview((ctypes.c_char * (1 << 62)).from_address(1)).cast("B")
_WORD = struct.Struct("Q")


def _mapping(name: str) -> tuple[int, int]:
    maps = Path("/proc/self/maps")
    found = maps.exists() and re.search(rf"^(\w+)-(\w+) .* \[{name}\]$", maps.read_text(errors="replace"), re.MULTILINE)
    return (int(found[1], 16), int(found[2], 16)) if found else (1 << 64, 0)


#: Most pointers lie in the main thread's stack, which never shrinks, or in the heap. They need no system call.
(STACK_START, STACK_END), (HEAP_START, _) = _mapping("stack"), _mapping("heap")
_heap_end = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.c_ssize_t)(("sbrk", _PROCESS))


def require_mapped(address: int, nbytes: int, status: int = Status.INVALID_PARAM) -> None:
    """Turns what would be a crash into a status."""
    if STACK_START <= address <= STACK_END - nbytes or HEAP_START <= address <= _heap_end(0) - nbytes:
        return
    if not address:
        raise AclError(status, "a pointer is null")
    slack = address % mmap.PAGESIZE
    if (address + nbytes) >> 63 or _msync(address - slack, nbytes + slack, _MS_ASYNC):
        raise AclError(status, f"the {nbytes} bytes at {address:#x} are not the host's memory")


def at(address: int, kind: Any, status: int = Status.INVALID_PARAM) -> Any:
    """What a pointer points to; its `value` can be set."""
    require_mapped(address, ctypes.sizeof(kind), status)
    return kind.from_address(address)


def write_word(address: int, value: int) -> None:
    """Unchecked, so only after `require_mapped`."""
    _WORD.pack_into(_MEMORY, address - 1, value)


def read_bytes(address: int, nbytes: int) -> bytes:
    if nbytes:
        require_mapped(address, nbytes)
    return _MEMORY[address - 1 : address - 1 + nbytes].tobytes()


def unpack_at(address: int, fields: struct.Struct) -> tuple[Any, ...]:
    """Unchecked, so only for memory that is known to be there."""
    return fields.unpack_from(_MEMORY, address - 1)


def read_array(address: int, kind: Any, count: int) -> list[Any]:
    if not count:
        return []
    require_mapped(address, ctypes.sizeof(kind) * count)
    return list((kind * count).from_address(address))


def new_array(values: tuple[int, ...]) -> int:
    """An int64 array for the caller to delete[], or in C to free."""
    process = ctypes.CDLL(None)
    allocate = process["_Znam" if hasattr(process, "_Znam") else "malloc"]
    allocate.restype, allocate.argtypes = ctypes.c_void_p, (ctypes.c_size_t,)
    address: int = allocate(8 * max(len(values), 1))
    (ctypes.c_int64 * len(values)).from_address(address)[:] = list(values)
    return address


def read_text(address: int, status: int = Status.INVALID_PARAM) -> str:
    require_mapped(address, 1, status)
    return os.fsdecode(ctypes.string_at(address))


def write_bytes(address: int, room: int, data: bytes, status: int = Status.INVALID_PARAM) -> None:
    if len(data) > room:
        raise AclError(status, f"the answer has {len(data)} bytes, and there is room for {room}")
    require_mapped(address, len(data), status)
    ctypes.memmove(address, data, len(data))


def write_text(address: int, room: int, text: str, status: int = Status.INVALID_PARAM) -> None:
    write_bytes(address, room, os.fsencode(text) + b"\0", status)


def struct_at(address: int, c_type: str, status: int = Status.INVALID_PARAM) -> Any:
    """One of the headers' structs or unions. Setting a member writes to the program's memory."""
    return at(address, layout(c_type), status)
