"""What calls cost on the host. Measured on Atlas A2 servers, and used for every SoC."""

from dataclasses import asdict, dataclass
from typing import Any

#: In GB/s. The host's CPU stages pageable memory. Copies from the device measure 4-6; those to it are assumed alike.
PAGEABLE_GBPS = 5.0
#: The limits of a host's speed.
SLOWEST_HOST, FASTEST_HOST = 0.01, 100


def require_host_speed(speed: Any) -> None:
    if isinstance(speed, bool) or not (isinstance(speed, int | float) and SLOWEST_HOST <= speed <= FASTEST_HOST):
        raise ValueError(f"host_speed must be a number from {SLOWEST_HOST} to {FASTEST_HOST}, not {speed!r}")


@dataclass(frozen=True, slots=True)
class HostCosts:
    plan_ns: int = 30_000  #: phase 1 when it is not cached; measured means of 22-43 us
    cached_plan_ns: int = 2_000  #: assumed
    execute_ns: int = 2_000  #: phase 2; with one launch it measures 5-7 us in a tight loop
    launch_ns: int = 4_500  #: for each kernel; measured 3-6 us
    replay_ns: int = 30_000  #: a whole graph; assumed
    copy_ns: int = 25_000  #: a synchronous copy, before its transfer; small ones measure 22-55 us
    record_ns: int = 13_000  #: measured 12-15 us
    wait_ns: int = 10_000  #: measured 8-12 us
    synchronize_ns: int = 5_000  #: the least seen is 4-7 us
    query_ns: int = 2_000  #: assumed
    malloc_ns: int = 50_000  #: assumed
    free_ns: int = 50_000  #: assumed

    # What PyTorch adds. An operator's first three come to 35 us: host-bound models measure 30-40 for each kernel.
    dispatch_ns: int = 25_000  #: Python, the dispatcher and the outputs' allocation, for each aclnn call
    repeated_plan_ns: int = 6_000  #: phase 1 of a call seen before: a quarter miss the cache even so, at 22 us
    enqueue_ns: int = 4_000  #: measured 3-5 us
    release_ns: int = 6_500  #: torch_npu's part of phase 2, which measures 13 us in all with one launch
    view_ns: int = 4_000  #: assumed; 7-9 us under the profiler
    node_ns: int = 3_000  #: making a node of the autograd graph; assumed
    backward_node_ns: int = 10_000  #: running one, without its operators; assumed, and 26 us under the profiler
    triton_ns: int = 60_000  #: Triton's launcher, which binds the arguments in Python; assumed

    def at_speed(self, speed: float) -> "HostCosts":
        """Those of a host that is `speed` times as fast."""
        return HostCosts(**{name: max(1, round(cost / speed)) for name, cost in asdict(self).items()})
