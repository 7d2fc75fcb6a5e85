"""What one stream has done to one allocation, kept so that a conflicting access is found without a search."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import islice, takewhile
from typing import TypeVar

from ascend_sim.backends.simulator.accesses import Access
from ascend_sim.backends.simulator.regions import overlap
from ascend_sim.backends.simulator.storage import Layout
from ascend_sim.runtime.records import HostCall

#: Up to this many accesses with no order are compared one by one. More are looked up by their place.
MOST_COMPARED = 8

Seen = tuple[int, HostCall, Access, int]  # ticket, call, access, base
Excuse = Callable[[Seen], bool] | None
_Cell = TypeVar("_Cell")


class _Latest(dict[object, Seen]):
    """The latest access through each view, oldest first."""

    __slots__ = ()

    def note(self, key: object, seen: Seen) -> None:
        self.pop(key, None)  # so that it moves to the end
        self[key] = seen

    def conflict(self, access: Access, base: int, known_ticket: int, is_harmless: Excuse) -> Seen | None:
        for seen in reversed(self.values()):
            ticket, _, earlier, earlier_base = seen
            if ticket <= known_ticket:
                break
            clashes = (access.writes or earlier.writes) and overlap(access.layout, base, earlier.layout, earlier_base)
            if clashes and not (is_harmless and is_harmless(seen)):
                return seen
        return None


class History(_Latest):
    # Every tensor has a history, and few outgrow these defaults, so there is no constructor to pay for.
    #: `forget` is worth its time at this many views, and then when they have doubled.
    limit = 1024
    _grids: "dict[tuple[bool, int, int, int], _Grid] | None" = None

    @property
    def last(self) -> Seen:
        return next(reversed(self.values()))

    def after(self, known_ticket: int) -> Iterator[Seen]:
        """Newest first."""
        return takewhile(lambda seen: seen[0] > known_ticket, reversed(self.values()))

    def add(self, seen: Seen) -> None:
        key = seen[2].key, seen[3]
        self.pop(key, None)  # `note`, without the cost of a call
        self[key] = seen
        if self._grids is not None:
            _file(self._grids, key, seen)

    def forget(self, settled_ticket: int) -> None:
        """Drops the accesses up to a ticket that comes before all work yet to be judged. They can race with nothing."""
        if next(iter(self.values()))[0] <= settled_ticket:
            kept = [(key, seen) for key, seen in self.items() if seen[0] > settled_ticket]
            self.clear()
            self.update(kept)
            self._grids = None
        self.limit = max(History.limit, 2 * len(self))

    def conflict(self, access: Access, base: int, known_ticket: int, is_harmless: Excuse = None) -> Seen | None:
        """An access after `known_ticket` that shares a byte with this one, where either of them writes."""
        older = next(islice(reversed(self.values()), MOST_COMPARED, None), None)
        if older is None or older[0] <= known_ticket:
            return super().conflict(access, base, known_ticket, is_harmless)
        if self._grids is None:
            self._grids = {}
            for key, seen in self.items():
                _file(self._grids, key, seen)
        for (writes, *_), grid in self._grids.items():
            if grid.last_ticket > known_ticket and (writes or access.writes):
                for cell in grid.near(access.layout, base):
                    if found := cell.conflict(access, base, known_ticket, is_harmless):
                        return found
        return None


class _Grid:
    """Views of about one size, filed by their first byte and by that byte's place in a row of `pitch` bytes.

    The first tells the rows of a matrix apart, the second its columns, and both together its tiles.
    """

    def __init__(self, pitch: int, extent: int, width: int) -> None:
        self._pitch, self._extent, self._width = pitch, extent, width
        self._bands: dict[int, dict[int, _Latest]] = {}
        self.last_ticket = 0

    def add(self, key: object, seen: Seen) -> None:
        self.last_ticket, _, access, base = seen
        low = base + access.layout.low
        band = self._bands.setdefault(low // self._extent, {})
        band.setdefault(low % self._pitch // self._width, _Latest()).note(key, seen)

    def near(self, layout: Layout, base: int) -> Iterator[_Latest]:
        """Every cell that may hold a view which shares a byte with this one."""
        low, pitch, width = base + layout.low, self._pitch, self._width
        first = (low - width + 1) % pitch
        last = first + min(width + _width_in_row(layout, pitch) - 1, pitch) - 1
        columns = [(first, min(last, pitch - 1)), (0, last - pitch)]  # the second is what wraps into the next row
        for band in _between(self._bands, low // self._extent - 1, (base + layout.high - 1) // self._extent):
            for start, end in columns:
                yield from _between(band, start // width, end // width)


def _between(cells: dict[int, _Cell], first: int, last: int) -> Iterable[_Cell]:
    numbers = range(first, last + 1)
    if len(numbers) > len(cells):
        return (cell for number, cell in cells.items() if number in numbers)
    return (cells[number] for number in numbers if number in cells)


def _file(grids: dict[tuple[bool, int, int, int], _Grid], key: object, seen: Seen) -> None:
    kind = seen[2].writes, *_grid_sizes(seen[2].layout)
    if kind not in grids:
        grids[kind] = _Grid(*kind[1:])
    grids[kind].add(key, seen)


@lru_cache(maxsize=4096)
def _grid_sizes(layout: Layout) -> tuple[int, int, int]:
    """The pitch of which the view fills the least part, its extent, and its width in a row.

    The last two are rounded up to powers of two, so that pieces of uneven size need few grids.
    """
    pitches = [step for step, _ in layout.axes]
    pitch = min(pitches, key=lambda pitch: _width_in_row(layout, pitch) / pitch, default=1)
    extent, width = layout.high - layout.low, min(_width_in_row(layout, pitch), pitch)
    return pitch, 1 << (extent - 1).bit_length(), 1 << (width - 1).bit_length()


def _width_in_row(layout: Layout, pitch: int) -> int:
    """With memory cut into rows of `pitch` bytes, the view lies in this many columns from its first byte's on."""
    if layout.dense:
        return layout.high - layout.low
    return layout.dtype.itemsize + sum(step % pitch * (size - 1) for step, size in layout.axes)
