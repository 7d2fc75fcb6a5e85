"""The aclnn signature that the vendor's build makes of a definition, and how its arguments reach the tensors."""

import inspect
import keyword
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ascend_sim.core.descriptors import Scalar
from ascend_sim.core.dtypes import BOOL, FLOATS
from ascend_sim.frontends.ascendc.operators.definition import DTYPES_BY_CODE, DeclaredTensor, Definition, Presence
from ascend_sim.planning.operands import Operand
from ascend_sim.planning.signature import Out

_ATTRIBUTE_TYPES = {
    "Bool": bool,
    "Int": int,
    "Float": float,
    "String": str,
    "ListBool": Sequence[bool],
    "ListInt": Sequence[int],
    "ListFloat": Sequence[float],
}


class Arguments(NamedTuple):
    """One for each declared input, attribute and output. An output with an input's name has that input's."""

    inputs: Sequence[Any]
    attributes: Sequence[Any]
    outputs: Sequence[Any]


class Interface:
    def __init__(self, definition: Definition) -> None:
        self._definition, self._common = definition, definition.common
        self._input_names = [each.name for each in self._common.inputs]
        self.fresh_outputs = [each for each in self._common.outputs if each.name not in self._input_names]

    def signature(self) -> inspect.Signature:
        written = {each.name for each in self._common.outputs}
        hints = {"op": Any}
        for tensor in self._common.inputs:
            hints |= _hinted(tensor, "_ref" * (tensor.name in written), _tensor_type(tensor, tensor.name in written))
        for attribute in self._definition.attributes:
            hint: Any = _ATTRIBUTE_TYPES[attribute.kind]
            may_be_null = attribute.presence == Presence.OPTIONAL and (attribute.is_list or hint is str)
            hints[_python_name(attribute.name + "_optional" * may_be_null, hints)] = (
                hint | None if may_be_null else hint
            )
        for tensor in self.fresh_outputs:
            hints |= _hinted(tensor, "_out", _tensor_type(tensor, True), alone=len(self.fresh_outputs) == 1)
        kind = inspect.Parameter.POSITIONAL_ONLY
        return inspect.Signature([inspect.Parameter(name, kind, annotation=hint) for name, hint in hints.items()])

    def split(self, arguments: Sequence[Any]) -> Arguments:
        """The outputs may be left out."""
        inputs, rest = arguments[: len(self._input_names)], arguments[len(self._input_names) :]
        fresh = iter(rest[len(self._definition.attributes) :])
        by_name = dict(zip(self._input_names, inputs, strict=True))
        outputs = [by_name[each.name] if each.name in by_name else next(fresh, None) for each in self._common.outputs]
        return Arguments(inputs, rest[: len(self._definition.attributes)], outputs)


def host_values(value: Any) -> Any:
    """The numbers of an argument that is given from the host."""
    if isinstance(value, list | tuple | np.ndarray):
        return [host_values(each) for each in value]
    return value.value if isinstance(value, Scalar) else value


def _tensor_type(tensor: DeclaredTensor, is_written: bool) -> Any:
    if tensor.host_form == "array":
        dtype = DTYPES_BY_CODE.get(next(iter(tensor.dtypes), -1))
        return Sequence[bool] if dtype == BOOL else Sequence[float] if dtype in FLOATS else Sequence[int]
    if tensor.host_form:
        return Scalar if tensor.host_form == "scalar" else Sequence[Scalar]
    if tensor.presence == Presence.DYNAMIC:
        return Sequence[Out] if is_written else Sequence[Operand]
    return Out if is_written else Operand


def _hinted(tensor: DeclaredTensor, suffix: str, hint: Any, *, alone: bool = False) -> dict[str, Any]:
    is_optional = tensor.presence == Presence.OPTIONAL
    name = "out" if alone else tensor.name + "_optional" * (is_optional and suffix != "_ref") + suffix
    return {_python_name(name, {}): hint | None if is_optional else hint}


def _python_name(name: str, taken: dict[str, Any]) -> str:
    name = re.sub(r"\W", "_", name)
    return f"{name}_value" if keyword.iskeyword(name) or name in ("op", *taken) else name
