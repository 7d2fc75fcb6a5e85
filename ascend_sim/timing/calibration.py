"""Fitted factors, and the file that holds them."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from ascend_sim.core.arch import Arch
from ascend_sim.core.files import new_file
from ascend_sim.core.soc import SOCS, Soc
from ascend_sim.timing.formulas import Coefficients
from ascend_sim.timing.host import require_host_speed
from ascend_sim.timing.pricing import KIND_NAMES, starting_point

FORMAT = "ascend-sim calibration"
VERSION = 2
MAX_FILE_BYTES = 4 << 20
MAX_FACTOR = 1e4
_EVERYWHERE = "all"


def scopes(soc: Soc, kind: str, kernel: str) -> list[str]:
    """From "all", by way of "DAV_2201/softmax", to "Ascend910B3/softmax/LogSoftmax"."""
    return [
        place + part for place in (_EVERYWHERE, soc.arch, soc.name) for part in ("", f"/{kind}", f"/{kind}/{kernel}")
    ]


@dataclass(frozen=True)
class Calibration:
    #: By scope and coefficient. A kernel's coefficient is its starting value times the factors of all its scopes.
    factors: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    #: By SoC and kind, the number of measured cases behind the factors.
    measured: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    soc: str | None = None  #: the only SoC that it is meant for
    host_speed: float | None = None
    version: int = VERSION  #: kinds that came later take the shipped factors

    def coefficients(self, soc: Soc, kind: str, kernel: str) -> Coefficients:
        if KIND_NAMES[kind] > self.version:
            return shipped_calibration().coefficients(soc, kind, kernel)
        values = starting_point(kind)._asdict()
        for scope in scopes(soc, kind, kernel):
            for name, factor in self.factors.get(scope, {}).items():
                values[name] *= factor
        return Coefficients(**values)

    def trust(self, soc: Soc, kind: str) -> str:
        if KIND_NAMES[kind] > self.version:
            return shipped_calibration().trust(soc, kind)
        measured_on = [SOCS[name] for name, kinds in self.measured.items() if kinds.get(kind)]
        if any(other.name == soc.name for other in measured_on):
            return "fitted"
        return "sibling" if any(other.family == soc.family for other in measured_on) else "assumed"

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        def section(name: str, entries: Mapping[str, Any]) -> str:  # a line for each scope, so that fits diff well
            lines = (f"  {json.dumps(key)}: {json.dumps(entries[key], sort_keys=True)}" for key in sorted(entries))
            return f' "{name}": {{\n' + ",\n".join(lines) + "\n }"

        host = {"host_speed": self.host_speed} if self.host_speed else {}
        head = json.dumps({"format": FORMAT, "version": self.version, "soc": self.soc, **host}).removesuffix("}")
        text = f"{head},\n{section('measured', self.measured)},\n{section('factors', self.factors)}\n}}\n"
        with new_file(path, overwrite=overwrite) as temporary:
            temporary.write_text(text, encoding="utf-8")


@cache
def shipped_calibration() -> Calibration:
    return load_calibration(Path(__file__).with_name("coefficients.json"))


def load_calibration(path: str | os.PathLike[str]) -> Calibration:
    with open(os.fspath(path), "rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise ValueError(f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB, the limit for a calibration")
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not a calibration: it is not valid JSON ({error})") from None
    try:
        return _parse(document)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _parse(document: Any) -> Calibration:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError("not a calibration; `ascend-sim calibrate` writes one")
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise ValueError(f"the version must be a positive integer, not {version!r}")
    if version > VERSION:
        raise ValueError(f"calibration version {version} is newer than this ascend-sim reads ({VERSION}); upgrade it")
    soc, measured, factors = document.get("soc"), _section(document, "measured"), _section(document, "factors")
    for name in [*measured, *([] if soc is None else [soc])]:
        if not isinstance(name, str) or name not in SOCS:
            raise ValueError(f"unknown SoC {name!r}")
    for name, counts in measured.items():
        for kind, count in counts.items():
            if kind not in KIND_NAMES or type(count) is not int or count < 0:
                raise ValueError(f"{kind!r}: {count!r} under {name} is not a kind of kernel and a count")
    for scope, entries in factors.items():
        place, *parts = scope.split("/")
        if place not in (_EVERYWHERE, *Arch, *SOCS) or len(parts) > 2 or (parts and parts[0] not in KIND_NAMES):
            raise ValueError(f"unknown scope {scope!r}")
        for name, factor in entries.items():
            if name not in Coefficients._fields:
                raise ValueError(f"unknown coefficient {name!r} in {scope!r}")
            if type(factor) not in (int, float) or not 1 / MAX_FACTOR <= factor <= MAX_FACTOR:
                limits = f"{1 / MAX_FACTOR:g} to {MAX_FACTOR:g}"
                raise ValueError(f"{name} in {scope!r} must be a number from {limits}, not {factor!r}")
    if (host_speed := document.get("host_speed")) is not None:
        require_host_speed(host_speed)
    return Calibration(factors, measured, soc, host_speed, version)


def _section(document: dict[str, Any], name: str) -> dict[str, dict[str, Any]]:
    section = document.get(name)
    if not isinstance(section, dict) or not all(isinstance(entry, dict) for entry in section.values()):
        raise ValueError(f'"{name}" must be an object of objects')
    return section
