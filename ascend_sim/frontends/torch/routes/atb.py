"""ATB's functions other than attention, as `torch.ops.atb`."""

import functools
from typing import Any

from torch import Tensor

from ascend_sim.frontends.torch.blame import warn
from ascend_sim.frontends.torch.routes.keywords import require
from ascend_sim.frontends.torch.routes.stored import as_stored, is_nz
from ascend_sim.frontends.torch.tensors import call

atb = functools.partial(as_stored, namespace="atb")
_HALVES = 2


def mode_number(name: str, given: str | None, default: str, numbers: dict[str, int]) -> int:
    mode = default if given is None else given
    require(mode in numbers, f"{name} is {mode!r}; it must be one of {list(numbers)}")
    return numbers[mode]


@atb("_npu_matmul_add_fp32(Tensor x, Tensor weight, Tensor(a!) C) -> ()")
def _matmul_add(x: Any) -> None:
    call("atbLinearAccumulate", x.x, x.weight, x.C)


@atb(
    """_npu_reshape_and_cache(Tensor key, Tensor value, Tensor(a!) key_cache, Tensor(b!) value_cache,
    Tensor slot_indices) -> ()"""
)
def _reshape_and_cache(x: Any) -> None:
    require(is_nz(x.key_cache) == is_nz(x.value_cache), "key_cache and value_cache must have the same format")
    call("atbReshapeAndCache", x.key, x.value, x.key_cache, x.value_cache, x.slot_indices, is_nz(x.key_cache))


@atb("_npu_reshape_and_cache_siso(Tensor key, Tensor(a!) key_cache, Tensor slot_indices) -> ()")
def _reshape_and_cache_keys(x: Any) -> None:
    call("atbReshapeAndCache", x.key, None, x.key_cache, None, x.slot_indices, is_nz(x.key_cache))


class _Angles:
    """op-plugin makes its tables from the first cos_sin_cache that it gets, and keeps them for the whole process."""

    first: tuple[Any, ...] | None = None
    #: The cosines and the sines, by is_neox_style.
    tables: dict[bool, list[Tensor]]

    def of(self, cache: Tensor, is_neox: bool) -> list[Tensor]:
        kind = cache.shape, cache.dtype, cache.device
        if self.first is None:
            halves = cache.chunk(2, -1)
            pairs = [x.repeat_interleave(2, 1) for x in halves]
            self.first, self.tables = kind, {False: pairs, True: [x.repeat(1, 2) for x in halves]}
        elif kind != self.first:
            warn("as on a card, _npu_rotary_embedding ignores this cos_sin_cache and uses the first one that it got")
        return self.tables[is_neox]


_angles = _Angles()


@atb(
    """_npu_rotary_embedding(Tensor positions, Tensor(a!) query, Tensor(b!) key, int head_size, Tensor cos_sin_cache,
    bool is_neox_style) -> ()"""
)
def _rotary_embedding(x: Any) -> None:
    cos, sin = (table.index_select(0, x.positions.flatten()) for table in _angles.of(x.cos_sin_cache, x.is_neox_style))
    call("atbRope", x.query, x.key, cos, sin, _HALVES if x.is_neox_style else x.head_size)
