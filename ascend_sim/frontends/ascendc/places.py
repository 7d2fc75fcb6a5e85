"""Turns the code addresses in a kernel's findings into source lines."""

import ctypes
import functools
import os
import re
import subprocess
from pathlib import Path

_ADDRESS = re.compile(r"<<(.*?)\+(0x[0-9a-f]+|0)>>")
_ADDR2LINE_SECONDS = 10
_NOT_THE_USERS = (str(Path(__file__).parent), "/usr/", "./", "../sysdeps", "??")
_RTLD_DL_LINKMAP = 2


class _LinkMap(ctypes.Structure):
    _fields_ = (("base", ctypes.c_uint64), ("name", ctypes.c_char_p))


def with_lines(message: str) -> str:
    return _ADDRESS.sub(lambda found: place_in_source(found[0]) or "an unknown line", message)


def place_in_source(place: str) -> str | None:
    """A place is a line already, or addresses from the innermost call on. The first in the user's code counts."""
    if not _ADDRESS.match(place):
        return None if place in ("", ":0") else place
    lines = (line for module, offset in _ADDRESS.findall(place) for line in _lines_at(module, offset))
    return next((line for line in lines if not line.startswith(_NOT_THE_USERS)), None)


def place_of_address(address: int) -> str | None:
    """The line of the call that returns to this address."""
    symbol, module = (ctypes.c_void_p * 4)(), ctypes.POINTER(_LinkMap)()
    if not ctypes.CDLL(None).dladdr1(ctypes.c_void_p(address), symbol, ctypes.byref(module), _RTLD_DL_LINKMAP):
        return None
    return place_in_source(f"<<{os.fsdecode(module.contents.name)}+{address - 1 - module.contents.base:#x}>>")


@functools.cache
def _lines_at(module: str, offset: str) -> list[str]:
    """With the lines of the calls that were inlined there."""
    if os.path.basename(module).startswith(("libc.so", "libm.so", "libstdc++", "libascend_sim", "linux-vdso")):
        return []
    command = ["addr2line", "-i", "-e", module or os.path.realpath("/proc/self/exe"), offset]
    try:
        answer = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, timeout=_ADDR2LINE_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return []
    return re.findall(r"^.+:[1-9]\d*", os.fsdecode(answer.stdout), re.MULTILINE)
