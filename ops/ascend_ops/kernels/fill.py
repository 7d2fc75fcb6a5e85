"""Kernels that write one value everywhere: conversion/fill, math/zero_op and math/ones_like in ops-math."""

from ascend_ops.kernels.layout import FLOAT4, FLOAT8, MAX_RANK, copy_call, index_list
from ascend_sim.authoring import (
    BF16,
    BOOL,
    C64,
    C128,
    COMPLEX,
    EXACT,
    F16,
    F32,
    FLOATS,
    I8,
    I32,
    I64,
    SIGNED,
    U8,
    U16,
    U32,
    U64,
    Array,
    Chip,
    Engine,
    Kernel,
    Op,
    Operand,
    PublicCall,
    Shape,
    Soc,
    TensorSpec,
    dtype_table,
    on_cores,
)


def _fill(_: Chip, out: Array, value: Array, *, shape: Shape) -> None:
    out[...] = value.reshape(())


def _fill_on_hardware(out: Operand, value: Operand, *, shape: Shape) -> list[PublicCall]:
    # A scalar cannot come from the device, and the older FillScalar refuses bfloat16 and the wide unsigned dtypes.
    if value.in_workspace or value.dtype in (BF16, U16, U32, U64):
        return [copy_call(out, value.view(()))]
    return [("aclnnInplaceFillScalar", out, value)]


def _zeros_on_hardware(out: Operand, _: Operand) -> list[PublicCall]:
    signed = {U32: I32, U64: I64}.get(out.dtype)  # the public call refuses these two
    return [("aclnnInplaceZero", out if signed is None else out.view(out.shape, out.strides, dtype=signed))]


_ZEROS_ON_CORES = dtype_table(F32, F16, I8, I32, I64, U8, BOOL, bf16=[BF16], regbase=FLOAT8 + FLOAT4)
_ONES_ON_CORES = dtype_table(F32, F16, I8, I32, U8, a2_kernels=[BF16, BOOL])
_ONES_ON_AI_CPU = FLOATS | SIGNED | {U8, U16, BOOL, C64, C128}


def _zeros_engine(soc: Soc, x: TensorSpec) -> Engine | None:
    if x.dtype in _ZEROS_ON_CORES[soc.arch]:
        return soc.vector_engine
    return Engine.AI_CPU if x.ndim <= MAX_RANK else None


def _ones_engine(soc: Soc, x: TensorSpec) -> Engine | None:
    if x.dtype in _ONES_ON_CORES[soc.arch]:
        return soc.vector_engine
    return Engine.AI_CPU if x.dtype in _ONES_ON_AI_CPU else None


ZEROS_LIKE = Kernel(
    "ZerosLike",
    infer=lambda x: TensorSpec(x.shape, x.dtype, format=x.format),
    engine=_zeros_engine,
    compute=lambda chip, out, x: chip.store(out, 0),
    work="fill",
    fidelity=EXACT,
    hardware=_zeros_on_hardware,
    ignores=[0],
)
ONES_LIKE = Kernel(
    "OnesLike",
    engine=_ones_engine,
    compute=lambda _, out, x: out.fill(1),
    work="fill",
    fidelity=EXACT,
    hardware=lambda out, x: [("aclnnInplaceFillScalar", out, 1) if x.dtype in COMPLEX else ("aclnnInplaceOne", out)],
    ignores=[0],
)
FILL = Kernel(
    "Fill",
    infer=lambda value, shape: TensorSpec(shape, value.dtype),
    engine=on_cores(dtype_table(F32, F16, I8, I32, I64, BOOL, a2_kernels=[BF16, U16, U32, U64])),
    compute=_fill,
    work="fill",
    fidelity=EXACT,
    hardware=_fill_on_hardware,
)


def fill(op: Op, shape: Shape, value: Operand) -> Operand:
    """A tensor full of `value`, which has one element. An empty one costs no kernel."""
    spec = TensorSpec(shape, value.dtype)
    if spec.size == 0:
        return op.temporary(spec)
    return op.run(FILL, value, shape=shape, listed=([index_list(len(shape)), value], [spec]))
