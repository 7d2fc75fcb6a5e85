"""`torch.Generator("npu")`, which PyTorch can make only for a device written in C++."""

import functools
from typing import Any, Self

import torch

from ascend_sim.frontends.torch import compat
from ascend_sim.frontends.torch.error_codes import ErrCode, pta_error
from ascend_sim.frontends.torch.meta_forms import tracing
from ascend_sim.frontends.torch.session import session
from ascend_sim.frontends.torch.tensors import NPUS
from ascend_sim.frontends.torch.weak import WeakIndex

#: How far op-plugin moves the generator's offset for each call.
_OFFSET_STEP = 10
#: The generator gives four numbers at a time, so every offset is a multiple of this.
_BLOCK = 4
#: The most threads that op-plugin counts on where the step follows the tensor's size.
_MOST_THREADS = 78 * 2048
_Base: Any = torch.Generator
#: By the address of the C++ object, since a kernel is handed a new Python one.
_on_npu: "WeakIndex[_OnNpu]" = WeakIndex()


class _OnNpu(_Base):  # type: ignore[misc]
    """Its state is a seed and an offset, as 16 bytes. To PyTorch's C++ it is a generator of the CPU."""

    device: Any = None

    def __new__(cls, index: int) -> Any:
        return super().__new__(cls)

    def __init__(self, index: int) -> None:
        self.device = NPUS[index]
        self._seed, self._offset = super().initial_seed(), 0
        _on_npu[compat.identity(self)] = self

    def advance(self, step: int) -> tuple[int, int]:
        """The seed and the offset, which then moves on."""
        state = self._seed, self._offset
        self._offset += -(-step // _BLOCK) * _BLOCK
        return state

    def _restart(self, seed: int) -> None:
        self._seed, self._offset = seed, 0

    def manual_seed(self, seed: int) -> Self:
        with session.lock:
            super().manual_seed(seed)  # which checks it, and wraps a negative one
            self._restart(super().initial_seed())
        return self

    def seed(self) -> int:
        return self.manual_seed(_Base().seed()).initial_seed()

    def initial_seed(self) -> int:
        return self.advance(0)[0]

    def get_offset(self) -> int:
        return self.advance(0)[1]

    def set_offset(self, offset: int) -> Self:
        if offset % _BLOCK:
            raise RuntimeError(f"offset must be a multiple of {_BLOCK}, but got {offset}" + pta_error(ErrCode.VALUE))
        with session.lock:
            self._restart(self.initial_seed())
            self.advance(offset)
        return self

    def get_state(self) -> torch.Tensor:
        return torch.tensor(self.advance(0), dtype=torch.uint64, device="cpu").view(torch.uint8)

    def set_state(self, new_state: torch.Tensor) -> Self:
        if not isinstance(new_state, torch.Tensor) or new_state.dtype != torch.uint8:
            raise TypeError("RNG state must be a torch.ByteTensor")
        if new_state.numel() not in (8, 16):
            raise RuntimeError(f"RNG state is wrong size: {new_state.numel()} bytes, not 16")
        seed, offset, *_ = *new_state.cpu().clone().view(torch.uint64).tolist(), 0
        return self.manual_seed(seed).set_offset(offset)

    def clone_state(self) -> "_OnNpu":
        return _restored(self.get_state(), self.device.index)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self.get_state(), self.device.index)


def _restored(state: torch.Tensor, index: int = 0) -> _OnNpu:
    return _OnNpu(index).set_state(state)


class _Default(_OnNpu):
    """The device keeps its state."""

    def advance(self, step: int) -> tuple[int, int]:
        return session.device_at(self.device.index).random_state(step)

    def _restart(self, seed: int) -> None:
        session.device_at(self.device.index).manual_seed(seed)


_default_at = functools.cache(_Default)


def default_generator(index: int | None = None) -> _OnNpu:
    """With no index, that of the current device."""
    return _default_at(session.current.index if index is None else index)


_BaseType: Any = type(_Base)


class _StandsForBase(_BaseType):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _Base)


class Generator(_Base, metaclass=_StandsForBase):  # type: ignore[misc]
    def __new__(cls, device: Any = "cpu") -> Any:
        if torch.device(device).type != "npu":
            return _Base.__new__(_Base if cls is Generator else cls, device)
        return _OnNpu(session.checked_index(torch.device(device).index))


def belongs_to_npu(generator: Any) -> bool:
    return compat.identity(generator) in _on_npu


def step_for(elements: int) -> int:
    """The step of an operator that draws as PyTorch does on other devices, which the 950's do."""
    return -(-elements // (_MOST_THREADS * _BLOCK)) * _BLOCK


def next_state(generator: Any = None, step: int = _OFFSET_STEP) -> tuple[int, int]:
    """The seed and offset for one call."""
    if tracing.on:
        return 0, 0
    ours = default_generator() if generator is None else _on_npu.get(compat.identity(generator))
    if ours is None:
        raise RuntimeError(f"Expected a 'npu' device type for generator but found '{generator.device.type}'")
    return ours.advance(step)
