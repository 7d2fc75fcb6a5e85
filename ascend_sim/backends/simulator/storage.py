"""The bytes of one allocation. They cost host memory only once touched, and read as poison until written."""

import mmap
import sys

import numpy as np
from numpy import empty, ndarray  # every kernel needs these, and numpy is slow to give an attribute
from numpy.lib.array_utils import byte_bounds

from ascend_sim.core.descriptors import TensorSpec, byte_span
from ascend_sim.core.dtypes import U8, Array

#: NaN in every float dtype, and -1 in every signed one.
POISON = 0xFF
_PAGE = 1 << 16
_FILLED_AT_ONCE = 2 * _PAGE
#: From this size on, memory is mapped so that the host does not count it against what it has.
_MAPPED_FROM = 1 << 30
MAP_NORESERVE = 0x4000


class Layout:
    """A descriptor in bytes, ready to be laid over a storage."""

    __slots__ = ("dense", "dtype", "high", "low", "offset", "shape", "strides")

    def __init__(self, spec: TensorSpec, start: int = 0) -> None:
        low, high = byte_span(spec)
        width = spec.dtype.itemsize
        self.shape = spec.storage_shape if spec.is_packed else spec.shape
        self.dtype, self.dense = spec.dtype, spec.is_contiguous
        self.strides = None if self.dense else tuple(stride * width for stride in spec.strides)
        self.offset = start + spec.offset * width
        self.low, self.high = (start + low, start + high) if spec.size > 0 else (0, 0)

    @property
    def axes(self) -> list[tuple[int, int]]:
        """For a view that is not dense, the distance in bytes and the size of each axis that moves, shortest first."""
        moving = zip(self.shape, self.strides, strict=True) if self.strides else ()
        return sorted((abs(step), size) for size, step in moving if step and size > 1)


def reserve(nbytes: int) -> Array:
    if nbytes < _MAPPED_FROM:
        return empty(nbytes, U8)
    if sys.platform != "linux":
        return np.frombuffer(mmap.mmap(-1, nbytes), U8)
    return np.frombuffer(mmap.mmap(-1, nbytes, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_NORESERVE), U8)


class Storage:
    __slots__ = ("_data", "_fresh_pages", "nbytes")

    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes
        self._data: Array | None = None
        self._fresh_pages: Array | None = None

    def array(self, layout: Layout, base: int, overwrite: bool = False) -> Array:
        """The view that `layout` describes, `base` bytes in. `overwrite` promises that all of it will be written."""
        if layout.high == layout.low:
            return empty(layout.shape, layout.dtype)
        data = self._data
        if data is None or self._fresh_pages is not None:
            data = self._touch(base + layout.low, base + layout.high, overwrite and layout.dense)
        if layout.dense:  # twice as quick as with None for the strides
            return ndarray(layout.shape, layout.dtype, data, base + layout.offset)
        return ndarray(layout.shape, layout.dtype, data, base + layout.offset, layout.strides)

    def untouched(self, layout: Layout, base: int) -> Array:
        """As `array`, but an item of its first axis is undefined until `reach` has named it."""
        data = self._touch(base + layout.low, base + layout.low + 1, False)
        return ndarray(layout.shape, layout.dtype, data, base + layout.offset, layout.strides)

    def reach(self, view: Array, items: Array) -> None:
        if self._fresh_pages is not None and self._data is not None:
            for item in np.unique(items):
                low, high = byte_bounds(view[item, ...])
                self._touch(low - self._data.ctypes.data, high - self._data.ctypes.data, False)

    def run(self, start: int, nbytes: int, overwrite: bool = False) -> Array:
        return self._touch(start, start + nbytes, overwrite)[start : start + nbytes]

    @property
    def is_touched(self) -> bool:
        return self._data is not None

    def adopt(self, data: Array, *, is_fresh: bool) -> None:
        """Keeps the bytes in `data` from now on. If it is fresh, they read as poison until written."""
        self._data = data
        self._fresh_pages = np.ones(-(-self.nbytes // _PAGE), bool) if is_fresh else None

    def clear(self) -> None:
        """All zeros, which cost host memory only once they are written. A serving cache can be most of a card."""
        self._data = np.zeros(self.nbytes, U8) if self.nbytes < _MAPPED_FROM else reserve(self.nbytes)
        self._fresh_pages = None

    def _touch(self, low: int, high: int, overwrite: bool) -> Array:
        if self._data is None:
            if self.nbytes <= _FILLED_AT_ONCE:
                self._data = data = empty(self.nbytes, U8)
                data.fill(POISON)
                return data
            self._data = reserve(self.nbytes)
            self._fresh_pages = np.ones(-(-self.nbytes // _PAGE), bool)
        if self._fresh_pages is not None:
            first, last = low // _PAGE, (high - 1) // _PAGE
            if overwrite:  # only the two end pages can keep any of their old bytes
                self._fresh_pages[first + 1 : last] = False
            for page in first + np.flatnonzero(self._fresh_pages[first : last + 1]):
                self._data[page * _PAGE : (page + 1) * _PAGE] = POISON
            self._fresh_pages[first : last + 1] = False
            if not self._fresh_pages.any():
                self._fresh_pages = None
        return self._data


class Scratch:
    """The bytes behind one stream's pooled workspaces. Its launches run in turn, so they can share them."""

    __slots__ = ("_data", "nbytes")

    def __init__(self) -> None:
        self.grow(0)

    def grow(self, nbytes: int) -> None:
        self._data, self.nbytes = reserve(nbytes), nbytes

    def array(self, layout: Layout, base: int, overwrite: bool = False) -> Array:
        if layout.dense:
            return ndarray(layout.shape, layout.dtype, self._data, layout.offset)
        return ndarray(layout.shape, layout.dtype, self._data, layout.offset, layout.strides)
