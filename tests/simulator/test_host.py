"""The host's threads, and the totals that say where time went."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ascend_ops as ops
import ascend_sim as sim
from ascend_sim.runtime.internals import state_of
from ascend_sim.timing.totals import Totals

SMALL, LARGE = 16, 1 << 26


def device(task_queue=None, **options):
    npu = sim.open_device("910B2", values=False, sanitize=False, **options)
    if task_queue is not None:
        state_of(npu).host.serve_torch(task_queue)
    return npu


def loop(npu, sizes):
    """The totals of a second pass, in which every call is cached."""
    tensors = [npu.empty(size, "float32") for size in sizes]
    for _ in range(2):
        before = npu.totals
        for x in tensors:
            npu.call("aclnnInplaceAdds", x, 1.0, 1.0)
        npu.synchronize()
    return npu.totals - before


@pytest.mark.parametrize(("task_queue", "each_us"), [(None, 8.5), (0, 44), (1, 35), (2, 29)])
def test_the_calling_thread_pays_for_what_the_queue_does_not_take(task_queue, each_us):
    few, many = (loop(device(task_queue), [SMALL] * count) for count in (100, 200))
    assert many.time_ns - few.time_ns == 100 * each_us * 1000
    assert many.limit == "host"


def test_a_kernel_starts_once_the_second_thread_has_launched_it():
    npu = device(2)
    x = npu.empty(SMALL, "float32")
    with npu.profile() as trace:
        with npu.range("step"):
            npu.call("aclnnInplaceAdds", x, 1.0, 1.0)
        returned_ns = npu.now_ns
        npu.synchronize()
    call, plan, launch, wait = trace.calls.itertuples()
    assert (call.thread, plan.thread, launch.thread, wait.thread) == (1, 2, 2, 1)
    assert trace.summary().ranges[0].kernel_us == trace.summary().total_us
    assert returned_ns == call.end_ns == plan.start_ns < plan.end_ns == launch.start_ns
    assert launch.end_ns == wait.start_ns == trace.kernels["start_ns"].item()


def test_the_speed_of_the_host_matters_only_where_it_is_the_limit():
    for size, gain in (SMALL, 2), (LARGE, 1):
        usual, fast = (loop(device(1, host_speed=speed), [size] * 100) for speed in (1, 2))
        assert usual.time_ns / fast.time_ns == pytest.approx(gain, rel=0.01)
        assert usual.limit == ("host" if size == SMALL else "device")


@pytest.mark.parametrize("speed", [0, -1, float("nan"), 1e9, "2", True])
def test_a_bad_speed_is_refused(speed):
    with pytest.raises(ValueError, match="host_speed must be a number from"):
        sim.open_device(host_speed=speed)


def test_a_busy_device_that_the_host_never_waits_for_is_not_the_limit():
    kernel_ns = loop(device(), [1 << 22]).device_ns
    totals = loop(device(1, host_speed=0.8 * 35_000 / kernel_ns), [1 << 22] * 100)
    assert totals.device_ns / totals.time_ns > 0.75
    assert totals.shares["host"] > 0.95


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sampled_from([None, 0, 1, 2]), st.lists(st.sampled_from([SMALL, 1 << 22, LARGE]), min_size=1, max_size=12))
def test_totals_agree_with_the_trace_and_its_critical_path(task_queue, sizes):
    npu = device(task_queue)
    tensors = [npu.empty(size, "float32") for size in sizes]
    before = npu.totals
    with npu.profile() as trace:
        for x in tensors:
            npu.call("aclnnInplaceAdds", x, 1.0, 1.0)
        npu.synchronize()
    totals = npu.totals - before
    assert (totals.kernels, totals.device_ns) == (len(trace.kernels), trace.kernels["duration_ns"].sum())
    assert totals.awaited_device_ns / 1000 == pytest.approx(trace.critical_path().kinds_us["kernel"])
    assert totals.range.low_ns < totals.time_ns < totals.range.high_ns


def test_the_range_follows_the_part_that_sets_the_time():
    hidden = Totals(time_ns=1000, device_ns=200, assumed_ns=200)
    awaited = Totals(time_ns=1000, waited_ns=900, device_ns=1000, assumed_ns=1000)
    assert (hidden.range, awaited.range) == ((769, 1300), (556, 1800))


def test_a_small_copy_after_long_kernels_leaves_the_device_as_the_limit():
    npu = device(1)
    x, source, target = npu.empty(LARGE, "float32"), npu.malloc(64), npu.malloc_host(64)
    before = npu.totals
    for _ in range(20):
        npu.call("aclnnInplaceAdds", x, 1.0, 1.0)
    npu.memcpy_async(target, source)
    npu.synchronize()
    assert (npu.totals - before).shares["device"] > 0.9


def test_pageable_memory_is_slower_than_pinned_memory():
    npu, nbytes = sim.open_device(sanitize=False), 10_000_000
    source, rates = npu.malloc(nbytes), []
    for target in np.empty(nbytes, np.uint8), npu.malloc_host(nbytes):
        start_ns = npu.now_ns
        npu.memcpy(target, source)
        rates.append(nbytes / (npu.now_ns - start_ns))
    assert 4 < rates[0] < 6 and 25 < rates[1] < 30
    assert npu.totals.limit == "host"


def test_a_chip_that_nobody_measured_has_a_wider_range():
    widths = []
    for soc in "910B2", "A3":
        npu = sim.open_device(soc, values=False, sanitize=False)
        x = npu.empty(LARGE, "float32")
        for _ in range(20):
            ops.add(x, x)
        npu.synchronize()
        widths.append(npu.totals.range.high_ns / npu.totals.range.low_ns)
    assert widths[1] > 1.5 * widths[0]
