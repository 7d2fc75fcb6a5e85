"""A program asks its workers to end, and kills those that take too long. Ours take longer than a card's."""

import functools
import os
import signal
import time
from pathlib import Path

from ascend_sim.watching.journal import has_open_devices

#: Seconds that a process gets for computing its queued work and saving its trace.
_PATIENCE_S = 60


def put_off_kills(folder: Path) -> None:
    """Once this process has sent a SIGTERM, each SIGKILL of its own waits until the target has closed its devices."""
    kill, has_asked = os.kill, False

    @functools.wraps(kill)
    def patient_kill(pid: int, number: int, /) -> None:
        nonlocal has_asked
        has_asked |= number == signal.SIGTERM
        if number == signal.SIGKILL and has_asked and pid != os.getpid():
            deadline = time.monotonic() + _PATIENCE_S
            while has_open_devices(folder, pid) and _is_running(pid) and time.monotonic() < deadline:
                time.sleep(0.1)
        kill(pid, number)

    os.kill = patient_kill


def _is_running(pid: int) -> bool:
    import psutil  # most processes never kill one

    try:
        return bool(psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False
