"""What `ascend-sim run` asks of the processes under it."""

import functools
import json
import os
import struct
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

#: Names the folder that a run shares with its processes.
RUN_VARIABLE = "ASCEND_SIM_RUN"
_FILE = "job.json"
#: With --simulated-clock, the numbers that the processes share. Our sitecustomize knows the name too.
CLOCK_FILE = "clock"


@dataclass(frozen=True, kw_only=True)
class Job:
    soc: str | None = None
    #: Fields of Options, which replace the program's own.
    options: dict[str, Any] = field(default_factory=dict)
    #: How many cards the host has.
    cards: int = 1
    #: With `--world`, how many ranks the job has, and the one that is played.
    world: int | None = None
    rank: int = 0
    keep_going: bool = False
    strict: bool = False
    traced: bool = False
    #: The sources of the user's own operators.
    load: list[str] = field(default_factory=list)
    simulated_clock: bool = False

    def post(self, folder: Path) -> None:
        (folder / _FILE).write_text(json.dumps(asdict(self)), encoding="utf-8")
        if self.simulated_clock:
            (folder / CLOCK_FILE).write_bytes(struct.pack("3q", 0, 0, time.monotonic_ns()))


@functools.cache
def run_folder() -> Path | None:
    """None outside a run, and once that has ended."""
    name = os.environ.get(RUN_VARIABLE)
    return Path(name) if name and Path(name, _FILE).is_file() else None


@functools.cache
def current_job() -> Job | None:
    folder = run_folder()
    return Job(**json.loads((folder / _FILE).read_bytes())) if folder else None
