"""Durations of kernels, copies and host calls on one SoC."""

import math
import os
from dataclasses import dataclass, replace

from ascend_sim.core.errors import require_choice
from ascend_sim.core.soc import Engine, Soc
from ascend_sim.timing.calibration import load_calibration, shipped_calibration
from ascend_sim.timing.formulas import FORMULAS, SCALAR, AttentionLoad, Coefficients, CubeLoad, Peaks, SerialLoad, Times
from ascend_sim.timing.host import HostCosts
from ascend_sim.timing.pricing import AI_CPU, DSA, INTEGER_SORT, KIND_NAMES, MATMUL, Case, classify, vector_case
from ascend_sim.timing.work import Work

#: In GB/s: the middle of what a guide to the vendor's bandwidth tool reports over PCIe.
_LINK_RATES = {"h2d": 24.0, "d2h": 27.5}
_COPY_START_NS = 2_000  # assumed
_COPY_EFFICIENCY = 0.8  # assumed to be the share of the HBM peak that a streaming kernel reaches


@dataclass(frozen=True, slots=True)
class Estimate:
    duration_ns: int
    bound: str  #: start-up, memory, vector, cube, AI CPU, DSA or link
    trust: str  #: fitted on this SoC, carried over from a sibling, or assumed
    cores: int  #: of its engine
    memory_share: float  #: of the chip's memory bandwidth, on average, when it runs alone
    bytes_moved: int
    flops: int
    #: What it holds while it runs; a MIX kernel holds both. An AI core with a vector unit inside counts as cube.
    cube_cores: int = 0
    vector_cores: int = 0


class CostModel:
    """`calibration` is a file from `ascend-sim calibrate`, which replaces the shipped coefficients."""

    def __init__(self, soc: Soc, calibration: str | os.PathLike[str] | None = None) -> None:
        self.soc = soc
        self.host = HostCosts()
        self._calibration = shipped_calibration() if calibration is None else load_calibration(calibration)
        if self._calibration.soc not in (None, soc.name):
            raise ValueError(
                f"{calibration} was fitted to {self._calibration.soc}, not {soc}; "
                f"choose that SoC, or leave the calibration out"
            )
        self.host_speed = self._calibration.host_speed or 1.0
        self._peaks = Peaks.of(soc)
        self._resolved: dict[tuple[str, str], tuple[Coefficients, str]] = {}

    def estimate(self, work: Work) -> Estimate:
        if self._calibration.version == 1:
            work = _as_in_version_1(work)
        case = classify(work, self.soc)
        estimate = self._price(case, work)
        if isinstance(case.load, CubeLoad) and work.vector_operations:
            return self._fused(estimate, self._price(vector_case(work), work), work)
        return estimate

    def _price(self, case: Case, work: Work) -> Estimate:
        coefficients, trust = self._resolve(case.kind, case.kernel)
        times = FORMULAS[type(case.load)](case.load, coefficients, self._peaks_for(case.kind), SCALAR)
        cores = max(1, math.ceil(times.cores))
        cube, vector = self._held(case, work.engine, cores)
        return Estimate(
            duration_ns=math.ceil(times.total),
            bound=_bound(case, times),
            trust=trust,
            cores=cube if work.engine is Engine.MIX_AIC else cores,
            memory_share=min(1.0, coefficients.scale * times.memory / times.total),
            bytes_moved=round(case.load.read + case.load.written),
            flops=case.flops,
            cube_cores=cube,
            vector_cores=vector,
        )

    def _peaks_for(self, kind: str) -> Peaks:
        if self._calibration.version == KIND_NAMES[kind] == 1:  # its factors were fitted with L2 always of some use
            return self._peaks._replace(streaming_bytes=math.inf)
        return self._peaks

    def _held(self, case: Case, engine: Engine | None, cores: int) -> tuple[int, int]:
        """The cube and vector cores. A MIX kernel takes whole groups: a cube core and the vector cores beside it."""
        if isinstance(case.load, SerialLoad):
            return 0, 0
        if not self.soc.arch.has("split_cores"):
            return cores, 0
        on_cube = isinstance(case.load, CubeLoad | AttentionLoad)
        group = self.soc.vector_cores / self.soc.cube_cores
        groups = cores if on_cube else math.ceil(cores / group)
        if engine in (Engine.MIX_AIC, Engine.MIX_AIV) or (engine is None and isinstance(case.load, AttentionLoad)):
            return groups, math.ceil(groups * group)
        return (groups, 0) if engine is Engine.AI_CORE or (engine is None and on_cube) else (0, cores)

    def _fused(self, cube: Estimate, vector: Estimate, work: Work) -> Estimate:
        """Both units work at once, and the slower one sets the time. Of such kernels only attention is measured."""
        cube_cores, vector_cores = max(cube.cube_cores, vector.cube_cores), max(cube.vector_cores, vector.vector_cores)
        return replace(
            max(cube, vector, key=lambda each: each.duration_ns),
            trust="assumed",
            cores=vector_cores if work.engine in (Engine.AI_VECTOR_CORE, Engine.MIX_AIV) else cube_cores,
            flops=cube.flops + vector.flops,
            cube_cores=cube_cores,
            vector_cores=vector_cores,
        )

    def copy(self, nbytes: int, direction: str) -> Estimate:
        """The copy engine's time. A synchronous copy costs `host.copy_ns` on top."""
        require_choice("direction", direction, ("h2d", "d2h", "d2d", "set"))
        if nbytes < 0:
            raise ValueError(f"a copy cannot have {nbytes} bytes")
        moved = 2 * nbytes if direction == "d2d" else nbytes
        memory = moved / (_COPY_EFFICIENCY * self.soc.memory_gbps)
        busy, bound = (moved / _LINK_RATES[direction], "link") if direction in _LINK_RATES else (memory, "memory")
        duration = _COPY_START_NS + math.ceil(busy)
        return Estimate(
            duration, bound if busy > _COPY_START_NS else "start-up", "assumed", 1, memory / duration, moved, 0
        )

    def _resolve(self, kind: str, kernel: str) -> tuple[Coefficients, str]:
        if (kind, kernel) not in self._resolved:
            trust = self._calibration.trust(self.soc, kind) if kernel else "assumed"
            self._resolved[kind, kernel] = self._calibration.coefficients(self.soc, kind, kernel), trust
        return self._resolved[kind, kernel]


def _as_in_version_1(work: Work) -> Work:
    """Its factors were fitted to one product that reads every weight, and to filters that change format in one pass."""
    if work.kind == MATMUL:
        return replace(work, groups=0)
    return replace(work, rows=0) if work.kind == "layout" else work


def _bound(case: Case, times: Times) -> str:
    if case.kind in (AI_CPU, INTEGER_SORT):
        return "AI CPU"
    memory = max(times.memory, times.transfer)
    if times.start >= max(memory, times.compute):
        return "start-up"
    if memory >= times.compute or case.family == "copy":  # a copy's cycles go into starting transfers
        return "memory"
    return "cube" if isinstance(case.load, CubeLoad | AttentionLoad) else "DSA" if case.kind == DSA else "vector"
