"""After Ctrl-C at any moment, or any other handler's exception, that exception arrives and the device works."""

import contextlib
import gc
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import ascend_ops as ops
import ascend_sim as sim
from ascend_sim.authoring import Kernel, Op, Operand, Out, operator
from ascend_sim.runtime.internals import state_of
from tests.hardware.simulated_toolkit import sdk, simulated_toolkit  # noqa: F401
from tests.interrupting import handling, interrupt, raising

VALUES = np.float32([0.25, 1.5, -2.75, 3])


@pytest.mark.parametrize(
    ("backend", "error", "times"),
    [("sim", KeyboardInterrupt, 600), ("sim", TimeoutError, 200), ("hardware", KeyboardInterrupt, 100)],
)
def test_a_busy_program_survives_hundreds_of_interrupts(request, backend, error, times):
    if backend == "hardware":
        request.getfixturevalue("simulated_toolkit")
    with sim.open_device(backend=backend) as npu, raising(error), npu.profile():
        x, counter = npu.tensor(VALUES), npu.tensor(np.zeros(4, np.float32))
        used = npu.memory.used

        def step():
            y = ops.frac(ops.add(x, 1))
            ops.add_(counter, x)
            with npu.stream() as side:
                side.wait(npu.default_stream.record())
                npu.memcpy_async(npu.malloc(16), y)
                ops.neg(y).numpy()

        step()
        for _ in interrupt(step, times, 2e-3 if backend == "sim" else 2e-2, error):
            assert npu.current_stream is npu.default_stream
            np.testing.assert_array_equal(ops.frac(ops.add(x, 1)).numpy(), np.modf(VALUES + 1)[0])
            assert len(set(counter.numpy() / VALUES)) == 1
        gc.collect()
        npu.synchronize()
        assert (npu.memory.used, npu.findings) == (used, [])
        x = counter = None
        npu.empty_cache()
        assert npu.memory.reserved == 0


def test_a_handler_from_before_the_first_device_is_held_back_and_still_the_programs_own():
    program = """if True:
        import signal
        from tests.interrupting import interrupt
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        import ascend_ops as ops, ascend_sim as sim
        x = sim.open_device().tensor([0.25, 1.5], "float32")
        ops.frac(ops.add(x, 1))
        for _ in interrupt(lambda: ops.frac(ops.add(x, 1)), 300, 1e-3):
            assert ops.frac(ops.add(x, 1)).numpy().tolist() == [0.25, 0.5]
        assert signal.getsignal(signal.SIGINT) in (signal.default_int_handler, signal.SIG_IGN)
        assert signal.signal(signal.SIGALRM, signal.SIG_DFL) is signal.default_int_handler
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.fixture
def slow(registry):
    """`slow(x, out)` adds 1 to each element in turn. The list has the seconds that each of its next runs takes."""
    naps = []

    def compute(chip, out, x):
        nap = naps.pop(0) if naps else 0
        for index in range(x.size):
            out[index] = x[index] + 1
            time.sleep(nap / x.size)

    @operator("slow")
    def _(op: Op, x: Operand, out: Out) -> None:
        op.run(Kernel("Slow", compute=compute), x, out=out)

    return naps


def test_a_long_kernel_gives_way_and_starts_again(slow):
    slow.append(600)
    with sim.open_device() as npu, raising(KeyboardInterrupt):
        x, out = npu.tensor(VALUES), npu.empty((4,), "float32")
        npu.call("slow", x, out)
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            npu.synchronize()
        np.testing.assert_array_equal(out.numpy(), VALUES + 1)


def test_a_long_synchronise_gives_way_between_kernels_that_work_in_place(slow):
    slow += [0.1] * 50
    with sim.open_device() as npu, raising(KeyboardInterrupt):
        x, gate = npu.tensor(VALUES), npu.event("sync")
        npu.current_stream.wait(gate)
        for _ in range(50):
            npu.call("slow", x, x)
        npu.stream().record(gate)
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.15)
            npu.synchronize()
        assert len(slow) > 25
        slow.clear()
        np.testing.assert_array_equal(x.numpy(), VALUES + 50)


def test_leaving_on_ctrl_c_does_not_first_compute_what_was_queued(slow):
    slow += [600, 600]
    with raising(KeyboardInterrupt), pytest.raises(KeyboardInterrupt), sim.open_device() as npu, npu.profile():
        npu.call("slow", npu.tensor(VALUES), npu.empty((4,), "float32"))
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        npu.synchronize()
    assert slow == [600]


def test_a_handler_that_returns_may_use_the_device_and_starves_no_kernel(slow):
    slow += [0.2] * 1000
    seen = []
    with sim.open_device() as npu, handling(lambda *_: seen.append(npu.memory.used)):
        x, out = npu.tensor(VALUES), npu.empty((4,), "float32")
        npu.call("slow", x, out)
        signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
        np.testing.assert_array_equal(out.numpy(), VALUES + 1)
    assert seen
    assert len(slow) > 990


def test_a_query_sees_the_work_that_a_handler_queues_meanwhile(slow):
    slow.append(600)
    with sim.open_device() as npu:
        x, out = npu.tensor(VALUES), npu.empty((4,), "float32")
        with handling(lambda *_: ops.neg(x, out=x)):
            npu.call("slow", npu.tensor(VALUES), out)
            state_of(npu).spend(10**6)
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            assert not npu.default_stream.query()


def test_a_second_ctrl_c_stops_even_a_kernel_that_works_in_place(slow, monkeypatch):
    monkeypatch.setattr("ascend_sim.runtime.interrupts._PATIENCE_SECONDS", 0.1)
    slow.append(600)
    with contextlib.ExitStack() as stack:
        npu = stack.enter_context(sim.open_device())
        stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
        x = npu.tensor(VALUES)
        npu.call("slow", x, x)
        presses = "import os, sys, time\nfor _ in 1, 2: time.sleep(0.4); os.kill(os.getppid(), 2)"
        with subprocess.Popen([sys.executable, "-c", presses]), pytest.raises(KeyboardInterrupt):
            npu.synchronize()
        with pytest.raises(sim.NotModelledError, match="output is undefined"):
            npu.synchronize()
        np.testing.assert_array_equal(ops.neg(npu.tensor(VALUES)).numpy(), -VALUES)
