"""Casts to and from the floats that a kernel sees as bytes."""

from ascend_ops.kernels.cast import CAST
from ascend_ops.quantization.codes import CODED
from ascend_ops.quantization.launching import Formula, launch
from ascend_sim.authoring import EXACT, I4, DType, Op, Operand

_CAST = Formula(CAST.type, lambda x: [x], "cast", EXACT)


def cast_codes(op: Op, x: Operand, dtype: DType, out: Operand) -> bool:
    """False, and no kernel, unless this is such a cast between dense tensors."""
    fits = (CODED - {I4}) & {x.dtype, dtype} and x.dtype != dtype == out.dtype and x.is_contiguous and out.is_contiguous
    if not (fits and CAST.engine(op.soc, x, dtype=dtype)):
        return False
    launch(op, _CAST, [x], [dtype], [out], entry_point="aclnnCast", saturate=False)
    return True
