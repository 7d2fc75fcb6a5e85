"""Where triton-ascend's `triton.language` differs from upstream's, and where the interpreter needs help."""

import functools
import inspect
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
import triton.language as tl
from triton._C.libtriton import ir
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.language.semantic import TritonSemantic
from triton.runtime.interpreter import ReduceOps, ScanOps

from ascend_sim.core.dtypes import F16, F32, Array
from ascend_sim.core.rounding import to_hf32
from ascend_sim.frontends.triton import extensions
from ascend_sim.frontends.triton.block_pointers import BlockPointer, advance, make_block_ptr
from ascend_sim.frontends.triton.builder import kernel_line
from ascend_sim.frontends.triton.extensions import block_of_shape, builtin
from ascend_sim.frontends.triton.lanes import shape_of_handle
from ascend_sim.frontends.triton.values import plain, shape_of

#: By whether the cores are register-based.
_HF32_MANTISSA_BITS = {False: 11, True: 10}
#: Upstream takes only float32 and float64 in these.
_ANY_FLOAT = "ceil cos div_rn erf exp exp2 floor log log2 rsqrt sin sqrt sqrt_rn"
_FOLDS: dict[str, np.ufunc] = {
    "_sum_combine": np.add,
    "_prod_combine": np.multiply,
    "_elementwise_max": np.fmax,
    "_elementwise_min": np.fmin,
    "_xor_combine": np.bitwise_xor,
    "_or_combine": np.bitwise_or,
}
_SEARCHES: dict[str, Any] = {
    f"_arg{name}_combine_tie_break_{tie}": pair
    for name, pair in {"max": (np.max, np.argmax), "min": (np.min, np.argmin)}.items()
    for tie in ("left", "fast")
}


class AscendSemantic(TritonSemantic):  # type: ignore[misc]
    def arange(self, start: int, end: int, **_: object) -> Any:
        if not (isinstance(start, int) and isinstance(end, int) and start < end):
            return super().arange(start, end)  # which says what is wrong
        block_type = tl.block_type(tl.int32, [end - start])
        return tl.tensor(self.builder.create_make_range(block_type, start, end), block_type)

    def broadcast_impl_value(self, left: Any, right: Any) -> tuple[Any, Any]:
        """Upstream's builds a type for each step, which takes a third of a kernel's time."""
        shapes = [shape_of_handle(x.handle) if x.type.is_block() else () for x in (left, right)]
        if shapes[0] == shapes[1]:
            return left, right
        shape = np.broadcast_shapes(*shapes)
        left, right = (
            x if own == shape else block_of_shape(self.builder.create_broadcast(x.handle, shape), shape)
            for x, own in zip((left, right), shapes, strict=True)
        )
        return left, right

    def logical_and(self, left: Any, right: Any) -> Any:
        return self.and_(self.cast(left, tl.int1), self.cast(right, tl.int1))

    def logical_or(self, left: Any, right: Any) -> Any:
        return self.or_(self.cast(left, tl.int1), self.cast(right, tl.int1))

    def not_(self, value: Any) -> Any:
        """As in triton-ascend, an integer has its bits inverted."""
        return self.invert(value)

    def atom_red_typechecking_impl(self, pointer: Any, value: Any, mask: Any, op: str) -> tuple[Any, Any, Any]:
        """Narrow dtypes are allowed too."""
        if not pointer.type.scalar.is_ptr():
            raise ValueError(f"atomic_{op} needs a pointer, not {pointer.type}")
        return pointer, self.cast(value, pointer.type.scalar.element_ty), self.to_tensor(True) if mask is None else mask

    def _atomic(self, operation: str, pointer: Any, value: Any, mask: Any, *_: object) -> Any:
        pointer, value, mask = self.atom_red_typechecking_impl(pointer, value, mask, operation.lower())
        old = self.builder.create_atomic_rmw(
            getattr(ir.ATOMIC_OP, operation), pointer.handle, value.handle, mask.handle
        )
        return block_of_shape(old, shape_of(pointer))

    atomic_add = functools.partialmethod(_atomic, "ADD")
    atomic_max = functools.partialmethod(_atomic, "MAX")
    atomic_min = functools.partialmethod(_atomic, "MIN")
    atomic_and = functools.partialmethod(_atomic, "AND")
    atomic_or = functools.partialmethod(_atomic, "OR")
    atomic_xor = functools.partialmethod(_atomic, "XOR")
    atomic_xchg = functools.partialmethod(_atomic, "XCHG")


def _to_ir(dtype: Any, builder: Any, compiled: Callable[[Any, Any], Any] = tl.dtype.to_ir) -> Any:
    """The compiler's integers have no sign, and the interpreter's need one."""
    return dtype if hasattr(builder, "require_dtype") else compiled(dtype, builder)


tl.dtype.to_ir = _to_ir


@builtin
def load(
    pointer: Any,
    mask: Any = None,
    other: Any = None,
    boundary_check: Any = (),
    padding_option: Any = "",
    cache_modifier: str = "",
    eviction_policy: str = "",
    volatile: bool = False,
    care_padding: bool = True,
    _semantic: Any = None,
) -> Any:
    if isinstance(pointer, BlockPointer):
        if plain(mask) is not None or plain(other) is not None:
            raise ValueError("a load through a block pointer takes boundary_check, and no mask or other")
        pointer, mask = pointer.elements(boundary_check, _semantic.builder)
        other = float("nan") if plain(padding_option) == "nan" else None
    return tl.load(pointer, mask, other, _semantic=_semantic)


@builtin
def store(
    pointer: Any,
    value: Any,
    mask: Any = None,
    boundary_check: Any = (),
    cache_modifier: str = "",
    eviction_policy: str = "",
    _semantic: Any = None,
) -> None:
    if isinstance(pointer, BlockPointer):
        if plain(mask) is not None:
            raise ValueError("a store through a block pointer takes boundary_check, and no mask")
        pointer, mask = pointer.elements(boundary_check, _semantic.builder)
    tl.store(pointer, value, mask, _semantic=_semantic)


@builtin
def dot(
    input: Any,
    other: Any,
    acc: Any = None,
    input_precision: Any = None,
    allow_tf32: Any = None,
    max_num_imprecise_acc: Any = None,
    out_dtype: Any = tl.float32,
    _semantic: Any = None,
) -> Any:
    if input.dtype == other.dtype == tl.float32 and (plain(allow_tf32) or plain(input_precision) in ("tf32", "hf32")):
        shorten = functools.partial(
            to_hf32, mantissa_bits=_HF32_MANTISSA_BITS[_semantic.builder.soc.arch.has("regbase")]
        )
        input, other = (tl.tensor(_semantic.builder.unary_op(x.handle, shorten), x.type) for x in (input, other))
    out_dtype = out_dtype if plain(acc) is None else acc.dtype
    return tl.dot(input, other, acc, "ieee", out_dtype=out_dtype, _semantic=_semantic)


def _known(table: dict[str, Any], combine: Any) -> Any:
    return table.get(combine.fn.__name__) if combine.fn.__module__ == "triton.language.standard" else None


def _as_upstream_calls_it(combine: Any, evaluator: Any) -> Any:
    """The interpreter stores each result's bits, so they must keep their operands' dtypes."""

    def call(*operands: Any) -> tuple[Any, ...]:
        results = evaluator.callable(combine)(*operands)
        pairs = zip(results if isinstance(results, tuple) else [results], operands, strict=False)
        return tuple(evaluator.semantic.cast(evaluator.variable(x), like.dtype) for x, like in pairs)

    return SimpleNamespace(fn=call)


def _in_float32(values: Array) -> Array:
    """The order of a sum follows the layout, so that is fixed too."""
    return np.ascontiguousarray(values, F32 if values.dtype == F16 else None)


@builtin
def reduce(
    input: Any, axis: Any, combine_fn: Any, keep_dims: Any = False, _semantic: Any = None, _generator: Any = None
) -> Any:
    first = input if isinstance(input, tl.tensor) else input[0]
    axis, keeps, rank = plain(axis), bool(plain(keep_dims)), len(first.shape)
    axis = axis if axis is None else range(rank)[axis]
    shape = [
        1 if axis in (None, at) else size for at, size in enumerate(shape_of(first)) if keeps or axis not in (None, at)
    ]

    def fold(function: Any, dtype: Any) -> Any:
        def formula(values: Array) -> Any:
            blocks = _in_float32(values.reshape(len(values), -1) if axis is None else values)
            return function(blocks, axis=1 + (axis or 0)).reshape(len(values), *shape)

        return block_of_shape(_semantic.builder.compute_blocks(formula, dtype, first.handle), shape)

    if ufunc := _known(_FOLDS, combine_fn):
        return fold(ufunc.reduce, first.dtype)
    if search := _known(_SEARCHES, combine_fn):
        return fold(search[0], first.dtype), fold(search[1], tl.int32)
    combine = _as_upstream_calls_it(combine_fn, _generator)
    return ReduceOps(axis, combine, keeps).apply(input if input is first else tuple(input))


@builtin
def _reduce_with_indices(input: Any, axis: Any, combine_fn: Any, keep_dims: Any = False, _semantic: Any = None) -> Any:
    """Only Triton's own argmax and argmin call this, and their searches need no block of indices."""
    return reduce(input, axis, combine_fn, keep_dims, _semantic=_semantic)


@builtin
def associative_scan(
    input: Any, axis: Any, combine_fn: Any, reverse: Any = False, _semantic: Any = None, _generator: Any = None
) -> Any:
    first = input if isinstance(input, tl.tensor) else input[0]
    axis, backwards = range(len(first.shape))[plain(axis)], bool(plain(reverse))
    if not (ufunc := _known(_FOLDS, combine_fn)):
        combine = _as_upstream_calls_it(combine_fn, _generator)
        return ScanOps(axis, combine, backwards).apply(input if input is first else tuple(input))

    def formula(values: Array) -> Any:
        flipped = (axis + 1,) * backwards
        return np.flip(ufunc.accumulate(np.flip(_in_float32(values), flipped), axis + 1), flipped)

    return tl.tensor(_semantic.builder.compute_blocks(formula, first.dtype, first.handle), first.type)


@builtin
def static_assert(cond: Any, msg: Any = "", _semantic: Any = None) -> None:
    if not plain(cond):
        raise CompileTimeAssertionFailure(None, None, f"static_assert fails at {kernel_line()}: {plain(msg)}")


@builtin
def _hint(input: Any, values: Any, _semantic: Any) -> Any:
    return input


@builtin
def _print_nothing(*_: object, **__: object) -> None:
    """A card prints once, as it compiles."""


def _for_any_float(function: Any) -> Any:
    unchecked = inspect.unwrap(function)

    def call(*operands: Any, _semantic: Any) -> Any:
        tensors = [_semantic.to_tensor(x) for x in operands]
        if not all(x.dtype.is_floating() for x in tensors):
            raise ValueError(f"tl.{function.__name__} takes floats, not {tensors[0].dtype}")
        return unchecked(*tensors, _semantic=_semantic)

    return builtin(call)


#: By upstream's function, or for one under `@jit` by what that wraps.
REPLACEMENTS: dict[Any, Any] = {
    **{
        getattr(tl, x.__name__): x
        for x in (make_block_ptr, advance, load, store, dot, reduce, associative_scan, static_assert)
    },
    **{getattr(tl, name): _for_any_float(getattr(tl, name)) for name in _ANY_FLOAT.split()},
    **dict.fromkeys((tl.multiple_of, tl.max_contiguous, tl.max_constancy), _hint),
    tl.core._reduce_with_indices: _reduce_with_indices,
    tl.static_print: _print_nothing,
    tl.cast: extensions.cast,
    tl.flip.fn: extensions.flip,
    tl.sort.fn: extensions.sort,
    tl.dot_scaled: extensions.not_modelled("dot_scaled"),
}
