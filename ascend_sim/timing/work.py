"""The one record that the cost model prices."""

import math
from dataclasses import KW_ONLY, dataclass, fields

from ascend_sim.core.dtypes import F32, DType
from ascend_sim.core.errors import require_choice
from ascend_sim.core.soc import Engine
from ascend_sim.timing.catalogue import KINDS

_KIND_NAMES = tuple(KINDS)


@dataclass(frozen=True, slots=True)
class Work:
    """What one launch of a kernel has to do, on any SoC."""

    kind: str  #: one of the kinds in docs/timing.md, which chooses the fitted coefficients
    read: float  #: bytes
    written: float
    dtype: DType = F32  #: of the operands
    _: KW_ONLY
    vector_operations: float = 0  #: one for each element that an instruction covers
    cube_operations: float = 0  #: two for each multiply-add

    #: Batch, M, N and K. With fewer `cube_operations` than these give, tiles are skipped, as under a causal mask.
    product: tuple[int, int, int, int] | None = None
    result_dtype: DType | None = None  #: of a product, if it is not `dtype`
    #: Right-hand matrices that the rows are divided among: the experts, or attention's key heads in all sequences.
    groups: float = 0

    elements: float = 0  #: that the vector cores divide among them; 0 for as many as the bytes hold
    runs: float = 0  #: stretches that one instruction or transfer can cover; 0 if nothing breaks them
    run_length: float = 0  #: in elements
    rows: float = 0  #: runs that are reduced to one value
    tasks: float = 0  #: pieces that cores cannot share; 0 if the work divides freely

    #: These two come from the kernel. A MIX engine is cube and vector cores at once; None is an engine not recorded.
    engine: Engine | None = None
    type: str = ""  #: finds the factors that were fitted to this very kernel

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            require_choice("a kind of work", self.kind, _KIND_NAMES)
        for name in _AMOUNTS:
            if not 0 <= getattr(self, name) < math.inf:
                raise ValueError(f"{name} must be a finite number from 0, not {getattr(self, name)!r}")
        if self.product is not None and (len(self.product) != 4 or min(self.product) < 0):
            raise ValueError(f"product must be four sizes (batch, M, N, K), not {self.product!r}")


_AMOUNTS = [field.name for field in fields(Work) if field.type is float]
