"""What a profile, or a table of measurements, says about a kernel."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from ascend_sim.core.descriptors import Shape
from ascend_sim.core.dtypes import DType, byte_count
from ascend_sim.core.soc import Engine
from ascend_sim.timing.walks import Stored


@dataclass(frozen=True, slots=True)
class ProfiledTensor:
    shape: Shape  #: as stored; empty for a scalar, and where the profile leaves it out
    dtype: DType
    format: str = "ND"  #: empty where the profile does not say

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return byte_count(self.size, self.dtype)


class Attributes(NamedTuple):
    """What a table may know beyond the shapes. A profile knows none of it."""

    causal: bool | None = None
    paged: bool = False
    layout: str = ""
    sequences: int = 0
    keys: int = 0  #: in each sequence
    window: int = 0  #: the elements in a pooling window


@dataclass(frozen=True, slots=True)
class ProfiledKernel:
    type: str
    inputs: tuple[Stored, ...]
    outputs: tuple[Stored, ...]
    engine: Engine | None = None
    attributes: Attributes = Attributes()  # noqa: RUF009
    #: These two describe a measured time: the other kernels in it, and the least that its method can show.
    timed_with: tuple["ProfiledKernel", ...] = ()
    floor_ns: float = 0
