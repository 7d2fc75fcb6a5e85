"""One record per operator says how to call it and what it should give; test_records.py does the rest."""

import importlib
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ascend_sim.core.dtypes import BF16, BOOL, COMPLEX, FLOATS, as_dtype
from ascend_sim.planning.registry import all_operators

#: The aclnn entry points. ATB's operations are in test_atb.py.
SHIPPED = [
    name
    for name, entry in all_operators().items()
    if entry.in_c and entry.function.__module__.startswith("ascend_ops.")
]


@dataclass(frozen=True)
class Output:
    """Stands for a tensor that the operator only writes."""

    shape: tuple
    dtype: np.dtype
    #: Its shape depends on values, and this is the most that it can be. Such an output must be contiguous.
    is_upper_bound: bool = False
    format: str = "ND"


class Image(np.ndarray):
    """An input whose format names its axes, as PyTorch's tensors do. Get one with `array.view(Image)`."""

    @property
    def format(self):
        return {3: "NCL", 4: "NCHW", 5: "NCDHW"}[self.ndim]


class Tiled(np.ndarray):
    """An input in the cube's format for matrices. Get one with `array.view(Tiled)`."""

    format = "FRACTAL_NZ"


class MayBeRefused(tuple):
    """A record's call that only some SoCs or dtypes take."""


class Data:
    """Makes a record's arguments for one dtype."""

    def __init__(self, name, dtype):
        self.dtype = dtype
        self.rng = np.random.default_rng(zlib.crc32(name.encode()))

    def tensor(self, shape, low=-4, high=4, dtype=None):
        """Random values in [low, high); unsigned dtypes start at 0."""
        dtype = self.dtype if dtype is None else as_dtype(dtype)
        if dtype == BOOL:
            return np.asarray(self.rng.random(shape) < (1 if low > 0 else 0.5))
        if dtype in COMPLEX:
            return np.asarray(self.rng.uniform(low, high, shape) + 1j * self.rng.uniform(low, high, shape)).astype(
                dtype
            )
        if dtype in FLOATS:
            return np.asarray(self.rng.uniform(low, high, shape)).astype(dtype)
        return np.asarray(self.rng.integers(np.ceil(max(low, 0) if dtype.kind == "u" else low), high, shape), dtype)

    def out(self, shape, dtype=None):
        return Output(tuple(shape), self.dtype if dtype is None else as_dtype(dtype))

    def room(self, shape, dtype=None):
        return Output(tuple(shape), self.out(shape, dtype).dtype, is_upper_bound=True)

    @property
    def floating(self):
        """The dtype itself if it is a float or complex, else float32."""
        return self.dtype if self.dtype in FLOATS | COMPLEX else as_dtype("float32")


@dataclass(frozen=True)
class Record:
    name: str
    #: `calls(data)`: argument tuples in C order, with tensors as numpy arrays or as `data.out(...)`.
    calls: Callable
    #: Gets the arguments other than Outputs, floats as float64 and Scalars as numbers. Returns what each written
    #: tensor should hold, in order, or None for an opaque one. Only random operators have no reference.
    reference: Callable | None
    #: Allowed error in units of the output dtype's epsilon, relative to max(|expected|, scale). Integers are exact.
    tolerance: float = 1
    scale: float = 0
    #: The entry point that does the same with its first argument as the output.
    inplace: str | None = None
    #: The vendor takes only contiguous tensors to write to.
    dense_outputs: bool = field(default=False, kw_only=True)
    #: SoCs that refuse every call.
    absent_on: tuple = ()
    #: For these dtypes, every other SoC must accept every call that is not `MayBeRefused`. Other dtypes may be refused.
    takes: tuple = ("float32", "float16")
    #: It holds only some of another record's calls, and those may all be refused.
    is_share: bool = False


def exact(value):
    """An argument as the reference sees it."""
    if isinstance(value, np.ndarray):
        is_float = value.dtype == BF16 or value.dtype.kind == "f"
        return value.astype(np.float64 if is_float else np.complex128 if value.dtype in COMPLEX else value.dtype)
    return [exact(item) for item in value] if isinstance(value, list) else getattr(value, "value", value)


def all_records():
    paths = sorted(Path(__file__).with_name("records").glob("*.py"))
    modules = [importlib.import_module(f"tests.operators.records.{path.stem}") for path in paths]
    return [record for module in modules for record in module.RECORDS]
