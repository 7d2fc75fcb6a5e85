"""Triton's interpreter, with true bfloat16 and float8, and with loads and stores in simulated memory."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from types import FrameType
from typing import Any

import numpy as np
import triton.language as tl
from triton._C.libtriton import ir
from triton.runtime.interpreter import InterpreterBuilder, InterpreterOptions, TensorHandle

from ascend_sim.core.dtypes import F32, F64, I64, U64, Array
from ascend_sim.core.errors import AclError, NotModelledError, Status
from ascend_sim.core.soc import Soc
from ascend_sim.frontends.triton.rewriting import USERS_CODE
from ascend_sim.frontends.triton.values import held, held_dtype, numbers, numpy_dtype, poisoned
from ascend_sim.runtime.commands import KernelMemory

#: A pointer has, above this bit, its argument's slot plus 1. So an overrun is found even if it lands in another tensor.
_SLOT_SHIFT = 52
_ADDRESS_BITS = (1 << _SLOT_SHIFT) - 1
#: An address that has run below zero must not borrow from the slot.
_HALF_RANGE = 1 << _SLOT_SHIFT - 1

_ATOMICS: dict[str, Callable[[Array, Array], Array]] = {
    **dict.fromkeys(("ADD", "FADD"), np.add),
    **dict.fromkeys(("MAX", "UMAX"), np.maximum),
    **dict.fromkeys(("MIN", "UMIN"), np.minimum),
    "AND": np.bitwise_and,
    "OR": np.bitwise_or,
    "XOR": np.bitwise_xor,
    "XCHG": lambda old, new: new,
}


def tagged(slot: int, address: int) -> int:
    return address | slot + 1 << _SLOT_SHIFT


def untagged(pointers: Array) -> tuple[int, Array]:
    """The first pointer's slot, and the addresses. One from another slot comes out far from any tensor."""
    tag = int(pointers[0]) + _HALF_RANGE >> _SLOT_SHIFT
    return tag - 1, pointers - (tag << _SLOT_SHIFT)


def kernel_line() -> str:
    """The innermost running line of a kernel that is not Triton's own."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and id(frame.f_code) not in USERS_CODE:
        frame = frame.f_back
    return "outside a kernel" if frame is None else f"{frame.f_code.co_filename}:{frame.f_lineno}"


def handle_of(values: Any, dtype: Any) -> Any:
    return TensorHandle(held(values, dtype), dtype)


def _by_slot(pointers: Array) -> Iterator[tuple[int | None, Array | slice, Array]]:
    """Each argument that the pointers come from, with which they are and their addresses."""
    tags = (pointers.view(I64) + _HALF_RANGE) >> _SLOT_SHIFT
    found = tags[:1] if (tags == tags[:1]).all() else np.unique(tags)
    for tag in found.tolist():
        chosen = slice(None) if len(found) == 1 else tags == tag
        yield tag - 1 if tag else None, chosen, pointers.view(I64)[chosen] - (tag << _SLOT_SHIFT)


class AscendBuilder(InterpreterBuilder):  # type: ignore[misc]
    def __init__(self, soc: Soc, memory: KernelMemory, slots: int, debug: bool) -> None:
        super().__init__()
        self.options = InterpreterOptions(debug=debug, sanitize_overflow=False, default_dot_input_precision="ieee")
        self.soc, self.memory, self._slots = soc, memory, slots
        self._has_all_floats = soc.arch.has("regbase")

    def iterations(self, start: int, end: int, step: int) -> Iterable[int]:
        return range(start, end, step) if step or start < end else ()

    def counters(self, bounds: Sequence[Any], dtype: Any) -> Iterator[Any]:
        """A loop's counter in each round, from its start, end and step."""
        for count in self.iterations(*(int(x.data.item()) for x in bounds)):
            yield handle_of(count, dtype)

    def free_rounds(self, bounds: Sequence[Any], dtype: Any) -> Iterator[tuple[AbstractContextManager[None], Any]]:
        """For a loop that carries no variable from round to round. Each round runs in the context given."""
        return ((nullcontext(), counter) for counter in self.counters(bounds, dtype))

    def may_go_on(self) -> bool:
        """Asked before each round of a `while` loop."""
        return True

    def compute(self, formula: Callable[..., Any], dtype: Any, *operands: Any) -> Any:
        """Element by element."""
        return handle_of(formula(*map(numbers, operands)), dtype)

    def compute_blocks(self, formula: Callable[..., Any], dtype: Any, *operands: Any) -> Any:
        """The formula's arrays have an added first axis, along which the blocks of several programs may lie."""
        return handle_of(formula(*(numbers(x)[None] for x in operands))[0], dtype)

    def rearranged(self, formula: Callable[..., Array], dtype: Any, *operands: Any) -> Any:
        """As `compute_blocks`, for a formula that only moves bits. Its operands have one shape."""
        return TensorHandle(np.atleast_1d(formula(*(x.data[None] for x in operands))[0]), dtype)

    def require_dtype(self, dtype: Any) -> None:
        if not self._has_all_floats and (dtype.is_fp64() or dtype.is_fp8()):
            reason = f"triton-ascend has no {dtype} on this chip, and the kernel uses it at {kernel_line()}"
            raise AclError(Status.PARAM_INVALID, reason, soc=self.soc.name)

    def bad_index(self, problem: str, *, writes: bool = False) -> None:
        """Kernels often read past a block and mask the result, so a read is only a warning."""
        fix = "keep the indices inside the block; a card checks none"
        self.memory.report("bad-index", problem, fix, kernel_line(), at_most_warn=not writes)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("create_"):
            raise NotModelledError(f"Triton's interpreter has no operation {name.removeprefix('create_')}")
        raise AttributeError(name)

    # Arithmetic

    def get_bf16(self, value: float) -> Any:
        return handle_of(F32.type(value), tl.bfloat16)

    def get_all_ones_value(self, dtype: Any) -> Any:
        return TensorHandle(~np.zeros(1, held_dtype(dtype.scalar)), dtype.scalar)

    def binary_op(self, lhs: Any, rhs: Any, op: Any) -> Any:
        if lhs.data.dtype == bool and op in (np.add, np.subtract):  # one bit wraps round
            op = np.bitwise_xor
        result = op(numbers(lhs), numbers(rhs))
        return TensorHandle(result, tl.int1) if result.dtype == bool else handle_of(result, lhs.dtype.scalar)

    def unary_op(self, arg: Any, op: Any) -> Any:
        return self.compute(op, arg.dtype.scalar, arg)

    def create_minnumf(self, lhs: Any, rhs: Any) -> Any:
        return self.binary_op(lhs, rhs, np.fmin)

    def create_maxnumf(self, lhs: Any, rhs: Any) -> Any:
        return self.binary_op(lhs, rhs, np.fmax)

    def create_ashr(self, lhs: Any, rhs: Any) -> Any:
        return self.binary_op(lhs, rhs, np.right_shift)

    def create_clampf(self, arg: Any, low: Any, high: Any, propagate_nan: Any) -> Any:
        ignores_nan = propagate_nan == ir.PROPAGATE_NAN.NONE
        clamp = (lambda x, a, b: np.fmin(np.fmax(x, a), b)) if ignores_nan else np.clip
        return self.compute(clamp, arg.dtype.scalar, arg, low, high)

    def create_fma(self, x: Any, y: Any, z: Any) -> Any:
        return self.compute(lambda a, b, c: a.astype(F64) * b + c, z.dtype.scalar, x, y, z)

    def create_rsqrt(self, arg: Any) -> Any:
        return self.unary_op(arg, lambda x: 1 / np.sqrt(x.astype(F64)))

    def create_erf(self, arg: Any) -> Any:
        return handle_of(super().create_erf(handle_of(numbers(arg), tl.float64)).data, arg.dtype.scalar)

    def create_dot(self, a: Any, b: Any, total: Any, *_: object) -> Any:
        wide = F64 if total.dtype.scalar.is_int() or total.dtype.scalar.is_fp64() else F32  # exact for int8

        def product(x: Array, y: Array, z: Array) -> Any:
            return x.astype(wide, order="C") @ y.astype(wide, order="C") + z

        return self.compute_blocks(product, total.dtype.scalar, a, b, total)

    def create_gather(self, source: Any, indices: Any, axis: int) -> Any:
        size = source.data.shape[axis]
        inside = (indices.data >= 0) & (indices.data < size)
        if not inside.all():
            self.bad_index(f"gathers with indices from {indices.data.min()} to {indices.data.max()}, out of {size}")
        taken = np.take_along_axis(source.data, indices.data.clip(0, size - 1), axis)
        return TensorHandle(poisoned(taken, inside), source.dtype.scalar)

    def create_assert(self, condition: Any, message: str) -> None:
        if not condition.data.all():
            reason = f"device_assert fails in program {self.grid_idx} at {kernel_line()}: {message}"
            raise AclError(Status.RT_AICORE_EXCEPTION, reason, soc=self.soc.name)

    def create_splat(self, block_type: Any, arg: Any) -> Any:
        self.require_dtype(arg.dtype.scalar)
        return TensorHandle(np.full(block_type.shape, arg.data.reshape(())), arg.dtype.scalar)

    def create_extern_elementwise(self, library: str, path: str, symbol: str, *_: object) -> Any:
        raise NotModelledError(f"the external function {symbol} is not modelled")

    def create_inline_asm(self, *_: object) -> Any:
        raise NotModelledError("inline assembly is not modelled")

    def create_assume(self, condition: Any) -> None:
        """A hint, which a card does not check."""

    def create_barrier(self, *_: object) -> None:
        """A program's statements run in order anyway."""

    # Shapes

    def create_reshape(self, arg: Any, shape: Sequence[int], *_: object) -> Any:
        return self.rearranged(lambda x: x.reshape(-1, *shape), arg.dtype.scalar, arg)

    def create_expand_dims(self, arg: Any, axis: int) -> Any:
        return self.rearranged(lambda x: x[(slice(None),) * (axis + 1) + (None,)], arg.dtype.scalar, arg)

    def create_trans(self, arg: Any, order: Sequence[int]) -> Any:
        return self.rearranged(lambda x: x.transpose(0, *(axis + 1 for axis in order)), arg.dtype.scalar, arg)

    def create_join(self, lhs: Any, rhs: Any) -> Any:
        return self.rearranged(lambda *pair: np.stack(pair, axis=-1), lhs.dtype.scalar, lhs, rhs)

    def create_split(self, pairs: Any) -> tuple[Any, Any]:
        dtype = pairs.dtype.scalar
        return self.rearranged(lambda x: x[..., 0], dtype, pairs), self.rearranged(lambda x: x[..., 1], dtype, pairs)

    # Casts

    def cast_impl(self, source: Any, dtype: Any) -> Any:
        self.require_dtype(dtype.scalar)
        return handle_of(numbers(source), dtype.scalar)

    def create_fp_to_fp(self, source: Any, dtype: Any, rounding: Any) -> Any:
        result = self.cast_impl(source, dtype)
        if rounding == ir.ROUNDING_MODE.RTZ:
            bits = result.data.view(f"u{result.data.itemsize}")
            bits -= np.abs(numbers(result)) > np.abs(numbers(source))
        return result

    def create_ptr_to_int(self, pointers: Any, dtype: Any) -> Any:
        return handle_of(pointers.data & U64.type(_ADDRESS_BITS), dtype.scalar)

    # Memory

    def create_masked_load(self, pointers: Any, mask: Any, other: Any, *_: object, **__: object) -> Any:
        dtype, shape = pointers.get_element_ty(), pointers.data.shape
        result = np.zeros(shape, held_dtype(dtype)) if other is None else np.broadcast_to(other.data, shape).copy()
        active = self._active(pointers, mask)
        result[active] = self._load(pointers.data[active], dtype)
        return TensorHandle(result, dtype)

    def create_masked_store(self, pointers: Any, value: Any, mask: Any, *_: object) -> None:
        active = self._active(pointers, mask)
        self._store(pointers.data[active], np.broadcast_to(value.data, active.shape)[active])

    def create_atomic_rmw(self, operation: Any, pointers: Any, value: Any, mask: Any, *_: object) -> Any:
        return self._update(pointers, self._active(pointers, mask), _ATOMICS[operation.name], value)

    def create_atomic_cas(self, pointers: Any, expected: Any, value: Any, *_: object) -> Any:
        def exchange(old: Array, wanted: Array, new: Array) -> Array:
            return np.where(old == wanted, new, old)

        active = self._active(pointers, True)
        return self._update(pointers, active, exchange, expected, value)

    def _update(self, pointers: Any, active: Array, formula: Callable[..., Array], *operands: Any) -> Any:
        """Returns the old values. Elements with one address take turns."""
        dtype, flat = pointers.get_element_ty(), pointers.data.ravel()
        given = [np.broadcast_to(numbers(x), active.shape).ravel() for x in operands]
        old, left = np.zeros(flat.shape, held_dtype(dtype)), np.flatnonzero(active)
        while len(left):
            firsts = np.unique(flat[left], return_index=True)[1]
            turn, left = left[firsts], np.delete(left, firsts)
            old[turn] = self._load(flat[turn], dtype)
            new = formula(numbers(TensorHandle(old[turn], dtype)), *(x[turn] for x in given))
            self._store(flat[turn], held(new, dtype))
        return TensorHandle(old.reshape(active.shape), dtype)

    def _active(self, pointers: Any, mask: Any) -> Array:
        self.require_dtype(pointers.get_element_ty())
        flags = mask.data if isinstance(mask, TensorHandle) else np.asarray(mask)
        return np.broadcast_to(flags.astype(bool, copy=False), pointers.data.shape)

    def _groups(self, pointers: Array) -> Iterator[tuple[int | None, Array | slice, Array]]:
        for slot, chosen, addresses in _by_slot(pointers):
            is_known = slot is None or 0 <= slot < self._slots
            yield (slot, chosen, addresses) if is_known else (None, chosen, pointers.view(I64)[chosen])

    def _load(self, pointers: Array, dtype: Any) -> Array:
        values = np.empty(len(pointers), held_dtype(dtype))
        for slot, chosen, addresses in self._groups(pointers):
            values[chosen] = self.memory.load(slot, addresses, numpy_dtype(dtype), kernel_line()).view(values.dtype)
        return values

    def _store(self, pointers: Array, values: Array) -> None:
        for slot, chosen, addresses in self._groups(pointers):
            self.memory.store(slot, addresses, values[chosen], kernel_line())
