"""Signs as bits, eight in a byte with the first one lowest."""

import numpy as np

from ascend_ops.declaring import operator
from ascend_ops.kernels import contiguous, view_copy
from ascend_sim.authoring import (
    EXACT,
    F16,
    F32,
    U8,
    Array,
    Chip,
    DType,
    Kernel,
    Op,
    Operand,
    Out,
    TensorSpec,
    dtype_table,
    on_cores,
)

_BITS = 8
_FLOATS = frozenset({F16, F32})


def _pack(chip: Chip, out: Array, x: Array) -> None:
    out[...] = np.packbits(x >= 0, bitorder="little").reshape(out.shape)


def _unpack(chip: Chip, out: Array, x: Array) -> None:
    out[...] = np.where(np.unpackbits(x, bitorder="little"), 1, -1).reshape(out.shape)


_PACK = Kernel(
    "SignBitsPack",
    compute=_pack,
    work="cast",
    fidelity=EXACT,
    hardware=lambda out, x: [("aclnnSignBitsPack", x, out.shape[0], out)],
)
_UNPACK = Kernel(
    "SignBitsUnpack",
    compute=_unpack,
    engine=on_cores(dtype_table(dav_2002=[U8], a2_kernels=[U8]), otherwise=None),
    work="cast",
    fidelity=EXACT,
    hardware=lambda out, x: [("aclnnSignBitsUnpack", x, out.shape[0], out.dtype, out)],
)


def _in_rows(count: int, size: int, dtype: DType) -> TensorSpec:
    return TensorSpec((max(size, 0), count // max(size, 1)), dtype)


def _run(op: Op, kernel: Kernel, x: Operand, count: int, size: int, out: Operand) -> None:
    op.check_rank(x, least=1, most=1)
    op.require(size > 0 and count % size == 0, f"size is {size}; it must divide the {count} results")
    wanted = _in_rows(count, size, out.dtype)
    op.check_shape(out, wanted.shape)
    if count:
        view_copy(op, op.run(kernel, contiguous(op, x), out=op.temporary(wanted, "the signs")), out)


@operator(
    "aclnnSignBitsPack",
    "ops-math/math/sign_bits_pack",
    outputs=lambda infer, x, size: _in_rows(-(-x.size // _BITS), size, U8),
    sample=lambda dtype: (TensorSpec((16,), dtype), 2),
)
def _sign_bits_pack(op: Op, self: Operand, size: int, out: Out) -> None:
    """A bit is set for a value that is not negative. The result has `size` rows. It follows the doc."""
    op.check_dtype(self, dtype_table(dav_2002=_FLOATS, a2_kernels=_FLOATS))
    op.check_dtype(out, {U8})
    _run(op, _PACK, self, -(-self.size // _BITS), size, out)


@operator(
    "aclnnSignBitsUnpack",
    "ops-math/math/sign_bits_unpack",
    outputs=lambda infer, x, size, dtype: _in_rows(x.size * _BITS, size, dtype),
    sample=lambda dtype: (TensorSpec((2,), U8), 2, dtype),
)
def _sign_bits_unpack(op: Op, self: Operand, size: int, dtype: DType, out: Out) -> None:
    """1 for each bit that is set, and -1 for any other, in `size` rows. It follows the doc."""
    op.check_dtype(self, {U8})
    op.check_dtype(dtype, _FLOATS, "dtype")
    op.check_dtype(out, {dtype})
    _run(op, _UNPACK, self, self.size * _BITS, size, out)
