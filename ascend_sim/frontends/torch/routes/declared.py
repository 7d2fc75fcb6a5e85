"""The routes that operators declare with `aten=`, and the call that any route makes."""

import functools
import re
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ascend_sim.core.descriptors import TensorSpec
from ascend_sim.frontends.torch import compat, compat_tracing
from ascend_sim.frontends.torch.compat import Function, Implementation
from ascend_sim.frontends.torch.kernels import find
from ascend_sim.frontends.torch.meta_forms import symbolic_shapes, tracing
from ascend_sim.frontends.torch.routes.repeats import PLAIN, known_calls, learn, signature_of
from ascend_sim.frontends.torch.routes.table import Destination, Target, is_number, on_device, route
from ascend_sim.frontends.torch.session import session
from ascend_sim.frontends.torch.tensors import (
    Blank,
    as_simulated,
    call,
    device_dtype,
    empty,
    mixed_devices,
    resize,
    torch_dtype,
)
from ascend_sim.planning.checks import Checks
from ascend_sim.planning.declaration import Operator, best_overload
from ascend_sim.planning.inference import Inference
from ascend_sim.planning.registry import declared_routes, find_operator

_wrappers: dict[str, Callable[..., Any]] = {}
_known_outputs: dict[tuple[Any, ...], Any] = {}
_MOST_KNOWN_OUTPUTS, _LONGEST_KNOWN_LIST = 4096, 16
_key_of = attrgetter("key")
_best_overload = functools.cache(best_overload)


def around(*names: str) -> Callable[[Function], Function]:
    """Adds op-plugin's own steps to declared routes.

    The function gets `(declared, *inputs, out)`, and goes on with `declared(*inputs, out=out)`.
    """

    def decorate(function: Function) -> Function:
        _wrappers.update(dict.fromkeys(names, function))
        return function

    return decorate


def invoke(name: str, *inputs: Any, out: Destination = None, dtypes: Sequence[torch.dtype] = ()) -> Any:
    """`ascend_sim.authoring.invoke`, for PyTorch's tensors and dtypes, and with PyTorch's errors.

    `dtypes` are those of the outputs, where op-plugin asks for others than the declaration gives.
    """
    return _invoke((find_operator(name),), *inputs, out=out, dtypes=dtypes)


def _invoke(
    overloads: tuple[Operator, ...], *given: Any, out: Destination = None, dtypes: Sequence[torch.dtype] = ()
) -> Any:
    """Calls the one that fits the inputs best."""
    signature = None
    tensors: list[Any] = []
    if out is None and not tracing.on and len(overloads[0].inferred) == 1:
        signature = signature_of(given, tensors, overloads, *dtypes)
        if signature and (known := known_calls.get(signature)):
            output, simulated = known.blank.allocate()
            session.device.call(known.name, *known.arrange([*tensors, simulated, *known.settings]))
            return output
    operator = _best_overload(overloads, tuple(map(is_number, given))) if len(overloads) > 1 else overloads[0]
    if tracing.on:
        return _trace(operator, given, out, dtypes)
    inputs, blanks = _prepared(operator, given, out, dtypes)
    if not blanks:
        call(operator.name, *inputs)
        return next((x for x, p in zip(given, operator.inputs, strict=True) if p.is_output), None)
    if out is None:
        outputs, passed = _allocated(blanks)
    else:
        outputs = passed = [_destination(out, given[0], blanks[0], operator)]
    if out is Target.SELF and operator.in_place_form:
        call(operator.in_place_form, *inputs)
    else:
        arguments = operator.with_outputs(inputs, passed)
        if signature and len(blanks) == 1 and type(blanks[0]) is Blank:
            learn(signature, len(tensors), operator.name, arguments, blanks[0], passed[0])
        call(operator.name, *arguments)
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def _prepared(
    operator: Operator, given: Sequence[Any], out: Destination, dtypes: Sequence[torch.dtype]
) -> tuple[list[Any], Any]:
    """The inputs as the entry point takes them, and a blank for each output."""
    inputs, described, numbers = list(given), list(given), []
    for at, parameter in enumerate(operator.inputs):
        value, c_type = inputs[at], parameter.c_type
        is_tensor = c_type == "aclTensor*" and isinstance(value, Tensor)
        if is_tensor and not (value.is_cpu and operator.pointwise and is_number(value)):
            inputs[at] = simulated = as_simulated(value)
            described[at] = simulated.spec
        elif c_type == "aclIntArray*":
            inputs[at] = described[at] = [] if value is None else [value] if type(value) is int else list(value)
        elif value is None:
            if c_type == "aclTensor*" and not parameter.optional:  # PyTorch passes it on as an undefined tensor
                Checks(operator.name, session.device.soc).refuse_null(parameter.name, operator.null_status)
        elif c_type == "aclScalar*" or (c_type == "aclTensor*" and operator.pointwise and is_number(value)):
            if parameter.is_output or (at == 0 and out is Target.SELF):
                raise mixed_devices(value)
            if isinstance(value, Tensor):
                inputs[at], described[at] = value.item(), TensorSpec((), device_dtype(value.dtype))
            numbers += [at] * (c_type == "aclTensor*")
        elif c_type == "aclTensor*":
            described[at] = value.spec
        elif c_type == "aclTensorList*":
            items = [None if x is None else as_simulated(x) for x in value]
            inputs[at] = items if out is None else list(value)  # resizing `out` may move one of them
            described[at] = [None if x is None else x.spec for x in items]
        elif c_type == "aclDataType":
            inputs[at] = described[at] = device_dtype(value)

    blanks = _remembered_outputs(operator, described, dtypes)
    for at in numbers:
        inputs[at] = on_device(inputs[at], _dtype_for_number(blanks, given))
    return inputs, blanks


def _remembered_outputs(operator: Operator, described: Sequence[Any], dtypes: Sequence[torch.dtype]) -> Any:
    """Most calls repeat an earlier one, as a model's layers and steps do."""
    parts = [operator, torch.get_default_dtype(), *dtypes]
    for value in described:
        kind = type(value)
        if kind is TensorSpec:
            parts.append(value.key)
        elif kind in PLAIN or (kind is list and PLAIN.issuperset(map(type, value))):
            parts.append(repr(value))  # since 1 == 1.0 == True
        elif kind is list and len(value) <= _LONGEST_KNOWN_LIST and set(map(type, value)) == {TensorSpec}:
            parts.append(tuple(map(_key_of, value)))
        elif isinstance(value, np.dtype):
            parts.append((value,))
        else:
            return _as_blanks(_inferred(operator, described, dtypes))
    key = tuple(parts)
    blanks = _known_outputs.get(key)
    if blanks is None:
        if len(_known_outputs) >= _MOST_KNOWN_OUTPUTS:
            _known_outputs.clear()
        blanks = _known_outputs[key] = _as_blanks(_inferred(operator, described, dtypes))
    return blanks


def _as_blanks(specs: Any) -> Any:
    if isinstance(specs, TensorSpec):
        return Blank.of(specs.shape, torch_dtype(specs.dtype))
    return specs and list(map(_as_blanks, specs))


def _inferred(operator: Operator, described: Sequence[Any], dtypes: Sequence[torch.dtype]) -> Any:
    infer = Inference(device_dtype(torch.get_default_dtype()))
    specs = operator.infer_outputs(infer, described)
    if infer.misfit:
        raise infer.misfit if isinstance(infer.misfit, IndexError) else RuntimeError(*infer.misfit.args)
    if dtypes:
        return [spec and TensorSpec(spec.shape, device_dtype(to)) for spec, to in zip(specs, dtypes, strict=True)]
    return specs


def _trace(operator: Operator, given: Sequence[Any], out: Destination, dtypes: Sequence[torch.dtype]) -> Any:
    """The outputs for a meta form, whose sizes may be symbols."""

    def inferred(size: Callable[[Any], int]) -> Any:
        def describe(value: Any) -> Any:
            if isinstance(value, Tensor):
                return TensorSpec(tuple(map(size, value.shape)), device_dtype(value.dtype))
            if isinstance(value, list | tuple):
                return list(map(describe, value))
            if isinstance(value, torch.SymInt):
                return size(value)
            return device_dtype(value) if isinstance(value, torch.dtype) else value

        arrays = (p.c_type == "aclIntArray*" and not isinstance(x, list | tuple) for x, p in pairs)
        described = [describe(([] if x is None else [x]) if lone else x) for x, lone in zip(given, arrays, strict=True)]
        return _inferred(operator, described, dtypes)

    def flat(size: Callable[[Any], int]) -> list[TensorSpec]:
        return [spec for specs in inferred(size) for spec in (specs if isinstance(specs, list) else [specs]) if spec]

    def allocated(spec: Any) -> Any:
        if isinstance(spec, TensorSpec):
            return empty(next(shapes), torch_dtype(spec.dtype))
        return spec and list(map(allocated, spec))

    pairs = list(zip(given, operator.inputs, strict=True))
    if out is not None:
        return given[0] if out is Target.SELF else out
    sizes = [size for x in compat.tree_leaves(list(given)) for size in (x.shape if isinstance(x, Tensor) else [x])]
    shapes = iter(symbolic_shapes(flat, sizes))
    outputs = list(map(allocated, inferred(compat_tracing.size_with)))
    if not outputs:
        return next((x for x, p in pairs if p.is_output), None)
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def _dtype_for_number(blanks: Sequence[Blank], inputs: Sequence[Any]) -> torch.dtype:
    """That of the result. If that is a truth value, the one in which the two sides meet."""
    dtype = blanks[0].dtype if blanks else torch.bool
    return torch.result_type(*inputs[:2]) if dtype == torch.bool else dtype


def _allocated(blanks: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """The outputs for PyTorch, and the same for `call`. Each is a tensor, a list of them, or None."""
    outputs: list[Any] = []
    passed: list[Any] = []
    for blank in blanks:
        output: Any = None
        simulated: Any = None
        if blank is not None:
            output, simulated = blank.allocate() if type(blank) is Blank else _allocated(blank)
        outputs.append(output)
        passed.append(simulated)
    return outputs, passed


def _scalar_type(dtype: torch.dtype) -> str:
    """As PyTorch's messages spell it, such as Float."""
    return torch.empty(0, dtype=dtype, device="cpu").type().removeprefix("torch.").removesuffix("Tensor")


def _destination(out: Tensor | Target, first: Tensor, blank: Blank, operator: Operator) -> Tensor:
    result, dtype = first if out is Target.SELF else out, blank.dtype
    # An operator with a dtype argument takes it from the output.
    if not torch.can_cast(dtype, result.dtype) and all(p.c_type != "aclDataType" for p in operator.inputs):
        have, wanted = (_scalar_type(x) for x in (dtype, result.dtype))
        raise RuntimeError(f"result type {have} can't be cast to the desired output type {wanted}")
    if out is not Target.SELF:
        return resize(result, blank.shape)
    if result.shape != blank.shape:
        raise RuntimeError(
            f"output with shape {list(result.shape)} doesn't match the broadcast shape {list(blank.shape)}"
        )
    return result


def _implementation(aten: str, passed: str, entry_points: Sequence[str]) -> tuple[Implementation, Implementation]:
    """A function that gives the inputs for `(args, keywords)`, and one that takes `(*inputs, out)`."""
    overloads = tuple(map(find_operator, entry_points))
    arguments = [argument for argument in compat.schema(find(aten)).arguments if not argument.is_out]
    names, defaults = [argument.name for argument in arguments], [argument.default_value for argument in arguments]
    order = [names.index(name) for name in passed.split(", ")] if passed else range(len(names))
    if any(len(order) != len(operator.inputs) for operator in overloads):
        raise TypeError(f"{aten} does not have the inputs of {overloads[0].name}; say which it passes, of {names}")
    declared = functools.partial(_invoke, overloads)

    def inputs_of(args: tuple[Any, ...], keywords: dict[str, Any]) -> Iterable[Any]:
        count = len(args)
        values = (*args, *(map(keywords.get, names[count:], defaults[count:]) if keywords else defaults[count:]))
        return map(values.__getitem__, order) if passed else values

    return inputs_of, functools.partial(_wrappers[aten], declared) if aten in _wrappers else declared


def _kernel(aten: str, passed: str, entry_points: Sequence[str]) -> Callable[..., Any]:
    """The operators load at the first call, so that start-up does not grow with their number."""
    implementation = functools.cache(lambda: _implementation(aten, passed, entry_points))

    def into_one_tensor(*args: Any, out: Destination = None, **keywords: Any) -> Any:
        inputs_of, run = implementation()
        return run(*inputs_of(args, keywords), out=out)

    def into_new_tensors(*args: Any, **keywords: Any) -> Any:
        inputs_of, run = implementation()
        return run(*inputs_of(args, keywords), out=None)

    # `route` serves out= and the in-place form through a parameter `out`.
    schema = compat.schema(find(aten))
    is_regular = [str(result.type) for result in schema.returns] == ["Tensor"] and not schema.is_mutable
    return into_one_tensor if is_regular else into_new_tensors


def register_declared_routes() -> None:
    for declared, entry_points in declared_routes().items():
        aten, passed, *_ = *re.split(r"[()]", declared), ""
        route(aten)(_kernel(aten, passed, entry_points))
