"""`kernel[grid](...)`: checks the launch as triton-ascend does, and queues it on the current stream."""

import functools
import math
import os
import warnings
from typing import Any

import torch
import triton.language as tl
from triton.runtime.jit import TensorWrapper, mangle_type

from ascend_sim.core.descriptors import TensorSpec
from ascend_sim.core.dtypes import dtype_name
from ascend_sim.core.errors import AclError, NotModelledError, Status
from ascend_sim.frontends.torch.blame import blamed
from ascend_sim.frontends.torch.session import session
from ascend_sim.frontends.torch.tensors import as_simulated, current_npu
from ascend_sim.frontends.triton import driver
from ascend_sim.frontends.triton.invoking import Invocation, RuntimeArgument, survey_of
from ascend_sim.frontends.triton.options import LAUNCH_OPTIONS
from ascend_sim.frontends.triton.surveying import Survey
from ascend_sim.frontends.triton.values import plain
from ascend_sim.runtime.commands import InterpretedLaunch
from ascend_sim.runtime.internals import pointer_of, state_of, stream_state
from ascend_sim.runtime.interrupts import atomic
from ascend_sim.runtime.records import HostCall, Pointer
from ascend_sim.runtime.state import DeviceState
from ascend_sim.timing import CostModel

MOST_PROGRAMS = 65_535
_warned: dict[Any, Any] = {}


class _Binder:
    """Takes a launch's arguments as they are now, since the kernel runs later."""

    def __init__(self) -> None:
        self.pointers: list[Pointer] = []
        self.tensors: list[tuple[str, TensorSpec]] = []
        self.addresses: list[int] = []

    def take(self, parameter: Any, value: Any) -> Any:
        if parameter.is_constexpr or isinstance(value, tl.constexpr):
            return tuple(value) if isinstance(value, list) else plain(value)
        if isinstance(value, tuple):
            return tuple(self.take(parameter, item) for item in value)
        if isinstance(value, torch.Tensor | TensorWrapper):
            return self._pointer(parameter.name, value)
        if isinstance(value, int | float):
            inferred = "i32" if value == 1 and type(value) is int else mangle_type(value)
            return RuntimeArgument(parameter.annotation_type or inferred, value)
        if value is None or isinstance(value, str | tl.dtype) or hasattr(value, "cache_key"):
            return value
        if hasattr(value, "block_shape"):
            raise NotModelledError("a tensor descriptor from the host is not modelled; make it in the kernel")
        raise TypeError(f"a kernel takes tensors, numbers and None, and {parameter.name} is {type(value).__name__}")

    def _pointer(self, name: str, value: Any) -> RuntimeArgument:
        tensor = value if isinstance(value, torch.Tensor) else value.base
        if tensor.device != current_npu():
            raise ValueError(
                f"the kernel runs on {current_npu()}, and cannot reach {name}, which is on {tensor.device}"
            )
        simulated = as_simulated(tensor)
        self.pointers.append(pointer_of(simulated.buffer))
        self.tensors.append((name, simulated.spec))
        self.addresses.append(simulated.buffer.address + int(tensor.storage_offset()) * tensor.element_size())
        return RuntimeArgument(mangle_type(value), len(self.pointers) - 1)


def _grid_of(grid: Any, arguments: dict[str, Any]) -> tuple[int, int, int]:
    sizes = [size.__index__() for size in (grid(arguments) if callable(grid) else grid)]
    if not 1 <= len(sizes) <= 3 or min(sizes) < 0:
        raise ValueError(f"a grid is one to three sizes from 0, not {sizes}")
    x, y, z, *_ = *sizes, 1, 1
    return x, y, z


def _is_over_the_limit(grid: tuple[int, ...]) -> bool:
    return math.prod(grid) > MOST_PROGRAMS and os.environ.get("TRITON_ALL_BLOCKS_PARALLEL", "").lower() not in (
        "1",
        "true",
    )


def launch(kernel: Any, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> None:
    options = {name: kwargs.pop(name) for name in list(kwargs) if name not in kernel.arg_names}
    if unknown := options.keys() - LAUNCH_OPTIONS:
        raise KeyError(f"{min(unknown)} is neither an argument of {kernel.__name__} nor an option of triton-ascend")
    bound = kernel.signature.bind(*args, **kwargs)
    bound.apply_defaults()
    if warmup:
        return
    for hook in kernel.pre_run_hooks:
        hook(*args, **kwargs)
    sizes = _grid_of(grid, dict(bound.arguments))
    session.initialise()
    with session.lock:
        state, binder = state_of(session.device), _Binder()
        soc = state.backend.soc
        if not driver.has_triton_ascend(soc):
            raise NotModelledError(f"Triton kernels are not modelled on {soc}; triton-ascend is for Atlas A2 and later")
        arguments = tuple(binder.take(x, bound.arguments[x.name]) for x in kernel.params)
        invocation = Invocation(kernel.fn, arguments, sizes, soc, len(binder.pointers), tuple(map(type, arguments)))
        if (quotes := driver.quotes.get()) is not None:
            quotes.append(_milliseconds(invocation))
            return
        debug = bool(options.get("debug") or kernel.debug or os.environ.get("TRITON_DEBUG") == "1")
        try:
            _submit(state, invocation, binder, debug)
        except AclError as refusal:
            raise blamed(refusal, kernel.__name__, None).with_traceback(None) from None


def _milliseconds(invocation: Invocation) -> float:
    """The autotuner of a card drops a config that does not compile."""
    survey = survey_of(invocation)
    if survey.ub_bytes > invocation.soc.ub_bytes or _is_over_the_limit(invocation.grid):
        return math.inf
    return CostModel(invocation.soc).estimate(survey.work).duration_ns / 1e6


@atomic
def _submit(state: DeviceState, invocation: Invocation, binder: _Binder, debug: bool) -> None:
    state.host.charge("triton_ns")
    call, programs, soc = state.begin(invocation.kernel.__name__), math.prod(invocation.grid), invocation.soc
    try:
        if _is_over_the_limit(invocation.grid):
            code = invocation.kernel.__code__
            reason = (
                f"the grid {invocation.grid} of the kernel at {code.co_filename}:{code.co_firstlineno} has "
                f"{programs:,} programs, and a card takes {MOST_PROGRAMS:,}; use larger blocks, loop in the kernel, "
                "or set TRITON_ALL_BLOCKS_PARALLEL=1"
            )
            raise AclError(Status.RT_PARAM_INVALID, reason, soc=soc.name)
        survey = survey_of(invocation)
    except AclError as refusal:
        refusal.operator = call.name
        state.refuse(refusal, call)
        return
    if not programs:
        return
    _warn_of(survey, state, call)

    run = functools.partial(invocation.run, addresses=binder.addresses, debug=debug)
    state.memory.collect()
    stream = stream_state(session.device.current_stream)
    command = InterpretedLaunch(
        call, binder.pointers, binder.tensors, survey.outputs, survey.work, run, state.memory.live
    )
    state.submit(stream, command)
    state.end(call, "operator", stream)


def _warn_of(survey: Survey, state: DeviceState, call: HostCall) -> None:
    soc = state.backend.soc
    if survey.ub_bytes > soc.ub_bytes:
        message = (
            f"{call.name} needs an estimated {survey.ub_bytes:,} bytes of unified buffer, and a core of {soc} has "
            f"{soc.ub_bytes:,}, so it may not compile on a card"
        )
        fix = "use smaller blocks, and loop over them in the kernel"
        state.backend.reporter.report("ub-overflow", call, message, fix, kernel=call.name, location=survey.ub_line)
    for dtype, line in () if soc.arch.has("regbase") else survey.doubtful_dtypes.items():
        filename, _, number = line.rpartition(":")
        message = f"{call.name} loads {dtype_name(dtype)}, which triton-ascend's manual lists as unsupported on {soc}"
        warnings.warn_explicit(message, UserWarning, filename, int(number), registry=_warned)
