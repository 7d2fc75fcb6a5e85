"""What a script reads from a timing-only device.

Scripts branch on masks, lengths and stop flags, so small integer tensors and single numbers keep a shadow on the
host. Everything else reads as zero, and what is computed from it is marked as guessed. A guessed shadow may hold
plausible values instead; it then names its assumption, and may be larger.
"""

from typing import Any

import torch
from torch import Tensor

_MOST_INTEGER_BYTES = 1 << 20
#: Enough for the one-hot table of 8,192 tokens, each with 8 of 256 experts.
_MOST_ASSUMED_BYTES = 256 << 20


def has_shadow(tensor: Tensor) -> bool:
    is_float = tensor.is_floating_point() or tensor.is_complex()
    storage = tensor.untyped_storage()
    is_small = storage.nbytes() <= (tensor.dtype.itemsize if is_float else _MOST_INTEGER_BYTES)
    return is_small or "_assumption" in storage.__dict__


def can_assume(tensor: Tensor) -> bool:
    return tensor.untyped_storage().nbytes() <= _MOST_ASSUMED_BYTES


def assumption_of(*tensors: Tensor) -> str | None:
    """The first that any of them rests on."""
    for tensor in tensors:
        if assumption := tensor.untyped_storage().__dict__.get("_assumption"):
            return str(assumption)
    return None


def is_guessed(tensor: Tensor) -> bool:
    return not has_shadow(tensor) or getattr(tensor.untyped_storage(), "_guessed", False)


def mark(tensor: Tensor, *, guessed: bool) -> None:
    storage: Any = tensor.untyped_storage()
    if guessed or tensor.nbytes == storage.nbytes():
        storage._guessed = guessed
    if "_assumption" in storage.__dict__ and tensor.nbytes == storage.nbytes():
        vars(storage).pop("_assumption", None)


def forget(storage: Any) -> None:
    storage._guessed = True
    vars(storage).pop("_assumption", None)


def _shadow(tensor: Tensor) -> Tensor:
    storage: Any = tensor.untyped_storage()
    if not hasattr(storage, "_shadow") or storage._shadow.nbytes() != storage.nbytes():
        grown = torch.zeros(storage.nbytes(), dtype=torch.uint8, device="cpu")
        if hasattr(storage, "_shadow"):
            old = torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage._shadow)[: len(grown)]
            grown[: len(old)] = old
        storage._shadow = grown.untyped_storage()
    view = torch.empty(0, dtype=tensor.dtype, device="cpu")
    return view.set_(storage._shadow, tensor.storage_offset(), tensor.shape, tensor.stride())


def read(tensor: Tensor) -> Tensor:
    if has_shadow(tensor):
        return _shadow(tensor).clone(memory_format=torch.contiguous_format)
    return torch.zeros(tensor.shape, dtype=tensor.dtype, device="cpu")


def write(tensor: Tensor, values: Tensor, *, guessed: bool, assumption: str | None = None) -> None:
    mark(tensor, guessed=guessed or not has_shadow(tensor))
    if assumption and can_assume(tensor):
        vars(tensor.untyped_storage())["_assumption"] = assumption
    if has_shadow(tensor):
        _shadow(tensor).copy_(values)


def carry_over(source: Any, target: Any) -> None:
    """To a storage with the same values, and perhaps more room."""
    target._guessed = getattr(source, "_guessed", False)
    if hasattr(source, "_shadow"):
        target._shadow = source._shadow.clone().resize_(target.nbytes())
