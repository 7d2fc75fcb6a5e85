"""The kinds of work, and the kernel types of each under any of the vendor's spellings."""

import re
import tomllib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Kind:
    name: str
    family: str
    pattern: str
    operations: float
    widens: bool = False
    since: int = 1


def _key(name: str) -> str:
    return name.strip().lower().replace("_", "")


def _load() -> tuple[dict[str, Kind], dict[str, tuple[Kind, str]]]:
    kinds = {}
    kernels: dict[str, tuple[Kind, str]] = {}
    for name, entry in tomllib.loads(Path(__file__).with_name("kernels.toml").read_text(encoding="utf-8")).items():
        listed = entry.pop("kernels")
        kinds[name] = Kind(name, **entry)
        for spellings in (word.split("/") for word in listed.split()):
            kernels |= {_key(spelling): (kinds[name], spellings[0]) for spelling in spellings}
    return kinds, kernels


KINDS, _KERNELS = _load()
FAMILIES = tuple(dict.fromkeys(kind.family for kind in KINDS.values()))
#: What prices a kernel that names only its family. The later families need more than its shapes.
DEFAULT_KINDS = {family: next(kind for kind in KINDS.values() if kind.family == family) for family in FAMILIES[:12]}
#: ATB's kernels have their dtype, mask and format in their names.
_ATB = re.compile(r"^(pagedattention|unpadflashattention|reshapeandcache|ringmlaprefill|mla)\w*kernel$")
_PREFIX = re.compile(r"^(aclnn|inplace|stateless|foreach)")
_SUFFIX = re.compile(r"(v\d+|d|nd|ext\d?|aicore|aicpu|inplace|list|scalar|tensor)$")
_GRADIENT = re.compile(r"(grad|backward)$")


@lru_cache(maxsize=4096)
def identify(kernel_type: str) -> tuple[Kind, str] | None:
    """The kind and the plain name: `SoftmaxV2` is `Softmax`, and `ReduceSumD` is `ReduceSum`."""
    key = _ATB.sub(r"\1", _key(kernel_type[:100]))
    while key not in _KERNELS:
        shorter = _PREFIX.sub("", key)
        if shorter == key:
            if _GRADIENT.search(key):
                return _gradient_of(_GRADIENT.sub("", key))
            shorter = key[:-1] if key.endswith("d") and key[:-1] in _KERNELS else _SUFFIX.sub("", key)
        if shorter == key:
            return None
        key = shorter
    return _KERNELS[key]


def _gradient_of(forward: str) -> tuple[Kind, str] | None:
    found = identify(forward)
    # Only in these families does the backward kernel walk its tensors as the forward one does.
    if found is None or found[0].family not in ("elementwise", "softmax", "norm"):
        return None
    name = f"{found[1]}Grad"
    return _KERNELS.get(_key(name), (found[0], name))
