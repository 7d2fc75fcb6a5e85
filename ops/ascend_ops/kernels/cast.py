"""Cast, as ops-math/math/cast/op_api/cast.cpp places it."""

import numpy as np

from ascend_ops.kernels.layout import FLOAT4, FLOAT8, MAX_RANK
from ascend_sim.authoring import (
    BF16,
    BLOCK,
    BOOL,
    C32,
    C64,
    COMPLEX,
    EXACT,
    F16,
    F32,
    F64,
    FLOATS,
    I4,
    I8,
    I16,
    I32,
    I64,
    INTEGERS,
    U1,
    U8,
    U16,
    U32,
    Array,
    Chip,
    DType,
    Engine,
    Kernel,
    Op,
    Operand,
    PublicCall,
    Soc,
    TensorSpec,
    blocks,
    convert,
    dtype_name,
    dtype_table,
    for_each,
    widen,
)

_SMALL = FLOAT8 + FLOAT4
#: Source dtype: the targets that the cores convert it to.
_ON_CORES = {
    F32: dtype_table(F16, I32, BOOL, dav_2002=[I8, I16], a2_kernels=[BF16, I8, I16, I64, U8], regbase=[C64, *_SMALL]),
    F16: dtype_table(F32, I8, I32, U8, BOOL, a2_kernels=[BF16, I16, I64], regbase=[C32, *_SMALL]),
    BF16: dtype_table(a2_kernels=[F32, F16, I8, I32, I64, U8, BOOL], regbase=[I16, C64, *_SMALL]),
    F64: dtype_table(regbase=[F32, BF16, I32, I64]),
    I8: dtype_table(F32, F16, I32, BOOL, a2_kernels=[BF16, I16, I64, U8, U16, U32]),
    I16: dtype_table(dav_2002=[F32], a2_kernels=[F32, F16, I8, I32, I64, U8, U16, U32], regbase=[BF16, BOOL]),
    I32: dtype_table(F32, F16, I8, I64, U8, BOOL, a2_kernels=[BF16, I16, U16, U32], regbase=[I4]),
    I64: dtype_table(F16, I32, U8, BOOL, a2_kernels=[F32, BF16, I8, I16, U16, U32], regbase=[F64]),
    U8: dtype_table(F32, F16, I32, I64, a2_kernels=[BF16, I8, I16, U16, U32], regbase=[BOOL]),
    U16: dtype_table(a2_kernels=[I8, I16, I32, I64, U8, U32], regbase=[F32, F16, BF16, BOOL]),
    U32: dtype_table(a2_kernels=[I8, I16, I32, I64, U8, U16], regbase=[F32, F16, BF16, BOOL]),
    BOOL: dtype_table(F32, F16, I8, I32, I64, U8, bf16=[BF16], regbase=[I16]),
    U1: dtype_table(F16),
    C32: dtype_table(regbase=[F16, C64]),
    C64: dtype_table(regbase=[F32, BF16, C32]),
    **dict.fromkeys(FLOAT8, dtype_table(regbase=[F32, F16, BF16, *FLOAT4])),
    **dict.fromkeys(FLOAT4, dtype_table(regbase=[F32, F16, BF16, *FLOAT8])),
}
_WIDE_INTEGERS = frozenset({I32, I64})
_PIECE = 2 * BLOCK
_ON_AI_CPU = FLOATS | INTEGERS | {BOOL} | (COMPLEX - {C32})


def _engine(soc: Soc, x: TensorSpec, *, dtype: DType) -> Engine | None:
    if x.dtype in _ON_CORES and dtype in _ON_CORES[x.dtype][soc.arch]:
        return soc.vector_engine
    return Engine.AI_CPU if {x.dtype, dtype} <= _ON_AI_CPU else None


def _cast_piece(chip: Chip, out: Array, x: Array, dtype: DType) -> None:
    truncates = dtype in _WIDE_INTEGERS and x.dtype in FLOATS
    if truncates and np.abs(values := widen(x)).max(initial=0) < 2**31:  # nothing to saturate, and no NaN
        chip.store(out, values)
    else:
        chip.store(out, convert(x, dtype))


def _compute(chip: Chip, out: Array, x: Array, *, dtype: DType) -> None:
    if out.size <= _PIECE:
        _cast_piece(chip, out, x, dtype)
    else:
        for_each(lambda block: _cast_piece(chip, out[block], x[block], dtype), blocks(out.shape, _PIECE))


def _on_hardware(out: Operand, x: Operand, *, dtype: DType) -> list[PublicCall]:
    if x.ndim > MAX_RANK:
        out, x = out.reshape(out.size), x.reshape(x.size)
    # Where the cores lack bfloat16, aclnnCast refuses it, but the copy reaches the same kernel.
    pair = {x.dtype, dtype}
    return [("aclnnInplaceCopy", out, x) if BF16 in pair and pair <= _ON_AI_CPU else ("aclnnCast", x, dtype, out)]


CAST = Kernel(
    "Cast",
    infer=lambda x, dtype: TensorSpec(x.shape, dtype, format=x.format),
    engine=_engine,
    compute=_compute,
    work="cast",
    fidelity=EXACT,
    hardware=_on_hardware,
)


def cast(op: Op, x: Operand, dtype: DType, cause: str | None = None) -> Operand:
    """A contiguous tensor in another dtype. It costs no kernel if the dtype is already right."""
    if x.dtype == dtype:
        return x
    result = op.run(CAST, x, dtype=dtype, cause=cause or f"{x.name} is {dtype_name(x.dtype)}")
    result.name = x.name
    return result
