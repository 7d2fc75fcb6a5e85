"""The plain records that pass between a device and its back end."""

from __future__ import annotations

import weakref
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from ascend_sim.core.callsite import CallSite

EventKind = Literal["ex", "sync", "plain"]
#: Each wait for a notify takes one record, in turn. Only C programs have them.
SignalKind = EventKind | Literal["notify"]
#: A "storage" is a tensor's memory from a front end's own pool.
MemoryKind = Literal["raw", "pinned", "tensor", "storage", "workspace"]
_new_tuple = tuple.__new__


@dataclass(slots=True)
class HostCall:
    id: int
    name: str
    site: CallSite
    start_ns: int
    #: Part of a graph's replay. It has the replay's id, and costs the host nothing.
    replayed: bool = False
    #: When the task queue's thread began and ended it, if that thread made it.
    dequeued: tuple[int, int] | None = None


@dataclass(eq=False, slots=True)
class StreamState:
    """What lies behind a Stream. Each back end extends it."""

    id: int
    #: Tickets number the commands on a stream, from 1. This is the latest.
    issued: int = field(default=0, init=False)
    closed: bool = field(default=False, init=False)  #: to the program; its work may go on
    #: What the simulator tells of its failures, if a C context has asked.
    watch: Any = field(default=None, init=False)


@dataclass(eq=False, slots=True)
class EventState:
    """What lies behind an Event."""

    id: int
    kind: SignalKind
    timing: bool
    record_call: int | None = None  #: the id of the host call that last recorded it
    handle: Any = None  #: the back end's own


@dataclass(eq=False, slots=True)
class Allocation:
    address: int
    nbytes: int  #: as asked for
    footprint: int  #: with alignment and padding
    kind: MemoryKind
    site: CallSite
    #: The last ticket that used it, on each stream.
    last_use: dict[StreamState, int] = field(default_factory=dict)
    #: A pooled block may still be in use by its previous owner, up to this ticket. Later work on that stream is safe;
    #: a back end that shares the bytes must make any other stream, and the host, wait.
    inherited: tuple[StreamState, int] | None = None
    freed: HostCall | None = None
    handle: Any = None  #: the back end's own
    history: Any = None  #: the back end's record of its accesses, which outlives the handle
    place: Any = None  #: where it lies in a front end's own pool
    #: Those that had its bytes before. Their pool did not wait for their work, except on the streams in `awaited`.
    former: Sequence[Allocation] = ()
    awaited: Collection[StreamState] = ()
    #: Allocated during a capture. The graph goes on using its bytes when the program has dropped it.
    in_graph: bool = False
    #: Of a front end's pinned memory. It is dead once the program has dropped that.
    hold: Hold | None = None

    def whole(self) -> Pointer:
        return _new_tuple(Pointer, (self, 0, self.nbytes))  # twice as quick as a named tuple's own constructor


class Pointer(NamedTuple):
    """A place in device or pinned memory."""

    allocation: Allocation
    start: int
    room: int  #: bytes from there to the end


class Hold(weakref.ref[Any]):
    """Notices that the program has dropped a buffer, a stream or an event, and names what lay behind it.

    Its callback must be a method written in C, such as a deque's `append`. Python code in a finaliser swallows Ctrl-C.
    """

    __slots__ = ("held",)
    held: Any
