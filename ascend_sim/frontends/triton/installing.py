"""Makes upstream Triton look like triton-ascend. It imports neither PyTorch nor the interpreter."""

import functools
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any

import triton
import triton.language as tl
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction

from ascend_sim.core.errors import NotModelledError
from ascend_sim.frontends.triton import driver, extensions, libdevice

#: Release 3.2.0 has these in `triton.language` itself. Later ones have them in the extension module.
_IN_LANGUAGE = (
    "compile_hint extract_slice get_element index_select insert_slice multibuffer parallel "
    "sync_block_all sync_block_set sync_block_wait"
)


def _run(kernel: Any, *args: Any, **kwargs: Any) -> Any:
    import torch

    if torch.compiler.is_compiling():
        return torch.compiler.disable(_run)(kernel, *args, **kwargs)
    from ascend_sim.frontends.triton.launching import launch

    return launch(kernel, *args, **kwargs)


def _module(name: str, /, **contents: Any) -> ModuleType:
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(contents, __path__=[], __spec__=ModuleSpec(name, None, is_package=True))
    parent, _, child = name.rpartition(".")
    setattr(sys.modules[parent], child, module)
    return module


def _any_width(shape: Any, upstream: Callable[[Any], int] = tl.core.validate_block_shape) -> int:
    """Upstream's other checks stay."""
    upstream([1 if isinstance(size, int) and size > 0 else size for size in shape])
    count: int = functools.reduce(int.__mul__, shape, 1)
    if count > tl.TRITON_MAX_TENSOR_NUMEL:
        raise ValueError(f"a block of {count:,} elements is over Triton's limit of {tl.TRITON_MAX_TENSOR_NUMEL:,}")
    return count


def _autotune(configs: Any, *args: Any, hints: Any = None, auto_prof_dir: Any = None, **kwargs: Any) -> Any:
    if hints and not configs:
        raise NotModelledError("triton-ascend's own search for block sizes is not modelled; list some configs")
    return triton.runtime.autotune(configs, *args, **kwargs)


def _tune_anew(tuner: Any, key: Any, configs: Any, tune: Callable[[], None]) -> bool:
    """A choice by simulated times must not reach the cache that a card would read."""
    tune()
    return False


@functools.cache
def install() -> None:
    JITFunction.run = _run
    tl.core.validate_block_shape = _any_width
    triton.autotune = _autotune
    Autotuner.check_disk_cache = _tune_anew
    triton.testing.do_bench = driver.do_bench

    triton.backends.backends.clear()
    triton.backends.backends["ascend"] = SimpleNamespace(compiler=driver.AscendBackend, driver=driver.NPUDriver)
    triton.runtime.driver.set_active(driver.NPUDriver())
    _module("triton.backends.ascend")
    _module("triton.backends.ascend.driver", NPUDriver=driver.NPUDriver, NPUUtils=driver.NPUUtils)
    _module("triton.backends.ascend.compiler", AscendBackend=driver.AscendBackend)
    _module("triton.backends.ascend.runtime")
    _module("triton.backends.ascend.testing", do_bench_npu=driver.do_bench_npu)
    _module("triton.runtime.libentry", libentry=lambda: lambda kernel: kernel)  # it only caches the launch

    for package in ("cann", "ascend"):
        _module(f"triton.language.extra.{package}")
        _module(f"triton.language.extra.{package}.libdevice", **libdevice.FUNCTIONS)
    _module("triton.language.extra.cann.extension", **extensions.NAMES)
    vars(tl).update({name: extensions.NAMES[name] for name in _IN_LANGUAGE.split()})
    tl.advance = tl.core.advance
    tl.math.tanh = libdevice.FUNCTIONS["tanh"]
    for name in ("extract_slice", "insert_slice", "get_element"):
        setattr(tl.tensor, name, extensions.NAMES[name])
