"""What each piece of a kernel's syntax means. It follows Triton's code generator, with values in place of code."""

import functools
import inspect
import math
import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import triton.language as tl
from triton.runtime.jit import JITFunction

from ascend_sim.frontends.triton import extensions, libdevice
from ascend_sim.frontends.triton.block_pointers import BlockPointer
from ascend_sim.frontends.triton.builder import AscendBuilder
from ascend_sim.frontends.triton.language import REPLACEMENTS, AscendSemantic
from ascend_sim.frontends.triton.rewriting import rewritten
from ascend_sim.frontends.triton.values import integer, integer_scalar, plain, shape_of

#: By the name of the syntax node: the name of Python's special method.
_BINARY = {
    "Add": "add",
    "Sub": "sub",
    "Mult": "mul",
    "Div": "truediv",
    "FloorDiv": "floordiv",
    "Mod": "mod",
    "Pow": "pow",
    "LShift": "lshift",
    "RShift": "rshift",
    "BitAnd": "and",
    "BitOr": "or",
    "BitXor": "xor",
    "MatMult": "matmul",
    "Eq": "eq",
    "NotEq": "ne",
    "Lt": "lt",
    "LtE": "le",
    "Gt": "gt",
    "GtE": "ge",
}
_ON_CONSTANTS: dict[str, Callable[[Any, Any], Any]] = {
    **{node: getattr(operator, f"__{name}__") for node, name in _BINARY.items()},
    "Is": operator.is_,
    "IsNot": operator.is_not,
    "In": lambda x, y: x in y,
    "NotIn": lambda x, y: x not in y,
}
_UNARY = {"USub": "__neg__", "UAdd": "__pos__", "Not": "__not__", "Invert": "__invert__"}
_BLOCK_POINTER_METHODS = "advance", "load", "store"


@functools.cache
def _takes_generator(builtin: Any) -> bool:
    return "_generator" in inspect.signature(builtin).parameters


@dataclass(frozen=True)
class _Range:
    builder: AscendBuilder
    bounds: list[Any]
    dtype: Any

    def __iter__(self) -> Iterator[Any]:
        return (tl.tensor(counter, self.dtype) for counter in self.builder.counters(self.bounds, self.dtype))


class Evaluator:
    def __init__(self, builder: AscendBuilder) -> None:
        self.builder = builder
        self.semantic = AscendSemantic(builder)
        self._resolved: dict[Any, Any] = {
            **dict.fromkeys((range, tl.range, extensions.NAMES["parallel"]), self._range),
            tl.static_range: self._static_range,
            tl.condition: lambda condition, **_: condition,
            min: functools.partial(self._extreme, min, tl.minimum),
            max: functools.partial(self._extreme, max, tl.maximum),
            print: functools.partial(tl.device_print, _semantic=self.semantic),
            **{kind: functools.partial(self._on_constants, kind) for kind in (int, float, bool, isinstance)},
        }

    def callable(self, function: Any) -> Any:
        function = plain(function)
        if isinstance(function, JITFunction):
            function = REPLACEMENTS.get(function.fn, function)
        key = function.fn if isinstance(function, JITFunction) else function
        if not (inspect.isfunction(key) or inspect.isbuiltin(key) or isinstance(key, type)):
            return function
        if key not in self._resolved:
            self._resolved[key] = self._resolve(function)
        return self._resolved[key]

    def _resolve(self, function: Any) -> Any:
        if isinstance(function, JITFunction):
            return rewritten(function.fn)(self)
        if getattr(function, "__module__", None) == "triton.language.extra.libdevice":
            function = libdevice.named(function.__name__)
        function = REPLACEMENTS.get(function, function)
        if not tl.core.is_builtin(function):
            return function
        generator = {"_generator": self} if _takes_generator(function) else {}
        return functools.partial(function, _semantic=self.semantic, **generator)

    def call_JitFunction(self, function: Any, args: Any, kwargs: Any) -> Any:
        """Triton's builtins call this."""
        return self.callable(function)(*args, **kwargs)

    def attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, tl.constexpr):
            return owner.value if name == "value" else self.attribute(owner.value, name)
        if isinstance(owner, tl.tensor):
            if name == "T":
                return self.semantic.permute(owner, (1, 0))
            member = getattr(tl.tensor, name, None)
            if callable(member):  # most methods stand for the function of the same name
                function = tl.cast if name == "to" else getattr(tl, name, member)
                return functools.partial(self.callable(function), owner)
        elif isinstance(owner, BlockPointer) and name in _BLOCK_POINTER_METHODS:
            return functools.partial(self.callable(getattr(tl, name)), owner)
        elif name == "value" and isinstance(owner, int | float | str | tl.dtype):
            return owner
        found = getattr(owner, name)
        if inspect.ismethod(found) and tl.core.is_builtin(found):
            return functools.partial(self.callable(found.__func__), owner)
        return found

    def binary(self, node: str, left: Any, right: Any) -> Any:
        left, right = plain(left), plain(right)
        if node in _BINARY and left is not None and right is not None:
            if isinstance(left, tl.tensor):
                return getattr(left, f"__{_BINARY[node]}__")(right, _semantic=self.semantic)
            if isinstance(right, tl.tensor):
                return getattr(right, f"__r{_BINARY[node]}__")(left, _semantic=self.semantic)
        if node in ("Eq", "NotEq") and (left is None or right is None):
            return (left is right) == (node == "Eq")
        if node == "Add" and isinstance(left, list | tuple | tl.tuple):
            return [*left, *right]
        return _ON_CONSTANTS[node](left, right)

    def unary(self, node: str, operand: Any) -> Any:
        if isinstance(operand, tl.tensor):
            return operand if node == "UAdd" else getattr(operand, _UNARY[node])(_semantic=self.semantic)
        return getattr(operator, _UNARY[node])(plain(operand))

    def logical(self, node: str, *operands: Callable[[], Any]) -> Any:
        """Only a constant cuts it short."""
        tensors, value = [], None
        for operand in operands:
            value = plain(operand())
            if isinstance(value, tl.tensor):
                tensors.append(value)
            elif bool(value) == (node == "Or"):
                return value
        combine = self.semantic.logical_or if node == "Or" else self.semantic.logical_and
        return functools.reduce(combine, tensors) if tensors else value

    def slice(self, *bounds: Any) -> Any:
        return slice(*map(plain, bounds))

    def item(self, owner: Any, index: Any) -> Any:
        if isinstance(owner, tl.tensor):
            return owner.__getitem__(list(index) if isinstance(index, tuple) else index, _semantic=self.semantic)
        owner = plain(owner)
        return (owner.values if isinstance(owner, tl.tuple) else owner)[plain(index)]

    def constant(self, value: Any) -> Any:
        return plain(value)

    def variable(self, value: Any) -> Any:
        value = plain(value)
        return self.semantic.to_tensor(value) if isinstance(value, int | float) else value

    def variables(self, values: Any) -> list[Any]:
        return [self.variable(value) for value in values]

    def truth(self, condition: Any) -> bool:
        if not isinstance(condition, tl.tensor):
            return bool(plain(condition))
        if math.prod(shape_of(condition)) != 1:
            raise ValueError(f"a condition must be a scalar, not {condition.type}; use tl.where for a block")
        return bool(self.semantic.cast(condition, tl.int1).handle.data.item())

    def goes_on(self, condition: Any) -> bool:
        return self.truth(condition) and self.builder.may_go_on()

    def device_assert(self, condition: Any, message: str) -> None:
        tl.device_assert(condition, message, _semantic=self.semantic)

    def free_rounds(self, rounds: Iterable[Any]) -> Iterator[tuple[AbstractContextManager[None], Any]]:
        if not isinstance(rounds, _Range):
            return ((nullcontext(), item) for item in rounds)
        free = self.builder.free_rounds(rounds.bounds, rounds.dtype)
        return ((context, tl.tensor(counter, rounds.dtype)) for context, counter in free)

    def _range(self, arg1: Any, arg2: Any = None, step: Any = None, *_: object, **__: object) -> _Range:
        given = (0, arg1, step) if plain(arg2) is None else (arg1, arg2, step)
        bounds = [self.semantic.to_tensor(1 if plain(x) is None else x) for x in given]
        dtype = functools.reduce(self.semantic.integer_promote_impl, [x.dtype for x in map(integer_scalar, bounds)])
        return _Range(self.builder, [self.builder.create_reshape(x.handle, [1]) for x in bounds], dtype)

    def _static_range(self, arg1: Any, arg2: Any = None, step: Any = None) -> range:
        start, end = (0, arg1) if plain(arg2) is None else (arg1, arg2)
        return range(integer(start), integer(end), 1 if plain(step) is None else integer(step))

    def _extreme(self, of_constants: Any, of_tensors: Any, *values: Any) -> Any:
        if any(isinstance(value, tl.tensor) for value in values):
            return functools.reduce(self.callable(of_tensors), values)
        return of_constants(*map(plain, values))

    def _on_constants(self, function: Any, *values: Any) -> Any:
        return function(*map(plain, values))
