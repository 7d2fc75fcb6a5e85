"""Turns the code addresses in a kernel's findings into source lines."""

import functools
import os
import re
import subprocess
from pathlib import Path

_ADDRESS = re.compile(r"<<(.*?)\+(0x[0-9a-f]+|0)>>")
_ADDR2LINE_SECONDS = 10
_NOT_THE_USERS = (str(Path(__file__).parent), "/usr/", "./", "../sysdeps", "??")


def with_lines(message: str) -> str:
    return _ADDRESS.sub(lambda found: place_in_source(found[0]) or "an unknown line", message)


def place_in_source(place: str) -> str | None:
    """A place is a line already, or addresses from the innermost call on. The first in the user's code counts."""
    if not _ADDRESS.match(place):
        return None if place in ("", ":0") else place
    lines = (line for module, offset in _ADDRESS.findall(place) for line in _lines_at(module, offset))
    return next((line for line in lines if not line.startswith(_NOT_THE_USERS)), None)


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
