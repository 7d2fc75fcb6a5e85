"""Where a stretch of simulated time went, and how far to trust its length."""

from __future__ import annotations

from dataclasses import astuple, dataclass
from typing import NamedTuple

#: Four of five real times should lie within this factor of each part. docs/step-time.md has the check.
_HOST_SPREAD = 1.3
_DEVICE_SPREADS = {"fitted": 1.25, "sibling": 1.35, "assumed": 1.8}
_COMMUNICATION_SPREAD = 1.5
#: A larger share of unpriced work, or of assumed durations, is said beside the time.
NOTABLE_SHARE = 0.05


class TimeRange(NamedTuple):
    low_ns: int
    high_ns: int


@dataclass(frozen=True, slots=True)
class Totals:
    """Sums since the host began. The difference of two describes the time between them."""

    time_ns: int = 0
    #: While the host waited for its devices.
    waited_ns: int = 0
    #: While a kernel ran, and while only a collective did.
    device_ns: int = 0
    communication_ns: int = 0
    #: The parts of those two that are on the critical path. The rest was hidden behind the host's own work.
    awaited_device_ns: int = 0
    awaited_communication_ns: int = 0
    #: The kernels' own durations, by their trust.
    fitted_ns: int = 0
    sibling_ns: int = 0
    assumed_ns: int = 0
    kernels: int = 0
    #: Operators whose work took no simulated time, and how long one pass of a card over their tensors would take.
    unpriced_calls: int = 0
    unpriced_ns: int = 0

    def __add__(self, other: Totals) -> Totals:
        return Totals(*(ours + theirs for ours, theirs in zip(astuple(self), astuple(other), strict=True)))

    def __sub__(self, other: Totals) -> Totals:
        return Totals(*(ours - theirs for ours, theirs in zip(astuple(self), astuple(other), strict=True)))

    @property
    def shares(self) -> dict[str, float]:
        """Of the critical path."""
        parts = {"device": self.awaited_device_ns, "communication": self.awaited_communication_ns}
        parts = {"host": max(0, self.time_ns - sum(parts.values())), **parts}
        return {name: part / (sum(parts.values()) or 1) for name, part in parts.items()}

    @property
    def limit(self) -> str | None:
        """host, device or communication; None if no time passed."""
        shares = self.shares
        return max(shares, key=shares.__getitem__) if self.time_ns else None

    @property
    def unpriced_share(self) -> float:
        """By count or by size, whichever is more."""
        by_count = self.unpriced_calls / (self.unpriced_calls + self.kernels or 1)
        return max(by_count, self.unpriced_ns / (self.unpriced_ns + self._kernel_ns or 1))

    @property
    def assumed_share(self) -> float:
        """Of the kernels' time."""
        return self.assumed_ns / (self._kernel_ns or 1)

    @property
    def range(self) -> TimeRange:
        """A card's time should be inside it four times in five. It leaves out unpriced work."""
        return TimeRange(min(self.time_ns, self._stretched(-1)), max(self.time_ns, self._stretched(1)))

    @property
    def _kernel_ns(self) -> int:
        return self.fitted_ns + self.sibling_ns + self.assumed_ns

    def _stretched(self, power: int) -> int:
        """The time with each part at one end of its spread. Host and device overlap as much as they did."""
        by_trust = {"fitted": self.fitted_ns, "sibling": self.sibling_ns, "assumed": self.assumed_ns}
        spread = sum(part * _DEVICE_SPREADS[trust] ** power for trust, part in by_trust.items())
        device = self.device_ns + self.communication_ns
        host = self.time_ns - min(self.waited_ns, device)
        overlap = (host + device - self.time_ns) / (min(host, device) or 1)
        new_host = host * _HOST_SPREAD**power
        new_device = self.device_ns * (spread / self._kernel_ns if self._kernel_ns else 1)
        new_device += self.communication_ns * _COMMUNICATION_SPREAD**power
        return round(new_host + new_device - overlap * min(new_host, new_device))

    def __str__(self) -> str:
        low, high = (rounded_ms(end) for end in self.range)
        text = f"{rounded_ms(self.time_ns)} ms (80% range {low} to {high}), limited by {self.limit or 'nothing'}"
        if self.unpriced_share > NOTABLE_SHARE:
            text += f"; {self.unpriced_share:.0%} of the work is unpriced"
        return text


def rounded_ms(time_ns: float) -> str:
    """Three digits, which is more than a prediction deserves."""
    return f"{float(f'{time_ns / 1e6:.3g}'):,.9f}".rstrip("0").removesuffix(".")
