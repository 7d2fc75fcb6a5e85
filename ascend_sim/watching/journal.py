"""What one process tells the run. It writes each fact when it learns it, because it may be killed at any moment."""

import contextlib
import json
import os
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

_SUFFIX = ".journal"


@dataclass
class Report:
    #: For people, such as "rank 1 (pid 7)".
    process: str = ""
    rank: int | None = None
    #: Whether this is the process of `run script.py` itself.
    is_script: bool = False
    #: Why the simulator was missing where the process looked for it.
    unwatched: str | None = None
    socs: list[str] = field(default_factory=list)
    #: Those on which it did more than open a device.
    worked_on: list[str] = field(default_factory=list)
    #: Any that are left at the end show that the process was killed.
    open_devices: int = 0
    refusals: list[dict[str, Any]] = field(default_factory=list)
    ai_cpu: list[dict[str, Any]] = field(default_factory=list)
    findings: list[dict[str, Any]] = field(default_factory=list)
    not_checked: list[dict[str, Any]] = field(default_factory=list)
    cpu_fallbacks: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    #: Whether it got past a call that a card would have stopped it at.
    went_on: bool = False
    #: The last refusal, if no launch has followed it.
    stopped_at: str | None = None
    #: What ended it or one of its threads: a `verdict`, a `text`, the host's `time_ns`, and whether it `follows`.
    failure: dict[str, Any] | None = None
    peak_memory_bytes: int = 0
    time_ns: int = 0
    #: The fields of Totals, for its simulated devices.
    totals: dict[str, int] = field(default_factory=dict)
    traces: list[str] = field(default_factory=list)
    unsaved_traces: list[str] = field(default_factory=list)


def pid_of(path: Path) -> int:
    """Whose journal this is, or whose file beside it."""
    return int(path.stem.partition("-")[2])


class Journal:
    """Each line sets a field of the Report, or an item of one."""

    def __init__(self, folder: Path) -> None:
        self.report = Report()
        self.path = folder / f"{time.time_ns()}-{os.getpid()}{_SUFFIX}"
        self._lock = threading.RLock()
        self._positions: dict[tuple[Any, ...], int] = {}

    def set(self, **fields: Any) -> None:
        for name, value in fields.items():
            if getattr(self.report, name) != value:
                setattr(self.report, name, value)
                self._write(name, None, value)

    def add(self, name: str, item: Any) -> None:
        with self._lock:
            items = getattr(self.report, name)
            items.append(item)
            self._write(name, len(items) - 1, item)

    def note(self, text: str) -> None:
        if text not in self.report.notes:
            self.add("notes", text)

    def tally(self, name: str, entry: dict[str, Any], **first_only: Any) -> None:
        """Counts equal entries as one. The file has the count at each power of two, so that a loop stays cheap."""
        with self._lock:
            items = getattr(self.report, name)
            position = self._positions.setdefault((name, *entry.values()), len(items))
            if position == len(items):
                items.append(entry | {"count": 0} | first_only)
            items[position]["count"] += 1
            if items[position]["count"].bit_count() == 1:
                self._write(name, position, items[position])

    def write_counts(self) -> None:
        with self._lock:
            for name in {key[0] for key in self._positions}:
                self._write(name, None, getattr(self.report, name))

    def _write(self, name: str, position: int | None, value: Any) -> None:
        # The folder is gone if this process has outlived its run.
        with contextlib.suppress(FileNotFoundError), self.path.open("ab", buffering=0) as file:
            file.write(json.dumps([name, position, value]).encode() + b"\n")


def read_reports(folder: Path) -> list[Report]:
    """By rank, and then in the order in which the processes began them."""
    reports = [_read(path) for path in sorted(folder.glob(f"*{_SUFFIX}"))]
    return sorted(reports, key=lambda report: -1 if report.rank is None else report.rank)


def has_open_devices(folder: Path, pid: int) -> bool:
    return any(_read(path).open_devices for path in folder.glob(f"*-{pid}{_SUFFIX}"))


def _read(path: Path) -> Report:
    report = Report()
    for line in path.read_bytes().split(b"\n")[:-1]:  # a kill may have cut the last one
        name, position, value = json.loads(line)
        if position is None:
            setattr(report, name, value)
        else:
            getattr(report, name)[position : position + 1] = [value]
    return report
