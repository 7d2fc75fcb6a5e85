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
static constexpr auto ascend_sim_function_{number} = &{name};
extern "C" const ascend_sim::Kernel ascend_sim_kernel_{number} =
    ascend_sim::describe_kernel(R"({name})", ascend_sim_function_{number});
"""


def load_kernels(
    source: str | os.PathLike[str], names: Sequence[str], soc: Soc, flags: Sequence[str] = (), *, auto_sync: bool = True
) -> dict[str, CompiledKernel]:
    """A name is a C++ expression, such as `add<float>`. `flags` are the compiler's, such as -D and -I."""
    toolchain = Toolchain(arch_number(soc), flags, auto_sync=auto_sync)
    exports = "".join(_EXPORT.format(number=number, name=name) for number, name in enumerate(names))
    with tempfile.TemporaryDirectory() as work:
        unit = Path(work, "kernels.asc")
        unit.write_bytes(os.fsencode(f'#line 1 "kernels"\n#include "{Path(source).resolve(strict=True)}"\n{exports}'))
        compiled = toolchain.compile(unit, is_temporary=True)

    def link(folder: Path) -> None:
        # Its own symbols first: two builds of one source have the same names.
        output = ["-shared", "-Wl,-Bsymbolic", "-o", str(folder / "kernels.so")]
        toolchain.run(str(compiled), *output, *toolchain.runtime_flags())

    path = cached(f"library-{digest(str(compiled))}", link) / "kernels.so"
    try:
        library = ctypes.CDLL(str(path), os.RTLD_LAZY)
    except OSError as error:
        raise BuildError(f"{source} cannot be loaded: {error}") from None
    return {
        name: CompiledKernel(ctypes.addressof(ctypes.c_char.in_dll(library, f"ascend_sim_kernel_{number}")))
        for number, name in enumerate(names)
    }
