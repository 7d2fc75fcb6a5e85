"""Every switch of a device, validated once."""

import operator
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import get_args

from ascend_sim.core.errors import require_choice
from ascend_sim.core.findings import DEFAULT_SEVERITY, Severity

OVERFLOW_MODES = ("inf_nan", "saturate")


@dataclass(frozen=True, kw_only=True)
class Options:
    backend: str = "sim"
    values: bool = True
    sanitize: bool | Mapping[str, Severity] = True
    memory_bytes: int | None = None
    overflow_mode: str | None = None
    calibration: str | os.PathLike[str] | None = None
    device_id: int = 0
    dispatch: str = "kernels"
    fabric: str | None = None
    host_speed: float | None = None

    def __post_init__(self) -> None:
        require_choice("backend", self.backend, ("sim", "hardware"))
        require_choice("values", self.values, (True, False))
        require_choice("overflow_mode", self.overflow_mode, (None, *OVERFLOW_MODES))
        require_choice("dispatch", self.dispatch, ("kernels", "operator"))
        if isinstance(self.sanitize, Mapping):
            for kind, severity in self.sanitize.items():
                require_choice("a kind of finding", kind, tuple(DEFAULT_SEVERITY))
                require_choice(f"the severity of {kind}", severity, get_args(Severity))
        else:
            require_choice("sanitize, unless it maps kinds to severities,", self.sanitize, (True, False))
        if self.fabric is not None:
            from ascend_sim.timing.links import read_fabric

            read_fabric(self.fabric)
        if self.host_speed is not None:
            from ascend_sim.timing.host import require_host_speed

            require_host_speed(self.host_speed)
        if self.memory_bytes is not None and operator.index(self.memory_bytes) <= 0:
            raise ValueError(f"memory_bytes must be positive, not {self.memory_bytes}")

    @property
    def severities(self) -> dict[str, Severity]:
        if isinstance(self.sanitize, Mapping):
            return DEFAULT_SEVERITY | dict(self.sanitize)
        return DEFAULT_SEVERITY if self.sanitize else dict.fromkeys(DEFAULT_SEVERITY, "silent")
