"""A repeated call, a routine launch and a stream that lags each skip work. No program may be able to tell."""

import contextlib
import dataclasses
import random
from collections import Counter

import numpy as np
import pytest

import ascend_ops as ops
import ascend_sim as sim
from ascend_ops.kernels import view_copy
from ascend_ops.unary.kernels import CEIL, FLOOR
from ascend_sim.authoring import Op, Operand, Out, operator, python_function
from ascend_sim.backends.simulator import lag, launches
from ascend_sim.opening import open_beside
from ascend_sim.runtime.internals import close_device, repeater_of, set_current_stream, state_of, stream_state
from ascend_sim.runtime.repeats import Repeater

SIDE = 16
#: Each step of a program, and how often it comes.
LAUNCHES = {"frac": 20, "add": 12, "in_place": 5, "long_kernels": 3, "gather": 3, "into_part": 6, "own_workspace": 6}
MEMORY = {"empty": 1, "free": 0.3, "refill": 2, "in_workspace": 1, "read": 2, "copy": 1}
LOOKS = {"idle": 6, "totals": 3, "passed": 3, "query": 2, "synchronize": 2, "drain": 1, "profile": 0.5}
STEPS = LAUNCHES | MEMORY | LOOKS | {"other_stream": 1.5, "hand_over": 2, "neighbour": 1}


class Program:
    """Random calls, bugs included, with a log of all that they can see."""

    def __init__(self, seed, task_queue, **options):
        self.draw, self.log = random.Random(seed), []
        self.npu = sim.open_device("Ascend910B3", host_speed=(1, 8)[seed % 4 // 2], **options)
        self.beside = open_beside(self.npu, 1).empty((4,), "float32")
        self.state = state_of(self.npu)
        if task_queue is not None:
            self.state.host.serve_torch(task_queue)
        self.streams = [self.npu.default_stream]
        self.tensors = [self.values() for _ in range(4)]
        self.large = self.npu.tensor(np.ones((256, 256), "float32"))
        self.indices = [self.npu.tensor(np.arange(SIDE) + shift) for shift in (0, 0, 0, 1)]
        self.workspace = self.npu.malloc(1 << 14)
        self.profiles, self.traces = contextlib.ExitStack(), []

    def values(self):
        return self.npu.tensor(np.random.default_rng(self.draw.randrange(99)).normal(0, 9, (SIDE, SIDE)), "float32")

    def pick(self):
        return self.draw.choice(self.tensors)

    def keep(self, tensor):
        self.tensors[self.draw.randrange(4)] = tensor
        return tensor.buffer.address

    def frac(self):
        return self.keep(ops.frac(self.pick()))

    def add(self):
        return self.keep(ops.add(self.pick(), self.pick()))

    def in_place(self):
        ops.frac_(self.pick())

    def long_kernels(self):
        """Each lasts until after the next is launched. The host comes back as the last one runs, or later."""
        for _ in range(3):
            ops.matmul(self.large, self.large)
        self.state.spend(self.draw.randrange(60_000))
        return self.draw.choice([self.synchronize, self.totals])()

    def gather(self):
        return self.keep(ops.index_select(self.pick(), 0, self.draw.choice(self.indices)))

    def into_part(self):
        source = self.pick()
        target = self.draw.choice([source, self.pick()])
        row = self.draw.choice([4, 4, 8, 9])  # over the source, beside it, or past the end
        self.npu.call("aclnnNeg", source[:8], target.as_strided((8, SIDE), None, row * SIDE))

    def own_workspace(self):
        plan = self.npu.plan("aclnnFrac", self.pick(), self.pick())
        plan.launch(self.draw.choice([self.workspace] * 4 + [self.workspace[:8], None]))

    def in_workspace(self):
        return self.keep(self.npu.view(self.workspace, (SIDE, SIDE), "float32"))

    def empty(self):
        return self.keep(self.npu.empty((SIDE, SIDE), "float32"))

    def free(self):
        self.pick().buffer.free()

    def refill(self):
        return self.keep(self.values())

    def idle(self):
        self.state.spend(self.draw.choice([1, 700, 3000, 50_000]))

    def totals(self):
        return self.npu.totals, self.npu.memory

    def passed(self):
        stream = stream_state(self.npu.current_stream)
        return self.state.backend.passed(stream, stream.issued - self.draw.randrange(3))

    def read(self):
        return self.pick().numpy().tobytes()

    def copy(self):
        self.npu.memcpy_async(self.pick(), self.pick())

    def other_stream(self):
        if len(self.streams) < 2:
            self.streams.append(self.npu.stream())
        set_current_stream(self.draw.choice(self.streams))

    def hand_over(self):
        event = self.npu.current_stream.record()
        self.other_stream()
        self.npu.current_stream.wait(event)

    def query(self):
        return self.draw.choice(self.streams).query()

    def synchronize(self):
        self.npu.synchronize()

    def drain(self):
        self.state.drain()

    def profile(self):
        self.profiles.close()
        if self.draw.random() < 0.5:
            self.traces.append(self.profiles.enter_context(self.npu.profile()))

    def neighbour(self):
        ops.zero_(self.beside)

    def run(self):
        for name in [*self.draw.choices(list(STEPS), STEPS.values(), k=150), "synchronize", "totals"]:
            try:
                seen = getattr(self, name)()
            except (sim.AclError, sim.SanitizerError, sim.NotModelledError) as error:
                seen = type(error), str(error)
            self.log.append((name, seen, self.npu.now_ns))
        self.profiles.close()
        findings = sorted(map(dataclasses.astuple, self.npu.findings), key=str)
        for device in self.npu, self.beside.device:
            close_device(device, clean=False)
        return [*self.log, findings, *((trace.tasks.to_csv(), trace.calls.to_csv()) for trace in self.traces)]


def counted(taken, name, function):
    def count(*arguments):
        result = function(*arguments)
        taken[name] += bool(result)
        return result

    return count


@pytest.mark.filterwarnings("ignore::ascend_sim.SanitizerWarning")
@pytest.mark.parametrize("task_queue", [None, 0, 1, 2])
@pytest.mark.parametrize("severity", ["error", "warning", None])
def test_random_programs_see_what_they_see_the_long_way(monkeypatch, task_queue, severity):
    kinds = "race", "uninitialized", "overlap", "workspace", "bad-index"
    sanitize, taken = dict.fromkeys(kinds, severity) if severity else False, Counter()
    for seed in range(8):
        logs = []
        for is_short in True, False:
            with monkeypatch.context() as patch:
                patch.setattr(lag, "MOST_BEHIND", (5, 128)[seed % 2])
                for owner, name in (lag.Lag, "takes"), (launches, "pass_routine"):
                    short_way = counted(taken, name, getattr(owner, name))
                    patch.setattr(owner, name, short_way if is_short else lambda *_: None)
                if not is_short:
                    patch.setattr(Repeater, "learn", lambda *_: None)
                program = Program(seed, task_queue, sanitize=sanitize, values=seed != 5)
                logs.append(program.run())
                taken["known"] += len(repeater_of(program.npu).known)
        for short, long in zip(*logs, strict=True):
            assert short == long
    assert min(taken["takes"], taken["pass_routine"]) > 50
    assert taken["known"] > 10


def test_a_repeated_call_is_blamed_on_its_own_line():
    npu = sim.open_device(sanitize={"uninitialized": "error"})
    ops.frac(npu.tensor([1.5], "float32"))
    with pytest.raises(sim.SanitizerError) as caught:
        ops.frac(npu.empty((1,), "float32"))
    assert caught.value.finding.location == f"{__file__}:{caught.tb.tb_lineno}"


def test_a_repeated_call_refuses_what_a_first_one_would():
    npu, other = sim.open_device(), sim.open_device()
    x = npu.tensor([1.5], "float32")
    ops.add(x, npu.tensor([1.5], "float32"))
    with pytest.raises(ValueError, match="belongs to another device"):
        ops.add(other.tensor([1.5], "float32"), x)
    with pytest.raises(ValueError, match="pinned host memory"):
        ops.add(npu.view(npu.malloc_host(4), (1,), "float32"), x)
    y = npu.tensor([1.5], "float32")
    npu.close()
    with pytest.raises(ValueError, match="the device is closed"):
        ops.add(x, y)


def test_an_operator_that_is_defined_again_is_planned_again(registry):
    npu = sim.open_device()
    x, function = npu.tensor([1.5], "float32"), None
    for kernel, expected in (FLOOR, 1), (CEIL, 2):

        @operator("aclnnTwiceDefined", outputs=lambda infer, x: x)
        def _round(op: Op, x: Operand, out: Out) -> None:
            view_copy(op, op.run(kernel, x), out)  # noqa: B023

        function = function or python_function("twice_defined(x)", "aclnnTwiceDefined")
        assert [function(x).numpy() for _ in range(2)] == [expected] * 2
