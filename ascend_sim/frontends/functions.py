"""Calls an operator from Python with its inputs alone. Its declaration gives the outputs."""

import ast
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ascend_sim.core.descriptors import Scalar, TensorSpec
from ascend_sim.core.dtypes import BOOL, U16, U32, U64, DType, as_dtype
from ascend_sim.planning.declaration import Operator, best_overload
from ascend_sim.planning.inference import Inference
from ascend_sim.planning.registry import find_operator
from ascend_sim.planning.signature import Parameter, convert_argument
from ascend_sim.runtime.device import Device, current_device
from ascend_sim.runtime.internals import repeater_of
from ascend_sim.runtime.tensor import Tensor

_NUMBERS = (int, float, complex, np.generic, Scalar)
_KEEP_DTYPE, _ALLOW_FP32_DOWN_PRECISION = 0, 1
_PYTHON_TYPES = {
    "aclTensor*": "Tensor",
    "aclTensorList*": "Sequence[Tensor]",
    "aclScalar*": "Scalar | Number",
    "aclScalarList*": "Sequence[Scalar | Number]",
    "aclIntArray*": "int | Sequence[int]",
    "aclFloatArray*": "Sequence[float]",
    "aclBoolArray*": "Sequence[bool]",
    "aclDataType": "DTypeLike",
    "char*": "str",
    "bool": "bool",
    "double": "float",
    "float": "float",
}
_PLAIN = frozenset({int, float, bool, type(None)})


def invoke(name: str, *inputs: Any, out: Any = None, device: Device | None = None) -> Any:
    """Calls an entry point on the current stream, and returns its output, or a tuple of several.

    `inputs` are its arguments in C order, less the outputs that its declaration describes. Those are allocated, unless
    `out` gives them. An integer or None stands for a list of axes, and None for a dtype means that of the output.
    None for cubeMathType keeps float32 where the cube has it, and lets it become float16 elsewhere.
    With no tensor among the arguments it runs on `device`, or else on that of the enclosing `with`.
    """
    operator = find_operator(name)
    if len(inputs) != len(operator.inputs):
        names = ", ".join(parameter.name for parameter in operator.inputs)
        raise TypeError(f"{operator.name} takes {len(operator.inputs)} inputs ({names}), not {len(inputs)}")
    return _invoke(operator, inputs, out, device)


def _invoke(operator: Operator, given: Sequence[Any], out: Any, device: Device | None = None) -> Any:
    """Most calls repeat an earlier one, whose output is known."""
    parts: list[Any] = [operator]
    for value in given:
        kind = type(value)
        if kind is Tensor:
            parts.append(value.spec.key)
            device = value.device
        elif kind in _PLAIN and out is None:
            parts += kind, value or str(value)  # 0.0 == -0.0
        else:
            return _infer_and_call(operator, given, out, device)
    key = tuple(parts)
    if out is None and device is not None and (known := (repeater := repeater_of(device)).known.get(key)):
        return repeater.repeat(known, given, device)
    return _infer_and_call(operator, given, out, device, key)


def _infer_and_call(
    operator: Operator, given: Sequence[Any], out: Any, device: Device | None, key: tuple[Any, ...] | None = None
) -> Any:
    inputs, described, numbers, math_type = list(given), list(given), [], None
    for at, value in enumerate(given):
        if type(value) is Tensor and operator.inputs[at].c_type == "aclTensor*":
            described[at], device = value.spec, value.device
            continue
        parameter = operator.inputs[at]
        if value is None and parameter.python_name == "cube_math_type":
            math_type = at
        elif not parameter.c_type.startswith("aclTensor"):
            inputs[at] = described[at] = _in_c_form(parameter, value)
        elif operator.pointwise and isinstance(value, _NUMBERS) and not parameter.is_output:
            numbers.append(at)
        elif parameter.c_type == "aclTensorList*" and isinstance(value, list | tuple):
            if strays := [x for x in value if x is not None and not isinstance(x, Tensor)]:
                raise _not_a_tensor(operator, parameter, strays[0])
            described[at] = [None if x is None else x.spec for x in value]
            device = next((x.device for x in value if x is not None), device)
        elif value is not None or not parameter.optional:
            raise _not_a_tensor(operator, parameter, value)
    if device is None:
        if numbers:
            raise _not_a_tensor(operator, operator.inputs[numbers[0]], given[numbers[0]])
        device = out.device if isinstance(out, Tensor) else current_device()
    if math_type is not None:
        has_float32 = device.soc.arch.has("cube_float32")
        inputs[math_type] = described[math_type] = _KEEP_DTYPE if has_float32 else _ALLOW_FP32_DOWN_PRECISION

    infer = Inference()
    try:
        specs = operator.infer_outputs(infer, described)
    except Exception:  # most likely an argument of the wrong type, which this names
        for at, (parameter, value) in enumerate(zip(operator.inputs, described, strict=True)):
            if at not in numbers and value is not None:
                convert_argument(operator.name, parameter, value)
        raise
    for at in numbers:
        result = (specs or (operator.out_of_place or operator).infer_outputs(infer, described) or described)[0]
        inputs[at] = _filled(device, inputs[at], result.dtype)
    if infer.misfit:
        device.plan(operator.name, *operator.with_outputs(inputs, _given(out, operator) if out is not None else specs))
        raise infer.misfit
    if not specs:
        device.call(operator.name, *inputs)
        return next((x for x, p in zip(inputs, operator.inputs, strict=True) if p.is_output), None)
    outputs = [_allocated(device, spec) for spec in specs] if out is None else _given(out, operator)
    arguments = operator.with_outputs(inputs, outputs)
    device.call(operator.name, *arguments)
    is_last_new = out is None and operator.inferred == (len(given),) and type(specs[0]) is TensorSpec
    if key and is_last_new and not numbers and specs[0].format == "ND":
        repeater_of(device).learn(key, operator.name, arguments)
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def _in_c_form(parameter: Parameter, value: Any) -> Any:
    if parameter.c_type == "aclIntArray*":
        return [] if value is None else [value] if isinstance(value, int | np.integer) else value
    return as_dtype(value) if parameter.c_type == "aclDataType" and value is not None else value


def _not_a_tensor(operator: Operator, parameter: Parameter, value: Any) -> TypeError:
    wanted = "a device tensor" if parameter.c_type == "aclTensor*" else "a list of device tensors"
    number_would_do = operator.pointwise and not parameter.is_output and not isinstance(value, _NUMBERS)
    return TypeError(
        f"{operator.name}, argument {parameter.name}: expected {wanted} (`npu.tensor(array)` makes one)"
        f"{' or a number' * number_would_do}, "
        f"not {type(value).__name__}"
    )


def _filled(device: Device, number: Any, dtype: DType) -> Tensor:
    """A tensor of rank 0, in the dtype of the result unless that is a truth value."""
    scalar = number if isinstance(number, Scalar) else Scalar(number, dtype if dtype in (U16, U32, U64) else None)
    tensor = device.empty((), scalar.dtype if dtype == BOOL else dtype)
    device.call("aclnnInplaceFillScalar", tensor, scalar)
    return tensor


def _allocated(device: Device, spec: TensorSpec | list[TensorSpec] | None) -> Any:
    if isinstance(spec, TensorSpec):
        tensor = device.empty(spec.shape, spec.dtype)
        return tensor if spec.format == "ND" else device.view(tensor.buffer, spec.shape, spec.dtype, format=spec.format)
    return spec and [_allocated(device, item) for item in spec]


def _given(out: Any, operator: Operator) -> Sequence[Any]:
    count = len(operator.inferred)
    if count > 1 and not (isinstance(out, tuple | list) and len(out) == count):
        raise TypeError(f"{operator.name} has {count} outputs, so out is a tuple of {count}")
    return out if count > 1 else (out,)


def python_function(signature: str, *entry_points: str) -> Callable[..., Any]:
    """A function that invokes an entry point, from a signature such as "add(input, other, *, alpha=1)".

    A parameter goes to the input of its name, or else to the first that is left. Of several entry points, a call takes
    the one whose tensors and scalars fit. It gains `out=`, unless its name ends in _ and it writes its first argument.
    """
    overloads = [find_operator(name) for name in entry_points]
    first, name = overloads[0], signature.partition("(")[0]
    definition: Any = ast.parse(f"def {signature}: ...").body[0]
    names = [parameter.arg for parameter in (*definition.args.args, *definition.args.kwonlyargs)]
    if len(names) != len(first.inputs):
        raise TypeError(f"{signature} does not have the {len(first.inputs)} inputs of {first.name}")
    wanted = [parameter.python_name for parameter in first.inputs]
    unmatched = (name for name in names if name not in wanted)
    order = [name if name in names else next(unmatched) for name in wanted]

    out = "None" if not first.inferred else names[0] if name.endswith("_") else "out"
    if out == "out":
        signature = f"{signature[:-1]}, {'*, ' * ('*' not in signature)}out=None)"
    chosen = "choose(inputs)" if len(overloads) > 1 else "first"
    scope: dict[str, Any] = {"__name__": __name__, "invoke": _invoke, "choose": _chooser(overloads), "first": first}
    # As for a dataclass's methods: real code gives Python's own errors for a wrong call, and is fast.
    text = f"def {signature}:\n    inputs = {', '.join(order)},\n    return invoke({chosen}, inputs, {out})"
    exec(compile(text, f"<function {name}>", "exec"), scope)
    function: Callable[..., Any] = scope[name]
    function.__doc__ = first.summary
    function.__annotations__ = _annotations(function, order, overloads)
    return function


def _chooser(overloads: Sequence[Operator]) -> Callable[[Sequence[Any]], Operator]:
    chosen: dict[tuple[bool, ...], Operator] = {}

    def choose(inputs: Sequence[Any]) -> Operator:
        is_number = tuple([type(value) is not Tensor and isinstance(value, _NUMBERS) for value in inputs])
        if is_number not in chosen:
            chosen[is_number] = best_overload(overloads, is_number)
        return chosen[is_number]

    return choose


def _annotations(function: Callable[..., Any], order: Sequence[str], overloads: Sequence[Operator]) -> dict[str, str]:
    first, annotations = overloads[0], {}
    results = [_PYTHON_TYPES[first.parameters[at].c_type] for at in first.inferred] or ["Tensor"]
    returned = results[0] if len(results) == 1 else f"tuple[{', '.join(results)}]"
    for name, parameter in inspect.signature(function).parameters.items():
        types = [returned]
        if name in order:
            inputs = [overload.inputs[order.index(name)] for overload in overloads]
            types = [_PYTHON_TYPES.get(each.c_type, "int") for each in inputs]
            types += ["Scalar | Number"] * (first.pointwise and not inputs[0].is_output and "Tensor" in types)
        annotations[name] = " | ".join(dict.fromkeys(types + ["None"] * (parameter.default is None)))
    return annotations | {"return": returned}
