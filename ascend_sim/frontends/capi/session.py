"""A simulated device of the simulated toolkit, from its first aclrtSetDevice to its last reset."""

from __future__ import annotations

import atexit
import itertools
import os
import re
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import cast

from ascend_sim.backends.cann.runtime import is_driving_a_card
from ascend_sim.backends.simulator import Simulator
from ascend_sim.backends.simulator.failures import FailureWatch
from ascend_sim.core.errors import AclError, NotModelledError, Status
from ascend_sim.core.findings import parse_sanitize
from ascend_sim.core.soc import DEFAULT_SOC, Soc, find_soc
from ascend_sim.frontends.capi.addresses import AddressSpace
from ascend_sim.frontends.capi.borrowing import framework, is_frameworks
from ascend_sim.frontends.coexistence import coexistence
from ascend_sim.opening import add_device
from ascend_sim.planning.program import Program
from ascend_sim.runtime.cards import checked_cards
from ascend_sim.runtime.device import Device
from ascend_sim.runtime.internals import launcher_of, state_of
from ascend_sim.runtime.models import TaskList
from ascend_sim.runtime.observer import Observer
from ascend_sim.runtime.options import Options
from ascend_sim.runtime.records import HostCall
from ascend_sim.runtime.streams import Stream
from ascend_sim.runtime.system import System
from ascend_sim.trace import Trace
from ascend_sim.watching.process import Process, this_process
from ascend_sim.watching.watcher import Watcher


def say(text: str) -> None:
    """To the terminal, where a program's own text such as a path stays text."""
    shown = "".join(c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in text)
    print(f"ascend-sim: {shown}", file=sys.stderr, flush=True)


def _process_of_run() -> Process | None:
    """Under `ascend-sim run`, unless the simulated toolkit plays the card of a device that the run watches already."""
    process = this_process()
    return None if process is None or process.uses_card else process


def fail_the_run(error: BaseException) -> None:
    """For an error whose status a program may ignore, or never see."""
    if process := _process_of_run():
        process.fail(error)


def chosen_soc() -> Soc:
    if found := framework():
        return next(iter(found.devices.values())).soc
    if (process := _process_of_run()) and process.job.soc:
        return find_soc(process.job.soc)
    try:
        return find_soc(os.environ.get("ASCEND_SIM_SOC") or DEFAULT_SOC)
    except ValueError as error:
        raise ValueError(f"ASCEND_SIM_SOC: {error}") from None


def cards_of_the_host() -> int:
    if found := framework():
        return found.cards
    if (process := _process_of_run()) and process.job.cards > 1:
        return process.job.cards
    text = os.environ.get("ASCEND_SIM_CARDS", "").strip() or "1"
    if not text.isdecimal():
        raise ValueError(f"ASCEND_SIM_CARDS is {text!r}; give a number of cards")
    return checked_cards(int(text), "ASCEND_SIM_CARDS")


def chosen_memory() -> int | None:
    text = os.environ.get("ASCEND_SIM_MEMORY", "").strip()
    found = re.fullmatch(r"([1-9]\d*) *(?:([KMG])(?:i?B)?)?", text, re.IGNORECASE)
    if text and not found:
        raise ValueError(f"ASCEND_SIM_MEMORY is {text!r}; give a number of bytes, or a size such as 512M or 32G")
    return int(found[1]) << 10 * " KMG".index((found[2] or " ").upper()) if found else None


def _chosen_options() -> Options:
    sanitize = parse_sanitize(os.environ.get("ASCEND_SIM_SANITIZE", "").strip() or "on", "ASCEND_SIM_SANITIZE")
    options = Options(memory_bytes=chosen_memory(), sanitize=sanitize)
    process = _process_of_run()
    return replace(replace(options, **process.job.options), backend="sim") if process else options


@dataclass(eq=False)
class AclContext:
    session: ToolkitDevice
    default_stream: int = 0
    options: dict[int, int] = field(default_factory=dict)
    failures: FailureWatch = field(default_factory=FailureWatch)


@dataclass(eq=False)
class AclStream:
    stream: Stream
    context: AclContext
    flags: int = 0
    #: By their members' names in aclrtStreamAttrValue.
    attributes: dict[str, int] = field(default_factory=dict)
    core_limits: dict[int, int] = field(default_factory=dict)
    #: Of a persistent stream: its tasks, and the handle of the model that it is bound to.
    tasks: TaskList | None = None
    model: int = 0
    #: The thread that runs its callbacks.
    subscriber: int | None = None
    has_host_functions: bool = False
    last_thread: int = 0

    @property
    def session(self) -> ToolkitDevice:
        return self.context.session


class _AfterReset(Observer):
    """On a card, the reset has destroyed PyTorch's memory and streams."""

    def __init__(self, npu: Device) -> None:
        self._observers = state_of(npu).observers

    def launched(self, call: HostCall, program: Program) -> None:
        self._observers.remove(self)
        reason = "PyTorch goes on after aclFinalize or the last aclrtResetDevice; on a card, its memory is gone by then"
        say(f"not modelled: {reason}")
        fail_the_run(NotModelledError(reason))


class ToolkitDevice:
    def __init__(self, index: int, neighbour: ToolkitDevice | None, overflow_mode: str | None = None) -> None:
        self.index = index
        #: The devices to which it has enabled access.
        self.peers: set[int] = set()
        # Not through open_device: what pytest chose is for the program's devices, not this one.
        if neighbour:
            beside = state_of(neighbour.npu)
            system, soc, options = beside.system, neighbour.npu.soc, beside.options
        else:
            system, soc, options = System(), chosen_soc(), _chosen_options()
        options = replace(options, device_id=index, overflow_mode=overflow_mode or options.overflow_mode)
        lender = framework()
        self.npu: Device = lender.device_at(index) if lender else add_device(system, soc, options)
        if not is_driving_a_card():
            coexistence.devices_in_c[index] = self.npu
        self.simulator = cast(Simulator, state_of(self.npu).backend)
        self.launcher = launcher_of(self.npu)
        self.addresses = AddressSpace(self.npu, self.simulator)
        self.core_limits: dict[int, int] = {}
        self.default_context = 0
        self.users = 0  #: calls of aclrtSetDevice not yet undone
        self.findings_shown = len(self.simulator.reporter.findings)
        self._profile = ExitStack()
        if not lender and (process := _process_of_run()):
            self._profile.callback(Watcher(process, self.npu, closes=False).finish, clean=False)
        if folder := os.environ.get("ASCEND_SIM_TRACE"):
            own = f"device{index}_ascend_pt" if cards_of_the_host() > 1 else ""
            path = Path(folder, own).absolute()
            self._profile.callback(lambda: save_trace(trace, path, "ASCEND_SIM_TRACE"))
            trace = self._profile.enter_context(self.npu.profile())

    def require(self, capability: str) -> None:
        soc = self.npu.soc
        if not soc.arch.has(capability):
            raise AclError(Status.RT_FEATURE_NOT_SUPPORT, "this SoC's runtime does not have the call", soc=soc.name)

    def report(self, kind: str, name: str, message: str, fix: str) -> None:
        self.simulator.reporter.report(kind, state_of(self.npu).begin(name), f"{name} {message}", fix)

    def at_close(self, action: Callable[[], None]) -> None:
        self._profile.callback(action)

    def finish_work(self) -> None:
        """It reports nothing, and orders nothing."""
        device = state_of(self.npu)
        with device.lock:
            device.system.wait(lambda: not self.simulator.is_held_by_host)

    def close(self) -> None:
        coexistence.devices_in_c.pop(self.index, None)
        if coexistence.framework and is_frameworks(self.npu):  # whose tensors must stay valid objects
            atexit.register(self.abandon)
            if coexistence.framework.current_index is not None:
                state_of(self.npu).observers.append(_AfterReset(self.npu))
            self.npu.synchronize()
            return
        with self._profile:
            self.npu.close()

    def abandon(self) -> None:
        """The program is exiting. Its destructors may still use the device, so that stays open."""
        with self._profile:
            if not state_of(self.npu).closed:
                self.npu.synchronize()


def save_trace(trace: Trace, folder: Path, chosen_by: str) -> None:
    """No trace replaces another: a second run, or a second device in one run, takes the next free name."""
    names = itertools.chain([folder], (Path(f"{folder}.{number}") for number in itertools.count(2)))
    free = next(name for name in names if not name.exists() or (name.is_dir() and not any(name.iterdir())))
    try:
        trace.save(free)
    except OSError as error:
        raise OSError(f"the trace cannot be saved in {free} ({chosen_by}): {error}") from None
    say(f"the trace is in {free}")
