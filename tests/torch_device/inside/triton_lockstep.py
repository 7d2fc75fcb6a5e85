"""A kernel run in lockstep gives the bits and the findings of a run in order."""

import os
import tracemalloc
from unittest import mock

import pytest
import torch
import triton
import triton.language as tl
from hypothesis import given, settings
from hypothesis import strategies as st

import ascend_sim.torch
from ascend_sim.runtime.internals import state_of

npu = ascend_sim.torch.enable("Ascend910B3")

import triton.language.extra.cann.extension as al  # noqa: E402

from ascend_sim.frontends.triton import invoking, lane_builder  # noqa: E402

SIZE = 2048
SCRATCH = tl.constexpr(SIZE - 32)


@triton.jit
def arithmetic(x, row):
    return tl.where(x > 0, tl.exp(x.to(tl.float32)), tl.abs(x) * 0.3).to(tl.bfloat16) + row // 3 + (row << 1) % 5


@triton.jit
def reductions(x, row):
    return x - tl.sum(x, 1)[:, None] + tl.max(x, 0)[None, :] + tl.sum(x) + tl.argmin(x, 1, keep_dims=True) + x.cumsum(0)


@triton.jit
def products(x, row):
    return tl.dot(tl.dot(x, x.T).to(x.dtype), x)


@triton.jit
def moves(x, row):
    even, odd = tl.split(x.reshape(4, 5, 2))
    line = al.extract_slice(tl.join(odd, even).reshape(4, 10), (row % 4, 0), (1, 10), (1, 1))
    return tl.flip(al.insert_slice(al.sort(x), line, (1, 0), (1, 10), (1, 1)), 0) + al.get_element(x, (0, 1))


@triton.jit
def branches(x, row):
    if tl.sum(x) > 0:
        x = -x
    for i in range(row % 3):
        x += i + 1
    while row > 2:
        x, row = x * 2, row // 2
    return x


@triton.jit
def by_rows(x, out, rows, read_step, write_step, heads, width, spacing, FUNCTION: tl.constexpr):
    program = tl.program_id(0) + tl.program_id(1) * tl.num_programs(0)
    head, column = tl.arange(0, 4)[:, None], tl.arange(0, 10)[None, :]
    at = head * 10 + column * spacing
    for row in range(program, rows, tl.num_programs(0) * tl.num_programs(1)):
        used = (head < heads) & (column < width - row % 2 * (width % 2))
        tl.store(out + row * write_step + at, FUNCTION(tl.load(x + row * read_step + at, used, 1), row), used)


@triton.jit
def by_blocks(x, out, rows, read_step, write_step, heads, width, spacing, FUNCTION: tl.constexpr):
    row = tl.program_id(0) + tl.program_id(1) * tl.num_programs(0)
    tl.store(out + SCRATCH + row, row)
    if row >= rows:
        return
    source = tl.make_block_ptr(x + row * read_step, (heads, width), (10, spacing), (0, 0), (4, 10), (1, 0))
    target = tl.make_block_ptr(out, (rows * 4, width), (write_step // 4, 1), (row * 4, 0), (4, 10), (1, 0))
    total = tl.zeros((4, 10), tl.float32)
    for _ in range(row % 3 + 1):
        total += FUNCTION(tl.load(source, boundary_check=(0, 1)), row) + tl.load(out + SCRATCH + row)
        source = tl.advance(source, (0, 1))
    tl.store(target, total.to(out.dtype.element_ty), boundary_check=(0, 1))


def outcome(launch, values, written, in_place, lockstep):
    x = torch.empty(SIZE, dtype=values.dtype, device="npu")
    x[:written] = values[:written]
    out = x if in_place else torch.empty_like(x)
    with (
        mock.patch.dict(os.environ, ASCEND_SIM_TRITON_LOCKSTEP=str(int(lockstep))),
        mock.patch.object(state_of(npu).backend.reporter, "report", return_value=False) as report,
    ):
        launch(x, out)
        bits = out.view(torch.uint8).clone().cpu()  # names the first byte that was not written
    return bits.tolist(), [(call.args[0], call.args[2], call.kwargs.get("location")) for call in report.call_args_list]


STEPS = st.sampled_from([40, 40, 40, 40, 44, 0, 1, 39, 200])


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(
    kernel=st.sampled_from([by_rows, by_blocks]),
    function=st.sampled_from([arithmetic, reductions, products, moves, branches]),
    grid=st.tuples(st.integers(1, 5), st.integers(1, 2)),
    scalars=st.tuples(st.integers(0, 14), STEPS, STEPS, st.integers(1, 4), st.integers(1, 10), st.integers(0, 2)),
    dtype=st.sampled_from([torch.bfloat16, torch.half, torch.float]),
    written=st.sampled_from([SIZE, SIZE, 90]),
    in_place=st.booleans(),
    most_elements=st.sampled_from([120, 1 << 20]),
)
def test_both_ways_agree(kernel, function, grid, scalars, dtype, written, in_place, most_elements):
    def launch(x, out):
        kernel[grid](x, out, *scalars, function)

    values = torch.randn(SIZE, generator=torch.Generator().manual_seed(sum(scalars))).to(dtype)
    with mock.patch.object(lane_builder, "_MOST_ELEMENTS", most_elements):
        in_order, in_lockstep = (outcome(launch, values, written, in_place, way) for way in (False, True))
    assert in_lockstep == in_order


@pytest.mark.parametrize("kernel", [by_rows, by_blocks])
@pytest.mark.parametrize("function", [arithmetic, reductions, products, moves, branches])
def test_independent_programs_never_run_in_order(kernel, function):
    x = torch.randn(SIZE).npu()
    with mock.patch.object(invoking, "AscendBuilder", side_effect=AssertionError):
        kernel[(3, 2)](x, torch.empty_like(x), 13, 40, 40, 3, 7, 1, function)
        torch.npu.synchronize()


@triton.jit
def running_total(x, n):
    for i in range(1, n):
        at = x + tl.program_id(0) * n + i
        tl.store(at, tl.load(at) + tl.load(at - 1))


def test_rounds_that_depend_on_each_other_keep_their_order():
    x = torch.arange(40).view(4, 10)
    found = x.npu()
    with mock.patch.object(invoking, "AscendBuilder", side_effect=AssertionError):
        running_total[(4,)](found, 10)
        assert found.cpu().equal(x.cumsum(1))


@triton.jit
def hidden_block(flag, out):
    if tl.load(flag):  # the trial without memory reads 0, and so meets no large block
        tl.store(out + tl.program_id(0), tl.max(tl.program_id(0) + tl.arange(0, 4096)))


def test_unforeseen_blocks_take_bounded_memory():
    flag, out = torch.ones(1).npu(), torch.empty(1024, dtype=torch.int32, device="npu")
    with mock.patch.object(lane_builder, "_MOST_ELEMENTS", 1 << 17):
        tracemalloc.start()
        hidden_block[(1024,)](flag, out)
        found = out.cpu()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert found.tolist() == list(range(4095, 4095 + 1024))
    assert peak < 1024 * 4096  # a quarter of all the blocks
