"""Triton kernels, each compared with a formula in plain PyTorch on the CPU."""

import inspect
import math

import pytest
import torch
import triton  # before `enable`; under `ascend-sim run` it comes after
import triton.language as tl
from hypothesis import given, settings
from hypothesis import strategies as st

import ascend_sim.torch
from ascend_sim import AclError, NotModelledError, SanitizerError, SanitizerWarning

npu = ascend_sim.torch.enable("Ascend910B3")

import triton.language.extra.cann.extension as al  # noqa: E402
from triton.language.extra import libdevice as upstreams_libdevice  # noqa: E402
from triton.language.extra.cann import libdevice  # noqa: E402

pytestmark = pytest.mark.filterwarnings("error::ascend_sim.SanitizerWarning")


@pytest.fixture(autouse=True)
def settled():
    torch.manual_seed(0)
    yield
    torch.npu.synchronize()


def line_of(kernel, text):
    lines, first = inspect.getsourcelines(kernel.fn)
    return f"{__file__}:{first + next(at for at, line in enumerate(lines) if text in line)}"


def empty(*shape, dtype=torch.float32):
    return torch.empty(*shape, dtype=dtype, device="npu")


def same(found, expected, tolerance=0.0):
    torch.testing.assert_close(found.cpu(), expected, atol=tolerance, rtol=tolerance, equal_nan=True)


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    total = tl.load(x + at, mask=at < n) + tl.load(y + at, mask=at < n)
    tl.store(out + at, total, mask=at < n)


@triton.jit
def apply(x, out, FUNCTION: tl.constexpr, N: tl.constexpr):
    tl.store(out + tl.arange(0, N), FUNCTION(tl.load(x + tl.arange(0, N))))


def applied(function, x, dtype=None):
    out = empty(len(x), dtype=dtype or x.dtype)
    apply[(1,)](x.npu(), out, function, len(x))
    return out


@triton.jit
def fill(out, start, value, N: tl.constexpr):
    tl.store(out + start + tl.arange(0, N), value)


# Values


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(st.integers(1, 300), st.integers(20, 130), st.sampled_from([torch.bfloat16, torch.half, torch.float, torch.int]))
def test_a_sum_is_exact_for_any_width(n, block, dtype):
    x, y = (torch.randn(2, n) * 99).to(dtype)
    out = empty(n, dtype=dtype)
    add[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](x.npu(), y.npu(), out, n, BLOCK=block, multibuffer=True)
    same(out, x + y)


@triton.jit
def narrowed(x):
    return x.to(tl.bfloat16)


@triton.jit
def truncated(x):
    return x.to(tl.bfloat16, fp_downcast_rounding="rtz")


@triton.jit
def saturated(x):
    return x.cast(tl.int8, overflow_mode="saturate")


def test_casts():
    x = torch.cat([torch.randn(99), torch.tensor([1.00390625, 1.01171875, math.inf, 1e-40])])
    same(applied(narrowed, x, torch.bfloat16), x.bfloat16())
    same(applied(truncated, x), (x.view(torch.int32) & -65536).view(torch.float32))
    for dtype in (torch.float32, torch.int32):
        x = torch.tensor([-300, -128, 5, 127, 300], dtype=dtype)
        same(applied(saturated, x, torch.int8), x.clamp(-128, 127).to(torch.int8))


@triton.jit
def larger(a, b):
    return tl.maximum(a, b)


@triton.jit
def mixture(x):
    return x.sum() + tl.argmax(x, 0) + tl.cumsum(x, 0, reverse=True) + tl.reduce(x, 0, larger) + tl.min(x)


@triton.jit
def running_maximum(x):
    return tl.associative_scan(x, 0, larger)


@triton.jit
def sorted_backwards(x):
    return tl.flip(al.sort(x))


@triton.jit
def like_the_compiler(x):
    x = tl.where(x > 0 and x < 3 or x == -2, x, 0)  # noqa: RUF021
    for i in range(1, 4):
        x += min(i.to(tl.float32), 2.0)
    return x


def test_reductions_scans_and_syntax():
    x = torch.tensor([3.0, -2, 7, 1, 2, -5])
    expected = x.sum() + x.argmax() + x.flip(0).cumsum(0).flip(0) + x.max() + x.min()
    same(applied(mixture, x.bfloat16()), expected.bfloat16())
    same(applied(running_maximum, x.bfloat16()), x.cummax(0).values.bfloat16())
    same(applied(sorted_backwards, x), x.sort(descending=True).values)
    same(applied(like_the_compiler, x), torch.tensor([0.0, -2, 0, 1, 2, 0]) + 5)


@pytest.mark.parametrize(
    "name",
    ["tanh", "atan", "expm1", "erfinv", "lgamma", "trunc", "reciprocal", "exp", "rsqrt", "erf"],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_libdevice(name, dtype):
    x = (torch.rand(24) * 0.9 + 0.05).to(dtype)
    expected = getattr(torch, name)(x.double()).to(dtype)
    same(applied(getattr(libdevice, name), x), expected, 1e-6)


def test_upstreams_libdevice_is_the_vendors():
    x = torch.randn(5)
    same(applied(upstreams_libdevice.tanh, x), x.tanh(), 1e-6)
    with pytest.raises(NotModelledError, match=r"libdevice\.j0"):
        applied(upstreams_libdevice.j0, x)


@triton.jit
def swapped_halves(x):
    low, high = al.extract_slice(x, (0,), (3,), (1,)), tl.extract_slice(x, (3,), (3,), (1,))
    al.compile_hint(low, "dot_pad_only_k")
    return al.insert_slice(al.insert_slice(x, high, (0,), (3,), (1,)), low, (3,), (3,), (1,)) * al.get_element(x, (1,))


def test_slices():
    x = torch.randn(6).bfloat16()
    same(applied(swapped_halves, x), x.roll(3) * x[1])
    with (
        pytest.warns(SanitizerWarning, match="elements 3 to 5 of an axis of 5") as read,
        pytest.raises(SanitizerError, match="bad-index") as written,
    ):
        applied(swapped_halves, x[:5]).cpu()
    assert line_of(swapped_halves, "low, high") in str(read[0].message)
    assert written.value.finding.location == line_of(swapped_halves, "insert_slice")


@triton.jit
def library(x):
    even, odd = tl.split(x.reshape(4, 2))
    turned = tl.gather(tl.interleave(odd, even), 7 - tl.arange(0, 8), 0)
    return turned + tl.softmax(x) + tl.sigmoid(x) + tl.clamp(x, 0, 1) + tl.fma(x, x, x) + x.reshape(2, 4).T.ravel()


@triton.jit
def through_a_descriptor(x, out):
    rows = tl.make_tensor_descriptor(x, [2, 8], [8, 1], [4, 8]).load([0, 0])
    tl.make_tensor_descriptor(out, [3, 8], [8, 1], [4, 8]).store([0, 0], rows + 1)


def test_tritons_own_library():
    x = torch.randn(8)
    turned = x.view(4, 2).flip(0).flatten()
    expected = turned + x.softmax(0) + x.sigmoid() + x.clamp(0, 1) + x * x + x + x.view(2, 4).T.flatten()
    same(applied(library, x), expected, 1e-5)
    x, out = torch.randn(2, 8), empty(3, 8)
    through_a_descriptor[(1,)](x.npu(), out)
    same(out, torch.cat([x, torch.zeros(1, 8)]) + 1)


@triton.jit
def steered_by_values(settings, out):
    step, total = tl.load(settings), 0
    tl.device_assert(step > 1, "too small")
    for i in range(0, 10, step):
        total += i
    while total < 100:
        total += step
    tl.store(out, total)


def test_loops_that_depend_on_loaded_values():
    out = empty(1, dtype=torch.int32)
    steered_by_values[(1,)](torch.tensor([3]).int().npu(), out, debug=True)
    assert out.item() == 102
    with pytest.raises(AclError, match=f"{line_of(steered_by_values, 'device_assert')}: too small"):
        steered_by_values[(1,)](torch.tensor([1]).int().npu(), out, debug=True)
        torch.npu.synchronize()


@triton.jit
def matmul(a, b, c, M, N, K, TILE: tl.constexpr):
    row, column = tl.program_id(0) * TILE, tl.program_id(1) * TILE
    left = tl.make_block_ptr(a, (M, K), (K, 1), (row, 0), (TILE, TILE), (1, 0))
    right = tl.make_block_ptr(b, (K, N), (N, 1), (0, column), (TILE, TILE), (1, 0))
    total = tl.zeros((TILE, TILE), tl.float32)
    for _ in range(0, K, TILE):
        total = tl.dot(tl.load(left, boundary_check=(0, 1)), tl.load(right, boundary_check=(0, 1)), total)
        left, right = tl.advance(left, (0, TILE)), right.advance((TILE, 0))
    out = tl.make_block_ptr(c, (M, N), (N, 1), (row, column), (TILE, TILE), (1, 0))
    tl.store(out, total.to(out.dtype.element_ty), boundary_check=(0, 1))


def test_a_product_through_block_pointers():
    a, b, c = torch.randn(30, 100).bfloat16(), torch.randn(100, 40).bfloat16(), empty(30, 40)
    with npu.profile() as trace:
        matmul[(2, 2)](a.npu(), b.npu(), c, 30, 40, 100, 24)
    same(c, a.float() @ b.float(), 1e-5)
    (row,) = trace.kernels.itertuples()
    assert (row.type, row.engine, row.flops) == ("matmul", "AI_CORE", 4 * 5 * 2 * 24**3)


@triton.jit
def histogram(x, counts, peak, N: tl.constexpr):
    values = tl.load(x + tl.program_id(0) * N + tl.arange(0, N))
    tl.atomic_add(counts + values, 1)
    tl.atomic_max(peak, -tl.min(values).to(tl.float32) - 1)


def test_atomics():
    x, counts, peak = torch.randint(2, 9, (60,)), torch.zeros(9).bfloat16().npu(), torch.tensor([-99.0]).npu()
    histogram[(3,)](x.npu(), counts, peak, 20)
    same(counts, x.bincount(minlength=9).bfloat16())
    assert peak.item() == -x.min() - 1


@triton.jit
def uniform(out, seed, N: tl.constexpr):
    tl.store(out + tl.arange(0, N), tl.randint(seed, tl.arange(0, N)).to(tl.int32, bitcast=True))


def test_random_numbers_are_philox():
    out = empty(2, dtype=torch.int32)
    uniform[(1,)](out, 0, 2)
    assert out.cpu()[0] == 0x6627E8D5  # Random123's known answer for a zero key and counter


@triton.jit
def fill_through(table, N: tl.constexpr):
    tl.store(tl.load(table).to(tl.pointer_type(tl.float32)) + tl.arange(0, N), 7.0)


def test_an_address_in_a_tensor():
    target = empty(8)
    table = torch.tensor([target.data_ptr()]).npu()
    fill_through[(1,)](table, 8)
    same(target * 1, torch.full((8,), 7.0))
    del target
    with pytest.raises(SanitizerError, match="in no live tensor"):
        fill_through[(1,)](table, 8)
        torch.npu.synchronize()


# The device


def test_the_driver():
    assert list(triton.backends.backends) == ["ascend"]
    active = triton.runtime.driver.active
    assert active.utils.get_device_properties(0) == {"max_shared_mem": 1, "num_aicore": 20, "num_vectorcore": 40}
    assert (active.get_current_target().backend, active.get_current_target().arch) == ("npu", "Ascend910B3")


def busy():
    """Keeps the current stream from starting its next kernel for a while."""
    x = torch.zeros(1 << 14, dtype=torch.int16, device="npu")
    x.sort()


def test_it_runs_in_stream_order_and_late():
    x, out = torch.ones(8).npu(), empty(8)
    busy()
    x.mul_(3)
    add[(1,)](x, x, out, 8, 8)
    x.zero_()
    assert not torch.npu.current_stream().query()
    same(out + 1, torch.full((8,), 7.0))


def test_a_row_in_the_trace():
    x = torch.ones(1 << 16).npu()
    with npu.profile() as trace:
        for n in (1 << 12, 1 << 16):
            add[(n >> 12,)](x, x, x, n, 1 << 12)
    assert list(trace.kernels["nbytes"]) == [12 << 12, 12 << 16]
    assert set(trace.kernels["trust"]) == {"assumed"}
    short, long = trace.kernels["end_ns"] - trace.kernels["start_ns"]
    assert 0 < short < long
    assert triton.testing.do_bench(lambda: add[(1,)](x, x, x, 8, 8)) > 0


def test_a_graph_replays_it():
    x, out, graph = torch.ones(8).npu(), torch.zeros(8).npu(), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        add[(1,)](x * 2, out, out, 8, 8)
    same(out, torch.zeros(8))
    graph.replay()
    x.fill_(5)
    graph.replay()
    same(out, torch.full((8,), 12.0))
    del out
    with pytest.raises(SanitizerError, match="use-after-free"):
        graph.replay()


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_under_torch_compile(backend):
    def doubled(x):
        out = torch.empty_like(x)
        add[(1,)](x + 1, x, out, 8, 8)
        return out * 2

    same(torch.compile(doubled, backend=backend)(torch.ones(8).npu()), torch.full((8,), 6.0))


def test_autotune_and_heuristics():
    configs = [triton.Config({"BLOCK": size, "multibuffer": True}) for size in (1 << 16, 1 << 10)]
    tuned = triton.autotune(configs, key=[])(triton.heuristics({"n": lambda args: args["x"].numel()})(add))
    x = torch.ones(3000).npu()
    tuned[lambda meta: (triton.cdiv(meta["n"], meta["BLOCK"]),)](x, x, x)
    same(x, torch.full((3000,), 2.0))
    assert tuned.best_config is configs[1]  # the other does not fit the UB


# Findings


@pytest.mark.parametrize("late", [False, True])
def test_a_race_is_judged_by_the_bytes_touched(late):
    out, side = torch.zeros(16).npu(), torch.npu.Stream()
    torch.npu.synchronize()

    def both(first, second):
        with torch.npu.stream(side):
            if late:
                busy()
            first()
        second()
        torch.npu.synchronize()

    def kernel(start):
        return lambda: fill[(1,)](out, start, 1.0, 8)

    def operator(start):
        return lambda: out[start : start + 8].mul_(2)

    for first, second in (kernel, kernel), (kernel, operator), (operator, kernel):
        both(first(0), second(8))
        with pytest.raises(SanitizerError, match=r"race.*bytes \[28, 32\)") as caught:
            both(first(0), second(7))
        assert line_of(fill, "tl.store") in str(caught.value)
        torch.npu.synchronize()
        both(first(0), lambda second=second: (torch.npu.current_stream().wait_stream(side), second(7)()))


def test_a_race_in_reused_memory():
    side, dropped = torch.npu.Stream(), torch.zeros(777).npu()
    address = dropped.data_ptr()
    torch.npu.synchronize()
    with torch.npu.stream(side):
        fill[(1,)](dropped, 0, 1.0, 8)
    del dropped
    heir = empty(777)
    assert heir.data_ptr() == address
    with pytest.raises(SanitizerError, match="reused"):
        heir.zero_()
        torch.npu.synchronize()


@pytest.mark.parametrize("late", [False, True])
def test_unwritten_memory(late):
    x, out = empty(16), empty(16)
    with pytest.warns(SanitizerWarning, match="uninitialized") as caught:
        if late:
            busy()
        fill[(1,)](x, 0, math.nan, 8)
        add[(1,)](x, x, out, 8, 16)
        out[:8].exp()
        if late:
            add[(1,)](x, x, out, 9, 16)
        else:
            out.exp()
        torch.npu.synchronize()
    (warning,) = caught
    assert "byte 32 " in str(warning.message)
    assert (line_of(add, "tl.load") in str(warning.message)) == late


def test_outside_a_tensor():
    out, neighbour = torch.zeros(128).npu(), torch.zeros(128).npu()
    for start, offset in (125, 128), (-1, -1), (200, 200):
        with pytest.raises(SanitizerError, match=f"stores to out .* at offset {offset}, outside its 128") as caught:
            fill[(1,)](out, start, 1.0, 8)
            torch.npu.synchronize()
        assert caught.value.finding.location == line_of(fill, "tl.store")
    assert not out.any() and not neighbour.any()
    with pytest.warns(SanitizerWarning, match=r"loads from x .* inside its storage"):
        add[(1,)](out[:4], out, out, 8, 8)
        torch.npu.synchronize()


def test_a_load_just_outside_a_tensor_is_a_warning_and_gives_poison():
    x, out = torch.ones(4).npu(), empty(256)
    with pytest.warns(SanitizerWarning, match=r"loads from x .* at offset 4"):
        apply[(1,)](x, out, narrowed, 5)
        same(out[:5], torch.tensor([1, 1, 1, 1, math.nan]))
    with pytest.raises(SanitizerError, match=r"loads from x .* at offset 4"):
        apply[(1,)](x, out, narrowed, 256)
        torch.npu.synchronize()


def test_the_grids_limit():
    with pytest.raises(AclError, match=r"triton_kernels.py:\d+ has 65,536 programs"):
        fill[(256, 256)](empty(8), 0, 1.0, 8)


@triton.jit
def in_double(x):
    return x.to(tl.float64) * 2


def test_dtypes_that_the_vendor_lacks():
    with pytest.raises(AclError, match=f"no fp64 .* at {line_of(in_double, 'return')}"):
        applied(in_double, torch.ones(4))
    with pytest.warns(UserWarning, match="loads uint32"):
        applied(narrowed, torch.ones(4, dtype=torch.uint32), torch.float32)


def test_ub_overflow():
    x = torch.ones(8).npu()
    add[(1,)](x, x, x, 8, 24 << 10)  # two such blocks fill the 192 KiB
    with pytest.warns(SanitizerWarning, match=r"ub-overflow.* 196,672 bytes") as caught:
        add[(1,)](x, x, x, 8, (24 << 10) + 8)
    assert line_of(add, "tl.load") in str(caught[0].message)
    same(x, torch.full((8,), 4.0))


@triton.jit
def mistaken(x):
    return x + tl.arange(0, 3)


def test_mistakes_are_named_at_the_launch():
    with pytest.raises(triton.CompilationError, match=line_of(mistaken, "return")):
        applied(mistaken, torch.ones(4))
    with pytest.raises(ValueError, match="cannot reach out, which is on cpu"):
        fill[(1,)](torch.ones(8), 0, 1.0, 8)
    with pytest.raises(KeyError, match="multibufer"):
        fill[(1,)](empty(8), 0, 1.0, 8, multibufer=True)
