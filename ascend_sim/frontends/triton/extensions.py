"""`triton.language.extra.cann.extension`: what triton-ascend adds to the language."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
import triton.language as tl

from ascend_sim.core.errors import NotModelledError
from ascend_sim.frontends.triton.values import integer, numpy_dtype, plain, poisoned, shape_of

builtin: Callable[[Callable[..., Any]], Any] = tl.core.builtin

_NOT_MODELLED = (
    "copy copy_from_ub_to_l1 custom fixpipe gather_out_to_ub index_put index_select index_select_simd "
    "scatter_ub_to_out sub_vec_id sub_vec_num sync_block_all"
)
_ENUMERATIONS = (
    "CORE FixpipeDMAMode FixpipeDualDstMode FixpipePreQuantMode FixpipePreReluMode MODE PIPE SYNC_IN_VF "
    "ascend_address_space"
)
_block_types: dict[tuple[str, tuple[int, ...]], Any] = {}


def block_of_shape(handle: Any, shape: Sequence[int]) -> Any:
    """With no axes, a scalar."""
    if not shape:
        return tl.tensor(handle, handle.dtype)
    key = handle.dtype.name, tuple(shape)
    if key not in _block_types:
        _block_types[key] = tl.block_type(handle.dtype, list(shape))
    return tl.tensor(handle, _block_types[key])


def not_modelled(name: str) -> Any:
    def refuse(*_: object, **__: object) -> NoReturn:
        raise NotModelledError(f"triton-ascend's {name} is not modelled")

    return builtin(refuse)


def _window(block: Any, offsets: Any, sizes: Any, strides: Any, semantic: Any, *, writes: bool = False) -> Any:
    """The index of a slice in an array of blocks, and which of its elements lie in the block."""
    shape = shape_of(block)
    if not len(shape) == len(offsets) == len(sizes) == len(strides):
        raise ValueError(f"a slice of {block.type} needs {len(shape)} offsets, sizes and strides")
    axes, inside, ranges = [], [], []
    for limit, *given in zip(shape, offsets, sizes, strides, strict=True):
        offset, size, stride = map(integer, given)
        if size < 1 or stride < 0:
            raise ValueError(f"a slice has sizes from 1 and strides from 0, not {size} and {stride}")
        index = offset + stride * np.arange(size)
        if offset < 0 or index[-1] >= limit:
            problem = f"takes elements {offset} to {index[-1]} of an axis of {limit} in a block of shape {shape}"
            semantic.builder.bad_index(problem, writes=writes)
        elif stride:
            ranges.append(slice(offset, offset + stride * size, stride))
        inside.append((index >= 0) & (index < limit))
        axes.append(index.clip(0, limit - 1))
    if len(ranges) == len(shape):
        return (slice(None), *ranges), np.True_
    return (slice(None), *np.ix_(*axes)), functools.reduce(np.logical_and.outer, inside)


@builtin
def extract_slice(ful: Any, offsets: Any, sizes: Any, strides: Any, _semantic: Any) -> Any:
    window, inside = _window(ful, offsets, sizes, strides, _semantic)
    part = _semantic.builder.compute_blocks(lambda values: poisoned(values[window], inside), ful.dtype, ful.handle)
    return block_of_shape(part, list(map(integer, sizes)))


@builtin
def insert_slice(ful: Any, sub: Any, offsets: Any, sizes: Any, strides: Any, _semantic: Any) -> Any:
    window, _ = _window(ful, offsets, sizes, strides, _semantic, writes=True)
    if shape_of(sub) != tuple(map(integer, sizes)) or sub.dtype != ful.dtype:
        raise ValueError(f"{sub.type} does not fit a slice of sizes {list(map(integer, sizes))} in {ful.type}")

    def insert(whole: Any, part: Any) -> Any:
        whole = np.broadcast_to(whole, (max(len(whole), len(part)), *whole.shape[1:])).copy()
        whole[window] = part
        return whole

    return tl.tensor(_semantic.builder.compute_blocks(insert, ful.dtype, ful.handle, sub.handle), ful.type)


@builtin
def get_element(src: Any, indice: Any, _semantic: Any) -> Any:
    ones = [1] * len(indice)
    window, inside = _window(src, indice, ones, ones, _semantic)

    def element(values: Any) -> Any:
        return poisoned(values[window], inside).ravel()

    return tl.tensor(_semantic.builder.compute_blocks(element, src.dtype, src.handle), src.dtype)


@builtin
def flip(ptr: Any, dim: Any = -1, _semantic: Any = None) -> Any:
    axis = range(-len(ptr.shape), 0)[-1 if plain(dim) is None else plain(dim)]
    return tl.tensor(_semantic.builder.compute_blocks(lambda x: np.flip(x, axis), ptr.dtype, ptr.handle), ptr.type)


@builtin
def sort(ptr: Any, dim: Any = -1, descending: Any = False, _semantic: Any = None) -> Any:
    if plain(dim) not in (None, -1, len(ptr.shape) - 1):
        raise ValueError(f"only the last axis can be sorted, not axis {plain(dim)} of {ptr.type}")
    step = -1 if plain(descending) else 1
    return tl.tensor(
        _semantic.builder.compute_blocks(lambda x: np.sort(x)[..., ::step], ptr.dtype, ptr.handle), ptr.type
    )


@builtin
def cast(
    input: Any,
    dtype: Any,
    fp_downcast_rounding: Any = None,
    bitcast: Any = False,
    overflow_mode: Any = None,
    _semantic: Any = None,
) -> Any:
    input, dtype, mode = _semantic.to_tensor(input), plain(dtype).scalar, plain(overflow_mode)
    if mode not in (None, "trunc", "saturate"):
        raise ValueError(f"overflow_mode is 'trunc' or 'saturate', not {mode!r}")
    if mode == "saturate" and dtype.is_int() and not (dtype.is_bool() or input.dtype.is_bool() or plain(bitcast)):
        limits = np.iinfo(numpy_dtype(dtype))

        def saturate(values: Any) -> Any:
            if values.dtype.kind == "f":
                return values.astype(np.float64).clip(limits.min, limits.max)
            own = np.iinfo(values.dtype)
            return values.clip(max(limits.min, own.min), min(limits.max, own.max))

        return block_of_shape(_semantic.builder.compute(saturate, dtype, input.handle), shape_of(input))
    return tl.cast(input, dtype, fp_downcast_rounding, bitcast, _semantic=_semantic)


@builtin
def multibuffer(src: Any, size: Any, _semantic: Any) -> None:
    if plain(size) != 2:
        raise ValueError(f"multibuffer takes only the size 2, not {plain(size)!r}")


@builtin
def _for_the_compiler(*_: object, **__: object) -> None:
    """A hint, or an order between a program's cube and vector parts. Its statements run in order anyway."""


@builtin
def scope(*_: object, **__: object) -> Any:
    return contextlib.nullcontext()


@builtin
def parallel(*_: object, **__: object) -> None:
    """The Evaluator runs it as `range`."""


class _Choices:
    """An enumeration whose members go only to hints, or to what is not modelled."""

    def __getattr__(self, name: str) -> str:
        if name.startswith("_"):
            raise AttributeError(name)
        return name


NAMES: dict[str, Any] = {
    **{
        x.__name__: x
        for x in (extract_slice, insert_slice, get_element, flip, sort, cast, multibuffer, scope, parallel)
    },
    **dict.fromkeys(("compile_hint", "debug_barrier", "sync_block_set", "sync_block_wait"), _for_the_compiler),
    **dict.fromkeys(_ENUMERATIONS.split(), _Choices()),
    **{name: not_modelled(name) for name in _NOT_MODELLED.split()},
}
