"""What calls cost on the host. Measured on Atlas A2 servers with the profiler on, and used for every SoC."""

from dataclasses import dataclass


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
