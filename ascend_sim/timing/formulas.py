"""The model's equations. They take floats for an estimate, and arrays of many kernels for a fit."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from ascend_sim.core.arch import figures_of
from ascend_sim.core.soc import Soc

Number: TypeAlias = Any  #: a float, or an array of them


class Arithmetic(NamedTuple):
    larger: Callable[[Number, Number], Number]
    smaller: Callable[[Number, Number], Number]
    ceil: Callable[[Number], Number]


SCALAR = Arithmetic(max, min, math.ceil)


class Coefficients(NamedTuple):
    """The values here are where a fit from scratch starts. Fitted factors multiply them."""

    scale: Number = 1  #: of the whole duration, for a card that differs from the measured ones throughout
    start_ns: Number = 1500  #: to start a kernel on one core
    core_ns: Number = 100  #: to start each further core
    grain_bytes: Number = 4096  #: of a tensor, that a core gets before the next one is started
    grain_runs: Number = 16  #: likewise, runs or rows
    core_rate: Number = 64  #: bytes that one core reads in a cycle
    store_rate: Number = 64  #: and writes
    l2_efficiency: Number = 1
    hbm_efficiency: Number = 0.8
    l2_reach: Number = 1  #: the working set, in L2 sizes, at which half of it spills
    spill_order: Number = 2  #: how suddenly it does so
    cold_odds: Number = 1  #: that an input small enough for L2 is not there
    traffic: Number = 1  #: bytes moved for each byte of the tensors
    overlap: Number = 2  #: memory and compute time combine as a norm of order 1 + this
    instruction_cycles: Number = 1
    emulation_cycles: Number = 1  #: for a 64-bit element
    run_cycles: Number = 16
    row_cycles: Number = 32
    unaligned: Number = 2  #: the extra cost, in runs or rows, of one that ends inside a 32-byte block
    short: Number = 1  #: likewise for each element of one that is shorter than a block
    tile_cycles: Number = 500
    cube_stall: Number = 0.1  #: idle cycles of the cube for each busy one
    reload: Number = 0.1  #: the share of tile loads that reach HBM once the operands spill
    unfold: Number = 0.5  #: the cost of an operand that a convolution repeats, against one that it loads
    step_ns: Number = 1  #: for one operation on an engine without a vector unit


class Peaks(NamedTuple):
    vector_cores: Number
    cube_cores: Number
    ghz: Number
    l2_bytes: Number
    l2_rate: Number  #: bytes per ns
    hbm_rate: Number
    float32_macs: Number  #: per cycle and cube core
    streaming_bytes: Number  #: the working set from which L2 saves no traffic, whatever the coefficients say

    @classmethod
    def of(cls, soc: Soc) -> "Peaks":
        macs = figures_of(soc.arch)["float32_macs"]
        ghz = soc.freq_mhz / 1000
        streaming = _STREAMING_L2_SIZES * soc.l2_bytes
        return cls(soc.vector_units, soc.cube_cores, ghz, soc.l2_bytes, soc.l2_gbps, soc.memory_gbps, macs, streaming)


class VectorLoad(NamedTuple):
    read: Number
    written: Number
    span: Number  #: the bytes that are divided among cores
    instructions: Number
    emulated: Number  #: 64-bit elements, which the vector unit lacks
    runs: Number
    rows: Number
    short: Number  #: the length of a run that is shorter than a block, else 0
    unaligned: Number  #: 1 or 0
    tasks: Number  #: pieces that cores cannot share, or 0


class CubeLoad(NamedTuple):
    read: Number
    written: Number
    batch: Number
    long_side: Number  #: the larger of M and N
    short_side: Number
    depth: Number  #: K
    operand_size: Number  #: bytes per element
    result_size: Number
    unfolded: Number = 0  #: the share of the operands that a convolution repeats from the core's own buffer
    splits_depth: Number = 0  #: 1 if cores can share a tile's sum, else 0


class AttentionLoad(NamedTuple):
    read: Number
    written: Number
    blocks: Number  #: of query rows that share a key head; a core takes one at a time
    splits: Number  #: the pieces that a block's keys can be cut into, when there are idle cores
    results: Number  #: instructions that scale and store the rows
    macs: Number  #: with the rows padded to the cube's side
    operand_size: Number
    instructions: Number  #: of the softmax
    loaded: Number  #: bytes of keys and values, counted again for each block


class SerialLoad(NamedTuple):
    read: Number
    written: Number
    steps: Number


class Times(NamedTuple):
    """In ns. Only the total includes the scale."""

    total: Number
    start: Number
    memory: Number  #: of L2 and HBM, which all cores share
    transfer: Number  #: of the busiest core's own path to them
    compute: Number
    cores: Number


Load: TypeAlias = VectorLoad | CubeLoad | AttentionLoad | SerialLoad
Formula: TypeAlias = Callable[[Any, Coefficients, Peaks, Arithmetic], Times]

FLOAT16_MACS = 4096
CUBE_SIDE = 16
SCORE_TILE = 128  #: the rows and columns of the scores that attention computes or skips together
BLOCK_BYTES = 32  #: what the vector unit and the copy engines align to
VECTOR_BYTES = 256  #: what one vector instruction covers in a cycle
_STREAMING_L2_SIZES = 8  # the first-generation 910B still beats its HBM peak at six
_TILES = ((256, 128), (128, 128), (128, 64), (64, 64), (64, 32), (32, 32), (16, 16))


def _spill(nbytes: Number, k: Coefficients, peaks: Peaks, xp: Arithmetic) -> Number:
    size = (nbytes / (k.l2_reach * peaks.l2_bytes)) ** xp.smaller(k.spill_order, 12)
    return size / (1 + size)


def _memory_time(read: Number, written: Number, k: Coefficients, peaks: Peaks, xp: Arithmetic) -> Number:
    """Writes stay in L2 until it spills. Reads may miss before that."""
    nbytes = read + written
    spill = _spill(nbytes, k, peaks, xp)
    missed = nbytes * spill + read * (1 - spill) * k.cold_odds / (1 + k.cold_odds)
    fitted = xp.larger(missed / (k.hbm_efficiency * peaks.hbm_rate), nbytes / (k.l2_efficiency * peaks.l2_rate))
    evicted = xp.larger(0, nbytes - peaks.l2_bytes) / (peaks.streaming_bytes - peaks.l2_bytes)
    most_cached = peaks.l2_bytes * xp.larger(0, 1 - evicted)
    return xp.larger(k.traffic * fitted, (nbytes - most_cached) / peaks.hbm_rate)


def _overlapped(first: Number, second: Number, k: Coefficients, xp: Arithmetic) -> Number:
    order, longer = 1 + k.overlap, xp.larger(xp.larger(first, second), 1e-9)
    return longer * (1 + (xp.smaller(first, second) / longer) ** order) ** (1 / order)


def vector_times(d: VectorLoad, k: Coefficients, peaks: Peaks, xp: Arithmetic) -> Times:
    larger, smaller = xp.larger, xp.smaller
    divisible = d.tasks == 0
    tasks = d.tasks + divisible * peaks.vector_cores
    cores = larger(1, smaller(d.span / k.grain_bytes, smaller(tasks, peaks.vector_cores)))
    share = larger(1 / cores, xp.ceil(tasks / peaks.vector_cores) / tasks)  # of the work, on the busiest core

    def busiest(count: Number) -> Number:
        return larger(smaller(count, k.grain_runs), count / peaks.vector_cores)

    penalty = 1 + d.unaligned * k.unaligned + d.short * k.short
    cycles = share * (d.instructions * k.instruction_cycles + d.emulated * k.emulation_cycles)
    cycles += penalty * (busiest(d.runs) * k.run_cycles + busiest(d.rows) * k.row_cycles)
    start = k.start_ns + k.core_ns * (cores - 1)
    memory = _memory_time(d.read, d.written, k, peaks, xp)
    transfer = share * (d.read / k.core_rate + d.written / k.store_rate) / peaks.ghz
    compute = cycles / peaks.ghz
    total = start + _overlapped(larger(memory, transfer), compute, k, xp)
    return Times(k.scale * total, start, memory, transfer, compute, cores)


def macs_per_cycle(operand_size: Number, peaks: Peaks) -> Number:
    wide = operand_size > 2
    return wide * peaks.float32_macs + (1 - wide) * FLOAT16_MACS * 2 / operand_size


def cube_times(d: CubeLoad, k: Coefficients, peaks: Peaks, xp: Arithmetic) -> Times:
    """The result is cut into tiles, which the cores take in waves. The quickest tile size wins."""
    larger, smaller, ceil = xp.larger, xp.smaller, xp.ceil
    long_side, short_side, depth = 16 * ceil(d.long_side / 16), 16 * ceil(d.short_side / 16), 16 * ceil(d.depth / 16)
    per_result = depth * (1 + k.cube_stall) / macs_per_cycle(d.operand_size, peaks)
    per_edge = depth * d.operand_size / k.core_rate * (1 + d.unfolded * (k.unfold - 1))
    per_store = d.result_size / k.store_rate
    cycles = math.inf
    for most_long, most_short in _TILES:
        m, n = smaller(long_side, most_long), smaller(short_side, most_short)
        tiles = d.batch * ceil(long_side / m) * ceil(short_side / n) / peaks.cube_cores
        waves = ceil(tiles)
        sums = (waves + d.splits_depth * (tiles - waves)) * larger(m * n * per_result, (m + n) * per_edge)
        cycles = smaller(cycles, sums + waves * (k.tile_cycles + m * n * per_store))
    cores = smaller(d.batch * long_side * short_side / 256 * (1 + d.splits_depth * depth / 256), peaks.cube_cores)
    start = k.start_ns + k.core_ns * (cores - 1)
    loads = d.batch * long_side * short_side * depth * d.operand_size * sum(1 / side for side in _TILES[0])
    reloads = loads * (1 - d.unfolded) * k.reload * _spill(d.read, k, peaks, xp)
    memory = _memory_time(d.read, d.written, k, peaks, xp) + reloads / peaks.hbm_rate
    compute = cycles / peaks.ghz
    return Times(k.scale * (start + _overlapped(memory, compute, k, xp)), start, memory, 0, compute, cores)


def attention_times(d: AttentionLoad, k: Coefficients, peaks: Peaks, xp: Arithmetic) -> Times:
    """The cores take the blocks in waves. Within a block, loads, the cube and the softmax form a pipeline."""
    larger, smaller = xp.larger, xp.smaller
    cores = smaller(d.blocks * d.splits, peaks.cube_cores)
    waves = xp.ceil(d.blocks / peaks.cube_cores)
    share = larger(1 / cores, (waves > 1) * waves / d.blocks)  # of the work, on the busiest core
    lanes = peaks.vector_cores / peaks.cube_cores
    cube = d.macs * (1 + k.cube_stall) / macs_per_cycle(d.operand_size, peaks)
    pipeline = _overlapped(larger(cube, d.loaded / k.core_rate), d.instructions * k.instruction_cycles / lanes, k, xp)
    compute = share * (pipeline + d.results * k.row_cycles / lanes) / peaks.ghz
    between_blocks = waves * k.tile_cycles / peaks.ghz
    start = k.start_ns + k.core_ns * (cores - 1)
    memory = _memory_time(d.read, d.written, k, peaks, xp)
    total = start + _overlapped(memory, compute + between_blocks, k, xp)
    return Times(k.scale * total, start, memory, 0, compute + between_blocks, cores)


def serial_times(d: SerialLoad, k: Coefficients, peaks: Peaks, xp: Arithmetic) -> Times:
    memory = (d.read + d.written) / peaks.hbm_rate
    compute = d.steps * k.step_ns
    return Times(k.scale * (k.start_ns + xp.larger(memory, compute)), k.start_ns, memory, 0, compute, 1)


FORMULAS: dict[type, Formula] = {
    VectorLoad: vector_times,
    CubeLoad: cube_times,
    AttentionLoad: attention_times,
    SerialLoad: serial_times,
}
