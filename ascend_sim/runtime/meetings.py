"""One rank's share in a collective, and how it meets the shares of the other ranks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from ascend_sim.core.descriptors import TensorSpec
from ascend_sim.core.dtypes import Array, DType
from ascend_sim.core.rounding import store, widen
from ascend_sim.core.soc import Engine
from ascend_sim.runtime.records import Pointer
from ascend_sim.timing import Estimate

if TYPE_CHECKING:
    from ascend_sim.timing.links import Fabric

_REDUCTIONS = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}
_FROM_ROOT = ("broadcast", "scatter", "send", "recv")
#: Each receiver gets a piece of the source. Otherwise it gets all of it.
_SPLITTING = ("reduce_scatter", "scatter", "all_to_all")


class FusedKernel(NamedTuple):
    """A kernel that computes and also exchanges, as a trace shows it."""

    type: str
    engine: Engine
    inputs: Sequence[TensorSpec | None]
    outputs: Sequence[TensorSpec | None]


@dataclass(slots=True, kw_only=True)
class Share:
    """All ranks are global. A send and its receive have the ranks (sender, receiver), and the sender as their root."""

    kind: str  #: one of `timing.links.KINDS`
    group: str  #: the communicator's name
    ranks: tuple[int, ...]
    rank: int
    dtype: DType
    #: The `room` of each is the size of the tensor. None where this rank gives or takes nothing.
    source: Pointer | None
    target: Pointer | None
    count: int  #: the elements that HCCL is told of: those of one rank's piece, if the buffer is split or gathered
    members: tuple[int, ...] | None  #: of the communicator; None if it is that of a pair
    fabric: Fabric
    estimate: Estimate  #: of the time after the last rank has arrived
    location: str  #: the user's `file:line`
    reduction: str | None = None
    root: int | None = None
    is_barrier: bool = False  #: HCCL sees an all-reduce of one number
    #: The elements for each rank and from each rank, unless all are `count`.
    sent: Sequence[int] | None = None
    received: Sequence[int] | None = None
    #: On a timing-only device, the bytes of the source, if the host knows them.
    known: Array | None = None
    fused: FusedKernel | None = None

    @property
    def channel(self) -> str:
        """The shares of one channel meet in the order in which each rank issues them."""
        return f"{self.group}/{self.ranks[0]}>{self.ranks[1]}" if self.kind in ("send", "recv") else self.group

    @property
    def senders(self) -> Sequence[int]:
        """Whose bytes this rank takes."""
        if self.target is None:
            return ()
        return (self.root,) if self.root is not None and self.kind in _FROM_ROOT else self.ranks

    def pieces(self, source: Array, sent: Sequence[int] | None = None) -> dict[int, Array]:
        """The bytes of the source that each rank takes. `sent` is that of another rank's source."""
        if self.kind in _SPLITTING:
            ends = np.cumsum(sent or self.sent or [self.count] * len(self.ranks)) * self.dtype.itemsize
            return dict(zip(self.ranks, np.split(source, ends[:-1]), strict=True))
        if self.root is None:
            return dict.fromkeys(self.ranks, source)
        return {rank: source for rank in self.ranks if (rank == self.root) == (self.kind == "reduce")}

    def nbytes_from(self, sender: int) -> int:
        return (self.received[self.ranks.index(sender)] if self.received else self.count) * self.dtype.itemsize

    def combine(self, pieces: Mapping[int, Array], saturate: bool = False) -> Array:
        """The bytes of the target. A reduction goes in the order of ranks and rounds at each; a card's is unknown."""
        first, *others = (pieces[sender] for sender in self.senders)
        if self.reduction is None:
            return np.concatenate([first, *others])
        total = first.view(self.dtype).copy()
        with np.errstate(all="ignore"):
            for piece in others:
                values = _REDUCTIONS[self.reduction](widen(total), widen(piece.view(self.dtype)))
                store(total, values, saturate=saturate)
        return total.view(np.uint8)


@dataclass(eq=False, slots=True)
class Meeting:
    """A share that has been issued. `Peers` fills in what depends on the other ranks."""

    share: Share
    number: int  #: in its channel, from 0
    arrival_ns: int = 0  #: when this rank's stream reached it
    earliest_end_ns: int = 0
    #: When the last rank arrived, and when it ends. They are None until all have arrived.
    start_ns: int | None = None
    end_ns: int | None = None
    #: By sender. It is incomplete if there are no values, or if the job has failed.
    pieces: dict[int, Array] = field(default_factory=dict)


class Peers(Protocol):
    """The other ranks of a job."""

    def arrive(self, meeting: Meeting, source: Array | None) -> None:
        """`source` is a copy of the bytes that this rank gives, or None if it gives none or has no values."""

    def settle(self, meetings: Sequence[Meeting], idle_until_ns: float) -> bool:
        """Tries to give each meeting its end, or else a later `earliest_end_ns`. It is called until one of them has it.

        This rank arrives nowhere else before `idle_until_ns`, unless one of these meetings ends. True says that
        they never will, and then the reason has been reported.
        """


class AlikePeers:
    """Ranks that are not there. Each arrives when this one does, and gives what this one gives."""

    def arrive(self, meeting: Meeting, source: Array | None) -> None:
        share = meeting.share
        meeting.start_ns, meeting.end_ns = meeting.arrival_ns, meeting.earliest_end_ns
        source = share.known if source is None else source
        if source is not None and (own := share.pieces(source).get(share.rank)) is not None:
            meeting.pieces = {sender: own for sender in share.senders if share.nbytes_from(sender) == own.nbytes}

    def settle(self, meetings: Sequence[Meeting], idle_until_ns: float) -> bool:
        return False
