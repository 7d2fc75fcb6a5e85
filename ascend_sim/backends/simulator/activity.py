"""How long the devices of a system were busy, and how much of that held the host up."""

from collections.abc import Sequence
from typing import Any

from ascend_sim.timing.totals import Totals


class Activity:
    """A chain is a stretch in which the devices are never idle. It is on the critical path if the host waits for it."""

    def __init__(self) -> None:
        self.unpriced_calls = self.unpriced_ns = 0
        self._by_trust = {"fitted": 0, "sibling": 0, "assumed": 0}
        self._kernels = self._running = self._collectives = self._copies = 0
        #: Up to `_counted_ns`: how long kernels ran, and how long only collectives did.
        self._counted_ns = self._device_ns = self._communication_ns = 0
        #: Those two at the start of the chain, or at the end of the host's last wait if that is later.
        self._before_chain = 0, 0
        self._waited_ns = self._awaited_device_ns = self._awaited_communication_ns = 0

    def _count_until(self, now_ns: int) -> None:
        if self._running:
            self._device_ns += now_ns - self._counted_ns
        elif self._collectives:
            self._communication_ns += now_ns - self._counted_ns
        elif now_ns > self._counted_ns and not self._copies:
            self._before_chain = self._device_ns, self._communication_ns
        self._counted_ns = now_ns

    def kernel_began(self, now_ns: int) -> None:
        self._count_until(now_ns)
        self._running += 1

    def kernel_ended(self, now_ns: int, duration_ns: int, trust: str) -> None:
        self._device_ns += now_ns - self._counted_ns
        self._counted_ns = now_ns
        self._running -= 1
        self._kernels += 1
        self._by_trust[trust] += duration_ns

    def kernels_ran_alone(self, kernels: Sequence[tuple[int, int, Any]]) -> None:
        """The start, the duration and the trust of each, in turn. Nothing else was on the devices meanwhile."""
        end_ns, device_ns, before_chain_ns, by_trust = self._counted_ns, self._device_ns, None, self._by_trust
        for start_ns, duration_ns, trust in kernels:
            if start_ns > end_ns:
                before_chain_ns = device_ns
            end_ns = start_ns + duration_ns
            device_ns += duration_ns
            by_trust[trust] += duration_ns
        if before_chain_ns is not None:
            self._before_chain = before_chain_ns, self._communication_ns
        self._counted_ns, self._device_ns = end_ns, device_ns
        self._kernels += len(kernels)

    def copy_began(self, now_ns: int) -> None:
        """Its time is the host's, but the chain goes on through it."""
        self._count_until(now_ns)
        self._copies += 1

    def copy_ended(self, now_ns: int) -> None:
        self._count_until(now_ns)
        self._copies -= 1

    def collective_began(self, now_ns: int) -> None:
        self._count_until(now_ns)
        self._collectives += 1

    def collective_ended(self, now_ns: int) -> None:
        self._count_until(now_ns)
        self._collectives -= 1

    def host_waited(self, start_ns: int, now_ns: int) -> None:
        self._count_until(now_ns)
        self._waited_ns += now_ns - start_ns
        self._awaited_device_ns += self._device_ns - self._before_chain[0]
        self._awaited_communication_ns += self._communication_ns - self._before_chain[1]
        self._before_chain = self._device_ns, self._communication_ns

    def totals(self, now_ns: int) -> Totals:
        self._count_until(now_ns)
        return Totals(
            time_ns=now_ns,
            waited_ns=self._waited_ns,
            device_ns=self._device_ns,
            communication_ns=self._communication_ns,
            awaited_device_ns=self._awaited_device_ns,
            awaited_communication_ns=self._awaited_communication_ns,
            fitted_ns=self._by_trust["fitted"],
            sibling_ns=self._by_trust["sibling"],
            assumed_ns=self._by_trust["assumed"],
            kernels=self._kernels,
            unpriced_calls=self.unpriced_calls,
            unpriced_ns=self.unpriced_ns,
        )
