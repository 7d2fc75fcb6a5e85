"""Builds an operator's host code, and runs it in a process of its own, where a crash or a hang harms nothing."""

import contextlib
import functools
import json
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ascend_sim.core.errors import NotModelledError
from ascend_sim.core.soc import Soc
from ascend_sim.frontends.ascendc.chips import figures_of_soc
from ascend_sim.frontends.ascendc.execution import allowed_seconds
from ascend_sim.frontends.ascendc.operators.layout import OperatorFolder, host_sources_in, is_for_another_arch
from ascend_sim.frontends.ascendc.operators.toolkit_headers import host_headers
from ascend_sim.frontends.ascendc.toolchain import BuildError, HostToolchain, cached, digest

_DRIVER = Path(__file__).with_name("driver.cpp")
_UNDEFINED = re.compile(r"undefined reference to [`'\u2018](\w+)")
_IN_THE_DRIVER = ("_ZN10ascend_sim", "ascendSimSocFigure", "CheckLogLevel", "DlogRecord")
#: The symbols of a class's virtual table and type information, without which a library does not load.
_CLASS_DATA = ("_ZTV", "_ZTI")


class HostCrash(ChildProcessError):
    """The operator's host code would have ended the program, or never returned."""


class HostProgram:
    def __init__(self, folder: OperatorFolder, arch: int) -> None:
        self._folder, self._arch = folder, arch
        self._toolchain = HostToolchain(
            folder.include_flags(folder.host, folder.path, *folder.dependencies(), ours=host_headers())
        )
        own = [source for source in host_sources_in(folder.host) if not is_for_another_arch(source, arch)]
        if not own:
            raise ValueError(f"{folder.host} has no .cpp file")
        self._driver = _driver()
        self._own = own
        self._library = self._link(own)

    def ask(self, task: str, soc: Soc, words: Sequence[object] = ()) -> Any:
        figures = figures_of_soc(soc)
        request = [task, len(figures), *(word for figure in figures.items() for word in figure), *words]
        subject, seconds = f"the host code of {self._folder.path}", allowed_seconds()
        with tempfile.TemporaryDirectory() as work:
            command = [self._driver, self._library, reply := Path(work, "reply.json")]
            try:
                text = " ".join(map(str, request)).encode()
                done = subprocess.run(command, input=text, stderr=subprocess.PIPE, timeout=seconds)
            except subprocess.TimeoutExpired:
                raise HostCrash(f"{subject} has not ended its step `{task}` after {seconds:g} s") from None
            if not done.returncode and reply.is_file():
                return json.loads(reply.read_text(errors="replace"))
        messages = os.fsdecode(done.stderr).strip()
        if found := re.search(r"undefined symbol: (\w+)", messages):
            if self._add_source_of(found[1]):
                return self.ask(task, soc, words)
            raise NotModelledError(f"{subject} needs {_demangled(found[1])[0]}, which ascend-sim found no source for")
        cause = signal.strsignal(-done.returncode) if done.returncode < 0 else f"exit status {done.returncode}"
        if self._missing_classes:
            messages += f"\nascend-sim found no source for: {', '.join(_demangled(*self._missing_classes))}"
        raise HostCrash(f"{subject} ends in its step `{task}` with {cause}\n{messages}".strip())

    def _add_source_of(self, symbol: str) -> bool:
        """A file that is named for another architecture may have something that this one calls too."""
        for source in host_sources_in(self._folder.host):
            if source not in self._own and _may_define(source.read_text(errors="replace"), _demangled(symbol)):
                with contextlib.suppress(BuildError):
                    self._library = self._link([*self._own, source])
                    self._own.append(source)
                    return True
        return False

    def _link(self, own: Sequence[Path]) -> Path:
        """Sources from elsewhere are built only if they define something that is missing.

        What stays missing is mostly for another architecture, so it is an error only when it is used.
        """
        own = [*own, *self._registering_elsewhere(own)]
        objects = [str(self._toolchain.compile(source)) for source in own]
        library, missing = self._library_of(objects)
        helpers = [each for each in self._folder.helper_sources() if each not in own] if missing else []
        untried = {
            each: each.read_text(errors="replace") for each in helpers if not is_for_another_arch(each, self._arch)
        }
        while wanted := [source for source, text in untried.items() if _may_define(text, _demangled(*missing))]:
            for source in wanted:
                del untried[source]
                with contextlib.suppress(BuildError):
                    objects.append(str(self._toolchain.compile(source)))
            library, missing = self._library_of(objects)
        self._missing_classes = [name for name in missing if name.startswith(_CLASS_DATA)]
        stubs = [f"-Wl,--defsym,{name}=0" for name in self._missing_classes]
        return self._library_of([*objects, *stubs])[0] if stubs else library

    def _registering_elsewhere(self, own: Sequence[Path]) -> list[Path]:
        """The sources of its dependencies that register a tiling or an inference for it."""
        types = [name for source in own for name in re.findall(r"OP_ADD\(\s*(\w+)", source.read_text(errors="replace"))]
        registers = re.compile(rf'^\s*(IMPL_OP|REGISTER_)\w*\(\s*"?({"|".join(types)})"?\s*[,)]', re.MULTILINE)
        sources = (source for folder in self._folder.dependencies() for source in host_sources_in(folder))
        usable = (source for source in sources if source not in own and not is_for_another_arch(source, self._arch))
        return [source for source in usable if registers.search(source.read_text(errors="replace"))]

    def _library_of(self, inputs: Sequence[str]) -> tuple[Path, list[str]]:
        def link(folder: Path) -> None:
            lenient = "-Wl,-z,defs,-z,lazy,-z,muldefs,--warn-unresolved-symbols,--no-demangle"
            done = self._toolchain.run("-shared", lenient, *inputs, "-o", str(folder / "host.so"))
            (folder / "messages").write_bytes(done.stderr)

        folder = cached(f"library-{digest('host', *inputs)}", link)
        missing = sorted(set(_UNDEFINED.findall((folder / "messages").read_text(errors="replace"))))
        return folder / "host.so", [name for name in missing if not name.startswith(_IN_THE_DRIVER)]


def _may_define(text: str, symbols: Iterable[str]) -> bool:
    for symbol in symbols:
        *owners, name = re.sub(r"\[abi:\w+\]|<.*>", "", symbol.partition("(")[0] or symbol).split()[-1].split("::")
        head = rf"^\w[^\n(]*\b{re.escape(name)}"
        pattern = head + r"\s*\([^;{]*\{" if "(" in symbol else head + r"\s*(::|=|\[)"
        if name in text and all(owner in text for owner in owners) and re.search(pattern, text, re.MULTILINE):
            return True
    return False


def _driver() -> Path:
    toolchain = HostToolchain()
    compiled = toolchain.compile(_DRIVER)

    def link(folder: Path) -> None:
        toolchain.run(str(compiled), "-rdynamic", "-ldl", "-o", str(folder / "driver"))

    return cached(f"driver-{digest(str(compiled))}", link) / "driver"


@functools.cache
def _demangled(*symbols: str) -> list[str]:
    with contextlib.suppress(OSError):
        return subprocess.run(["c++filt"], input="\n".join(symbols), capture_output=True, text=True).stdout.splitlines()
    return list(symbols)
