"""How tokens are quantised on their way to the experts."""

import numpy as np

from ascend_sim.authoring import F16, I8, Array, rounded, widen

#: quantMode.
UNQUANTIZED, STATIC, DYNAMIC = -1, 0, 1
_INT8 = np.iinfo(I8)


def _to_int8(values: Array) -> Array:
    whole: Array = np.clip(np.rint(np.nan_to_num(values)), _INT8.min, _INT8.max)
    return whole.astype(I8)


def by_token(rows: Array) -> tuple[Array, Array]:
    """float32 rows as int8, and the scale of each."""
    scales = np.abs(rows).max(-1, initial=0) / np.float32(_INT8.max)
    return _to_int8(rows / scales[..., None]), scales


def by_constants(rows: Array, scale: Array, offset: Array) -> Array:
    """Each step is in float16."""
    rows, scale, offset = (widen(rounded(widen(x), F16)) for x in (rows, scale, offset))
    return _to_int8(widen(rounded(widen(rounded(rows * scale, F16)) + offset, F16)))
