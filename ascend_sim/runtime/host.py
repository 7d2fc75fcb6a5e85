"""The host's side of a device: what its threads pay for each call."""

from typing import Literal

from ascend_sim.runtime.records import HostCall
from ascend_sim.timing.totals import Totals

#: The fields of HostCosts that a front end charges itself.
FrameworkCost = Literal["dispatch_ns", "view_ns", "node_ns", "backward_node_ns", "triton_ns"]


class Host:
    """That of a real card, which takes its own time. The simulator's extends it."""

    #: Whether a framework makes the calls, and so adds its own work to each.
    has_framework = False

    def serve_torch(self, task_queue: int) -> None:
        """From now on, calls cost what they do through torch_npu with this TASK_QUEUE_ENABLE."""

    def charge(self, cost: FrameworkCost, count: int = 1) -> None:
        """To the calling thread."""

    def planned(self, call: HostCall, cached: bool) -> None:
        """Told of each phase 1."""

    def replaying(self) -> None:
        """Told of each replay of a graph."""

    def empty_queue(self) -> None:
        """The calling thread waits until the task queue has launched all that it holds."""

    def unpriced(self, nbytes: int) -> None:
        """Told of an operator whose work takes no simulated time, and of the size of its tensors."""

    def totals(self) -> Totals | None:
        return None
