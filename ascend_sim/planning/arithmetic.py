"""What a kernel's numpy arithmetic has to work with."""

import math
from collections.abc import Callable
from types import FunctionType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ascend_sim.core.arch import Arch
from ascend_sim.core.descriptors import Shape, ShapeLike, as_shape
from ascend_sim.core.dtypes import BF16, C32, F16, F32, Array
from ascend_sim.core.pieces import BLOCK, blocks, for_each
from ascend_sim.core.rounding import every_value, store, widen
from ascend_sim.planning.per_arch import PerArch, for_arch


class KernelFault(Exception):
    """Ends a kernel as an illegal memory access would."""


class Chip:
    """The state that a running kernel can see."""

    def __init__(
        self,
        arch: Arch,
        saturate: bool,
        on_bad_index: Callable[[str], None],
        on_shape: Callable[[Array, Shape], None],
        on_saturation: Callable[[], None] = lambda: None,
        on_reach: Callable[[Array, Array], None] = lambda *_: None,
        on_zeros: Callable[[Array], bool] = lambda out: False,
    ) -> None:
        self.arch = arch
        self.saturate = saturate
        self._on_bad_index = on_bad_index
        self._on_shape = on_shape
        self._on_saturation = on_saturation
        self._on_reach = on_reach
        self._on_zeros = on_zeros

    def store(self, out: Array, values: Any) -> None:
        """Rounds `values` into `out` once, in the stream's overflow mode."""
        if type(values) is int and not values and self._on_zeros(out):
            return
        if store(out, values, saturate=self.saturate):
            self._on_saturation()

    def set_shape(self, out: Array, shape: ShapeLike) -> None:
        """In a kernel that `sets_shapes`: the leading elements of `out`, in row-major order, make up this shape."""
        shape = as_shape(shape)
        if min(shape, default=0) < 0 or math.prod(shape) > out.size:
            raise ValueError(f"shape {list(shape)} does not fit an output of {out.size} elements")
        self._on_shape(out, shape)

    def reach(self, paged: Array, items: Array) -> None:
        """Before a kernel uses `paged[items]` of a tensor that it lists in `paged`, or of a view of one."""
        self._on_reach(paged, items)

    def check_indices(self, name: str, indices: Array, low: int, high: int, *, fault: bool = True) -> bool:
        """Reports the first index outside [low, high). The kernel then faults, unless the chip is known to go on."""
        if indices.size == 0 or (low <= int(indices.min()) and int(indices.max()) < high):
            return True
        bad = (indices < low) | (indices >= high)
        position = [int(i) for i in np.unravel_index(int(np.argmax(bad)), indices.shape)]
        others = int(bad.sum()) - 1
        self._on_bad_index(
            f"{name}{position} is {indices[tuple(position)]}, outside [{low}, {high})"
            + (f", and so are {others} more" if others else "")
        )
        if fault:
            raise KernelFault
        return False


Formula = Callable[..., Any]
#: From this size on, evaluating a formula for every 16-bit value and looking the results up is the faster way.
_TABLE_FROM = 1 << 18
#: Except for these, which take less time than a look-up.
_QUICK = (np.add, np.subtract, np.multiply, np.divide, np.trunc, np.floor, np.ceil, np.rint, np.sqrt)
_FORMULAS: WeakKeyDictionary[Callable[..., None], Formula | PerArch[Formula]] = WeakKeyDictionary()


def elementwise(formula: Formula | PerArch[Formula]) -> Callable[..., None]:
    """A kernel's `compute` from `formula(*inputs, **attributes)`, which sees 16-bit floats as float32.

    Inputs broadcast. The formula must treat each element by itself: it is applied to pieces, or to a table.
    """
    #: For each architecture, the formula and whether it is a ufunc of one or two inputs.
    chosen: dict[Arch, tuple[Formula, bool]] = {}

    def choose(arch: Arch) -> tuple[Formula, bool]:
        function = for_arch(formula, arch)
        return chosen.setdefault(arch, (function, type(function) is np.ufunc and function.nin <= 2))

    def compute(chip: Chip, out: Array, *inputs: Array, **attributes: Any) -> None:
        function, is_ufunc = chosen.get(chip.arch) or choose(chip.arch)
        if is_ufunc and out.dtype is inputs[0].dtype is inputs[-1].dtype is F32 and not attributes:
            # The commonest case needs no rounding step. Python is slow to call with both * and a keyword.
            if len(inputs) == 1:
                function(inputs[0], out=out)
            else:
                function(inputs[0], inputs[1], out=out)
        elif out.size <= BLOCK:
            chip.store(out, function(*map(widen, inputs), **attributes))
        else:
            _compute_large(chip, function, out, inputs, attributes)

    _FORMULAS[compute] = formula
    return compute


def formula_of(compute: Callable[..., None]) -> Formula | PerArch[Formula] | None:
    """The formula, if `compute` comes from `elementwise`."""
    return _FORMULAS.get(compute) if isinstance(compute, FunctionType) else None


def _compute_large(chip: Chip, function: Formula, out: Array, inputs: tuple[Array, ...], attributes: Any) -> None:
    varying = [x for x in inputs if x.size > 1]
    has_few_values = len(varying) == 1 and varying[0].dtype in (F16, BF16) and out.size >= _TABLE_FROM
    if has_few_values and not chip.saturate and function not in _QUICK:
        table = np.empty(1 << 16, out.dtype)
        everything = (every_value(x.dtype) if x.size > 1 else x.reshape(()) for x in inputs)
        store(table, function(*map(widen, everything), **attributes))
        bits = np.broadcast_to(varying[0].view(np.uint16), out.shape)
        for_each(lambda block: table.take(bits[block], out=out[block], mode="clip"), blocks(out.shape, 2 * BLOCK))
    elif _is_direct(function, out, inputs) and not attributes:
        function(*inputs, out=out)
    else:
        spread = [np.broadcast_to(widen(x) if x.size <= BLOCK else x, out.shape) for x in inputs]

        def compute(block: tuple[Any, ...]) -> None:
            chip.store(out[block], function(*[widen(x[block]) for x in spread], **attributes))

        for_each(compute, blocks(out.shape, 2 * BLOCK))


def _is_direct(function: Formula, out: Array, inputs: tuple[Array, ...]) -> bool:
    """Whether numpy can write the result straight into `out`, with no rounding step."""
    if not isinstance(function, np.ufunc) or any(x.dtype in (F16, BF16, C32) for x in (out, *inputs)):
        return False
    return bool(function.resolve_dtypes((*(x.dtype for x in inputs), None))[-1] == out.dtype)


def copy_elements(_: Chip, out: Array, source: Array) -> None:
    """The `compute` of a kernel that changes only layout. The sanitizer follows unwritten bytes through it."""
    np.copyto(out, source)
