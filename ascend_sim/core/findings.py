"""What the sanitizer reports."""

from dataclasses import dataclass
from typing import Literal, cast, get_args

Severity = Literal["error", "warning", "silent"]

#: Every kind of finding, with how it is treated unless the user says otherwise.
DEFAULT_SEVERITY: dict[str, Severity] = {
    "race": "error",
    "use-after-free": "error",
    "out-of-bounds": "error",
    "bad-index": "error",
    "overlap": "error",
    "unwritten-output": "error",
    "written-input": "error",
    "workspace": "error",
    "executor-reuse": "error",
    "deadlock": "error",
    "mismatch": "error",
    "pipe-order": "error",
    "unwritten-read": "error",
    "queue-misuse": "error",
    "bad-instruction": "error",
    "crash": "error",
    "uninitialized": "warning",
    "leak": "warning",
    "ub-overflow": "warning",
    "overflow": "silent",
}


def parse_sanitize(text: str, source: str) -> bool | dict[str, Severity]:
    """The `sanitize` of a device, from the flag or the variable that `source` names. A kind alone is an error."""
    text = text.replace(" ", "")
    if text in ("off", "0", "on", "1"):
        return text in ("on", "1")
    levels = {kind: level or "error" for kind, _, level in (item.partition("=") for item in text.split(","))}
    for kind, level in levels.items():
        if kind not in DEFAULT_SEVERITY or level not in get_args(Severity):
            raise ValueError(
                f"{source} is off (or 0), on (or 1), or a list such as race=warning,leak=error, not {text!r}. "
                f"The kinds are {', '.join(DEFAULT_SEVERITY)}; the levels are {', '.join(get_args(Severity))}"
            )
    return cast(dict[str, Severity], levels)


@dataclass(frozen=True, kw_only=True)
class Finding:
    kind: str
    severity: Severity
    message: str
    fix: str
    location: str  #: the user's `file:line`
    operator: str | None = None
    kernel: str | None = None
    time_ns: int = 0

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}\n  at {self.location}\n  fix: {self.fix}"
