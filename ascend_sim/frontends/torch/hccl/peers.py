"""The other processes of a job. Hangs are proved from what each rank waits for, and never guessed from a time-out."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from ascend_sim.core.dtypes import Array
from ascend_sim.frontends.torch.hccl.notices import (
    Absence,
    Arrival,
    Breakdown,
    Notice,
    Standing,
    by_rank,
    disagreement,
    named,
)
from ascend_sim.frontends.torch.hccl.wire import Wire
from ascend_sim.runtime.meetings import Meeting

Kind = TypeVar("Kind", bound=Notice)

_SHORTEST_NAP_S, _LONGEST_NAP_S = 0.0002, 0.05
#: How long the process with the store stays after a breakdown, so that the others learn of it.
_TIME_TO_READ_S = 3
#: A rank says that it is back from gloo only a moment later.
_TIME_TO_RETURN_S = 1
_BREAKDOWN = "breakdown"
_SAME_CALLS = "make every rank of the group issue the same collectives in the same order"
_PAIRED_CALLS = "give each send one receive, in the same order; a batch matches only a batch"
_SHARED_CARD = "two ranks of a group use the same card, where HCCL expects one each; call torch.npu.set_device first"
_UNSURE_TIMES = "a rank waited outside HCCL while others needed it, so simulated times may differ from run to run"


@dataclass
class _Survey:
    """The ranks that this one waits for, directly or through others."""

    lines: dict[int, str] = field(default_factory=dict)
    idle_until_ns: float = math.inf
    absent: dict[int, Absence] = field(default_factory=dict)
    has_running_rank: bool = False
    has_lost_rank: bool = False


class StorePeers:
    def __init__(
        self, store: Any, rank: int, size: int, broke: Callable[[Breakdown, bool], None], note: Callable[[str], None]
    ) -> None:
        """`broke` gets the job's breakdown, and whether this rank is the one that found it."""
        self._store, self._rank, self._size, self._broke, self._note = store, rank, size, broke, note
        #: By group. The one for "" joins all ranks.
        self.wires: dict[str, Wire] = {}
        #: What tells this rank's card from the others of the job.
        self.card: str | None = None
        self.breakdown: Breakdown | None = None
        self._arrivals: dict[Meeting, dict[int, Arrival]] = {}
        self._standing: Standing | None = None
        self._latest: Arrival | None = None
        self._nap_s, self._stuck_since = _SHORTEST_NAP_S, math.inf

    def _read(self, kind: type[Kind], key: str) -> Kind | None:
        text = self._store.get(key) if self._store.check([key]) else None
        return kind.decode(text) if text else None

    def _wire(self, meeting: Meeting) -> Wire:
        return self.wires.get("") or self.wires[meeting.share.group.partition("+")[0]]

    def arrive(self, meeting: Meeting, source: Array | None) -> None:
        share, name = meeting.share, _name(meeting)
        self._latest = arrival = Arrival(
            time_ns=meeting.arrival_ns,
            duration_ns=share.estimate.duration_ns,
            kind="barrier" if share.is_barrier else share.fused.type if share.fused else share.kind,
            dtype=str(share.dtype),
            count=share.count,
            reduction=share.reduction,
            root=share.root,
            sent=share.sent,
            received=share.received,
            location=share.location,
            card=self.card,
            has_values=source is not None,
            known=None if share.known is None else share.known.tobytes().hex(),
        )
        self._arrivals[meeting] = {self._rank: arrival}
        if self.breakdown:
            return
        try:
            for receiver, piece in ({} if source is None else share.pieces(source)).items():
                if receiver == self._rank:
                    meeting.pieces[receiver] = piece
                elif piece.nbytes:
                    self._wire(meeting).send(name, receiver, piece)
        except RuntimeError:  # a receiver is gone, and `settle` will say how
            pass
        try:
            self._store.set(f"{name}/{self._rank}", arrival.encode())
        except RuntimeError as error:
            self._lose_touch(error)

    def settle(self, meetings: Sequence[Meeting], idle_until_ns: float) -> bool:
        try:
            if self.breakdown or sum(map(self._try_to_end, meetings)) or self._look_around(meetings, idle_until_ns):
                self._nap_s, self._stuck_since = _SHORTEST_NAP_S, math.inf
            else:
                self._nap()
        except RuntimeError as error:
            self._lose_touch(error)
        return self.breakdown is not None

    def _nap(self) -> None:
        time.sleep(self._nap_s)
        self._nap_s = min(self._nap_s * 1.15, _LONGEST_NAP_S)

    def _try_to_end(self, meeting: Meeting) -> bool:
        share, name, found = meeting.share, _name(meeting), self._arrivals[meeting]
        for rank in share.ranks:
            if rank not in found and (arrival := self._read(Arrival, f"{name}/{rank}")):
                found[rank] = arrival
        if len(found) < len(share.ranks) or self.breakdown:
            return False
        arrivals = {rank: found[rank] for rank in share.ranks}
        if subject := disagreement(arrivals):
            lines = by_rank({rank: str(arrival) for rank, arrival in arrivals.items()})
            message = f"ranks disagree on {subject}, in {_title(meeting)}:{lines}"
            self._declare("mismatch", message, _advice(meeting), share.location)
            return True
        if self.card and sum(arrival.card == self.card for arrival in arrivals.values()) > 1:
            self._note(_SHARED_CARD)
        for sender in share.senders:
            if (known := arrivals[sender].known) is not None:
                whole = np.frombuffer(bytes.fromhex(known), np.uint8)
                meeting.pieces[sender] = share.pieces(whole, arrivals[sender].sent).get(self._rank, whole)
            elif sender != self._rank and arrivals[sender].has_values:
                nbytes = share.nbytes_from(sender)
                meeting.pieces[sender] = (
                    self._wire(meeting).receive(name, sender, nbytes) if nbytes else np.empty(0, np.uint8)
                )
        meeting.start_ns = max(arrival.time_ns for arrival in arrivals.values())
        end_ns = meeting.start_ns + max(arrival.duration_ns for arrival in arrivals.values())
        if end_ns < meeting.earliest_end_ns:
            self._note(_UNSURE_TIMES)
        meeting.end_ns = max(end_ns, meeting.earliest_end_ns)
        del self._arrivals[meeting]
        return True

    def _look_around(self, meetings: Sequence[Meeting], idle_until_ns: float) -> bool:
        """Whether time may go on, or the job has broken down."""
        if told := self._read(Breakdown, _BREAKDOWN):
            self._accept(told, False)
            return True
        waits = [(_name(each), each.share.ranks, self._doing(each)) for each in meetings]
        standing = Standing(idle_until_ns=idle_until_ns, waits=waits)
        if standing != self._standing:
            self._standing = standing
            self._store.set(f"standing/{self._rank}", standing.encode())
        survey = self._survey(standing)
        if self.breakdown:
            return True
        is_stuck = _is_deadlock(survey)
        self._stuck_since = min(self._stuck_since, time.monotonic()) if is_stuck else math.inf
        if survey.absent and time.monotonic() < self._stuck_since + _TIME_TO_RETURN_S:
            is_stuck = False
        if survey.has_lost_rank or is_stuck:
            lines = {rank: f"waits in {arrival}" for rank, arrival in self._arrivals[meetings[0]].items()}
            message = f"{_title(meetings[0])} can never end:{by_rank(lines | survey.lines)}"
            self._declare("deadlock", message, _advice(meetings[0]), meetings[0].share.location)
            return True
        if survey.has_running_rank or survey.idle_until_ns == math.inf:
            return False
        later = {each: int(survey.idle_until_ns) + each.share.estimate.duration_ns for each in meetings}
        moved = [each for each in meetings if later[each] > each.earliest_end_ns]
        for meeting in moved:
            meeting.earliest_end_ns = later[meeting]
        return bool(moved)

    def _doing(self, meeting: Meeting) -> str:
        return f"waits in {self._arrivals[meeting][self._rank]}"

    def _survey(self, own: Standing) -> _Survey:
        """Each rank's standing is read before the arrivals that it lacks, or a late arrival could go unseen."""
        survey, standings, queue = _Survey(), {self._rank: own}, [self._rank]
        for rank in queue:
            standing = standings[rank]
            lines: list[str] = []
            for name, ranks, doing in standing.waits:
                for other in set(ranks) - standings.keys():
                    standings[other] = self._read(Standing, f"standing/{other}") or Standing(idle_until_ns=0)
                missing = [other for other in ranks if not self._store.check([f"{name}/{other}"])]
                if not missing:
                    lines = []
                    break
                lines.append(f"{doing}, for {named(missing)}")
                queue += [other for other in missing if other not in queue]
                survey.has_lost_rank |= rank == self._rank and any(standings[other].left for other in missing)
            if standing.left:
                survey.lines[rank] = standing.left
            elif self._has_died(rank):
                self._declare(None, _died(rank))
            elif absence := self._read(Absence, f"absence/{rank}"):
                survey.lines[rank], survey.absent[rank] = absence.doing, absence
            elif lines:
                survey.lines[rank] = "; and ".join(lines)
                survey.idle_until_ns = min(survey.idle_until_ns, standing.idle_until_ns)
            else:
                survey.has_running_rank = True
        return survey

    def _has_died(self, rank: int) -> bool:
        if rank == self._rank or not any(wire.has_died(rank) for wire in self.wires.values()):
            return False
        standing = self._read(Standing, f"standing/{rank}")  # it may have left since the last look
        return not (standing and standing.left)

    def _declare(self, kind: str | None, message: str, fix: str = "", location: str = "") -> None:
        """Only the first one in the job counts."""
        own = Breakdown(rank=self._rank, kind=kind, message=message, fix=fix, location=location)
        first = Breakdown.decode(self._store.compare_set(_BREAKDOWN, "", own.encode()))
        self._accept(first, first == own)

    def _accept(self, breakdown: Breakdown, found_here: bool) -> None:
        if self.breakdown is None:
            self.breakdown = breakdown
            self._broke(breakdown, found_here)

    def _lose_touch(self, error: RuntimeError) -> None:
        message = f"rank {self._rank} lost touch with the others: {str(error).splitlines()[0]}"
        try:
            time.sleep(_LONGEST_NAP_S)  # a process closes its sockets a moment before it ends
            self._declare(None, next((_died(rank) for rank in range(self._size) if self._has_died(rank)), message))
        except RuntimeError:
            self._accept(Breakdown(rank=self._rank, kind=None, message=f"{message}. Rank 0 may have died"), False)

    # For the thread that watches the host

    def is_awaited(self) -> bool:
        for rank in range(self._size):
            standing = self._read(Standing, f"standing/{rank}")
            for name, ranks, _ in standing.waits if standing and rank != self._rank else ():
                if self._rank in ranks and not self._store.check([f"{name}/{self._rank}"]):
                    return True
        return False

    def tell_absence(self, absence: Absence | None) -> None:
        self._store.set(f"absence/{self._rank}", absence.encode() if absence else "")

    # The end

    def fail(self, text: str) -> None:
        own = Breakdown(rank=self._rank, kind=None, message=f"rank {self._rank} failed with {text}")
        self.breakdown = Breakdown.decode(self._store.compare_set(_BREAKDOWN, "", own.encode()))

    def leave(self, how: str, *, hosts_store: bool) -> None:
        """It stays while another rank still needs its bytes or its store."""
        last = f"its last call was {self._latest}" if self._latest else "it had issued no collective"
        left = Standing(idle_until_ns=math.inf, left=f"{how}; {last}")
        self._store.set(f"standing/{self._rank}", left.encode())
        self._nap_s, deadline = _SHORTEST_NAP_S, math.inf
        for rank in range(self._size):
            while self._is_needed_by(rank, hosts_store) and time.monotonic() < deadline:
                if deadline == math.inf and self._store.check([_BREAKDOWN]):
                    deadline = time.monotonic() + _TIME_TO_READ_S * hosts_store
                self._nap()

    def _is_needed_by(self, rank: int, hosts_store: bool) -> bool:
        wires = [wire for wire in self.wires.values() if rank in wire]
        if not wires or (not hosts_store and all(wire.is_read_by(rank) for wire in wires)):
            return False
        standing = self._read(Standing, f"standing/{rank}")
        return not ((standing and standing.left) or wires[0].has_died(rank))


def _is_deadlock(survey: _Survey) -> bool:
    if survey.has_running_rank or survey.idle_until_ns != math.inf:
        return False
    waiting = survey.lines.keys() - survey.absent.keys()
    return all(waiting.intersection(absence.needs) for absence in survey.absent.values())


def _died(rank: int) -> str:
    return f"rank {rank} died without a word: it was killed, or it crashed"


def _name(meeting: Meeting) -> str:
    return f"{meeting.share.channel}/{meeting.number}"


def _title(meeting: Meeting) -> str:
    share = meeting.share
    if share.kind in ("send", "recv"):
        return f"message {meeting.number + 1} from rank {share.ranks[0]} to rank {share.ranks[1]}"
    return f"collective {meeting.number + 1} of the group of {named(share.ranks)}"


def _advice(meeting: Meeting) -> str:
    return _PAIRED_CALLS if meeting.share.kind in ("send", "recv") else _SAME_CALLS
