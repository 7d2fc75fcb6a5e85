"""Lays out the simulated toolkit: libraries under the vendor's names, headers, and a script for the environment."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from ascend_sim.core.files import new_folder, require_room_for_folder
from ascend_sim.frontends.ascendc.toolkit import EMPTY_LIBRARIES, lay_out_compiler
from ascend_sim.frontends.capi import abi, sources
from ascend_sim.frontends.capi.aclnn.headers import exported
from ascend_sim.frontends.capi.declared import HEADERS
from ascend_sim.planning.declaration import Operator
from ascend_sim.planning.own_operators import INCLUDE_VARIABLE, load_operators
from ascend_sim.planning.registry import all_operators

#: What a C program exits with after a sanitizer error, or if the simulator could not start.
FAILURE_EXIT_STATUS = 66
#: Marks a folder as ours, so that --force cannot replace a real toolkit.
_MARK = "ascend-sim-sdk.json"
_CORE = "ascend_sim_core"
_C_FILES = ("core.c", "core.h", "native.c", "tensors.c")
#: The libraries of CANN 8.x and 9.x that hold each group of functions. Every operator is in every operator library.
_RUNTIME = ("native", "acl_base_rt", "acl_rt", "acl_rt_allocator", "acl_rt_memory_soma", "acl_platform", "acl_dump")
_LIBRARIES = {
    (*_RUNTIME, "acl_prof", "acl_base_mdl", "acl_mdl", "acl_op"): ("ascendcl",),
    _RUNTIME: ("acl_rt", "acl_rt_impl"),
    ("acl_base_mdl", "acl_mdl"): ("acl_mdl",),
    ("acl_op",): ("acl_op_executor",),
    ("acl_op_compiler",): ("acl_op_compiler",),
    ("acl_prof",): ("msprofiler", "profapi"),
    ("acl_dump",): ("ascend_dump",),
    ("acl_tdt",): ("acl_tdt_channel",),
    ("acl_tdt_queue",): ("acl_tdt_queue",),
    ("acl_dvpp",): ("acl_dvpp",),
    ("base",): ("nnopbase",),
    (): ("c_sec",),  # what there is of it is in securec.h
    ("operators",): (
        *("opapi", "opapi_math", "opapi_nn"),
        *("aclnn_math", "aclnn_rand", "aclnn_ops_infer", "aclnn_ops_train"),
    ),
    ("custom",): ("cust_opapi",),
}

_SCRIPT = """\
# Source this to build and run AscendCL programs against ascend-sim's simulated toolkit.
export ASCEND_HOME_PATH={root}
export ASCEND_TOOLKIT_HOME="$ASCEND_HOME_PATH" ASCEND_CUSTOM_PATH="$ASCEND_HOME_PATH"
export LD_LIBRARY_PATH="$ASCEND_HOME_PATH/lib64${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"
export LIBRARY_PATH="$ASCEND_HOME_PATH/lib64${{LIBRARY_PATH:+:$LIBRARY_PATH}}"
export CPATH="$ASCEND_HOME_PATH/include/aclnn:$ASCEND_HOME_PATH/include/aclnnop${{CPATH:+:$CPATH}}"
export CPATH="$ASCEND_HOME_PATH/include:$CPATH"
export PATH="$ASCEND_HOME_PATH/bin:$PATH"
export CMAKE_PREFIX_PATH="$ASCEND_HOME_PATH${{CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH}}"
"""

_NPU_SMI = """\
import sys
sys.path.insert(0, sys.argv[1])
from ascend_sim.frontends.capi.npu_smi import main
sys.exit(main(sys.argv[2:]))"""

_BOOTSTRAP = """\
import os, sys
if embedded:
    sys.path[:0] = [path for path in map(os.fsdecode, {paths!r}) if path not in sys.path]
    from ascend_sim.planning.own_operators import load_operators
    for name, value in {variables!r}.items():
        os.environ.setdefault(name, os.fsdecode(value))
    for source in {own!r}:
        load_operators(os.fsdecode(source))
from ascend_sim.capi.boundary import attach
attach(slot, embedded=bool(embedded), tensor_table=tensor_table)
"""


@dataclass(frozen=True)
class Sdk:
    root: Path
    script: Path
    operators: int
    #: None if this Python has no shared library. Then only a running Python can load the toolkit.
    python_library: Path | None


def build_sdk(folder: str | os.PathLike[str], *, load: Iterable[str] = (), overwrite: bool = False) -> Sdk:
    """`load` names files, modules or folders with the user's own operators, which C programs then load too."""
    if sys.platform != "linux":
        raise OSError("the simulated toolkit needs Linux, as CANN does")
    root = Path(folder).resolve()
    if any(separator in str(root) for separator in ":;"):
        raise ValueError(f"{root} has a colon or semicolon, which LD_LIBRARY_PATH cannot hold; name another folder")
    if root.is_dir() and any(root.iterdir()) and not (root / _MARK).is_file():
        raise FileExistsError(f"{root} exists and is not a simulated toolkit, so it is never replaced; name another")
    require_room_for_folder(root, overwrite=overwrite)
    compiler, own = find_compiler(), [load_operators(source) for source in load]
    operators = [operator for operator in all_operators().values() if operator.in_c]
    sdk = Sdk(root, root / "set_env.sh", len(operators), find_python_library())

    with new_folder(root, overwrite=overwrite) as staging:
        for path, text in sources.headers(operators).items():
            header = staging / "include" / path
            header.parent.mkdir(parents=True, exist_ok=True)
            header.write_text(text, encoding="utf-8")
        shutil.copytree(Path(__file__).with_name("include"), staging / "include", dirs_exist_ok=True)
        lay_out_compiler(staging)
        _lay_out_custom_package(staging, operators)
        _build_libraries(compiler, staging, operators, _settings(sdk.python_library, own))
        (staging / sdk.script.name).write_bytes(os.fsencode(_SCRIPT.format(root=shlex.quote(str(root)))))
        (staging / "bin" / "setenv.bash").symlink_to(f"../{sdk.script.name}")
        _lay_out_npu_smi(staging)
        (staging / _MARK).write_text(json.dumps({"format_version": 1, "ascend-sim": version("ascend-sim")}) + "\n")
    return sdk


def _lay_out_npu_smi(root: Path) -> None:
    command = shlex.join([sys.executable, "-I", "-c", _NPU_SMI, str(Path(__file__).parents[3])])
    (script := root / "bin" / "npu-smi").write_bytes(os.fsencode(f'#!/bin/sh\nexec {command} "$@"\n'))
    script.chmod(0o755)


def _lay_out_custom_package(root: Path, operators: Iterable[Operator]) -> None:
    """Where the vendor's installer puts the operators of a folder."""
    for name in (abi.header_name(operator.name) for operator in operators if operator.folder):
        (root / "include" / name).write_text(f'#include "aclnnop/{name}"\n')
    (package := root / "opp/vendors/customize/op_api").mkdir(parents=True)
    (package / "include").symlink_to("../../../../include")
    (package / "lib").symlink_to("../../../../lib64")


def find_compiler() -> list[str]:
    chosen = shlex.split(os.environ.get("CC", ""))
    candidates = [chosen] if chosen else [["cc"], ["gcc"], ["clang"]]
    for program, *options in candidates:
        if path := shutil.which(program):
            return [os.path.abspath(path), *options]
    tried = ", ".join(command[0] for command in candidates)
    raise FileNotFoundError(
        f"building the simulated toolkit needs a C compiler, and there is none (looked for {tried}). "
        "Install gcc or clang, or set CC. Nothing else in ascend-sim needs one"
    )


def find_python_library() -> Path | None:
    config = sysconfig.get_config_vars()
    names = [config.get("INSTSONAME") or "", f"libpython{config.get('LDVERSION')}.so.1.0"]
    folders = [Path(sys.base_prefix, "lib"), Path(config.get("LIBDIR") or "")]
    folders.append(folders[-1] / (config.get("MULTIARCH") or ""))
    return next((f / name for f in folders for name in names if ".so" in name and (f / name).is_file()), None)


def _settings(python_library: Path | None, own: list[str]) -> str:
    # What PYTHONPATH adds now is kept, since an embedded Python ignores its variables.
    paths = [os.fsencode(os.path.abspath(path)) for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
    variables = {name: os.fsencode(os.environ[name]) for name in (INCLUDE_VARIABLE,) if name in os.environ}
    bootstrap = _BOOTSTRAP.format(paths=paths, variables=variables, own=[os.fsencode(source) for source in own])
    strings = {
        "PYTHON_EXECUTABLE": os.fsencode(sys.executable),
        "PYTHON_LIBRARY": os.fsencode(python_library or ""),
        "BOOTSTRAP": ascii(bootstrap).encode(),
    }
    defines = "".join(f"#define {name} {sources.c_string(text)}\n" for name, text in strings.items())
    return f"{defines}#define FAILURE_EXIT_STATUS {FAILURE_EXIT_STATUS}\n"


def _build_libraries(compiler: list[str], root: Path, operators: list[Operator], settings: str) -> None:
    """Thin libraries over one core, so that a program records the vendor's names and also runs on a card."""
    files = {name: Path(__file__).with_name(name).read_text("utf-8") for name in _C_FILES}
    for name in (name for name, header in HEADERS.items() if header.functions):
        files[f"{Path(name).name}.c"] = sources.runtime_library(name)
    files |= {
        "settings.h": settings,
        "base.c": sources.library((abi.BASE | abi.MORE_BASE).values()),
        "operators.c": sources.library(exported(operators)),
        "custom.c": sources.library(
            p for operator in operators if operator.folder for p in abi.prototypes_of(operator)
        ),
    }
    libraries = root / "lib64"
    libraries.mkdir()
    for name in EMPTY_LIBRARIES:
        (libraries / f"lib{name}.a").write_bytes(b"!<arch>\n")
    with tempfile.TemporaryDirectory() as work:

        def run(*arguments: str) -> None:
            done = subprocess.run([*compiler, *arguments], cwd=work, capture_output=True, text=True, errors="replace")
            if done.returncode:
                raise OSError(
                    f"the C compiler {compiler[0]} failed with status {done.returncode}: {done.stderr[-2000:]}"
                )

        def link(name: str, *inputs: str) -> None:
            run("-shared", "-o", str(libraries / f"lib{name}.so"), f"-Wl,-soname,lib{name}.so", *inputs)

        for name, text in files.items():
            Path(work, name).write_text(text, encoding="utf-8")
        run("-c", "-fPIC", "-std=gnu11", "-I", str(root / "include"), *(name for name in files if name.endswith(".c")))
        link(_CORE, "core.o", "tensors.o", "-Wl,-z,nodelete", "-pthread", "-ldl")
        for groups, names in _LIBRARIES.items():
            for name in names:
                link(name, *(f"{group}.o" for group in groups), str(libraries / f"lib{_CORE}.so"), "-Wl,-rpath,$ORIGIN")
