"""Status codes, and the errors that say whose fault a failure is."""

from __future__ import annotations

from enum import IntEnum
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ascend_sim.core.findings import Finding


class Status(IntEnum):
    """The vendor's status codes that the simulator can give."""

    SUCCESS = 0
    HCCL_NOT_SUPPORT = 5
    INVALID_PARAM = 100000
    RT_PARAM_INVALID = 107000
    RT_INVALID_DEVICEID = 107001
    RT_STREAM_CONTEXT = 107003
    RT_EVENT_TIMESTAMP_INVALID = 107006
    RT_INVALID_HANDLE = 107017
    RT_CAPTURE_DEPENDENCY = 107024
    RT_STREAM_UNJOINED = 107025
    RT_STREAM_CAPTURED = 107027
    RT_EVENT_CAPTURED = 107028
    RT_STREAM_NOT_CAPTURED = 107029
    STREAM_TASK_GROUP_STATUS = 107033
    STREAM_TASK_GROUP_INTR = 107034
    PARAM_NULLPTR = 161001
    PARAM_INVALID = 161002
    RT_FEATURE_NOT_SUPPORT = 207000
    RT_MEMORY_ALLOCATION = 207001
    RT_NO_EVENT_RESOURCE = 207007
    RT_NO_STREAM_RESOURCE = 207008
    RUNTIME_ERROR = 361001
    RT_INTERNAL_ERROR = 507000
    RT_AICORE_EXCEPTION = 507015
    RT_AICPU_EXCEPTION = 507018
    RT_VECTOR_CORE_EXCEPTION = 507035
    RT_STREAM_SYNC_TIMEOUT = 507046
    RT_EVENT_SYNC_TIMEOUT = 507047
    INNER = 561000
    INNER_INFERSHAPE = 561001
    INNER_TILING = 561002
    INNER_FIND_KERNEL = 561003
    INNER_NULLPTR = 561103


class AclError(Exception):
    """The vendor's stack would refuse this too. `status` is the code that it would return."""

    def __init__(self, status: int, reason: str, *, operator: str | None = None, soc: str | None = None) -> None:
        super().__init__(status, reason)
        self.status = int(status)
        self.reason = reason
        self.operator = operator
        self.soc = soc
        #: One SoC of each other family that takes the same call.
        self.accepted_by: tuple[str, ...] = ()
        #: The user's `file:line`, where a call was refused.
        self.location: str | None = None

    def __str__(self) -> str:
        known = {int(status): f" ({status.name})" for status in Status}
        subject = " on ".join(part for part in (self.operator, self.soc) if part)
        text = f"{subject}{': ' if subject else ''}status {self.status}{known.get(self.status, '')}: {self.reason}"
        if self.accepted_by:
            text += f". This call is accepted on {', '.join(self.accepted_by)}"
        return f"{text} [at {self.location}]" if self.location else text


class SanitizerError(Exception):
    """The program has a bug that hardware may hide. `finding` describes it."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding)
        self.finding = finding


class SanitizerWarning(UserWarning):
    """A finding whose kind is set to warn."""


class NotModelledError(Exception):
    """A limit of the simulator. It says nothing about what a chip would do."""


def require_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
