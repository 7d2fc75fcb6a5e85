"""Watching a device from outside."""

from ascend_sim.core.errors import AclError
from ascend_sim.core.findings import Finding
from ascend_sim.planning.program import Program
from ascend_sim.runtime.records import HostCall


class Observer:
    """Lets `ascend-sim run`, the pytest plugin and the PyTorch device watch a device."""

    def launched(self, call: HostCall, program: Program) -> None:
        pass

    def waited(self) -> None:
        """The host has come back from a synchronise."""

    def refused(self, error: AclError) -> bool:
        """Return True to go on as if the call had been accepted, with no kernel."""
        return False

    def unchecked(self, name: str, how: str) -> None:
        """Work that bypassed the vendor's checks, such as a PyTorch operator with no aclnn route."""

    def fell_back(self, name: str, location: str | None) -> None:
        """A PyTorch operator ran on the CPU, as it does on a card."""

    def found(self, finding: Finding) -> None:
        """At once, even if the error reaches the program only at its next synchronise."""

    def noted(self, text: str) -> None:
        """A sentence for the verdict, such as a condition that it rests on."""

    def closing(self) -> None:
        """The last moment at which the device can be used."""
