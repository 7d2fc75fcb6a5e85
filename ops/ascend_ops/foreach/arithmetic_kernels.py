"""Foreach kernels of several operands. Their dtypes and arithmetic are in op_host and op_kernel of ops-nn/foreach/*."""

from dataclasses import replace
from typing import Any

import numpy as np

from ascend_ops.foreach.formulas import (
    DIVISION,
    TOLERANCE,
    WITH_INT32,
    WITH_NARROW_INTEGERS,
    Compute,
    Formula,
    computing,
    fewer_on_regbase,
    half,
    through_floats,
)
from ascend_ops.foreach.listwise import CORE_FLOATS, Listwise, as_on_the_host, like_tensors, like_tensors_or_float32
from ascend_sim.authoring import (
    EXACT,
    F16,
    I8,
    I16,
    INTEGERS,
    U8,
    Array,
    Chip,
    DtypeList,
    Fidelity,
    PerArch,
    by_capability,
    elementwise,
    within_ulp,
)

_MULTIPLY_ADD = within_ulp(2, "whether the product is rounded before the sum is unknown", of_magnitudes=True)
_POWER = within_ulp(16, f"{TOLERANCE}; negative powers of integers, and their overflow, are unknown")
_SATURATING = I16, I8, U8


def _power(x: Array, exponent: Array) -> Any:
    if x.dtype not in INTEGERS:
        return np.power(x, exponent)
    # The true value, truncated: numpy refuses negative powers of integers.
    return np.where((exponent >= 0) | (np.abs(x) == 1), np.power(x, np.abs(exponent)), 0)


def _with_half_scalar(compute: Compute) -> Compute:
    """Cores that are not register-based round a float32 scalar to the float16 of the tensors."""

    def rounding(chip: Chip, out: Array, x: Array, scalar: Array) -> None:
        narrows = out.dtype == F16 and not chip.arch.has("regbase")
        compute(chip, out, x, scalar.astype(F16) if narrows else scalar)

    return rounding


def _three_forms(name: str, formula: Formula, work: str, fidelity: Fidelity, **settings: Any) -> list[Listwise]:
    """The second operand is a list of tensors, one scalar, or a list of scalars."""
    lists = Listwise(f"Foreach{name}List", elementwise(formula), work, fidelity, **settings)
    each = _with_half_scalar(lists.compute)
    return [
        lists,
        replace(lists, type=f"Foreach{name}Scalar", scalar_dtypes=like_tensors),
        replace(lists, type=f"Foreach{name}ScalarList", compute=each, scalar_dtypes=as_on_the_host, scalar_each=True),
    ]


def _add(x: Array, y: Array, alpha: Array) -> Any:
    return x + y * alpha


def _sub(x: Array, y: Array, alpha: Array) -> Any:
    return x - y * alpha


def _with_alpha(name: str, formula: Formula, in_half: Formula | None = None) -> Listwise:
    compute = through_floats(formula, computing(formula, in_half=in_half), *_SATURATING)
    dtypes = fewer_on_regbase(*WITH_NARROW_INTEGERS)
    return Listwise(name, compute, "arithmetic", _MULTIPLY_ADD, dtypes=dtypes, scalar_dtypes=like_tensors)


_NAN_UNKNOWN = Fidelity(note="NaN is inferred to win")
_, _ADD_SCALAR, ADD_SCALAR_LIST = _three_forms("Add", np.add, "arithmetic", EXACT, dtypes=WITH_INT32)
_, SUB_SCALAR, SUB_SCALAR_LIST = _three_forms("Sub", np.subtract, "arithmetic", EXACT, dtypes=WITH_INT32)
_MUL_LIST, _MUL_SCALAR, MUL_SCALAR_LIST = _three_forms("Mul", np.multiply, "arithmetic", EXACT, dtypes=WITH_INT32)
DIV_LIST, _DIV_SCALAR, DIV_SCALAR_LIST = _three_forms("Div", np.divide, "division", DIVISION)
POW_LIST, POW_SCALAR, POW_SCALAR_LIST = _three_forms("Pow", _power, "series", _POWER, dtypes=WITH_INT32)
MAXIMUM_LIST, MAXIMUM_SCALAR, MAXIMUM_SCALAR_LIST = _three_forms(
    "Maximum", np.maximum, "arithmetic", _NAN_UNKNOWN, dtypes=WITH_INT32
)
MINIMUM_LIST, MINIMUM_SCALAR, MINIMUM_SCALAR_LIST = _three_forms(
    "Minimum", np.minimum, "arithmetic", _NAN_UNKNOWN, dtypes=WITH_INT32
)

ADD_LIST = _with_alpha("ForeachAddList", _add)
SUB_LIST = _with_alpha("ForeachSubList", _sub, lambda x, y, alpha: x - half(y * alpha))
MUL_LIST = replace(_MUL_LIST, dtypes=WITH_NARROW_INTEGERS)
ADD_SCALAR = replace(
    _ADD_SCALAR,
    compute=through_floats(np.add, _ADD_SCALAR.compute, *_SATURATING),
    dtypes=fewer_on_regbase(*WITH_NARROW_INTEGERS),
    scalar_dtypes=like_tensors_or_float32,
)
MUL_SCALAR = replace(_MUL_SCALAR, scalar_dtypes=like_tensors_or_float32)
_BY_SCALAR: PerArch[Formula] = by_capability("regbase", lambda x, scalar: x * (1 / scalar), otherwise=np.divide)
DIV_SCALAR = replace(_DIV_SCALAR, compute=elementwise(_BY_SCALAR))
POW_SCALAR_AND_TENSOR = replace(
    POW_SCALAR,
    type="ForeachPowScalarAndTensor",
    compute=elementwise(lambda x, base: _power(base, x)),
    scalar_dtypes=as_on_the_host,
    scalar_first=True,
)


def _accumulating(name: str, combine: np.ufunc, work: str, dtypes: DtypeList) -> list[Listwise]:
    """x1 + scalar * combine(x2, x3), with one scalar or with a tensor of them."""
    compute = elementwise(lambda x, y, z, scalar: x + combine(y, z) * scalar)
    one = Listwise(f"Foreach{name}Scalar", compute, work, _MULTIPLY_ADD, dtypes=dtypes, scalar_dtypes=like_tensors)
    return [one, replace(one, type=f"{one.type}List", scalar_dtypes=lambda _, dtype: (dtype,), scalar_each=True)]


ADDCDIV_SCALAR, _ADDCDIV_SCALAR_LIST = _accumulating("Addcdiv", np.divide, "division", CORE_FLOATS)
#: Of the four, only this one does not widen float16.
ADDCDIV_SCALAR_LIST = replace(
    _ADDCDIV_SCALAR_LIST,
    compute=computing(
        lambda x, y, z, scalar: x + y / z * scalar, in_half=lambda x, y, z, scalar: x + half(half(y / z) * scalar)
    ),
)
_ADDCMUL_SCALAR, ADDCMUL_SCALAR_LIST = _accumulating("Addcmul", np.multiply, "arithmetic", WITH_INT32)
ADDCMUL_SCALAR = replace(_ADDCMUL_SCALAR, scalar_dtypes=like_tensors_or_float32)


def _lerp_by_list(start: Array, end: Array, weight: Array) -> Any:
    """It goes from the nearer end."""
    span = end - start
    return np.where(np.abs(weight) < 0.5, start + span * weight, end - span * (1 - weight))


def _lerp_by_scalar(start: Array, end: Array, weight: Array) -> Any:
    span = end - start
    return np.where(np.abs(weight) < 0.5, start + span * weight, end + span * (weight - 1))


LERP_LIST = Listwise("ForeachLerpList", elementwise(_lerp_by_list), "selection", _MULTIPLY_ADD)
LERP_SCALAR = Listwise(
    "ForeachLerpScalar", elementwise(_lerp_by_scalar), "arithmetic", _MULTIPLY_ADD, scalar_dtypes=as_on_the_host
)
