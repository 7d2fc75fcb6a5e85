"""How matrices reach the cube: transposed in place, copied, cast, or tiled into FRACTAL_NZ.

It follows matmul_util.cpp in ops-nn/matmul/common.
"""

import math
from itertools import pairwise
from typing import Any, NamedTuple

from ascend_ops.arithmetic.kernels import MUL
from ascend_ops.kernels import cast, contiguous
from ascend_ops.kernels.layout import as_nd, swapped
from ascend_ops.linalg.kernels import LARGEST_INT32, ND, NZ, TRANS_DATA
from ascend_ops.linalg.precision import hf32_bits
from ascend_sim import TensorSpec
from ascend_sim.authoring import F16, DType, Kernel, Op, Operand, broadcast_shape, in_format, row_major_strides

TILE = 16
#: DAV_2201 tiles a stored row as it reads it, if the row is whole tiles or at least a block, and not too long.
_BLOCK, _LONGEST_ROW = 128, 65535
#: From these depths on it splits the sum: among cores that would be idle, or inside each core.
_SHARED_DEPTH, _SINGLE_CORE_DEPTH = 15000, 27392
#: Stream-K: a core's square of the result, in exact float32 and otherwise, and the least depth for which it is used.
_EXACT_SIDE, _SIDE, _LEAST_DEPTH_BYTES = 32, 256, 8192


class Matrix(NamedTuple):
    stored: Operand
    transposed: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        """As it multiplies."""
        return swapped(self.stored).shape if self.transposed else self.stored.shape


class Recipe(NamedTuple):
    kernel: Kernel
    result: DType
    reads: str | None = None  #: the format of both matrices, unless each stays as it is
    writes: str = ND
    out: Operand | None = None  #: unless it is a new tensor


def is_transposed(x: Operand) -> bool:
    """Whether `x` is a dense tensor with its last two axes swapped."""
    *batch, rows, columns = x.shape
    *outer, second, first = row_major_strides((*batch, columns, rows))
    return x.strides == (*outer, first, second) and (rows, columns) != (1, 1)


def load(op: Op, x: Operand, dtype: DType, *, weight: bool = False) -> Matrix:
    """The cube reads a transposed matrix where it lies; any other view is copied. Only a weight may come in tiles."""
    stored = swapped(x) if is_transposed(x) else contiguous(op, x)
    return Matrix(cast(op, stored if weight and x.format == NZ else as_nd(stored), dtype), is_transposed(x))


def reformat(op: Op, x: Operand, format: str) -> Operand:
    if x.format == format:
        return x
    cause = f"the cube cannot read {x.name} {list(x.shape)} in ND" if format == NZ else f"{x.name} is in {NZ}"
    return op.run(TRANS_DATA, x, out=op.temporary(in_format(x, format), x.name), cause=cause)


def run_recipe(
    op: Op, recipe: Recipe, a: Matrix, b: Matrix, mode: int, c: Operand | None = None, **factors: Any
) -> Operand:
    """`a @ b + c` in ND, with the TransData kernels that the recipe needs. `factors` are GemmV3's alpha and beta."""
    if recipe.kernel is MUL:  # with nothing to sum, the vector cores multiply a column by a row
        return op.run(MUL, *(x.stored.reshape(x.shape) for x in (a, b)))
    matrices = [reformat(op, x.stored, recipe.reads or x.stored.format) for x in (a, b)]
    shape = *(broadcast_shape(a.shape[:-2], b.shape[:-2]) or ()), a.shape[-2], b.shape[-1]
    out = recipe.out or op.temporary(in_format(TensorSpec(shape, recipe.result), recipe.writes), "the product")
    how: dict[str, Any] = {"transposed": (a.transposed, b.transposed), "hf32_bits": hf32_bits(op, a.stored.dtype, mode)}
    return reformat(op, op.run(recipe.kernel, *matrices, c, out=out, **how, **factors), ND)


def is_whole_tiles(a: Operand, b: Operand) -> bool:
    """Whether DAV_1001 and DAV_2002 take these in ND. The vendor finds the sides of `b` by the rank of `a`."""
    return a.dtype == F16 and all(size % TILE == 0 for size in a.shape[-2:] + b.shape[a.ndim - 2 : a.ndim])


def tiles_as_it_reads(op: Op, a: Operand, b: Operand) -> bool:
    """Whether DAV_2201 takes two 16-bit matrices in ND."""
    (m, k), n = a.shape, b.shape[1]
    idle_cores = (m // _BLOCK) * (n // _BLOCK) < op.soc.cube_cores // 2
    shares_depth = k >= _SHARED_DEPTH and idle_cores and (is_transposed(a) or not is_transposed(b))
    very_deep = k >= max(_SINGLE_CORE_DEPTH, 2 * m, 2 * n) and (k % _BLOCK == 0 or 2 * k * (m + n) <= LARGEST_INT32)
    rows = (x.shape[0] if is_transposed(x) else x.shape[1] for x in (a, b))
    rows_fit = all(row <= _LONGEST_ROW and (row >= _BLOCK or row % TILE == 0) for row in rows)
    return k == 1 or max(m, n) * k <= _LONGEST_ROW or shares_depth or very_deep or rows_fit


def is_row_slice(x: Operand) -> bool:
    """Whether `x` is cut from its storage in a way that the cube of DAV_3510 can follow."""
    if x.is_contiguous or x.ndim not in (2, 3) or x.strides[-1] != 1 or 1 in x.shape[1:] or min(x.strides) <= 0:
        return False
    if any(outer % inner for outer, inner in pairwise(x.strides)):
        return False
    blocks, rest = divmod(math.prod(x.storage_shape), x.strides[0])
    source = (blocks, *(outer // inner for outer, inner in pairwise(x.strides)))
    offset = x.offset
    for size, stride, room in zip(x.shape, x.strides, source, strict=True):
        start, offset = divmod(offset, stride)
        if rest or not 0 <= start <= room - size:
            return False
    return x.ndim == 2 or (x.shape[0] == blocks and (x.shape[2] != source[2] or TILE % x.shape[1] == 0))


def splits_depth(op: Op, m: int, k: int, n: int, dtype: DType, exact: bool) -> bool:
    """Whether the vendor's newer kernels share the summed axis among cores, which it calls Stream-K."""
    cores, side = op.soc.cube_cores, _EXACT_SIDE if exact else _SIDE
    squares = -(-m // side) * -(-n // side)
    deep = -(-k // _SIDE) * _SIDE * dtype.itemsize >= max(_LEAST_DEPTH_BYTES, _SIDE * cores)
    if deep and squares <= cores // 2:
        return True
    whole = not exact and m % side == n % side == 0 and k * dtype.itemsize >= max(_LEAST_DEPTH_BYTES, _BLOCK * cores)
    return whole and squares >= cores and 0 < squares % cores <= cores // 2
