"""Waits that the program's other threads, or other processes, can end.

Simulated time passes only inside calls, and one thread is inside at a time. So a wait that no device can end steps
aside for a while in real time. While something watches the streams, a thread of ours moves them on when the host rests.
"""

from __future__ import annotations

import contextlib
import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ascend_sim.backends.simulator.gates import Passage
from ascend_sim.backends.simulator.ordering import Clock
from ascend_sim.frontends.capi.state import LOCK, State
from ascend_sim.runtime.commands import Gate
from ascend_sim.runtime.internals import state_of, stream_state
from ascend_sim.runtime.streams import Stream
from ascend_sim.runtime.system import System

_TURN_SECONDS = 0.0005
#: A host that has made no call for this long is taken to wait for the device by its own means.
_REST_SECONDS = 0.05
#: How long a wait lasts with nothing new queued, if something may still end it; and if that can only be a thread
#: that has never made a call.
_DEFAULT_PATIENCE_SECONDS, _GRACE_SECONDS = 60.0, 2.0


@dataclass(eq=False)
class Condition:
    """`test` is asked once the passage is reached. It gives what the stream comes after, or None to hold it still."""

    passage: Passage
    test: Callable[[], Clock | None]
    is_from_outside: bool = False


def patience_seconds() -> float:
    text = os.environ.get("ASCEND_SIM_WAIT_SECONDS") or str(_DEFAULT_PATIENCE_SECONDS)
    with contextlib.suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise ValueError(f"ASCEND_SIM_WAIT_SECONDS is {text!r}; give a number of seconds")


def _release_wholly(lock: threading.RLock) -> int:
    depth = 0
    with contextlib.suppress(RuntimeError):
        while True:
            lock.release()
            depth += 1
    return depth


@contextlib.contextmanager
def stepping_aside(state: State) -> Iterator[None]:
    """Other threads can make calls during the block."""
    thread, devices = state.thread, [state_of(session.npu) for session in state.sessions.values()]
    replays = [device.replay for device in devices]
    for device in devices:
        device.replay = None
    locks = [LOCK, *{device.lock for device in devices}]
    depths = [_release_wholly(lock) for lock in locks]
    try:
        yield
    finally:
        for lock, depth in zip(locks, depths, strict=True):
            for _ in range(depth):
                lock.acquire()
        if depths[0]:  # a framework's thread waits from outside any call
            state.thread = thread
        for device, replay in zip(devices, replays, strict=True):
            device.replay = replay


def pause(state: State, seconds: float = _TURN_SECONDS) -> None:
    with stepping_aside(state):
        time.sleep(seconds)


class Turns:
    def __init__(self) -> None:
        self.conditions: list[Condition] = []
        #: The passages whose callbacks have yet to return.
        self.callbacks: set[Passage] = set()
        #: Whether another process can see this one's device memory.
        self.shares_memory = False
        self.waiting_threads = 0
        self.is_host_resting = False
        self._hooked: System | None = None
        self._is_moving = False
        self._progress: object = None
        self._progress_time = 0.0

    def hook(self, state: State, system: System) -> None:
        if system is not self._hooked:
            self._hooked = system
            system.outside.append(lambda: self._wait_outside(state, system))

    def look(self, state: State) -> bool:
        """Opens each gate whose condition is met, and says whether there was one."""
        if not self.conditions or (session := state.open_session) is None:
            self.conditions.clear()
            return False
        with state_of(session.npu).lock:
            session.simulator.apply_effects()
            count = len(self.conditions)
            for condition in [each for each in self.conditions if each.passage.is_reached]:
                after = {} if condition.passage.is_cancelled else condition.test()
                if after is not None:
                    self.conditions.remove(condition)
                    condition.passage.open(after)
            return len(self.conditions) < count

    def _wait_outside(self, state: State, system: System) -> bool:
        if self.look(state):
            return True
        deadline_ns = system.deadline_ns
        if system.now_ns >= deadline_ns or not self._may_be_helped(state):
            return False
        thread = state.thread
        thread.is_waiting, self.waiting_threads = True, self.waiting_threads + 1
        try:
            pause(state)
        finally:
            thread.is_waiting, self.waiting_threads = False, self.waiting_threads - 1
        if deadline_ns != math.inf:  # a time-out counts real time here
            system.spend(max(0, min(round(_TURN_SECONDS * 1e9), int(deadline_ns) - system.now_ns)))
        return True

    def _may_be_helped(self, state: State) -> bool:
        queued = [session.simulator.commands_queued for session in state.sessions.values()]
        progress = queued, len(self.callbacks), len(self.conditions)
        if progress != self._progress:
            self._progress, self._progress_time = progress, time.monotonic()
        waited = time.monotonic() - self._progress_time
        if waited >= patience_seconds():
            return False
        watched = [*self.callbacks, *(each.passage for each in self.conditions if each.is_from_outside)]
        if any(passage.is_reached for passage in watched) or (self.shares_memory and self.conditions):
            return True
        alive = set(map(int, os.listdir("/proc/self/task"))) - {threading.get_native_id()}
        if any(thread.native_id in alive and not thread.is_waiting for thread in state.threads):
            return True
        return bool(alive) and waited < _GRACE_SECONDS

    def keep_moving(self, state: State) -> None:
        if not self._is_moving:
            self._is_moving = True
            threading.Thread(target=self._move, args=(state,), name="ascend-sim streams", daemon=True).start()

    def _move(self, state: State) -> None:
        seen_ns = None
        with LOCK:
            try:
                while state.part(Turns) is self and (session := state.open_session):
                    if not (self.conditions or self.callbacks or self.shares_memory):
                        break
                    self.is_host_resting = session.npu.now_ns == seen_ns
                    while self.is_host_resting:
                        for each in list(state.sessions.values()):
                            state_of(each.npu).drain()
                        if not self.look(state):
                            break
                    seen_ns = session.npu.now_ns
                    pause(state, _REST_SECONDS)
            finally:
                self._is_moving = self.is_host_resting = False


def queue_gate(
    state: State, stream: Stream, call: str, name: str, watcher: Callable[[Passage], None], *, holds: bool
) -> None:
    """`name` is what the stream waits for. `watcher` gets the passage now or, in a graph, at each replay."""
    device, turns = state_of(stream.device), state.part(Turns)
    turns.hook(state, device.system)

    def watch(passage: Passage) -> None:
        watcher(passage)
        turns.keep_moving(state)

    device.issue(call, lambda host_call: Gate(host_call, name, watch, holds), stream_state(stream), "other")
