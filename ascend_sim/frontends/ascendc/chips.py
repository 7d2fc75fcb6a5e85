"""What a kernel and its tiling know of a SoC."""

from ascend_sim.core.errors import NotModelledError
from ascend_sim.core.soc import Soc

#: In the order of `Memory` in machine.h.
LOCAL_MEMORIES = ("UB", "L1", "L0_A", "L0_B", "L0_C", "BT")
_CUBE_MEMORY_KIB = {
    "DAV_2201": {"L1": 512, "L0_A": 64, "L0_B": 64, "L0_C": 128, "BT": 1},
    "DAV_3510": {"L1": 512, "L0_A": 64, "L0_B": 64, "L0_C": 256, "BT": 4},
}
ARCH_NAMES = tuple(_CUBE_MEMORY_KIB)


def arch_number(soc: Soc) -> int:
    """The value of `__NPU_ARCH__`."""
    if soc.arch not in _CUBE_MEMORY_KIB:
        raise NotModelledError(f"Ascend C is modelled for {' and '.join(_CUBE_MEMORY_KIB)}, and {soc} is {soc.arch}")
    return int(soc.arch.removeprefix("DAV_"))


def figures_of_soc(soc: Soc) -> dict[str, int]:
    """Its architecture, its cores, and the bytes of each memory."""
    figures = {"arch": arch_number(soc), "cube_cores": soc.cube_cores, "vector_cores": soc.vector_cores}
    figures |= {"UB": soc.ub_bytes, "L2": soc.l2_bytes, "HBM": soc.memory_bytes}
    return figures | {name: kib << 10 for name, kib in _CUBE_MEMORY_KIB[soc.arch].items()}
