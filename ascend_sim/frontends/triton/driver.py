"""triton-ascend's driver: the device's properties, and the timing of kernels. PyTorch is imported on first use."""

import contextvars
import importlib.util
import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from triton.backends.compiler import GPUTarget

from ascend_sim.core.errors import NotModelledError
from ascend_sim.core.soc import DEFAULT_SOC, Soc

#: While the autotuner tries a config, launches add their milliseconds here, and queue nothing.
quotes: contextvars.ContextVar[list[float] | None] = contextvars.ContextVar("quotes", default=None)


def _torch() -> Any:
    import torch

    return torch


def current_soc() -> Soc:
    """It opens no device, so the program can still choose one."""
    _torch()
    from ascend_sim.frontends.torch.session import session
    from ascend_sim.opening import current_choice

    return (current_choice().soc or DEFAULT_SOC) if session.opened is None else session.opened.soc


def has_triton_ascend(soc: Soc) -> bool:
    return soc.arch.has("split_cores")


class NPUUtils:
    def get_device_properties(self, device: object) -> dict[str, int]:
        cores = self.get_aicore_num()
        return {"max_shared_mem": 1, "num_aicore": cores, "num_vectorcore": 2 * cores}

    def get_arch(self) -> str:
        return current_soc().name

    def get_aicore_num(self) -> int:
        return current_soc().cube_cores

    def get_aivector_core_num(self) -> int:
        return self.get_device_properties("npu")["num_vectorcore"]


class NPUDriver:
    utils = NPUUtils()

    @classmethod
    def is_active(cls) -> bool:
        return importlib.util.find_spec("torch") is not None and has_triton_ascend(current_soc())

    def get_current_target(self) -> Any:
        return GPUTarget("npu", self.utils.get_arch(), 0)

    def get_device_interface(self) -> Any:
        return _torch().npu

    def get_current_device(self) -> int:
        return int(_torch().npu.current_device())

    def set_current_device(self, device: int) -> None:
        _torch().npu.set_device(device)

    def get_active_torch_device(self) -> Any:
        return _torch().device("npu", self.get_current_device())

    def get_current_stream(self, device: int | None = None) -> int:
        return int(_torch().npu.current_stream(device).npu_stream)

    def get_benchmarker(self) -> Callable[..., list[float]]:
        return _quote


class AscendBackend:
    def __init__(self, target: Any) -> None:
        self.target = target

    @staticmethod
    def supports_target(target: Any) -> bool:
        return bool(target.backend == "npu")

    def hash(self) -> str:
        return str(self.target)

    def parse_options(self, options: object) -> NoReturn:
        raise NotModelledError("Triton kernels are interpreted, so none can be compiled; launch it with kernel[grid]")


def _quote(launch: Callable[[], object], *, quantiles: Sequence[float], **_: object) -> list[float]:
    times: list[float] = []
    token = quotes.set(times)
    try:
        launch()
    finally:
        quotes.reset(token)
    return [math.fsum(times)] * len(quantiles)


def do_bench(
    fn: Callable[[], object],
    warmup: float = 25,
    rep: float = 100,
    grad_to_none: Sequence[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> float | list[float]:
    """In simulated milliseconds. They do not vary, so one call warms up and a second is timed."""
    npu = _torch().npu
    start, end = npu.Event(enable_timing=True), npu.Event(enable_timing=True)
    fn()
    for tensor in grad_to_none or ():
        tensor.grad = None
    npu.synchronize()
    start.record()
    fn()
    end.record()
    npu.synchronize()
    elapsed = float(start.elapsed_time(end))
    if quantiles is not None:
        return [elapsed] * len(quantiles) if len(quantiles) > 1 else elapsed
    return [elapsed] if return_mode == "all" else elapsed


def do_bench_npu(funcs: Any, *_: object, **__: object) -> Any:
    times = [do_bench(fn) for fn in (funcs if isinstance(funcs, list) else [funcs])]
    return times if len(times) > 1 else times[0]
