"""The devices behind "npu", and what is said of work that bypasses the vendor's checks."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from multiprocessing.util import register_after_fork
from typing import Any

from ascend_sim.core.errors import AclError, NotModelledError
from ascend_sim.frontends.coexistence import coexistence
from ascend_sim.frontends.torch.allocator.caching import CachingAllocator
from ascend_sim.frontends.torch.allocator.settings import AllocatorSettings, settings_from_environment
from ascend_sim.frontends.torch.blame import locate, warn
from ascend_sim.frontends.torch.error_codes import ErrCode, pta_error
from ascend_sim.frontends.torch.host_time import serve_torch
from ascend_sim.opening import chosen_cards, open_beside, open_card_of_host
from ascend_sim.planning.program import Program
from ascend_sim.runtime.cards import no_such_device, visible_cards
from ascend_sim.runtime.device import Device
from ascend_sim.runtime.internals import state_of
from ascend_sim.runtime.observer import Observer
from ascend_sim.runtime.options import Options
from ascend_sim.runtime.records import HostCall


class _Current(threading.local):
    """As in torch_npu, a new thread starts on device 0."""

    index = 0


class TorchSession(Observer):
    def __init__(self) -> None:
        #: The Device serves one thread at a time.
        self.lock = threading.RLock()
        self.strict = False
        self.enabled = False
        #: How many the host has. A process may see fewer.
        self.cards = chosen_cards()
        self.current = _Current()
        #: By index. Each is opened on first use, and is a card of its own.
        self.devices: dict[int, Device] = {}
        self.allocators: dict[int, CachingAllocator] = {}
        #: The first to be opened. None until `enable` or, after a plain `import torch`, the first use.
        self.opened: Device | None = None
        self._count_at_start: int | None = None
        #: Set by a refusal. If the operator returns all the same, `ascend-sim run --keep-going` skipped the call.
        self.was_refused = False
        #: The operator whose decomposition is running.
        self.decomposing: str | None = None
        #: Whether the script has used the device. A process forked after that cannot use it.
        self.initialised = self.in_bad_fork = False
        #: True until the script chooses a value for jit_compile, or the verdict has named the default.
        self.compile_mode_is_open = True
        self.sync_debug_mode = "default"
        #: Each is called with an operator's name and arguments before the operator runs, and may raise.
        self.checks: set[Callable[[str, Any], None]] = set()
        #: Gives the context in which a kernel runs, once a tensor has had a private format.
        self.around_kernels: Callable[[str, Any, Any], AbstractContextManager[None]] | None = None
        register_after_fork(self, TorchSession._forked)

    @property
    def device(self) -> Device:
        """The calling thread's current one. Inside a kernel, it is that of the operands."""
        return self.devices.get(self.current.index) or self.device_at(self.current.index)

    def device_at(self, index: int) -> Device:
        with self.lock:
            self.take_devices_of_c()
            if self.opened is None:
                self.attach(open_card_of_host(None, Options(device_id=index), must_be_visible=False), index)
            elif index not in self.devices:
                self._add(open_beside(self.opened, index), index)
            return self.devices[index]

    def take_devices_of_c(self) -> None:
        """pyACL or a C library may have opened some before PyTorch's first."""
        if self.opened is None and coexistence.devices_in_c:
            (index, first), *others = coexistence.devices_in_c.items()
            self.attach(first, index)
            for index, device in others:
                self._add(device, index)

    def index_of(self, device: Device) -> int:
        return next(index for index, opened in self.devices.items() if opened is device)

    def device_count(self) -> int:
        """A change of ASCEND_RT_VISIBLE_DEVICES counts only until the runtime has started."""
        return (self.cards > 1 and self._count_at_start) or len(visible_cards(self.cards))

    def checked_index(self, index: int | None) -> int:
        """None and -1 stand for the current device."""
        if index is None or index < 0:
            index = self.current.index
        if self.cards == 1 and index:
            raise NotModelledError(
                f"one card is simulated, so there is no npu:{index}; ask for more with `ascend-sim run --cards N`"
            )
        if self.cards > 1 and index >= self.device_count():
            raise no_such_device(index, self.cards)
        return index

    @contextlib.contextmanager
    def on(self, index: int | None) -> Iterator[None]:
        """Makes a device the current one for a while."""
        outer, self.current.index = self.current.index, self.checked_index(index)
        try:
            yield
        finally:
            self.current.index = outer

    @functools.cached_property
    def allocator_settings(self) -> AllocatorSettings:
        """Read on first use, as torch_npu does."""
        return settings_from_environment(warn)

    @property
    def allocator(self) -> CachingAllocator:
        """That of the current device."""
        index = self.current.index
        if index not in self.allocators:
            with self.lock:
                if index not in self.allocators:
                    self.allocators[index] = CachingAllocator(self.device, self.allocator_settings, index)
        return self.allocators[index]

    @functools.cached_property
    def timing_only(self) -> bool:
        """All devices have the options of the first."""
        return not state_of(self.device).options.values

    def attach(self, device: Device, index: int) -> None:
        """It takes the place of all that were opened before."""
        self.opened = device
        self.devices.clear()
        self.allocators.clear()
        for name in "allocator_settings", "timing_only":
            vars(self).pop(name, None)
        self._add(device, index)

    def _add(self, device: Device, index: int) -> None:
        self.devices[index] = device
        state_of(device).observers.insert(0, self)  # first, so that the others see the user's line
        if self.initialised:
            serve_torch(device)
        if os.environ.get("INF_NAN_MODE_FORCE_DISABLE") == "1" and "saturate" in device.soc.overflow_modes:
            device.overflow_mode = "saturate"

    def _forked(self) -> None:
        self.initialised, self.in_bad_fork = False, self.initialised or self.in_bad_fork

    def initialise(self) -> None:
        if self.in_bad_fork:
            raise RuntimeError("Cannot re-initialize NPU in forked subprocess; use the 'spawn' start method")
        if not self.initialised:
            self._count_at_start = self.device_count() or None
            for device in self.devices.values():
                serve_torch(device)
        self.initialised = True

    def has(self, capability: str) -> bool:
        """torch_npu picks other entry points on some chips."""
        return self.device.soc.arch.has(capability)

    def about_to_wait(self) -> None:
        """Called where torch_npu makes the host wait for a stream, for `set_sync_debug_mode`."""
        if self.sync_debug_mode == "error":
            raise RuntimeError("called a synchronizing NPU operation" + pta_error(ErrCode.ACL))
        if self.sync_debug_mode == "warn":
            warn("called a synchronizing NPU operation")

    def launched(self, call: HostCall, program: Program) -> None:
        if self.compile_mode_is_open:
            self._name_compile_mode()

    def _name_compile_mode(self) -> None:
        self.compile_mode_is_open = False
        if self.has("compiles_operators"):
            self.add_to_verdict(
                "this verdict holds for jit_compile=False, and this SoC's default is True; "
                "call torch.npu.set_compile_mode(jit_compile=False) to run the same operators on a card"
            )

    def refused(self, error: AclError) -> bool:
        if self.compile_mode_is_open:
            self._name_compile_mode()
        self.was_refused = True
        locate(error, self.decomposing)
        return False

    def add_to_verdict(self, text: str) -> None:
        """A sentence that `ascend-sim run` prints once, however often it is said."""
        for observer in state_of(self.device).observers:
            observer.noted(text)

    def note(self, name: str, how: str) -> None:
        """Lists work as not checked, in the verdict and the trace."""
        with self.lock:
            state_of(self.device).note_unchecked(name, how)
        if self.strict:
            raise NotModelledError(f"{name} is not checked ({how}), and strict is on")


session = TorchSession()
