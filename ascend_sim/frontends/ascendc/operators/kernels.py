"""Builds an operator's kernel for one SoC, one list of dtypes and one tiling key."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ascend_sim.core import dtypes as dt
from ascend_sim.core.errors import AclError, Status
from ascend_sim.core.soc import Soc
from ascend_sim.frontends.ascendc.chips import arch_number
from ascend_sim.frontends.ascendc.launching import CompiledKernel
from ascend_sim.frontends.ascendc.loading import export, load_unit
from ascend_sim.frontends.ascendc.operators.definition import Variant
from ascend_sim.frontends.ascendc.operators.layout import OperatorFolder, plain_name
from ascend_sim.frontends.ascendc.operators.specializing import (
    TEMPLATE_ARGUMENTS,
    TILING_CLASSES,
    NoKernelForKey,
    specialized,
)
from ascend_sim.frontends.ascendc.operators.toolkit_headers import kernel_headers
from ascend_sim.frontends.ascendc.toolchain import Toolchain

_TYPES = {dtype: f"{dtype.name}_t" for dtype in dt.INTEGERS} | {
    dt.F16: "half",
    dt.BF16: "bfloat16_t",
    dt.F32: "float",
    dt.F64: "double",
    dt.BOOL: "bool",
    dt.I4: "AscendC::int4b_t",
    dt.C32: "complex32",
    dt.C64: "complex64",
    dt.HIF8: "hifloat8_t",
    dt.F8_E5M2: "fp8_e5m2_t",
    dt.F8_E4M3: "fp8_e4m3fn_t",
    dt.F8_E8M0: "fp8_e8m0_t",
    dt.F4_E2M1: "fp4x2_e2m1_t",
    dt.F4_E1M2: "fp4x2_e1m2_t",
}
_TYPES_BY_CODE = {dt.ACL_CODES[dtype]: name for dtype, name in _TYPES.items()}
_FORMAT_ND = 2
_UNIT = """\
#line 1 "the kernel's entry"
{defines}
#include <ascend_sim/operator_kernel.h>
{classes}
#include "{source}"
static void ascend_sim_entry({parameters}, GM_ADDR workspace, GM_ADDR tiling) {{
    ASCEND_SIM_DECLARE_CORES;
    AscendC::SetSysWorkspaceForce(workspace);
    {function}{template}({arguments}, AscendC::GetUserWorkspace(workspace), tiling);
}}
"""


class KernelSource:
    """`described` is the host program's description, which has the tiling classes."""

    def __init__(self, folder: OperatorFolder, operator: str, variant: Variant, described: Mapping[str, Any]) -> None:
        self._folder, self._operator, self._variant, self._described = folder, operator, variant, described
        self._path = self._find_file()

    def build(self, soc: Soc, dtypes: Sequence[dt.DType], key: int) -> CompiledKernel:
        unit = self.unit(dtypes, key) + export(0, "ascend_sim_entry", self._operator)
        try:
            return load_unit(self.toolchain(soc, key), unit, 1, self._path)[0]
        except NoKernelForKey as lack:
            reason = f"its tiling sets the key {key}, for which no kernel is built: {lack}"
            raise AclError(Status.INNER_FIND_KERNEL, reason, operator=self._operator, soc=soc.name) from None

    def toolchain(self, soc: Soc, key: int) -> Toolchain:
        folder = self._folder
        places = [self._path.parent, folder.kernel, *folder.installed_places()]
        setting = folder.kernel_setting(self._variant.soc_name, "AUTO_SYNC") or "true"
        return Toolchain(
            arch_number(soc),
            folder.include_flags(*places, ours=kernel_headers()),
            auto_sync=setting.lower() != "false",
            rewrite=lambda text: specialized(
                self._with_cpp_linkage(text), key, self._operator, self._described, _TYPES_BY_CODE
            ),
        )

    def unit(self, dtypes: Sequence[dt.DType], key: int) -> str:
        defines = {"TILING_KEY_VAR": f"{key}UL"}
        for tensor, dtype in zip(self._variant.tensors, dtypes, strict=True):
            name = tensor.name.upper()
            defines[f"DTYPE_{name}"] = _TYPES.get(dtype, "void")
            defines[f"ORIG_DTYPE_{name}"] = str(dt.ACL_CODES[dtype])
            defines[f"FORMAT_{name}"] = str(
                _FORMAT_ND if _FORMAT_ND in tensor.formats else [*tensor.formats, _FORMAT_ND][0]
            )
        names = [f"tensor{position}" for position in range(len(dtypes))]
        return _UNIT.format(
            defines="\n".join(f"#define {name} {value}" for name, value in defines.items()),
            classes=TILING_CLASSES,
            source=self._path,
            parameters=", ".join(f"GM_ADDR {name}" for name in names),
            function=self._find_function(),
            template=f" {TEMPLATE_ARGUMENTS}",
            arguments=", ".join(names),
        )

    def _with_cpp_linkage(self, text: str) -> str:
        """So that a kernel may have the name of a function of the C library, such as floor."""
        gap = r"(?:\s|^#.*$)+"
        return re.sub(rf'(?m)extern *"C"(?={gap}void{gap}{re.escape(self._find_function())}\s*\()', "", text)

    def _find_file(self) -> Path:
        folder = self._folder
        if named := folder.kernel_setting(self._variant.soc_name, "KERNEL_SRC"):
            return folder.kernel / (named if named.endswith(".cpp") else f"{named}.cpp")
        files = {plain_name(path.stem): path for path in sorted(folder.kernel.glob("*.cpp"))}
        wanted = [self._variant.settings.get("opFile.value", ""), self._operator, folder.path.name]
        found = [files[plain_name(name)] for name in wanted if plain_name(name) in files]
        if not found and len(files) != 1:
            raise FileNotFoundError(f"{folder.kernel} has no .cpp file with the name of {self._operator}")
        return (found or list(files.values()))[0]

    def _find_function(self) -> str:
        named = self._variant.settings.get("opInterface.value")
        entries = re.findall(
            r"__global__[^;{(]*?\bvoid\s+(?:__\w+\s+)*(\w+)\s*\(", self._path.read_text(errors="replace")
        )
        alike = [name for name in entries if plain_name(name) == plain_name(self._operator)]
        return named or next(iter(alike or entries), re.sub(r"(?<=.)(?=[A-Z])", "_", self._operator).lower())
