"""triton-ascend's `libdevice`. Each function is computed in float64 and rounded once; the chip's own are closed."""

import functools
import math
from collections.abc import Callable
from statistics import NormalDist
from typing import Any

import numpy as np
import triton.language as tl

from ascend_sim.core.dtypes import F32, F64, Array
from ascend_sim.frontends.triton.extensions import NAMES, block_of_shape, builtin, not_modelled
from ascend_sim.frontends.triton.values import shape_of


def _each(function: Callable[[float], float], at_poles: float = math.inf) -> Callable[[Array], Array]:
    def total(x: float) -> float:
        try:
            return function(x)
        except OverflowError:
            return math.inf
        except ValueError:
            return at_poles

    return np.vectorize(total, otypes=[F64])


def _erfinv(x: float) -> float:
    return math.copysign(math.inf, x) if abs(x) == 1 else NormalDist().inv_cdf((x + 1) / 2) / math.sqrt(2)


def _divide_towards_zero(x: Array, y: Array) -> Array:
    nearest = (x / y).astype(F32)
    return np.where(np.abs(nearest) > np.abs(x / y), np.nextafter(nearest, F32.type(0)), nearest)


_AS_IN_NUMPY = "copysign cosh expm1 fmod hypot log10 log1p reciprocal rint sinh tan tanh trunc"
_FORMULAS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _AS_IN_NUMPY.split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("cos", "cosh", "sin", "sinh", "tan", "tan2", "tanh")},
    "cyl_bessel_i0": np.i0,
    "div_rz": _divide_towards_zero,
    "erfinv": _each(_erfinv, math.nan),
    "fast_dividef": np.divide,
    "fast_expf": np.exp,
    "gamma": _each(math.gamma, math.nan),
    "ilogb": lambda x: np.floor(np.log2(np.abs(x))),
    "ldexp": lambda x, exponent: x * np.exp2(exponent),
    "lgamma": _each(math.lgamma),
    "nearbyint": np.rint,
    "pow": np.power,
    "relu": lambda x: np.maximum(x, 0),
    "round": lambda x: np.copysign(np.floor(np.abs(x) + 0.5), x),
}
_TESTS = {"finitef": np.isfinite, "isfinited": np.isfinite, "isinf": np.isinf, "isnan": np.isnan, "signbit": np.signbit}
_OF_THE_LANGUAGE = "abs ceil cos div_rn erf exp exp2 fdiv floor fma log log2 rsqrt sin sqrt sqrt_rn umulhi"


def _elementwise(formula: Callable[..., Any], dtype: Any = None, *, widens: bool = True) -> Any:
    def call(*operands: Any, _semantic: Any) -> Any:
        tensors = [_semantic.to_tensor(x) for x in operands]
        shape = np.broadcast_shapes(*map(shape_of, tensors))
        wide = (lambda *values: formula(*(x.astype(F64) for x in values))) if widens else formula
        return block_of_shape(
            _semantic.builder.compute(wide, dtype or tensors[0].dtype, *(x.handle for x in tensors)), shape
        )

    return builtin(call)


FUNCTIONS: dict[str, Any] = {
    **{name: _elementwise(formula) for name, formula in _FORMULAS.items()},
    **{name: _elementwise(test, tl.int1) for name, test in _TESTS.items()},
    **{name: getattr(tl, name) for name in _OF_THE_LANGUAGE.split()},
    "flip": NAMES["flip"],
    "float_as_int": _elementwise(lambda x: x.view(np.int32), tl.int32, widens=False),
    "nextafter": _elementwise(np.nextafter, widens=False),
}
NAMES.update({name: FUNCTIONS[name] for name in ("atan2", "finitef", "isfinited")})


@functools.cache
def named(name: str) -> Any:
    """What a function of `triton.language.extra.libdevice` stands for."""
    return FUNCTIONS.get(name) or not_modelled(f"libdevice.{name}")
