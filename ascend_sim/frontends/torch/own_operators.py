"""Makes a PyTorch operator of an entry point, with the schema that follows from its declaration."""

import re
from typing import Any

import torch

from ascend_sim.frontends.torch.fallback import with_values
from ascend_sim.frontends.torch.kernels import find, guarded
from ascend_sim.frontends.torch.routes.declared import invoke
from ascend_sim.planning.declaration import Operator
from ascend_sim.planning.registry import find_operator
from ascend_sim.planning.signature import Parameter
from ascend_sim.watching.process import load_operators_of_run

#: Every other C type is an integer.
_SCHEMA_TYPES = {
    "aclTensor*": "Tensor",
    "aclTensorList*": "Tensor[]",
    "aclScalar*": "Scalar",
    "aclScalarList*": "Scalar[]",
    "aclIntArray*": "int[]",
    "aclFloatArray*": "float[]",
    "aclBoolArray*": "bool[]",
    "aclDataType": "ScalarType?",
    "char*": "str",
    "bool": "bool",
    "double": "float",
    "float": "float",
}


def _name(parameter: Parameter) -> str:
    return re.sub(r"[A-Z]", lambda capital: f"_{capital[0].lower()}", parameter.name)


def _type(parameter: Parameter) -> str:
    return _SCHEMA_TYPES.get(parameter.c_type, "int") + "?" * (parameter.optional and parameter.c_type.endswith("*"))


def _schema(operator: Operator) -> str:
    arguments = [
        f"{_type(x).replace('Tensor', f'Tensor(a{at}!)') if x.is_output else _type(x)} {_name(x)}"
        for at, x in enumerate(operator.inputs)
    ]
    results = [_type(operator.parameters[at]) for at in operator.inferred]
    return f"({', '.join(arguments)}) -> " + (results[0] if len(results) == 1 else f"({', '.join(results)})")


def define(name: str, entry_point: str) -> Any:
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z_]\w*::[A-Za-z_]\w*", name)):
        raise ValueError(f'name must be like "my_library::my_operator", but got {name!r}')
    if not isinstance(entry_point, str):
        raise TypeError(f'entry_point must be a name, such as "aclnnMyOperator", but got {type(entry_point).__name__}')
    load_operators_of_run()
    operator = find_operator(entry_point)

    def call(*inputs: Any) -> Any:
        results = invoke(operator.name, *inputs)
        return results if operator.inferred else None  # PyTorch lets no such operator return an input

    def kernel(*inputs: Any) -> Any:
        return with_values(find(name), call)(*inputs)

    takes_tensors = any(x.c_type.startswith("aclTensor") for x in operator.inputs)
    return torch.library.custom_op(
        name,
        guarded(name, kernel),
        mutates_args=[_name(x) for x in operator.inputs if x.is_output],
        device_types="npu" if takes_tensors else None,
        schema=_schema(operator),
    )
