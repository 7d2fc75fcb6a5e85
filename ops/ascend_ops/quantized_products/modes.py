"""Which dtypes go together in a quantised product, after quant_matmul_checker.cpp."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ascend_ops.quantized_products.call import QuantizedCall
from ascend_ops.quantized_products.scales import PACKED
from ascend_sim.authoring import (
    BF16,
    F4_E2M1,
    F8_E4M3,
    F8_E5M2,
    F8_E8M0,
    F16,
    F32,
    HIF8,
    I4,
    I8,
    I32,
    U64,
    DType,
    Op,
    PerArch,
    Status,
    dtype_name,
    dtype_names,
)

_FLOAT8 = [(a, b) for a in (F8_E4M3, F8_E5M2) for b in (F8_E4M3, F8_E5M2)]
_INT8, _INT4, _HIF8 = [(I8, I8)], [(I4, I4)], [(HIF8, HIF8)]
_FLOATS, _RESULTS = (F32, BF16), (F16, BF16, F32)


class _Mode(NamedTuple):
    matrices: Sequence[tuple[DType, DType]]
    token_scale: DType | None
    results: Collection[DType]
    scales: Collection[DType]
    biases: Collection[DType]
    ignores_offset: bool = False  #: otherwise only an int8 result may have one


def _by_column(matrices: Sequence[tuple[DType, DType]]) -> list[_Mode]:
    return [
        _Mode(_INT8, None, [I32], _FLOATS, [I32], ignores_offset=True),
        _Mode(matrices, None, [BF16], _FLOATS, [I32, BF16, F32]),
        _Mode(matrices, None, [I8, F16], PACKED, [I32]),
    ]


_BY_TOKEN = [
    _Mode(_INT8 + _INT4, F32, [BF16], _FLOATS, [I32, BF16, F32], ignores_offset=True),
    _Mode(_INT8 + _INT4, F32, [F16], [F32], [I32, F16, F32], ignores_offset=True),
]
_FLOAT16_BY_TOKEN = _Mode(_INT8, F32, [F16], [F32], [I32])
_ON_DAV_3510 = [
    *(mode._replace(ignores_offset=False) for mode in _by_column(_INT8 + _INT4) + _BY_TOKEN),
    _Mode(_INT8 + _INT4, None, [BF16], PACKED, [I32]),
    _Mode(_FLOAT8 + _HIF8, None, _RESULTS, PACKED, [F32]),
    _Mode(_FLOAT8 + _HIF8, F32, _RESULTS, [F32], [F32]),
    _Mode([*_FLOAT8, (F4_E2M1, F4_E2M1)], F8_E8M0, _RESULTS, [F8_E8M0], [F32]),
]
V5_MODES: PerArch[list[_Mode]] = PerArch(
    dav_1001=[],
    dav_2002=[*_by_column(_INT8), _FLOAT16_BY_TOKEN],
    dav_2201=[*_by_column(_INT8), _Mode(_INT4, None, [F16, BF16], PACKED, [I32], ignores_offset=True), *_BY_TOKEN],
    dav_3510=[*_ON_DAV_3510, *(_Mode([(F8_E4M3, F4_E2M1)], F8_E8M0, [x], [F8_E8M0], [x]) for x in (F16, BF16))],
)
WEIGHT_NZ_MODES: PerArch[list[_Mode]] = PerArch(
    dav_1001=[],
    dav_2002=[_Mode(_INT8, None, [I8, F16], PACKED, [I32]), _FLOAT16_BY_TOKEN],
    dav_2201=[
        *(mode._replace(ignores_offset=False) for mode in _by_column(_INT8) + _BY_TOKEN),
        _Mode(_INT4, None, [F16], PACKED, [I32]),
        _Mode([*_INT8, *_INT4, (I8, I4)], F32, [F16], [U64], [I32, F16, F32]),
        _Mode([(I8, I4)], F32, [BF16], [U64], [I32, BF16, F32]),
    ],
    dav_3510=[
        mode._replace(matrices=[pair for pair in mode.matrices if not {I4, F8_E5M2} & set(pair)])
        for mode in _ON_DAV_3510
    ],
)


def check_dtypes(op: Op, call: QuantizedCall, table: PerArch[list[_Mode]]) -> None:
    """Narrows the modes by one argument at a time, so that a refusal can say what would work."""
    op.require(table[op.arch], "this SoC has no quantised product", Status.RUNTIME_ERROR)
    pair = call.x1.stored.dtype, call.x2.stored.dtype
    modes = [mode for mode in table[op.arch] if pair in mode.matrices]
    op.require(modes, f"x1 is {dtype_name(pair[0])} and x2 is {dtype_name(pair[1])}; int8 for both would work")
    if call.token_scale is not None:
        op.check_dtype(call.token_scale, {mode.token_scale for mode in modes if mode.token_scale is not None})
    token_scale = None if call.token_scale is None else call.token_scale.dtype
    modes = [mode for mode in modes if mode.token_scale == token_scale]
    op.require(modes, "x1Scale is null, and these matrices need it")
    for x, field in (call.out, "results"), (call.scale, "scales"), (call.bias, "biases"):
        if x is not None:
            allowed = {dtype for mode in modes for dtype in getattr(mode, field)}
            context = "these inputs" if x is call.out else f"these inputs and a result in {dtype_name(call.out.dtype)}"
            op.require(
                x.dtype in allowed,
                f"{x.name} is {dtype_name(x.dtype)}; with {context} it must be one of {dtype_names(allowed)}",
            )
            modes = [mode for mode in modes if x.dtype in getattr(mode, field)]
    if call.offset is not None and not modes[0].ignores_offset:
        op.require(call.out.dtype == I8, "x2Offset is given, which only an int8 result allows")
        op.check_dtype(call.offset, {F32})
