"""The host's threads. Source of the task queue: NPUQueue.cpp, OpCommand.cpp and op_api_common.h."""

from collections.abc import Sequence

from ascend_sim.backends.simulator.scheduler import QueuedTask, Scheduler
from ascend_sim.core.soc import Soc
from ascend_sim.runtime.host import FrameworkCost, Host
from ascend_sim.runtime.records import HostCall
from ascend_sim.runtime.system import System
from ascend_sim.timing import HostCosts
from ascend_sim.timing.totals import Totals

#: torch_npu's kQueueCapacity.
_QUEUE_CAPACITY = 4096


class SimulatedHost(Host):
    """With a task queue, a second thread launches what the calling thread has queued, in order.

    Nothing but the calling thread gives it work, so the end of each piece is known when it is queued.
    """

    def __init__(self, system: System, soc: Soc, costs: HostCosts, speed: float) -> None:
        self.costs = costs
        #: How many commands the task queue holds; 0 if there is none.
        self.queue_capacity = 0
        #: What phase 2 costs beside its launches. A framework adds to it.
        self.phase_2_ns = costs.execute_ns
        self._system = system
        self._soc = soc
        self._speed = speed
        self._cached_plan_ns = costs.cached_plan_ns
        self._plans_in_queue = False
        #: When the second thread will have done all that it has been given.
        self._free_ns = 0
        self._scheduler = system.shared(Scheduler)

    def serve_torch(self, task_queue: int) -> None:
        self.has_framework = True
        self.queue_capacity = _QUEUE_CAPACITY if task_queue else 0
        self.phase_2_ns = self.costs.execute_ns + self.costs.release_ns
        self._cached_plan_ns = self.costs.repeated_plan_ns
        self._plans_in_queue = task_queue == 2

    def at_speed(self, cost_ns: int) -> int:
        """For a cost that is not among `costs`."""
        return round(cost_ns / self._speed)

    def charge(self, cost: FrameworkCost, count: int = 1) -> None:
        self._system.spend(count * getattr(self.costs, cost))

    def planned(self, call: HostCall, cached: bool) -> None:
        cost_ns = self._cached_plan_ns if cached else self.costs.plan_ns
        if self._plans_in_queue:
            start_ns = max(self._free_ns, self._system.now_ns + self.costs.enqueue_ns)
            self._free_ns = start_ns + cost_ns
            call.dequeued = start_ns, self._free_ns
        else:
            self._system.spend(cost_ns)

    def pay(self, call: HostCall, cost_ns: int) -> int:
        """For one command, on the second thread if there is one. Returns when that thread begins the work."""
        system = self._system
        if not self.queue_capacity:
            system.spend(cost_ns)
            return system.now_ns - cost_ns
        system.spend(self.costs.enqueue_ns)
        start_ns = self._free_ns if self._free_ns > system.now_ns else system.now_ns
        self._free_ns = start_ns + cost_ns
        call.dequeued = start_ns, self._free_ns
        return start_ns

    def enqueue(self, call: HostCall, tasks: Sequence[QueuedTask]) -> None:
        """Gives each task of one command the time at which the second thread has launched it."""
        end_ns = self.pay(call, sum([task.host_ns for task in tasks]))
        for task in tasks:
            task.launch_ns = end_ns = end_ns + task.host_ns

    def replaying(self) -> None:
        self.empty_queue()
        self._system.spend(self.costs.replay_ns)

    def empty_queue(self) -> None:
        if self._free_ns > self._system.now_ns:
            self._system.spend(self._free_ns - self._system.now_ns)

    def unpriced(self, nbytes: int) -> None:
        activity = self._scheduler.activity
        activity.unpriced_calls += 1
        activity.unpriced_ns += round(nbytes / self._soc.memory_gbps)

    def totals(self) -> Totals:
        self._system.catch_up()
        return self._scheduler.activity.totals(self._system.now_ns)
