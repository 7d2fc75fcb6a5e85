"""An operator's declaration, and what follows from it: its signature, its outputs and its sample calls."""

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from ascend_sim.core.arch import Arch
from ascend_sim.core.descriptors import TensorSpec
from ascend_sim.core.dtypes import DType
from ascend_sim.planning.inference import Inference
from ascend_sim.planning.signature import Parameter, read_parameters

Arguments: TypeAlias = tuple[Any, ...]
Sample: TypeAlias = Callable[[DType], Arguments | list[Arguments]]
#: `(infer, *inputs)`: a TensorSpec, or a tuple with an item for each output: a TensorSpec, a list of them, or None.
Outputs: TypeAlias = Callable[..., Any]

_PLAIN_VALUES: dict[str, Any] = {"aclScalarList*": [1, 1], "aclDataType": None, "char*": "", "bool": False}


@dataclass(frozen=True, eq=False, kw_only=True)
class Operator:
    """One entry point. `authoring.operator` describes the fields."""

    name: str
    function: Callable[..., None]
    null_status: int
    archs: tuple[Arch, ...]
    sample: Sample | None
    outputs: Outputs | None
    pointwise: bool
    aten: tuple[str, ...]
    source: str
    in_c: bool = True
    #: The folder with its Ascend C source, if it has one.
    folder: str = ""
    #: The entry point that does the same with its first argument as the output.
    in_place_form: str | None = None
    #: Set on that entry point: the one that it is a form of.
    out_of_place: "Operator | None" = None

    @property
    def in_place(self) -> bool:
        return self.out_of_place is not None

    @property
    def summary(self) -> str:
        return inspect.getdoc(self.function) or ""

    @functools.cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        parameters = read_parameters(self.function)
        if not self.in_place:
            return parameters
        first, *others = self._without_out(parameters)
        return replace(first, name=f"{first.name}Ref", is_output=True), *others

    @functools.cached_property
    def _out_position(self) -> int:
        """Of the function's last output, which an in-place form lacks."""
        parameters = read_parameters(self.function)
        return max((at for at, p in enumerate(parameters) if p.is_output), default=len(parameters) - 1)

    def _without_out(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        return arguments[: self._out_position] + arguments[self._out_position + 1 :]

    def function_arguments(self, arguments: Sequence[Any]) -> Sequence[Any]:
        """An in-place form passes its first argument as the output too."""
        if not self.in_place:
            return arguments
        return *arguments[: self._out_position], arguments[0], *arguments[self._out_position :]

    @functools.cached_property
    def inferred(self) -> tuple[int, ...]:
        """The positions of the outputs that `outputs` describes. One that is named ...Ref is an input too."""
        fresh = (at for at, p in enumerate(self.parameters) if p.is_output and not p.name.endswith("Ref"))
        return tuple(fresh) if self.outputs else ()

    @functools.cached_property
    def inputs(self) -> tuple[Parameter, ...]:
        """The other parameters."""
        return tuple(p for at, p in enumerate(self.parameters) if at not in self.inferred)

    @functools.cached_property
    def _dtype_positions(self) -> tuple[int, ...]:
        return tuple(at for at, p in enumerate(self.parameters) if p.c_type == "aclDataType")

    def infer_outputs(self, infer: Inference, inputs: Sequence[Any]) -> Sequence[Any]:
        """`inputs` has tensors as TensorSpecs."""
        found = self.outputs(infer, *inputs) if self.outputs else ()
        outputs = found if type(found) is tuple else (found,)
        if len(outputs) != len(self.inferred):
            raise TypeError(f"{self.name} has {len(self.inferred)} outputs, but its outputs= describes {len(outputs)}")
        return outputs

    def with_outputs(self, inputs: Iterable[Any], outputs: Sequence[Any]) -> list[Any]:
        """All arguments in C order. A dtype that was left as None is that of the first output."""
        arguments = list(inputs)
        for at, output in zip(self.inferred, outputs, strict=True):
            arguments.insert(at, output)
        for at in self._dtype_positions:
            if arguments[at] is None and outputs:
                arguments[at] = outputs[0].dtype
        return arguments

    @property
    def has_sample(self) -> bool:
        """Plain tensors stand for a missing `sample` where the declaration has `outputs` or `source`."""
        return bool(self.sample or self.outputs or self.source or (self.out_of_place and self.out_of_place.has_sample))

    def samples(self, dtype: DType) -> list[Arguments]:
        """Small typical calls on tensors of this dtype; several where other dtypes decide too."""
        if self.out_of_place:
            return [self._without_out(call) for call in self.out_of_place.samples(dtype)]
        if not self.has_sample:
            return []
        calls = self.sample(dtype) if self.sample else tuple(plain_value(p, dtype) for p in self.inputs)
        return [self._completed(call) for call in (calls if isinstance(calls, list) else [calls])]

    def _completed(self, call: Arguments) -> Arguments:
        if len(call) != len(self.inputs):
            return call
        return tuple(self.with_outputs(call, self.infer_outputs(Inference(), descriptors(call))))


def plain_value(parameter: Parameter, dtype: DType) -> Any:
    """An argument for an operator that gives no sample."""
    tensor, c_type = TensorSpec((4, 8), dtype), parameter.c_type
    if c_type.startswith("aclTensor"):
        return tensor if c_type == "aclTensor*" else [tensor, tensor]
    return _PLAIN_VALUES.get(c_type, [] if c_type.endswith("Array*") else 1)


def descriptors(call: Iterable[Any]) -> list[Any]:
    """A sample call with its arrays as TensorSpecs."""

    def describe(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return TensorSpec(value.shape, value.dtype)
        return descriptors(value) if isinstance(value, list | tuple) else value

    return [describe(value) for value in call]


def best_overload(overloads: Sequence[Operator], is_number: Sequence[bool]) -> Operator:
    """Of entry points that differ only in taking a tensor or a scalar somewhere, the one that fits the inputs best."""

    def misfits(operator: Operator) -> tuple[int, int]:
        kinds = [(p.c_type, number) for p, number in zip(operator.inputs, is_number, strict=True)]
        return kinds.count(("aclScalar*", False)), kinds.count(("aclTensor*", True))

    return min(overloads, key=misfits)
