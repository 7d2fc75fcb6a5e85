"""Which dtypes and optional tensors go together in a grouped product."""

from ascend_ops.grouped.call import NO_ACTIVATION, PAIRS, SPLIT_K, SPLIT_M, GroupedCall, Tensors
from ascend_ops.quantization.codes import FLOAT4, FLOAT8
from ascend_ops.quantization.scaling import paired_shape
from ascend_ops.quantized_products.scales import PACKED
from ascend_sim.authoring import BF16, F8_E8M0, F16, F32, HIF8, I4, I8, I32, DType, Op, dtype_name

#: The scales of an int8 product, by the dtype of its result.
_SCALES = {I8: PACKED, BF16: {BF16}, F16: {F32}}
_INT4_COLUMNS = 8


def check_mode(op: Op, call: GroupedCall) -> None:
    x, weight = call.x[0].dtype, call.weight[0].dtype
    if x == weight and x in (F32, F16, BF16):
        op.require(x != F32 or not call.is_first_version, "x is float32; aclnnGroupedMatmulV4 would take it")
        _check_absent(op, call, "scale", "offset", "per_token_scale", "antiquant_scale", "antiquant_offset")
        _check_no_activation(op, call)
    elif x in (F16, BF16) and weight in (I8, I4):
        _check_quantized_weight(op, call)
    elif x == weight == I8:
        _check_int8(op, call)
    elif x == weight == I4:
        _check_int4(op, call)
    elif (x, weight) == (I8, I4):
        _check_int8_by_int4(op, call)
    elif op.has("regbase") and any({x, weight} <= {*kind} for kind in (FLOAT8, FLOAT4, [HIF8])):
        _check_narrow_floats(op, call)
    else:
        op.refuse(f"x is {dtype_name(x)} and weight is {dtype_name(weight)}; the same float dtype, or int8, would work")


def _check_absent(op: Op, call: GroupedCall, *names: str) -> None:
    for name in names:
        op.require(not getattr(call.extras, name), f"{name} is given; with these dtypes it must be null")


def _check_no_activation(op: Op, call: GroupedCall) -> None:
    op.require(call.activation == NO_ACTIVATION, f"actType is {call.activation}; only an int8 product takes one")


def _check_all(op: Op, tensors: Tensors, *dtypes: DType) -> None:
    for x in tensors:
        op.check_dtype(x, set(dtypes))


def check_columns(op: Op, call: GroupedCall, name: str, *, may_cut_depth: bool = False) -> None:
    """Such a list has one value for each column of each group, and maybe for each stretch of the summed axis."""
    tensors: Tensors = getattr(call.extras, name)
    op.require(len(tensors) == len(call.weight), f"{name} has {len(tensors)} tensors; it needs {len(call.weight)}")
    for x, weight in zip(tensors, call.weight, strict=True):
        op.check_rank(weight, least=2)
        shape = (call.groups,) * call.is_stacked + weight.shape[-1:]
        if may_cut_depth and x.ndim == len(shape) + 1:
            depth, cuts = weight.shape[-2], x.shape[-2]
            op.require(cuts and depth % cuts == 0, f"{x.name} has {cuts} rows for each group; they must divide {depth}")
            shape = (*shape[:-1], cuts, shape[-1])
        op.check_shape(x, shape)


def _check_token_scales(op: Op, call: GroupedCall) -> None:
    if scales := call.extras.per_token_scale:
        _check_all(op, scales, F32)
        op.require(len(scales) == len(call.x) == len(call.y) == 1, "per_token_scale needs one x and one output")
        op.check_shape(scales[0], call.x[0].shape[:1])


def _check_quantized_weight(op: Op, call: GroupedCall) -> None:
    dtype, extras, is_int4 = call.x[0].dtype, call.extras, call.weight[0].dtype == I4
    _check_all(op, [*call.x, *call.y, *extras.antiquant_scale, *extras.antiquant_offset], dtype)
    _check_all(op, call.weight, call.weight[0].dtype)
    _check_all(op, extras.bias, F32 if dtype == BF16 else F16)
    _check_no_activation(op, call)
    op.require(call.group_type != SPLIT_K, "groupType is 2, which a quantised weight does not allow")
    for name in ["antiquant_scale", "antiquant_offset"][: 1 + bool(extras.antiquant_offset or not op.has("regbase"))]:
        check_columns(op, call, name, may_cut_depth=is_int4)
    stretches = {
        weight.shape[-2] // x.shape[-2] if x.ndim > 1 + call.is_stacked else 0
        for tensors in (extras.antiquant_scale, extras.antiquant_offset)
        for x, weight in zip(tensors, call.weight, strict=False)
    }
    op.require(len(stretches) == 1, "the antiquant scales and offsets must cut the summed axis into equal stretches")
    op.require(not (call.transposed[1] and min(stretches) % 2), "a transposed int4 weight needs stretches of even size")
    _check_absent(op, call, "scale", "offset", "per_token_scale")


def _check_int8(op: Op, call: GroupedCall) -> None:
    result, extras = call.y[0].dtype, call.extras
    op.check_dtype(call.y[0], {*_SCALES, I32})
    op.check_same_dtype(*call.y)
    _check_all(op, extras.bias, I32, BF16)
    if result == I32:
        return
    op.require(call.group_type != SPLIT_K, "groupType is 2, which a scaled int8 product does not allow")
    _check_absent(op, call, "offset", "antiquant_scale", "antiquant_offset")
    check_columns(op, call, "scale")
    op.require(result != I8 or not extras.per_token_scale, "per_token_scale needs a float16 or bfloat16 output")
    _check_all(op, extras.scale, *_SCALES[result])
    _check_token_scales(op, call)


def _check_int4(op: Op, call: GroupedCall) -> None:
    op.require(call.list_type != PAIRS, "groupListType is 2; an int4 product takes 0 or 1")
    op.check_dtype(call.y[0], {F16, BF16})
    _check_absent(op, call, "offset", "bias", "antiquant_scale", "antiquant_offset")
    op.require(call.extras.scale, "scale is null, and an int4 product needs it")
    scale, depth = call.extras.scale[0], call.x[0].shape[-1]
    op.check_dtype(scale, PACKED)
    _check_token_scales(op, call)
    op.check_rank(scale, least=2, most=3)
    op.require(scale.shape[-1] % _INT4_COLUMNS == 0, f"{scale.name} is {scale!r}; N must be a multiple of 8")
    if scale.ndim == 3:
        cuts = scale.shape[1]
        op.require(cuts and depth % (2 * cuts) == 0, f"{scale.name} must cut {depth} into stretches of one even size")
    if (scale.shape[0], scale.shape[-1]) != (call.weight[0].shape[0], call.weight[0].shape[-1]):
        op.not_modelled(f"{scale.name} of shape {list(scale.shape)}, which does not fit the weight")
    op.require(_is_single(call), "an int4 product needs groupType 0, and one tensor in each list")


def _is_single(call: GroupedCall) -> bool:
    return len(call.x) == len(call.weight) == len(call.y) == 1 and call.group_type == SPLIT_M


def _check_narrow_floats(op: Op, call: GroupedCall) -> None:
    """Scales for columns or whole weights, with maybe one for each token; or MX scales on both sides."""
    extras, x, weight = call.extras, call.x[0], call.weight[0]
    op.require(_is_single(call) and x.ndim == 2 and weight.ndim == 3, "groupType must be 0, with a stacked weight")
    op.check_dtype(call.y[0], {F16, BF16, F32})
    _check_absent(op, call, "bias", "offset", "antiquant_scale", "antiquant_offset")
    _check_no_activation(op, call)
    op.require(len(extras.scale) == 1, "scale must be one tensor")
    scale, (groups, _, columns) = extras.scale[0], weight.shape
    if scale.dtype == F8_E8M0 and x.dtype != HIF8:
        op.require(len(extras.per_token_scale) == 1, "MX needs per_token_scale")
        op.check_dtype(extras.per_token_scale[0], {F8_E8M0})
        op.check_shape(extras.per_token_scale[0], paired_shape(x.shape, 1))
        op.check_shape(scale, paired_shape(weight.shape, 1))
    else:
        op.require(x.dtype not in FLOAT4, "float4 needs MX scales")
        op.check_dtype(scale, {F32, *PACKED})
        op.require(scale.shape in ((groups, columns), (groups, 1), (groups,)), f"{scale.name} is {list(scale.shape)}")
        _check_token_scales(op, call)


def is_documented_int8_by_int4(call: GroupedCall) -> bool:
    extras, (*groups, _, columns) = call.extras, call.weight[0].shape
    if not (_is_single(call) and len(extras.scale) == len(extras.bias) == 1 and call.y[0].dtype in (F16, BF16)):
        return False
    (scale,), (bias,), rows = extras.scale, extras.bias, call.x[0].shape[0]
    return (
        scale.dtype in PACKED
        and scale.ndim in (2, 3)
        and (scale.shape[0], scale.shape[-1]) == (*groups, columns)
        and bias.dtype == F32
        and all(x.shape == (*groups, 1, columns) for x in extras.offset)
        and all(x.dtype == F32 and x.size == rows for x in extras.per_token_scale)
    )


def _check_int8_by_int4(op: Op, call: GroupedCall) -> None:
    """The vendor checks only the form with an offset for each column."""
    extras, weight = call.extras, call.weight[0]
    if not (extras.offset and weight.ndim == 3 and extras.offset[0].shape == (weight.shape[0], 1, weight.shape[2])):
        return
    groups, _, columns = weight.shape
    op.check_dtype(call.y[0], {F16})
    op.check_dtype(extras.offset[0], {F32})
    _check_absent(op, call, "antiquant_scale", "antiquant_offset")
    for name, dtypes, shape in [
        ("bias", {F32}, (groups, columns)),
        ("scale", PACKED, (groups, 1, columns)),
        ("per_token_scale", {F32}, (*call.x[0].shape[:1], 1)),
    ]:
        op.require(getattr(extras, name), f"{name} is null, and an int4 weight with an offset needs it")
        op.check_dtype(getattr(extras, name)[0], dtypes)
        op.check_shape(getattr(extras, name)[0], shape)
