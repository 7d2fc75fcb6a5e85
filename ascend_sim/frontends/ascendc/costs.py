"""What an instruction costs on its pipe. docs/ascend-c-tutorial.md has the method of the fit, and its error."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ascend_sim.core.dtypes import Array
from ascend_sim.core.soc import SOCS, Soc
from ascend_sim.frontends.ascendc.protocol import PIPES


@dataclass(frozen=True)
class Costs:
    """In cycles, unless the name says otherwise. They are fitted to the A2's vector kernels."""

    start_ns: float = 1140  #: from a task's start to its first instruction
    start_ns_a_block: float = 164  #: more, for each block that runs at once
    issue: float = 9  #: of the scalar unit, for each instruction of any pipe
    scalar_access: float = 11
    vector_start: float = 19  #: after it, a repeat takes one cycle, or several for such as Exp
    copy_start: float = 36
    copy_row: float = 58  #: at least, however short the row is
    copy_latency: float = 412  #: until another pipe has the bytes; the next copy need not wait for it
    copy_bytes_a_cycle: float = 125  #: of one core
    memory_efficiency: float = 0.78  #: the share of the peak bandwidth that copies reach


FITTED = Costs()
_FITTED_ON = ("Ascend910B2", "Ascend910B4")
#: Assumed, from the chip's peak rates. A step of the cube is one product of two fractals.
_CUBE_START, _L1_BYTES_A_CYCLE = 20, 256


class GlobalUse(NamedTuple):
    """A launch's use of global memory. Bytes count once, however often they are moved."""

    read_bytes: int
    written_bytes: int
    cores: int  #: that run at once

    def memory_ns(self, soc: Soc, costs: Costs) -> float:
        """Inputs are taken to be outside the L2 cache. Outputs stay in it while they fill less than half."""
        spilled = max(0, self.written_bytes - soc.l2_bytes // 2)
        return (self.read_bytes + spilled) / (soc.memory_gbps * costs.memory_efficiency)


def trust_in(soc: Soc, *, uses_cube: bool) -> str:
    if uses_cube or soc.family != SOCS[_FITTED_ON[0]].family:
        return "assumed"
    return "fitted" if soc.name in _FITTED_ON else "sibling"


def durations_ns(records: Array, traffic: GlobalUse, soc: Soc, costs: Costs) -> Array:
    """How long each instruction holds its pipe."""
    cycle_ns = 1000 / soc.freq_mhz
    loaded = max(int(records["bytes"][records["pipe"] == PIPES.index("MTE2")].sum()), traffic.read_bytes, 1)
    # The cores share the bandwidth evenly. Loads carry all the time of the memory behind the cache.
    cached_ns = max(cycle_ns / costs.copy_bytes_a_cycle, traffic.cores / soc.l2_gbps)
    load_ns = max(cached_ns, traffic.cores * traffic.memory_ns(soc, costs) / loaded if traffic.read_bytes else 0)
    by_pipe = {  # cycles to start, cycles for each piece, and nanoseconds for each byte
        "S": (0, costs.scalar_access, 0),
        "V": (costs.vector_start, 1, 0),
        "M": (_CUBE_START, 1, 0),
        "MTE1": (_CUBE_START, 0, cycle_ns / _L1_BYTES_A_CYCLE),
        "MTE2": (costs.copy_start, costs.copy_row, load_ns),
        "MTE3": (costs.copy_start, costs.copy_row, cached_ns),
        "FIX": (costs.copy_start, 0, cached_ns),
        "ALL": (0, 0, 0),
    }
    start, each, byte_ns = np.array([by_pipe[pipe] for pipe in PIPES], float)[records["pipe"]].T
    durations: Array = start * cycle_ns + np.maximum(each * records["pieces"] * cycle_ns, records["bytes"] * byte_ns)
    durations[0] = 0  # the launch's start
    return durations


def latencies_ns(soc: Soc, costs: Costs) -> Array:
    """For each pipe, from an instruction's end until other pipes can go on."""
    return np.isin(PIPES, ("MTE2", "MTE3", "FIX")) * costs.copy_latency * 1000 / soc.freq_mhz
