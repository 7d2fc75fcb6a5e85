"""The speed of the host on which a PyTorch profile was recorded, from the pace of its launches."""

import contextlib
import re
import statistics
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from ascend_sim.timing.host import FASTEST_HOST, SLOWEST_HOST, HostCosts
from ascend_sim.trace.data import TraceData
from ascend_sim.trace.read.names import operator_from_name
from ascend_sim.trace.records import UNKNOWN

FEWEST_PERIODS = 30
#: A longer pause is other work, such as loading data. A kernel that waits longer shows that the queues are full.
_LONGEST_NS = 1_000_000
#: Kernels that were queued in time follow each other more closely than this.
_BACK_TO_BACK_NS = 3_000
_INFO = "profiler_info*.json"
_TORCH_NPU_FILES = "kernel_details", "trace_view", "ascend_pytorch_profiler"


def launch_periods(trace: TraceData, path: Path) -> list[int]:
    """The times from one operator to the next, where nothing but the host decided them. `path` is the profile's."""
    if not _is_from_torch(trace, path):
        return []
    periods = _between_calls(trace) if len(trace.call_table) else _between_kernels(trace)
    return [period for period in periods if 0 < period < _LONGEST_NS]


def host_speed(periods: Sequence[int]) -> float | None:
    """Against the default host, whose models make about one view for each operator. None with too few periods."""
    if len(periods) < FEWEST_PERIODS:
        return None
    costs = HostCosts()
    usual_ns = costs.dispatch_ns + costs.repeated_plan_ns + costs.enqueue_ns + costs.view_ns
    return min(max(round(usual_ns / statistics.fmean(periods), 3), SLOWEST_HOST), FASTEST_HOST)


def records_stacks(path: Path) -> bool:
    """It makes a host several times slower. torch_npu's settings lie above the folder of its tables."""
    near = path.rglob(_INFO) if path.is_dir() else path.parent.glob(_INFO)
    for info in (*near, *(path if path.is_dir() else path.parent).parent.glob(_INFO)):
        with contextlib.suppress(OSError), info.open("rb") as file:
            if re.search(rb'"with_stack"\s*:\s*true', file.read(1 << 20)):
                return True
    return False


def _is_from_torch(trace: TraceData, path: Path) -> bool:
    """Ours all look like torch_npu's, but only PyTorch's calls have a second thread."""
    if trace.simulated:
        return any(call.thread > 1 for call in trace.call_table.rows())
    files = path.rglob("*") if path.is_dir() else [path]
    return any(file.name.startswith(_TORCH_NPU_FILES) for file in files)


def _between_calls(trace: TraceData) -> Iterator[int]:
    tasks = trace.task_table.rows()
    backlog = {
        task.call for task in tasks if task.launch_ns != UNKNOWN and task.start_ns - task.launch_ns > _LONGEST_NS
    }
    calls = [call for call in trace.call_table.rows() if call.kind in ("operator", "synchronize", "copy", "memory")]
    for first, second in pairwise(calls):
        is_pair = all(call.kind == "operator" and call.name.startswith("aclnn") for call in (first, second))
        if is_pair and second.id not in backlog:
            yield second.start_ns - first.start_ns


def _between_kernels(trace: TraceData) -> Iterator[int]:
    """With no host calls in the profile, an operator that found the device idle shows when it was launched."""
    idle_since_ns, launched_ns = 0, None
    for before, task in pairwise(trace.task_table.rows()):
        idle_since_ns = max(idle_since_ns, before.end_ns)
        operator = operator_from_name(task.name)
        if operator and operator == operator_from_name(before.name) and task.type != before.type:
            continue  # a later kernel of the same call
        is_awaited = task.kind == "kernel" and task.start_ns - idle_since_ns > _BACK_TO_BACK_NS
        if is_awaited and operator and launched_ns is not None:
            yield task.start_ns - launched_ns
        launched_ns = task.start_ns if is_awaited else None
