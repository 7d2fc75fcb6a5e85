"""Chooses the equation and the coefficients that apply to a kernel."""

import math
from typing import NamedTuple

from ascend_sim.core.dtypes import BF16, F32, INTEGERS, byte_count
from ascend_sim.core.soc import Engine, Soc
from ascend_sim.timing.catalogue import DEFAULT_KINDS, KINDS, identify
from ascend_sim.timing.formulas import (
    BLOCK_BYTES,
    CUBE_SIDE,
    SCORE_TILE,
    VECTOR_BYTES,
    AttentionLoad,
    Coefficients,
    CubeLoad,
    Load,
    SerialLoad,
    VectorLoad,
)
from ascend_sim.timing.work import Work

MATMUL = "matmul"
AI_CPU = "ai-cpu"
INTEGER_SORT = "integer-sort"
DSA = "dsa"
DECODING = "decode-attention"
#: With the first version of the calibration's format that has each.
KIND_NAMES = {name: kind.since for name, kind in KINDS.items()} | {AI_CPU: 1, INTEGER_SORT: 1, DECODING: 2}
_MOST_DECODED = 16  #: queries in a sequence, up to which the vendor's kernels split the keys among the cores
_SPLIT_KEYS = 512
_FUSED = Coefficients(start_ns=10_000, core_ns=400, tile_cycles=3000, row_cycles=4, instruction_cycles=0.7)
#: The one measured AI CPU kernel took 72 and 124 us for masks of 0.13 and 0.29 million elements.
_STARTING_POINTS = {
    AI_CPU: Coefficients(start_ns=30_000, step_ns=0.5),
    INTEGER_SORT: Coefficients(start_ns=30_000),
    DSA: Coefficients(step_ns=0.01),
    **dict.fromkeys(("attention", "packed-attention", "attention-gradient", DECODING), _FUSED),
}


class Case(NamedTuple):
    """A kernel as the equations see it."""

    family: str
    kind: str
    kernel: str  #: its plain name; empty for a type that the model does not know
    load: Load
    flops: int


def starting_point(kind: str) -> Coefficients:
    return _STARTING_POINTS.get(kind, Coefficients())


def classify(work: Work, soc: Soc) -> Case:
    if KINDS[work.kind].pattern == "attention" and work.product and all(work.product):
        return _attention_case(work, work.product)
    if work.kind == MATMUL or work.cube_operations or work.product:
        return _cube_case(work)
    case, kind = vector_case(work), KINDS[work.kind]
    elements = _elements(work)
    passes = work.vector_operations / (elements * kind.operations or 1)
    if work.engine is Engine.AI_CPU:
        name, steps = AI_CPU, elements * math.sqrt(kind.operations) * max(1, passes)
    elif work.engine is Engine.DSA_SQE or kind.name == DSA:
        name, steps = DSA, elements * (8 if case.kernel.endswith("Mask") else 1)  # a mask packs eight draws in a byte
    elif work.engine is None and kind.name == "sort" and work.dtype in INTEGERS and not soc.arch.has("integer_sort"):
        # The AI CPU scans each row, and keeps the winners in a heap.
        name, steps = INTEGER_SORT, work.rows * (work.run_length / 8 + 2**passes * math.log2(1 + work.run_length))
    else:
        return case
    return case._replace(kind=name, load=SerialLoad(work.read, work.written, steps))


def vector_case(work: Work) -> Case:
    """The vector unit's part of the work."""
    kind = DEFAULT_KINDS["elementwise"] if work.kind == MATMUL else KINDS[work.kind]
    size, elements = work.dtype.itemsize, _elements(work)
    width = max(size, 4 if kind.widens or work.dtype == BF16 else 2)
    run_bytes = work.run_length * size
    short = run_bytes < BLOCK_BYTES
    emulated = size >= 8 and (kind.family in ("elementwise", "reduce", "sort") or kind.name == "sequence")
    load = VectorLoad(
        read=work.read,
        written=work.written,
        span=elements * size,
        instructions=work.vector_operations * width / VECTOR_BYTES,
        emulated=elements if emulated else 0,
        runs=work.runs,
        rows=work.rows,
        short=short * work.run_length,
        unaligned=not short and run_bytes % BLOCK_BYTES != 0,
        tasks=work.tasks,
    )
    flops = 0 if kind.family in ("copy", "transpose", "fill") else round(work.vector_operations)
    return Case(kind.family, kind.name, _fitted_name(work, kind.name), load, flops)


def _cube_case(work: Work) -> Case:
    side = math.cbrt(work.cube_operations / 2)  # without sizes, the product is taken to be square
    batch, m, n, k = work.product or (1, side, side, side)
    whole = 2 * batch * m * n * k
    operations = work.cube_operations or whole
    kind = KINDS[work.kind if KINDS[work.kind].pattern in ("convolution", "pool") else MATMUL]
    kernel, read, operand_size = _fitted_name(work, kind.name), work.read, byte_count(8, work.dtype) / 8
    if work.groups > 1 and m:
        # The sizes of the groups are values. Rows that choose at random leave some weights unread.
        used = max(1, round(work.groups * (1 - (1 - 1 / work.groups) ** m)))
        read -= max(0, read - batch * m * k * operand_size) * (1 - min(1, used / work.groups))
        batch, m = batch * used, m / used
    if work.engine is Engine.AI_CPU:
        steps = operations / 2 + work.vector_operations
        return Case(MATMUL, AI_CPU, kernel, SerialLoad(work.read, work.written, steps), round(operations))
    load = CubeLoad(
        read=read,
        written=work.written,
        batch=batch * (operations / whole) if whole else batch,
        long_side=max(m, n, 1),
        short_side=max(min(m, n), 1),
        depth=k,
        operand_size=operand_size,
        result_size=(work.dtype if work.result_dtype is None else work.result_dtype).itemsize,
        unfolded=0 if kind.name == MATMUL else max(0, 1 - read / (batch * max(m, n) * k * operand_size or 1)),
        splits_depth=kind.name == "filter-gradient",
    )
    return Case(kind.family, kind.name, kernel, load, round(operations))


def _attention_case(work: Work, product: tuple[int, int, int, int]) -> Case:
    heads, queries, keys, depth = product
    groups, rows = work.groups or heads, work.rows or heads * queries
    macs = work.cube_operations / 2 or rows * keys * depth
    blocks = groups * math.ceil(rows / groups / SCORE_TILE)
    height = rows / blocks
    is_decoding = queries <= _MOST_DECODED and work.kind != "attention-gradient"
    load = AttentionLoad(
        read=work.read,
        written=work.written,
        blocks=blocks,
        splits=max(1, keys / _SPLIT_KEYS) if is_decoding else 1,
        results=rows * depth * F32.itemsize / VECTOR_BYTES,
        macs=macs * max(1, CUBE_SIDE / height),
        operand_size=work.dtype.itemsize,
        instructions=work.vector_operations * F32.itemsize / VECTOR_BYTES,
        loaded=min(macs / height * work.dtype.itemsize, work.read * blocks / groups),
    )
    found = identify(work.type)
    kernel = found[1] if found and found[0].pattern == "attention" else ""
    return Case("attention", DECODING if is_decoding else work.kind, kernel, load, round(2 * macs))


def _elements(work: Work) -> float:
    return work.elements or max(work.read, work.written) / work.dtype.itemsize


def _fitted_name(work: Work, kind: str) -> str:
    """A type's own factors count only for the kind of work that they were fitted to."""
    found = identify(work.type)
    return found[1] if found and found[0].name == kind else ""
