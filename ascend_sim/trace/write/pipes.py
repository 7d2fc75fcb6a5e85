"""pipe_view.json: Chrome trace events, with a process for each launch and a thread for each core's pipe."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ascend_sim.trace.pipes import PipeTimeline


def write_pipes(path: Path, timelines: Sequence[PipeTimeline], origin_ns: int) -> None:
    events = (json.dumps(event, separators=(",", ":")) for event in _events(timelines, origin_ns))
    path.write_text("[\n" + ",\n".join(events) + "\n]\n", encoding="utf-8", newline="\n")


def _events(timelines: Sequence[PipeTimeline], origin_ns: int) -> Iterator[dict[str, Any]]:
    threads: dict[tuple[int, str], int] = {}
    for pid, (kernel, launch_ns, remark, instructions) in enumerate(timelines, 1):
        yield {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": f"{kernel}: {remark}"}}
        for track, name, location, start_ns, end_ns, nbytes in instructions:
            if (pid, track) not in threads:
                threads[pid, track] = tid = len(timelines) + len(threads) + 1  # Perfetto mixes up equal ids
                yield {"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": track}}
            # Whole nanoseconds, so that neighbours cannot overlap by a rounding error.
            start, end = (launch_ns - origin_ns + round(time) for time in (start_ns, end_ns))
            place = {"pid": pid, "tid": threads[pid, track], "ts": start / 1000, "dur": (end - start) / 1000}
            yield {"ph": "X", "name": name, **place, "args": {"source": location, "bytes": nbytes}}
