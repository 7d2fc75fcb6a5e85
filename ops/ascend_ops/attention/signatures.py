"""Entry points that share one plan, and differ in which of its many arguments they take."""

import dataclasses
import inspect
import typing
from collections.abc import Callable, Mapping
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

from ascend_ops.declaring import operator
from ascend_sim.authoring import DType, Inference, Op, Operand, Out, PublicCall, TensorSpec

Inputs = TypeVar("Inputs")
#: The outputs that the caller gave.
Outputs: TypeAlias = Mapping[str, Operand]


class _Parameter(NamedTuple):
    field: str
    vendor_name: str
    annotation: Any
    is_output: bool


class Signature(Generic[Inputs]):
    """`parameters` lists fields of the dataclass `inputs` in C order, and outputs after a ">".

    "field=name" gives the vendor's name, where it differs. An output that ends in "?" may be null.
    A field after a "&" is a tensor that is updated where it lies.
    """

    def __init__(self, name: str, inputs: type[Inputs], parameters: str) -> None:
        self.name, self._inputs = name, inputs
        hints = typing.get_type_hints(inputs)
        self._defaults = {field.name: field.default for field in dataclasses.fields(typing.cast(Any, inputs))}
        self._parameters = [_parse(word, hints) for word in parameters.split()]
        #: The fields that hold one input tensor, one that is updated, and an output.
        self.tensors = [p.field for p in self._parameters if p.annotation in (Operand, Operand | None)]
        self.updated = [p.field for p in self._parameters if p.annotation == Out and not p.is_output]
        self.outputs = [p.field for p in self._parameters if p.is_output]

    def call(self, **values: Any) -> PublicCall:
        """Values that this entry point does not take are left out."""
        return self.name, *(values.get(p.field, self._defaults.get(p.field)) for p in self._parameters)

    def declare(
        self,
        source: str,
        summary: str,
        plan: Callable[[Op, Inputs, Outputs], None],
        outputs: Callable[[Inference, Inputs], Mapping[str, TensorSpec]],
        sample: Callable[[DType], Mapping[str, Any]],
    ) -> None:
        read = [p.field for p in self._parameters if not p.is_output]
        written = [p.field for p in self._parameters if p.is_output]

        def function(op: Op, *arguments: Any) -> None:
            given = {p.field: value for p, value in zip(self._parameters, arguments, strict=True)}
            inputs = self._inputs(**{field: given[field] for field in read})
            plan(op, inputs, {field: given[field] for field in written if given[field] is not None})

        def described(infer: Inference, *arguments: Any) -> tuple[TensorSpec | None, ...]:
            return tuple(map(outputs(infer, self._inputs(**dict(zip(read, arguments, strict=True)))).get, written))

        def sample_call(dtype: DType) -> tuple[Any, ...]:
            return tuple(map({**self._defaults, **sample(dtype)}.get, read))

        function.__doc__, function.__module__ = summary, plan.__module__
        function.__annotations__ = {"op": Op} | {p.vendor_name: p.annotation for p in self._parameters}
        listed = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in function.__annotations__]
        vars(function)["__signature__"] = inspect.Signature(listed)
        operator(self.name, source, outputs=described, sample=sample_call)(function)


def _parse(word: str, hints: Mapping[str, Any]) -> _Parameter:
    field, _, vendor_name = word.strip(">?&").partition("=")
    if word.startswith(">"):
        return _Parameter(field, vendor_name or f"{field}_out", Out | None if word.endswith("?") else Out, True)
    if word.startswith("&"):
        return _Parameter(field, f"{field}_ref", Out, False)
    is_optional = type(None) in typing.get_args(hints[field])
    return _Parameter(field, vendor_name or field + "_optional" * is_optional, hints[field], False)
