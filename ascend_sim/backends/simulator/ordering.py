"""Happens-before order between streams and the host, by vector clocks. Simulated time plays no part in it."""

from __future__ import annotations

import contextlib
import itertools
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from operator import itemgetter

from ascend_sim.runtime.records import StreamState

#: For each stream, the last ticket that is known to come before.
Clock = dict[int, int]
HOST = -1


def joined(a: Clock, b: Clock) -> Clock:
    """A new clock; the host's is never changed in place, so that a reference to it is a snapshot."""
    return a | {stream: ticket for stream, ticket in b.items() if ticket > a.get(stream, 0)}


def _only(streams: set[int], clock: Clock) -> Clock:
    return {stream: ticket for stream, ticket in clock.items() if stream in streams}


class Stamp:
    """A stream's clock where it recorded an event. It is None until that can be known."""

    __slots__ = ("clock",)

    def __init__(self, clock: Clock | None = None) -> None:
        self.clock = clock


class StreamOrder:
    """One stream's clock. What is queued behind a wait for an event not yet recorded is judged after that record."""

    __slots__ = ("backlog", "clock", "id", "relevant", "seen_host", "waiting_for")

    def __init__(self, id: int, relevant: set[int]) -> None:
        self.id = id
        self.relevant = relevant
        self.clock: Clock = {}
        self.seen_host: Clock | None = None
        self.waiting_for: Stamp | None = None
        self.backlog: deque[tuple[Clock, int, Callable[[], None]]] = deque()

    def advance(self, host: Clock, ticket: int) -> None:
        """Whatever the host knew when it queued the work comes before that work."""
        if host is not self.seen_host:
            self.clock, self.seen_host = joined(_only(self.relevant, self.clock), host), host
        self.clock[self.id] = ticket

    def is_held_before(self, ticket: int) -> bool:
        return self.waiting_for is not None and self.clock[self.id] < ticket

    @contextlib.contextmanager
    def replacing(self, ticket: int) -> Iterator[None]:
        """What the block adds to the backlog takes the place of that ticket's entries."""
        whole, self.backlog = self.backlog, deque()
        try:
            yield
        finally:
            added, self.backlog = self.backlog, whole
        for at in range(bisect_left(whole, ticket, key=itemgetter(1)), bisect_right(whole, ticket, key=itemgetter(1))):
            whole[at] = added.popleft() if added else (whole[at][0], ticket, lambda: None)


class Ordering:
    def __init__(self) -> None:
        self.host: Clock = {}
        self.blocked: list[StreamOrder] = []
        #: The streams that anything can still race with. Clocks drop the others, or they would grow for ever.
        self.relevant = {HOST}
        self._stream_ids = itertools.count()

    @property
    def has_several_streams(self) -> bool:
        return len(self.relevant) > 2  # one is the host

    def new_order(self) -> StreamOrder:
        stream = next(self._stream_ids)
        self.relevant.add(stream)
        return StreamOrder(stream, self.relevant)

    def settle(self, closed: Clock) -> Clock:
        """Forgets each closed stream whose last ticket comes before all work yet to be judged. Returns the rest."""
        rest = {stream: last for stream, last in closed.items() if self.blocked or last > self.host.get(stream, 0)}
        if len(rest) < len(closed):
            self.relevant -= closed.keys() - rest.keys()
            self.host = _only(self.relevant, self.host)
        return rest

    def in_turn(self, order: StreamOrder, ticket: int, action: Callable[[], None]) -> None:
        """Runs `action` with the stream's clock at this ticket: now, or once that clock can be known."""
        if order.waiting_for is None:
            order.advance(self.host, ticket)
            action()
        else:
            order.backlog.append((self.host, ticket, action))

    def record(self, order: StreamOrder, ticket: int, stamp: Stamp) -> None:
        def take() -> None:
            stamp.clock = dict(order.clock)

        self.in_turn(order, ticket, take)
        self._catch_up()

    def wait(self, order: StreamOrder, ticket: int, stamp: Stamp) -> None:
        def join() -> None:
            if stamp.clock is None:
                order.waiting_for = stamp
                self.blocked.append(order)
            else:
                order.clock = joined(order.clock, stamp.clock)

        self.in_turn(order, ticket, join)

    def resolve(self, stamp: Stamp, clock: Clock) -> None:
        """For a stamp that no stream records."""
        stamp.clock = clock
        self._catch_up()

    def abandon_wait(self, order: StreamOrder) -> None:
        if order.waiting_for is not None:
            order.waiting_for = Stamp({})
            self._catch_up()

    def _catch_up(self) -> None:
        while order := next((t for t in self.blocked if t.waiting_for and t.waiting_for.clock is not None), None):
            self.blocked.remove(order)
            stamp, order.waiting_for = order.waiting_for, None
            order.clock = joined(order.clock, (stamp and stamp.clock) or {})
            while order.backlog and order.waiting_for is None:
                host, ticket, action = order.backlog.popleft()
                order.advance(host, ticket)
                action()

    def host_learns(self, clock: Clock) -> None:
        self.host = joined(self.host, clock)

    def host_is_past(self, tickets: Mapping[StreamState, int]) -> bool:
        """Whether the host has waited for each stream's ticket."""
        return all(ticket <= self.host.get(q.id, 0) or q.id not in self.relevant for q, ticket in tickets.items())

    def host_tick(self) -> int:
        self.host = self.host | {HOST: self.host.get(HOST, 0) + 1}
        return self.host[HOST]
