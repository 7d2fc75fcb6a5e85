"""Opens and closes a device's profiles."""

from ascend_sim.runtime.interrupts import atomic
from ascend_sim.runtime.state import DeviceState
from ascend_sim.trace import Recorder


class Profiler:
    def __init__(self, device: DeviceState) -> None:
        self.lock = device.lock
        self._device = device
        self._backend = device.backend
        self._recorders = device.tracer.recorders
        self.step_number, self._step_start_ns = 0, 0

    @atomic
    def start(self) -> Recorder:
        now_ns = self._device.begin("profile").start_ns
        self._device.system.catch_up()  # kernels that have ended are no part of it
        recorder = Recorder(soc=self._backend.soc, simulated=self._backend.simulated, start_ns=now_ns)
        recorder.trace.device_id = self._device.options.device_id
        self._device.memory.collect()
        self._device.tracer.older_allocations(recorder, self._device.memory.live)
        self._recorders.append(recorder)
        self.step_number, self._step_start_ns = 0, now_ns
        self._device.memory.sample()
        return recorder

    @atomic
    def stop(self, recorder: Recorder) -> None:
        try:
            if not self._device.closed:
                self._backend.drain()
        finally:
            self._recorders.remove(recorder)
            recorder.finish(self._backend.now_ns)

    @atomic
    def end_range(self, name: str, start_ns: int) -> None:
        for recorder in self._recorders:
            recorder.range(name=name, start_ns=start_ns, end_ns=self._backend.now_ns)

    @atomic
    def step(self) -> None:
        now_ns = self._backend.now_ns
        for recorder in self._recorders:
            name = f"ProfilerStep#{self.step_number}"
            recorder.range(name=name, start_ns=self._step_start_ns, end_ns=now_ns, step=self.step_number)
        self.step_number, self._step_start_ns = self.step_number + 1, now_ns
