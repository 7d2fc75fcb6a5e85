"""How tokens are quantised on their way to the experts."""

from typing import NamedTuple

from ascend_ops.quantization.codes import encoded
from ascend_ops.quantization.scaling import OCP, ROUNDED_UP, micro_scaled
from ascend_sim.authoring import F4_E2M1, F8_E4M3, F8_E5M2, F16, I8, Array, DType, rounded, widen

#: quantMode.
UNQUANTIZED, STATIC, DYNAMIC = -1, 0, 1
_LEAST_PEAK = 1e-4


class MicroMode(NamedTuple):
    dtype: DType
    algorithm: int = ROUNDED_UP
    least_peak: float = 0

    def apply(self, rows: Array) -> tuple[Array, Array]:
        values, scales = micro_scaled(widen(rows), self.dtype, -1, self.algorithm, least_peak=self.least_peak)
        return encoded(values, self.dtype), scales


MICRO_MODES = {
    2: MicroMode(F8_E5M2),
    3: MicroMode(F8_E4M3),
    9: MicroMode(F4_E2M1, OCP),
    16: MicroMode(F8_E5M2, least_peak=_LEAST_PEAK),
    17: MicroMode(F8_E4M3, least_peak=_LEAST_PEAK),
}


def by_constants(rows: Array, scale: Array, offset: Array) -> Array:
    """Each step is in float16."""
    rows, scale, offset = (widen(rounded(widen(x), F16)) for x in (rows, scale, offset))
    return encoded(widen(rounded(widen(rounded(rows * scale, F16)) + offset, F16)), I8)
