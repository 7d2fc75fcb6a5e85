"""The `attributes` column of a table of measurements: what shapes do not show, and what else a time includes."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from ascend_sim.core.dtypes import F32, I8, I32
from ascend_sim.core.soc import Soc
from ascend_sim.timing.catalogue import identify
from ascend_sim.timing.formulas import BLOCK_BYTES
from ascend_sim.timing.guessing import Attributes, ProfiledKernel, ProfiledTensor
from ascend_sim.timing.walks import Stored

T = TypeVar("T")

#: By source and family. These were timed with events around eager calls, so a shorter time may be the host's.
HOST_FLOORS_NS = {("hudingyi688/aiconfigurator-npu", "attention"): 80_000}
_MOST_COUNT = 1 << 31
_MOST_OTHERS = 16


def described(kernel: ProfiledKernel, text: str, source: str, soc: Soc) -> ProfiledKernel:
    """`text` is a JSON object. Names that the model has no use for are passed over."""
    try:
        given = json.loads(text or "{}")
    except (ValueError, RecursionError):
        given = None
    if not isinstance(given, dict):
        raise ValueError(f"the attributes must be a JSON object, not {text[:60]!r}")
    if kernel.type == "MoeExperts":
        return _experts(kernel, given)
    found = identify(kernel.type)
    attributes = Attributes(
        causal=_get(given, "is_causal", bool),
        paged=bool(_get(given, "paged", bool)),
        layout=_get(given, "layout", str) or _get(given, "inputLayout", str) or "",
        sequences=_count("batch", given.get("batch", 0)),
        keys=_count("kv_length", given.get("kv_length", 0)),
        window=math.prod(_count("ksize", side) for side in (_get(given, "ksize", list) or [0])[:5]),
    )
    floor_ns = HOST_FLOORS_NS.get((source.partition("@")[0], found[0].family if found else ""), 0)
    kernel = replace(kernel, attributes=attributes, floor_ns=floor_ns)
    names = list(_names(_get(given, "with", str) or ""))
    if soc.arch.has("regbase"):  # its kernels take plain tensors
        names = [name for name in names if name not in ("TransData", "Transpose", "MemSet", "Cast")]
    if (names or attributes.paged) and not (kernel.inputs and kernel.outputs and kernel.inputs[0].shape):
        raise ValueError("a time that includes other kernels needs the shapes of the inputs and the output")
    others = [_other(name, names[:at].count(name), kernel) for at, name in enumerate(names)]
    if attributes.paged:
        others.append(_cache_write(kernel))
    if "Transpose" in names:
        kernel = replace(
            kernel, inputs=(_channels_last(kernel.inputs[0]),), outputs=(_channels_last(kernel.outputs[0]),)
        )
    return replace(kernel, timed_with=tuple(others))


def _get(given: Mapping[str, Any], name: str, kind: type[T]) -> T | None:
    value = given.get(name)
    if value is not None and not isinstance(value, kind):
        raise ValueError(f"the attribute {name} must be a {kind.__name__}, not {str(value)[:60]}")
    return value


def _count(name: str, value: object) -> int:
    if type(value) is not int or not 0 <= value <= _MOST_COUNT:
        raise ValueError(f"the attribute {name} must be a whole number from 0 to 2**31, not {str(value)[:60]}")
    return value


def _names(listed: str) -> Iterator[str]:
    """As in TransData*3+MemSet."""
    for item in filter(None, listed.split("+", _MOST_OTHERS)):
        name, _, count = item.partition("*")
        if count not in ("", *map(str, range(1, _MOST_OTHERS + 1))):
            raise ValueError(f"the attribute with must be like TransData*3+MemSet, not {listed[:60]!r}")
        yield from [name] * int(count or 1)


def _other(name: str, number: int, kernel: ProfiledKernel) -> ProfiledKernel:
    """A table has no shapes for the other kernels. Each takes those of the tensor that it would work on."""
    x, y = kernel.inputs[0], kernel.outputs[0]
    second = kernel.inputs[1] if len(kernel.inputs) > 1 else y
    smallest = min((*kernel.inputs, y), key=lambda each: each.size)
    if name == "DynamicQuant":
        scales = ProfiledTensor(x.shape[:-1], F32)
        return ProfiledKernel(name, (ProfiledTensor(x.shape, y.dtype),), (x, scales))
    if name == "Transpose":
        return ProfiledKernel(name, *(((_channels_last(y),), (y,)) if number else ((x,), (_channels_last(x),))))
    if name == "TransData" and len(x.shape) == 2:  # a product's weights
        *stack, rows, columns = (1, 1, *second.shape)
        blocks = (math.prod(stack), -(-columns // BLOCK_BYTES), -(-rows // 16), 16, BLOCK_BYTES)
        return ProfiledKernel(name, (second,), (ProfiledTensor(blocks, second.dtype, "FRACTAL_NZ"),))
    if name == "TransData":  # a convolution's two images, then its filters
        turned = ((x, second, y) if "Filter" in kernel.type else (x, y, second))[min(number, 2)]
        samples, channels, *plane = (*turned.shape, 1, 1)[: max(len(turned.shape), 2)]
        block = max(1, BLOCK_BYTES // turned.dtype.itemsize)
        blocked = ProfiledTensor((samples, -(-channels // block), *plane, block), turned.dtype, "NC1HWC0")
        return ProfiledKernel(name, (turned,), (blocked,))
    if name in ("MemSet", "Cast"):
        return ProfiledKernel(name, (smallest,), (ProfiledTensor(smallest.shape, F32),))
    raise ValueError(f"the time includes {name[:60]!r}, whose shapes we cannot work out")


def _channels_last(x: Stored) -> ProfiledTensor:
    return ProfiledTensor((*x.shape[:1], *x.shape[2:], *x.shape[1:2]), x.dtype)


def _cache_write(attention: ProfiledKernel) -> ProfiledKernel:
    query, cache = attention.inputs[0], attention.inputs[:2][-1]
    tokens = ProfiledTensor((query.shape[0], math.prod(cache.shape[2:])), cache.dtype)
    return ProfiledKernel("ScatterPaKvCache", (tokens, tokens), ())


def _experts(kernel: ProfiledKernel, given: Mapping[str, Any]) -> ProfiledKernel:
    """Two grouped products with a gate between them, and the sum over each token's experts."""
    if [len(x.shape) for x in kernel.inputs] != [2, 3] or not kernel.outputs:
        raise ValueError("MoeExperts takes the tokens and the first stack of weights, and gives the tokens")
    (x, weights), y = kernel.inputs, kernel.outputs[0]
    (tokens, hidden), (experts, width, _) = x.shape, weights.shape
    pairs = tokens * _count("top_k", given.get("top_k", 1))
    rows = math.ceil(pairs / max(1, _count("ep", given.get("ep", 1))))  # this card's experts get their share

    def product(depth: int, columns: int) -> ProfiledKernel:
        inputs = ProfiledTensor((rows, depth), x.dtype), ProfiledTensor((experts, depth, columns), weights.dtype)
        return ProfiledKernel("GroupedMatmul", inputs, (ProfiledTensor((rows, columns), y.dtype),))

    gated = (ProfiledTensor((pairs, width), y.dtype),), (ProfiledTensor((pairs, width // 2), x.dtype),)
    routed = ProfiledTensor((pairs, hidden), y.dtype), ProfiledTensor((pairs,), I32)
    others = (
        ProfiledKernel("SwiGluQuant" if x.dtype == I8 else "SwiGlu", *gated),
        product(width // 2, hidden),
        ProfiledKernel("MoeTokenUnpermute", routed, (y,)),
    )
    return replace(product(hidden, width), timed_with=others)
