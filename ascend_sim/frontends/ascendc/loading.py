"""Builds kernels into a library, and loads it into this process."""

import ctypes
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ascend_sim.core.soc import Soc
from ascend_sim.frontends.ascendc.chips import arch_number
from ascend_sim.frontends.ascendc.launching import CompiledKernel
from ascend_sim.frontends.ascendc.toolchain import BuildError, Toolchain, cached, digest

_EXPORT = """
static constexpr auto ascend_sim_function_{number} = &{function};
extern "C" const ascend_sim::Kernel ascend_sim_kernel_{number} =
    ascend_sim::describe_kernel(R"({name})", ascend_sim_function_{number});
"""


def load_kernels(
    source: str | os.PathLike[str], names: Sequence[str], soc: Soc, flags: Sequence[str] = (), *, auto_sync: bool = True
) -> dict[str, CompiledKernel]:
    """A name is a C++ expression, such as `add<float>`. `flags` are the compiler's, such as -D and -I."""
    toolchain = Toolchain(arch_number(soc), flags, auto_sync=auto_sync)
    exports = "".join(export(number, name, name) for number, name in enumerate(names))
    unit = f'#line 1 "kernels"\n#include "{Path(source).resolve(strict=True)}"\n{exports}'
    return dict(zip(names, load_unit(toolchain, unit, len(names), Path(source)), strict=True))


def export(number: int, function: str, name: str) -> str:
    return _EXPORT.format(number=number, function=function, name=name)


def load_unit(toolchain: Toolchain, unit: str, count: int, source: Path) -> list[CompiledKernel]:
    """`unit` is the text of a file with `count` exports."""
    with tempfile.TemporaryDirectory() as work:
        (file := Path(work, "kernels.asc")).write_bytes(os.fsencode(unit))
        compiled = toolchain.compile(file, is_temporary=True)
    runtime = toolchain.runtime_flags()

    def link(folder: Path) -> None:
        # Its own symbols first: two builds of one source have the same names.
        toolchain.run(str(compiled), "-shared", "-Wl,-Bsymbolic", "-o", str(folder / "kernels.so"), *runtime)

    path = cached(f"library-{digest(str(compiled), *runtime)}", link) / "kernels.so"
    try:
        library = ctypes.CDLL(str(path), os.RTLD_LAZY)
    except OSError as error:
        raise BuildError(f"{source} cannot be loaded: {error}") from None
    symbols = (ctypes.c_char.in_dll(library, f"ascend_sim_kernel_{number}") for number in range(count))
    return [CompiledKernel(ctypes.addressof(symbol)) for symbol in symbols]
