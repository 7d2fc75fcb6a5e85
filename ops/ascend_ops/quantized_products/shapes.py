"""Which shapes go together in a quantised product."""

from ascend_ops.linalg.operands import Matrix
from ascend_ops.quantized_products.call import QuantizedCall
from ascend_sim.authoring import F4_E2M1, I4, I8, Op, Operand, Shape, broadcast_shape

#: The side of a block that shares a float32 scale, and the depth that shares a power of two.
_BLOCK, _MICRO_BLOCK = 128, 32


def check_shapes(op: Op, call: QuantizedCall) -> Shape:
    """Returns the shape of the product."""
    (m, k, n), x1, x2, out = call.sizes, call.x1.stored, call.x2.stored, call.out
    if x2.dtype == I4:
        op.require(not call.x1.transposed, "x1 is transposed, which an int4 product does not allow")
        op.require(k % 2 == x2.shape[-1] % 2 == 0, f"k is {k} and x2 has rows of {x2.shape[-1]}; int4 needs both even")
        op.check_rank(x2, most=2)
    op.require(k == call.x2.shape[-2], f"x1 sums over {k} values and x2 over {call.x2.shape[-2]}; they must be equal")
    (_check_blocks if call.is_micro_scaled or call.is_block_scaled else _check_vectors)(op, call)
    batch = broadcast_shape(x1.shape[:-2], x2.shape[:-2])
    if batch is None:
        op.refuse(f"x1 is {list(x1.shape)} and x2 is {list(x2.shape)}; all but the last two axes must broadcast")
    if call.bias is not None:
        by_batch = call.bias.ndim == 3 and len(batch) == 1 and x2.dtype != I4
        op.check_shape(call.bias, (*batch, 1, n) if by_batch else (n,))
    if batch or out.shape != (m, 1, n):
        op.check_shape(out, (*batch, m, n))
    op.require(not (x1.is_empty or x2.is_empty), "x1 or x2 is empty; each needs at least one value")
    return (*batch, m, n)


def _check_vectors(op: Op, call: QuantizedCall) -> None:
    m, _, n = call.sizes
    op.require(not (call.group_size and op.has("regbase")), "groupSize must be 0 unless the scales are for blocks")
    for x in call.scale, call.offset:
        if x is not None:
            op.require(x.shape in ((1,), (n,)), f"{x.name} has shape {list(x.shape)}; it must be [1] or [{n}]")
    if call.token_scale is not None and (call.x1.stored.dtype == I8 or call.token_scale.shape != (1,)):
        op.check_shape(call.token_scale, (m,))


def _check_blocks(op: Op, call: QuantizedCall) -> None:
    """A group size of 0 is found from the shapes of the scales, which lie as their matrices do."""
    assert call.token_scale is not None
    (m, k, n), micro = call.sizes, call.is_micro_scaled
    for matrix, scale in (call.x1, call.token_scale), (call.x2, call.scale):
        op.check_rank(scale, least=matrix.stored.ndim + micro, most=matrix.stored.ndim + micro)
        op.require(not scale.is_empty, f"{scale.name} is empty; it needs at least one value")
    (rows, cuts), (_, columns) = _counts(call.x1, call.token_scale, micro), _counts(call.x2, call.scale, micro)
    groups = []
    for group, size, count in zip(call.group_sizes, (m, n, k), (rows, columns, cuts * (1 + micro)), strict=True):
        op.require(group or size % count == 0, f"groupSize has a 0, but {count} scales do not divide {size} values")
        groups.append(group or size // count)
    allowed = [[1, 1, _MICRO_BLOCK]] if micro else [[size, _BLOCK, _BLOCK] for size in (1, _BLOCK)]
    op.require(groups in allowed or not op.has("regbase"), f"the groups along m, n and k are {groups}; use {allowed}")
    rows, columns, cuts = (
        (m, n, -(-k // (2 * _MICRO_BLOCK))) if micro else (-(-m // max(groups[0], 1)), -(-n // _BLOCK), -(-k // _BLOCK))
    )
    for matrix, scale, counts in (call.x1, call.token_scale, (rows, cuts)), (call.x2, call.scale, (cuts, columns)):
        wanted = (*matrix.shape[:-2], *counts[:: -1 if matrix.transposed else 1], *[2] * micro)
        if not (micro and 1 in counts and sorted(scale.shape) == sorted(wanted)):
            op.check_shape(scale, wanted)
    if call.x2.stored.dtype == F4_E2M1:
        even = call.x1.stored.shape[-1] % 2 == call.x2.stored.shape[-1] % 2 == 0
        op.require(even and k > 2, "a float4 product needs rows of even length, and k above 2")
    else:
        op.require(micro or call.bias is None or call.x1.stored.dtype == I8, "float8 blocks take no bias")


def _counts(matrix: Matrix, scale: Operand, micro: bool) -> Shape:
    return scale.shape[: scale.ndim - micro][-2:][:: -1 if matrix.transposed else 1]
