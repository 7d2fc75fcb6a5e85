"""Names the place in a C program that a call came from."""

import ctypes
import functools
import mmap
import os
import re
import subprocess
import types
from collections.abc import Callable

_ADDR2LINE_SECONDS = 5
_FIXED_ADDRESS_EXECUTABLE = 2
#: Files whose debugging information takes too long to read.
_too_slow: set[str] = set()


class _SymbolInfo(ctypes.Structure):
    _fields_ = (
        ("file", ctypes.c_char_p),
        ("base", ctypes.c_void_p),
        ("symbol", ctypes.c_char_p),
        ("start", ctypes.c_void_p),
    )


def _relay(serve: Callable[[bytes, int, bool], int], key: bytes, slots: int) -> int:
    return serve(key, slots, True)


@functools.cache
def frame_at(return_address: int) -> Callable[..., int] | None:
    """A function that serves a call from a Python frame which claims to be that place in the C program.

    The device finds the user's line by walking Python's stack. None if the caller is ctypes, whose user is on it.
    """
    info = _SymbolInfo()
    if not ctypes.CDLL(None).dladdr(ctypes.c_void_p(return_address), ctypes.byref(info)):
        return None
    name = os.fsdecode(info.file)
    if os.path.basename(name).startswith(("libffi", "_ctypes", "libpython", "python")):
        return None
    is_fixed = ctypes.c_uint16.from_address(info.base + 16).value == _FIXED_ADDRESS_EXECUTABLE  # the ELF header's type
    offset = return_address - 1 - (0 if is_fixed else info.base)
    is_program = os.fsencode(name) == ctypes.c_char_p.in_dll(ctypes.CDLL(None), "program_invocation_name").value
    path = os.path.realpath("/proc/self/exe" if is_program else name)
    file, line = _source_line(path, offset) or (f"{os.path.basename(name)}+{offset:#x}", 0)
    code = _relay.__code__.replace(co_filename=file, co_firstlineno=line, co_linetable=b"")
    return types.FunctionType(code, {"__name__": "a C program"})


def tidy(text: str) -> str:
    """Drops the line number from places that have none."""
    return re.sub(r"(\+0x[0-9a-f]+):0\b", r"\1", text)


def _source_line(path: str, offset: int) -> tuple[str, int] | None:
    try:
        if path in _too_slow or not _has_line_numbers(path):
            return None
        command = ["addr2line", "-e", path, hex(offset)]
        answer = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, timeout=_ADDR2LINE_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        _too_slow.add(path)
        return None
    found = re.match(r"(.+):([1-9]\d*)", os.fsdecode(answer.stdout))
    return (found[1], int(found[2])) if found else None


@functools.cache
def _has_line_numbers(path: str) -> bool:
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
        return contents.rfind(b".debug_line\0") >= 0
