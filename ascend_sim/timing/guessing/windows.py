"""Convolutions and pooling. A profile has no strides or padding, but the shapes say how much is computed."""

import math
from typing import NamedTuple

from ascend_sim.core.descriptors import Shape
from ascend_sim.core.dtypes import U16
from ascend_sim.timing.catalogue import Kind
from ascend_sim.timing.formulas import BLOCK_BYTES, CUBE_SIDE
from ascend_sim.timing.guessing.rows import ProfiledKernel
from ascend_sim.timing.walks import Stored, nbytes
from ascend_sim.timing.work import Work

_LANES = 64  #: the planes that a search for maxima takes side by side
_USUAL_SIDE = 3  #: of a window that leaves the size as it is


class _Image(NamedTuple):
    samples: int
    channels: int  #: with their padding, if they lie in blocks
    plane: Shape

    @property
    def points(self) -> int:
        return self.samples * math.prod(self.plane)


class _Filters(NamedTuple):
    """Each filter takes and gives so many channels. Small groups share one."""

    number: int
    takes: int
    gives: int
    window: int


def _image(x: Stored, *, blocked: bool = False) -> _Image:
    shape = x.shape
    if len(shape) >= 5 and ("C1" in x.format or (blocked and not x.format)):
        at = len(shape) - 4  # NC1HWC0 or NDC1HWC0
        return _Image(shape[0], shape[at] * shape[-1], shape[1:at] + shape[at + 1 : -1])
    if x.format in ("NHWC", "NDHWC"):
        return _Image(shape[0], shape[-1], shape[1:-1])
    return _Image(shape[0], shape[1], shape[2:])


def _is_blocked(weight: Stored) -> bool:
    looks_blocked = not weight.format and len(weight.shape) == 4 and weight.shape[2] == CUBE_SIDE
    return weight.format.startswith("FRACTAL_Z") or looks_blocked


def _padded(size: int, block: int) -> int:
    return -(-size // block) * block


def _filters(weight: Stored, x: _Image, y: _Image, block: int) -> _Filters:
    if _is_blocked(weight):
        gives = weight.shape[1] * CUBE_SIDE
        number = math.ceil(y.channels / gives)
        takes = _padded(math.ceil(x.channels / number), block)
        return _Filters(number, takes, min(gives, y.channels), max(1, round(weight.size / (number * gives * takes))))
    window = math.prod(weight.shape[-len(x.plane) :])
    takes = max(1, weight.size // (window * y.channels))
    groups = max(1, x.channels // takes)
    gives = max(1, y.channels // groups)
    merged = min(math.lcm(block // math.gcd(takes, block), CUBE_SIDE // math.gcd(gives, CUBE_SIDE)), groups)
    return _Filters(math.ceil(groups / merged), merged * takes, merged * gives, window)


def _on_cube(kind: Kind, kernel: ProfiledKernel, operand: Stored, sizes: tuple[int, int, int, int]) -> Work:
    return Work(
        kind.name,
        nbytes(kernel.inputs),
        nbytes(kernel.outputs),
        operand.dtype,
        cube_operations=2 * math.prod(sizes),
        product=sizes,
        result_dtype=kernel.outputs[0].dtype,
        engine=kernel.engine,
        type=kernel.type,
    )


def _large(kernel: ProfiledKernel) -> tuple[list[Stored], Stored] | None:
    """The inputs that are images or filters, and the first output."""
    inputs = [x for x in kernel.inputs if len(x.shape) >= 3 and x.size]
    result = next((x for x in kernel.outputs[:1] if len(x.shape) >= 3 and x.size), None)
    return (inputs, result) if inputs and result else None


def guess_convolution(kind: Kind, kernel: ProfiledKernel) -> Work | None:
    """`x` and `y` are the input and the output of the forward pass."""
    found = _large(kernel)
    if found is None or len(found[0]) < 2:
        return None
    (first, second, *_), result = found
    block = max(1, BLOCK_BYTES // first.dtype.itemsize)
    if kind.name == "filter-gradient":
        x, y = (_image(each, blocked=_is_blocked(result)) for each in (first, second))
        gives = result.shape[1] * CUBE_SIDE if _is_blocked(result) else result.shape[0]
        if (abs(x.channels - gives), x.points) < (abs(y.channels - gives), y.points) and x.points <= y.points:
            x, y = y, x
        f = _filters(result, x, y, block)
        depth = _padded(f.takes, block) * f.window
        return _on_cube(
            kind, kernel, first, (f.number, f.gives, depth, y.samples * _padded(math.prod(y.plane), CUBE_SIDE))
        )
    is_swapped = kind.name != "convolution" and (_is_blocked(first) or first.shape[0] != result.shape[0])
    source, weight = (second, first) if is_swapped and not _is_blocked(second) else (first, second)
    x, y = (_image(each, blocked=_is_blocked(weight)) for each in (source, result))
    if kind.name == "convolution":
        f = _filters(weight, x, y, block)
        return _on_cube(
            kind,
            kernel,
            source,
            (f.number * y.samples, math.prod(y.plane), f.gives, _padded(f.takes, block) * f.window),
        )
    x, y = y, x
    f = _filters(weight, x, y, block)
    points = math.prod((y if f.window == 1 else x).plane)  # the zeros that a stride leaves are multiplied too
    return _on_cube(kind, kernel, source, (f.number * y.samples, points, f.takes, _padded(f.gives, block) * f.window))


def _window(whole: Shape, pooled: Shape) -> int:
    """The smallest window that covers the plane with the longest stride."""
    if whole == pooled:
        return int(_USUAL_SIDE ** min(len(whole), 2))
    return math.prod(max(1, size - (kept - 1) * (size // kept)) for size, kept in zip(whole, pooled, strict=False))


def guess_pooling(kind: Kind, kernel: ProfiledKernel) -> Work | None:
    found = _large(kernel)
    if found is None:
        return None
    inputs, result = found
    is_gradient = "grad" in kernel.type.lower()
    masks = [x for x in (*inputs, *kernel.outputs) if x.dtype == U16 and len(x.shape) >= 4]
    values = [x for x in inputs[:2] if x not in masks] or inputs
    whole, pooled = (result, min(values, key=lambda x: x.size)) if is_gradient else (inputs[0], result)
    planes = [_image(x, blocked=kind.name == "cube-pool" or bool(masks)) for x in (whole, pooled)]
    axes = min(len(image.plane) for image in planes)
    window = kernel.attributes.window or (masks[0].shape[2] if masks else 0)
    window = window or _window(*(image.plane[-axes:] for image in planes))
    if kind.name == "cube-pool":  # each block of channels meets a diagonal matrix, once for each place in the window
        batch = planes[1].samples * math.ceil(planes[1].channels / CUBE_SIDE)
        points = math.prod(planes[not is_gradient].plane)
        return _on_cube(kind, kernel, inputs[0], (batch, points, CUBE_SIDE, CUBE_SIDE * window))
    terms = max(whole.size, pooled.size) if "adaptive" in kernel.type.lower() else pooled.size * window
    run = math.prod(pooled.shape[-2 if "C1" in pooled.format else -1 :])
    if kind.name != "average-pool" and "C1" not in pooled.format:
        run = max(run, min(math.prod(pooled.shape[:2]), _LANES))
    return Work(
        kind.name,
        nbytes([x for x in kernel.inputs if x is pooled or x.shape != whole.shape] if is_gradient else kernel.inputs),
        nbytes(kernel.outputs),
        inputs[0].dtype,
        vector_operations=terms,
        runs=terms / run,
        run_length=run,
        engine=kernel.engine,
        type=kernel.type,
    )
