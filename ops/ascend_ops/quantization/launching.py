"""One kernel from a formula on float32 values. Decoding its inputs and rounding its outputs happen here."""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ascend_ops.kernels import contiguous, view_copy
from ascend_ops.kernels.layout import as_nd, swapped
from ascend_ops.quantization.codes import CODED, FLOAT4, FLOAT8, NIBBLES, RANGES, decoded, encoded
from ascend_sim.authoring import (
    BF16,
    F4_E2M1,
    F8_E8M0,
    F16,
    F32,
    HIF8,
    I4,
    I8,
    I32,
    U8,
    Array,
    Checks,
    Chip,
    DType,
    Engine,
    Fidelity,
    Inference,
    Kernel,
    Op,
    Operand,
    PublicCall,
    Shape,
    TensorSpec,
    WorkRule,
    along,
    dtype_name,
    within_ulp,
)

HALVES, ALL_FLOATS = (F16, BF16), (F32, F16, BF16)
BYTE_FLOATS = (*FLOAT8, HIF8)
INT4_PER_INT32 = 8
#: What a 32-bit word holds, where it packs eight values.
WORDS = {I32: I4, F32: F4_E2M1}
#: The aclDataType of each dtype that an attribute such as dstType can name.
NUMBERS: dict[DType, int] = {F32: 0, F16: 1, I8: 2, I32: 3, U8: 4, BF16: 27, I4: 29, HIF8: 34, F8_E8M0: 37}
NUMBERS |= zip((*FLOAT8, *FLOAT4), (36, 35, 40, 41), strict=True)
_NUMBERED = {number: dtype for dtype, number in NUMBERS.items()}
BY_ROWS = along("norm", -1)
_NEAR_TIES = within_ulp(1, "a chosen tolerance: we follow no order of the float32 steps, so a near tie may differ")


@dataclass(frozen=True)
class Formula:
    type: str  #: the vendor's kernel
    #: From the inputs, with floats as float32, to one array for each output. Those are not yet rounded.
    values: Callable[..., Sequence[Array | None]]
    work: WorkRule = BY_ROWS
    fidelity: Fidelity = _NEAR_TIES
    engine: Engine | None = None  #: by default the vector cores

    def given(self, **parameters: Any) -> "Formula":
        return replace(self, values=functools.partial(self.values, **parameters))


def numbered(infer: Inference, number: int) -> DType:
    infer.require(number in _NUMBERED, f"the dtype number {number} is not one of {sorted(_NUMBERED)}")
    return _NUMBERED.get(number, I8)


def check_number(op: Op, number: int, out: Operand) -> None:
    reason = f"dstType is {number}, but {out.name} is {dtype_name(out.dtype)}, which is {NUMBERS.get(out.dtype)}"
    op.require(NUMBERS.get(out.dtype) == number, reason)


def quantized_spec(shape: Shape, dtype: DType) -> TensorSpec:
    """An int32 result holds int4 values."""
    return TensorSpec((*shape[:-1], shape[-1] // INT4_PER_INT32) if dtype == I32 and shape else shape, dtype)


def target(y: TensorSpec) -> DType:
    return I4 if y.dtype == I32 else y.dtype


def check_quantized_shape(op: Op, shape: Shape, y: Operand) -> None:
    multiple = INT4_PER_INT32 if y.dtype == I32 else 2 if y.dtype in NIBBLES else 1
    reason = f"{y.name} is {dtype_name(y.dtype)}, so the last axis of {list(shape)} must be a multiple of {multiple}"
    op.require(multiple == 1 or (shape and shape[-1] % multiple == 0), reason)
    op.check_shape(y, quantized_spec(shape, y.dtype).shape)


def kernel_limit(condition: object, needs: str) -> dict[str, object]:
    """For `limits`: dtypes that pass the checks, but for which the definition has no kernel."""
    return {f"this SoC's kernel {needs}": condition}


def shape_limits(shape: Shape, *tensors: Operand | None) -> dict[str, object]:
    return {f"{x.name} is {list(x.shape)}; it must be {list(shape)}": x.shape == shape for x in tensors if x}


def usual_mode(op: Op, mode: str | None, y: Operand) -> str:
    """For the kernels that have one rounding for each dtype."""
    wanted = "round" if y.dtype == HIF8 else "rint"
    if (mode, y.dtype) == ("hybrid", HIF8):
        op.not_modelled("the hybrid rounding of hifloat8")
    else:
        op.require(mode in (None, wanted), f"roundMode is {mode!r}; for {dtype_name(y.dtype)} it must be {wanted}")
    return wanted


def _is_among(x: Operand, others: Collection[Operand | None]) -> bool:
    """Two operands are equal if their descriptors are."""
    return any(x is other for other in others)


def as_bytes(op: Op, x: Operand) -> Operand:
    """A tensor of a CODED dtype as the uint8 that a kernel can see. Any other stays as it is."""
    if x.dtype not in NIBBLES:
        return x.view(x.shape, x.strides, dtype=U8) if x.dtype in CODED else x
    if not (x.is_contiguous and x.shape) or x.shape[-1] % 2 or x.offset % 2:
        op.not_modelled(f"4-bit values in {x.name} {x!r}, whose rows are not dense, whole bytes")
        return x
    return x.view((*x.shape[:-1], x.shape[-1] // 2), offset=x.offset // 2, dtype=U8)


def from_bytes(x: Operand, dtype: DType) -> Operand:
    """Undoes `as_bytes`."""
    if dtype in NIBBLES and x.dtype == U8:
        return x.view((*x.shape[:-1], 2 * x.shape[-1]), offset=2 * x.offset, dtype=dtype)
    return x.view(x.shape, x.strides, dtype=dtype) if dtype == HIF8 else x


def as_values(x: TensorSpec, dtype: DType) -> TensorSpec:
    """What a trace shows for a tensor that holds values of this dtype."""
    if x.dtype == dtype:
        return x
    count = x.dtype.itemsize * (2 if dtype in NIBBLES and x.dtype not in NIBBLES else 1)
    return TensorSpec((*x.shape[:-1], *(n * count for n in x.shape[-1:])), dtype)


def _compute(
    formula: Formula,
    written: Mapping[int, DType],
    read: Sequence[Callable[[Array], Array] | None],
    encode: Callable[[Array, DType], Array],
    chip: Chip,
    *arrays: Any,
    **_: object,
) -> None:
    inputs = zip(arrays[len(written) :], read, strict=True)
    results = formula.values(*(decode and decode(x) for x, decode in inputs))
    for out, (position, dtype) in zip(arrays, written.items(), strict=False):
        values = results[position]
        assert values is not None
        if dtype in RANGES:
            values = encode(values.reshape(*out.shape[:-1], -1), dtype).view(out.dtype)
        chip.store(out, values.reshape(out.shape))


def launch(
    op: Op,
    formula: Formula,
    inputs: Sequence[Operand | None],
    attributes: Sequence[Any],
    outs: Sequence[Operand | None],
    *,
    entry_point: str = "",
    int4: Collection[Operand | None] = (),
    unused: Collection[Operand | None] = (),
    mode: str = "rint",
    limits: Mapping[str, object] | None = None,
    turned: Collection[Operand] = (),
    turned_for_card: Collection[Operand] = (),
    saturate: bool = True,
    among_inputs: Mapping[int, Any] | None = None,
) -> None:
    """`inputs`, `attributes` and `outs` are the arguments of the entry point that does this on a card.

    The tensors in `int4` hold 4-bit values if they are WORDS. The outputs in `unused` are not written. `limits` has
    the conditions of the tiling, each under the reason for its refusal. The inputs in `turned` lie transposed.
    The matrices in `turned_for_card` do not, but the entry point needs them so. `among_inputs` has the attributes that
    come before the last input, by their positions.
    """

    def holds(x: Operand) -> DType:
        return WORDS.get(x.dtype, x.dtype) if _is_among(x, int4) else x.dtype

    def stored(x: Operand) -> Operand:
        return swapped(x) if _is_among(x, turned) else x

    def reader(x: Operand) -> Callable[[Array], Array]:
        dtype, is_turned = holds(x), _is_among(x, turned)
        return lambda array: decoded(array, dtype).mT if is_turned else decoded(array, dtype)

    def public(x: Operand, seen: Operand) -> Operand:
        """No public call writes tiles, so on a card the values in the workspace stay row-major."""
        seen = from_bytes(seen.view(seen.shape, format="ND") if seen.is_packed and seen.in_workspace else seen, x.dtype)
        return swapped(seen) if _is_among(x, turned) else seen

    def on_card(*operands: Any, **_: object) -> list[PublicCall]:
        given: list[Any] = [x and public(x, seen) for x, seen in zip(inputs, operands[len(used) :], strict=True)]
        made = {at: from_bytes(seen, out.dtype) for (at, out), seen in zip(used.items(), operands, strict=False)}
        results = [made.get(at, out and TensorSpec(out.shape, out.dtype)) for at, out in enumerate(outs)]
        copies: list[PublicCall] = []
        for at, x in enumerate(inputs):
            if x and _is_among(x, turned_for_card):
                by_columns = TensorSpec(x.shape, x.dtype, strides=(1, x.shape[0]))
                copies.append(("aclnnInplaceCopy", by_columns, given[at]))
                given[at] = by_columns
        for at, attribute in (among_inputs or {}).items():
            given.insert(at, attribute)
        return [*copies, (entry_point or name, *given, *attributes, *results)]

    def tiling(checks: Checks, *_: object) -> None:
        for reason, condition in (limits or {}).items():
            checks.require(condition, reason)

    name = op.name
    used = {at: out for at, out in enumerate(outs) if out is not None and not _is_among(out, unused)}
    lying = [x and stored(x) for x in inputs]
    dense = [x and (x if x.is_packed else as_nd(contiguous(op, as_bytes(op, x)))) for x in lying]
    targets = [as_bytes(op, out) for out in used.values()]
    results = [op.temporary(TensorSpec(x.shape, x.dtype), f"the {formula.type} result") for x in targets]
    written, read = {at: holds(out) for at, out in used.items()}, [None if x is None else reader(x) for x in inputs]
    kernel = Kernel(
        formula.type,
        compute=functools.partial(
            _compute, formula, written, read, functools.partial(encoded, mode=mode, saturate=saturate)
        ),
        engine=lambda soc, *_: formula.engine or soc.vector_engine,
        work=formula.work,
        fidelity=formula.fidelity,
        tiling=tiling,
        hardware=on_card,
        formats={x.format for x in lying if x and x.is_packed},
    )
    listed = [
        [
            as_values(stored(x) if stored(x).is_packed else TensorSpec(stored(x).shape, x.dtype), holds(x))
            for x in side
            if x
        ]
        for side in (inputs, used.values())
    ]
    op.run_many(kernel, *dense, outputs=results, listed=(listed[0], listed[1]))
    for result, out in zip(results, targets, strict=True):
        view_copy(op, result, out)
