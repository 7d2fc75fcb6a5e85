"""From the arguments of a grouped product to its kernels."""

from ascend_ops.grouped.call import SPLIT_K, Extras, GroupedCall, lies_transposed
from ascend_ops.grouped.kernel import GROUPED_MATMUL, INT8_BY_INT4, Grouping
from ascend_ops.grouped.modes import check_mode, is_documented_int8_by_int4
from ascend_ops.grouped.shapes import check_shapes
from ascend_ops.kernels import contiguous, view_copy
from ascend_ops.kernels.layout import BLOCK_BYTES, swapped
from ascend_ops.linalg.kernels import NZ
from ascend_ops.linalg.operands import TILE, load, reformat
from ascend_ops.quantization.codes import FLOAT8
from ascend_ops.quantization.launching import as_bytes
from ascend_ops.quantized_products.scales import as_int4
from ascend_sim import AclError, NotModelledError, TensorSpec
from ascend_sim.authoring import (
    BF16,
    F8_E8M0,
    F16,
    F32,
    I4,
    I8,
    I32,
    I64,
    DType,
    Op,
    Operand,
    PerArch,
    Status,
    dtype_name,
)

#: Whether an architecture has the kernel for every list and mode, only for a stacked float16 weight, or not at all.
_IN_FULL, _IN_PART, _NOT_AT_ALL = range(3)
_SUPPORT = PerArch(dav_1001=_NOT_AT_ALL, dav_2002=_IN_PART, dav_2201=_IN_FULL, dav_3510=_IN_FULL)
#: The outputs that aclnnGroupedMatmulWeightNz takes, by the dtypes of x and of the weight.
_NZ_OUTPUTS = {
    (F16, F16): {F16},
    (BF16, BF16): {BF16},
    (I8, I8): {F16, BF16, I32},
    (I8, I4): {F16, BF16},
    (I4, I4): {F16, BF16},
    **{(x, weight): {F16, BF16, F32} for x in FLOAT8 for weight in FLOAT8},
}
_TILE_COLUMNS = {F16: TILE, BF16: TILE, I8: 2 * TILE, I4: 4 * TILE, **dict.fromkeys(FLOAT8, 2 * TILE)}


def has_one_form(op: Op) -> bool:
    return _SUPPORT[op.arch] == _IN_PART


def plan(op: Op, call: GroupedCall, *, unpacks: bool = True, takes_tiles: bool = False) -> None:
    """With `unpacks`, an int32 holds eight int4 values. With `takes_tiles`, the weight is read as FRACTAL_NZ."""
    seen = call
    if unpacks:
        seen = call._replace(x=[_unpacked(op, x) for x in call.x], weight=[_unpacked(op, x) for x in call.weight])
    dtypes = seen.x[0].dtype, seen.weight[0].dtype
    try:
        if has_one_form(op):
            for x in call.x[0], call.weight[0], *call.extras.bias[:1]:
                op.check_dtype(x, {F16})
        check_mode(op, seen)
    except AclError as refusal:
        if op.has("regbase") and _is_quantized(seen):
            raise NotModelledError(
                f"{op.name} has more quantised modes on this SoC than we follow: {refusal.reason}"
            ) from None
        raise
    check_shapes(op, seen)
    if all(x.is_empty for x in call.x):
        return
    if takes_tiles:
        op.require(
            dtypes in _NZ_OUTPUTS, f"a {dtype_name(dtypes[1])} weight in {NZ} cannot meet a {dtype_name(dtypes[0])} x"
        )
        op.check_dtype(call.y[0], _NZ_OUTPUTS[dtypes])
    _check_tiles(op, seen, takes_tiles)
    _check_kernel(op, seen)
    if dtypes == (I8, I4) and not is_documented_int8_by_int4(seen):
        op.not_modelled("int8 by int4 without one stacked weight, a packed scale and a float32 bias for each column")
        dtypes = I8, I8
    if takes_tiles and call.weight[0].format != NZ:
        op.not_modelled(f"a weight in {call.weight[0].format} whose bytes are read as {NZ}")
    if call.group_type == SPLIT_K and (
        len(call.weight) > 1 or len(call.y) > 1 or call.listed_groups != call.y[0].shape[0]
    ):
        op.not_modelled("groupType 2 with several weights or outputs, or with more groups than the output has")
    if call.activation and call.y[0].dtype in (I8, I32):
        op.not_modelled("an activation with an integer output")
    _run(op, call, dtypes)


def _unpacked(op: Op, x: Operand) -> Operand:
    return swapped(as_int4(op, swapped(x))) if x.dtype == I32 and lies_transposed(x) else as_int4(op, x)


def _is_quantized(call: GroupedCall) -> bool:
    x, weight = call.x[0].dtype, call.weight[0].dtype
    return bool(
        weight.itemsize == 1
        and (
            call.extras.antiquant_scale
            if x in (F16, BF16)
            else x.itemsize == 1 and (call.extras.scale or call.extras.antiquant_scale)
        )
    )


def _check_tiles(op: Op, call: GroupedCall, takes_tiles: bool) -> None:
    for weight in call.weight:
        if has_one_form(op):
            columns = BLOCK_BYTES // weight.dtype.itemsize
            op.require(
                weight.shape[-1] % columns == 0, f"{weight.name} is {weight!r}; N must be a multiple of {columns}"
            )
        elif takes_tiles or weight.format == NZ:
            op.check_dtype(weight, _TILE_COLUMNS.keys())
            rows, row = weight.shape[-2:][:: -1 if call.transposed[1] else 1]
            wanted = _TILE_COLUMNS[weight.dtype]
            op.require(
                rows % TILE == row % wanted == 0, f"{weight.name} is {weight!r}; it must be whole {TILE}x{wanted} tiles"
            )


def _check_kernel(op: Op, call: GroupedCall) -> None:
    """The host code ignores its own check of the float dtypes, so it is the kernel that is missing."""
    op.require(_SUPPORT[op.arch] != _NOT_AT_ALL, "this SoC has no GroupedMatmul kernel", Status.INNER_NULLPTR)
    dtype = call.x[0].dtype
    if dtype == call.weight[0].dtype and dtype in (F32, F16, BF16):
        biases = {dtype, F32} if op.has("regbase") else {F32 if dtype == BF16 else dtype}
        odd = [x for x in (*call.x, *call.weight, *call.y) if x.dtype != dtype]
        for x in odd + [x for x in call.extras.bias if x.dtype not in biases]:
            reason = f"{x.name} is {dtype_name(x.dtype)}; no kernel takes that with a {dtype_name(dtype)} x"
            op.refuse(reason, Status.INNER_NULLPTR)


def _run(op: Op, call: GroupedCall, held: tuple[DType, DType]) -> None:
    xs = [as_bytes(op, load(op, x, x.dtype).stored) for x in call.x]
    weights = [as_bytes(op, load(op, x, x.dtype, weight=True).stored) for x in call.weight]
    extras = Extras(*([x if x.dtype == F8_E8M0 else contiguous(op, x) for x in tensors] for tensors in call.extras))
    listed = [] if call.group_list is None else [contiguous(op, call.group_list)]
    if call.host_ends:
        listed = [op.constant(list(call.host_ends), I64, "groupList")]
    if has_one_form(op):
        weights = [reformat(op, x, NZ) for x in weights]
    results = [op.temporary(TensorSpec(y.shape, y.dtype), y.name) for y in call.y]
    lists = xs, weights, *extras, listed
    settings = call.split_item, call.group_type, call.list_type, call.activation, call.host_ends, held
    form = Grouping((len(results), *map(len, lists)), call.transposed, *settings)
    op.run_many(
        INT8_BY_INT4 if held == (I8, I4) else GROUPED_MATMUL,
        *(x for tensors in lists for x in tensors),
        outputs=results,
        form=form,
    )
    for result, y in zip(results, call.y, strict=True):
        view_copy(op, result, y)
