"""Kernels that only move elements. Each copies one view into another of the same shape; the strides do the rest.

Their level-0 sources are in ops-math/conversion, each in the folder of its name.
"""

from collections.abc import Callable, Sequence

from ascend_sim.authoring import (
    BF16,
    BOOL,
    C32,
    C64,
    EXACT,
    F4_E1M2,
    F4_E2M1,
    F8_E4M3,
    F8_E5M2,
    F8_E8M0,
    F16,
    F32,
    F64,
    HIF8,
    I8,
    I32,
    I64,
    INTEGERS,
    U8,
    U32,
    Checks,
    DtypeList,
    Engine,
    EngineRule,
    Kernel,
    Op,
    Operand,
    PublicCall,
    TensorSpec,
    broadcast_shape,
    copy_elements,
    dtype_table,
    on_cores,
)

PLAIN = (F32, F16, BOOL, *INTEGERS)
FLOAT8, FLOAT4 = (HIF8, F8_E5M2, F8_E4M3), (F4_E2M1, F4_E1M2)
SMALL_FLOATS = frozenset({*FLOAT8, F8_E8M0, *FLOAT4})
MAX_RANK = 8
BLOCK_BYTES = 32
#: The dtypes of SliceV2 and TransposeV2.
V2_DTYPES = dtype_table(dav_2201=[F32, F16, BF16])
#: TransposeV2's limits: on each side of a swapped matrix, on a row that moves whole, and on the shorter swapped axis.
_V2_SIDE, _V2_SHORT_ROW_BYTES, _V2_ROW, _V2_SHORT_AXIS = 128, 128, 256, 64
_V2_BATCHES = range(1024, 2049)


def as_nd(x: Operand) -> Operand:
    """For hardware forms. A public format is only a label, but entry points refuse labels that differ."""
    return x if x.format == "ND" else x.view(x.shape, x.strides, format="ND")


def copy_call(out: Operand, x: Operand) -> PublicCall:
    """The public call that copies and broadcasts. It does not know complex32, which therefore goes as its bits."""
    if x.dtype == out.dtype == C32:
        out, x = (tensor.view(tensor.shape, tensor.strides, dtype=I32) for tensor in (out, x))
    return "aclnnInplaceCopy", out, as_nd(x)


def _copy_calls(out: Operand, x: Operand) -> list[PublicCall]:
    """The public copy takes at most 8 dimensions, so more are copied slice by slice."""
    if out.ndim <= MAX_RANK:
        return [copy_call(out, x)]

    def part(whole: Operand, index: int) -> Operand:
        return whole.view(whole.shape[1:], whole.strides[1:], offset=whole.offset + index * whole.strides[0])

    return [call for index in range(out.shape[0]) for call in _copy_calls(part(out, index), part(x, index))]


def _check_broadcast(checks: Checks, out: Operand, x: Operand) -> None:
    """The tiling of DAV_3510. The others' is closed, and taken to be the same."""
    fits = broadcast_shape(x.shape, out.shape) == out.shape
    checks.require(fits, f"{x.name} is {list(x.shape)}; it must broadcast to {list(out.shape)}")


def mover(type: str, work: str, engine: EngineRule, tiling: Callable[..., None] | None = None) -> Kernel:
    return Kernel(
        type,
        engine=engine,
        compute=copy_elements,
        work=work,
        fidelity=EXACT,
        hardware=_copy_calls,
        tiling=tiling,
        copies=[0],
    )


SLICE = mover("Slice", "slice", on_cores(dtype_table(*PLAIN, bf16=[BF16], regbase=SMALL_FLOATS)))
SLICE_V2 = mover("SliceV2", "slice", on_cores())
AS_STRIDED_DTYPES: DtypeList = dtype_table(*PLAIN, C32, C64, bf16=[BF16], regbase=FLOAT8)
STRIDED_SLICE = mover("StridedSlice", "slice", on_cores(AS_STRIDED_DTYPES))
AS_STRIDED = mover("AsStrided", "view", on_cores())
TRANSPOSE = mover("Transpose", "permutation", on_cores({*PLAIN, BF16, *FLOAT8}))
TRANSPOSE_V2 = mover("TransposeV2", "permutation", on_cores())
BROADCAST_TO = mover(
    "BroadcastTo",
    "broadcast",
    on_cores(dtype_table(F32, F16, I8, I32, I64, U8, U32, BOOL, bf16=[BF16], regbase=FLOAT8)),
    _check_broadcast,
)
TENSOR_MOVE = mover("TensorMove", "move", on_cores(dtype_table(*PLAIN, F64, bf16=[BF16], regbase=[*FLOAT8, C32, C64])))
MEMCPY = mover("CopyNpuToNpu", "move", lambda *_: Engine.MEMCPY)


def index_list(length: int) -> TensorSpec:
    """How a profile lists a host array of axes, offsets or sizes."""
    return TensorSpec((length,), I64)


def broadcast_to(op: Op, x: Operand, shape: tuple[int, ...], cause: str | None = None) -> Operand:
    """An explicit BroadcastTo of a contiguous tensor. It costs a kernel even if the shape is already right."""
    out = op.temporary(TensorSpec(shape, x.dtype), x.name)
    return op.run(BROADCAST_TO, x, out=out, cause=cause, listed=([x, index_list(len(shape))], [out]))


def transpose(op: Op, x: Operand, perm: Sequence[int], cause: str | None = None) -> Operand:
    """An explicit Transpose of a contiguous tensor: axis i of the result is axis `perm[i]` of `x`."""
    order = tuple(axis % x.ndim for axis in perm)
    moved = x.permute(order)
    out = op.temporary(TensorSpec(moved.shape, x.dtype, format=x.format), x.name)
    kernel = TRANSPOSE_V2 if x.dtype in V2_DTYPES[op.arch] and _suits_transpose_v2(x, order) else TRANSPOSE
    return op.run(kernel, moved, out=out, cause=cause, listed=([x, index_list(x.ndim)], [out]))


def _suits_transpose_v2(x: Operand, order: tuple[int, ...]) -> bool:
    if 1 in x.shape:
        return False
    shape, width = x.shape, x.dtype.itemsize
    match order:
        case (0, 2, 1):
            return max(shape[1:]) <= _V2_SIDE
        case (1, 0, 2):
            return shape[2] * width < _V2_SHORT_ROW_BYTES or (shape[2] <= _V2_ROW and min(shape[:2]) <= _V2_SHORT_AXIS)
        case (0, 2, 1, 3):
            short = max(shape[3], min(shape[1:3])) <= _V2_SHORT_AXIS
            return short and shape[3] * width % BLOCK_BYTES == 0 and shape[0] in _V2_BATCHES
    return False


def swapped(x: Operand) -> Operand:
    return x.permute([*range(x.ndim - 2), x.ndim - 1, x.ndim - 2])
