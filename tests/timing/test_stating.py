"""The work that kernels state, against counts by hand and against what a profile's shapes suggest."""

import math
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ascend_sim as sim
from ascend_sim.authoring import (
    BOOL,
    F16,
    F32,
    I64,
    Engine,
    Kernel,
    Op,
    Operand,
    Out,
    TensorSpec,
    Work,
    along,
    as_product,
    operator,
)
from ascend_sim.core.descriptors import in_format
from ascend_sim.core.soc import REPRESENTATIVES, SOCS
from ascend_sim.planning.program import plan_on
from ascend_sim.planning.registry import find_operator
from ascend_sim.planning.steps import Step
from ascend_sim.timing import CostModel
from ascend_sim.timing.catalogue import KINDS
from ascend_sim.timing.guessing import ProfiledKernel, guess_work
from tests.operators.record import Data, Output, all_records
from tests.paths import ROOT

A2 = SOCS["Ascend910B3"]
MODEL = CostModel(A2)


def spec(*shape, dtype=F32, **layout):
    return TensorSpec(shape, dtype, **layout)


def planned(name, *arguments, kind):
    (step,) = [step for step in plan_on(find_operator(name), A2, arguments).steps if step.work.kind == kind]
    return step


def step_of(work, inputs, outputs, engine=Engine.AI_VECTOR_CORE, type="Own", **attributes):
    kernel = Kernel(type, compute=None, work=work)
    return Step(A2, kernel, engine, inputs, outputs, attributes, inputs, outputs, None)


def guessed(step):
    def stored(specs):
        return tuple(TensorSpec(x.storage_shape, x.dtype, format=x.format) if x.is_packed else x for x in specs)

    return guess_work(ProfiledKernel(step.type, stored(step.listed_inputs), stored(step.listed_outputs), step.engine))


def sample_steps(record):
    def described(value):
        if isinstance(value, list):
            return [described(item) for item in value]
        return TensorSpec(value.shape, value.dtype) if isinstance(value, np.ndarray | Output) else value

    for dtype in (F32, F16, I64, BOOL):
        for call in record.calls(Data(record.name, dtype)):
            for soc in REPRESENTATIVES:
                try:
                    yield from plan_on(find_operator(record.name), soc, described(list(call))).steps
                except (sim.AclError, sim.NotModelledError):
                    continue


def shapes_decide(step):
    """Whether a profile's row would hold all that the work depends on."""
    work, inputs, outputs = step.work, step.listed_inputs, step.listed_outputs
    pattern = KINDS[work.kind].pattern
    if not inputs:
        return True
    first = inputs[0]
    if not outputs or not outputs[0].shape:  # a profile writes a scalar as it writes a shape that it does not know
        return pattern == "reduce"
    if pattern in ("rows", "sort"):
        return (work.runs, work.run_length) == (0, first.shape[-1]) and first.shape[-1] > 1
    if pattern in ("reduce", "permute"):
        return len(set(first.shape)) == first.ndim
    if pattern == "gather":  # Index lists its host arrays among the indices
        return step.attributes.get("axis", 0) == 0 and step.type != "Index"
    if pattern == "matmul":  # the tiles hide the sizes
        return not any(x.format == "FRACTAL_NZ" for x in inputs + outputs)
    return pattern != "view"


#: The entry points for whose kernels the guesses were made, and the model was fitted.
FITTED = set(re.findall(r"aclnn\w+", (ROOT / "tests/released/817162d.json").read_text(encoding="utf-8")))


def test_stated_and_guessed_work_agree_where_shapes_decide():
    compared, differing = set(), {}
    for record in all_records():
        for step in sample_steps(record):
            context = f"{record.name} on {step.soc}: {step.type} of {step.inputs}, {step.attributes}"
            assert step.kernel.family == "elementwise", f"{context} should state its work"
            if step.kernel.work is None and step.work.kind != "arithmetic":
                differing[step.type] = f"{context} should state its work"
            if record.name in FITTED and (guess := guessed(step)):
                if step.work.kind != guess.kind or (shapes_decide(step) and step.work != guess):
                    differing[step.type] = f"{context}: stated {step.work}, guessed {guess}"
                if shapes_decide(step):
                    compared.add(KINDS[guess.kind].pattern)
    assert not differing, "\n".join(differing.values())
    assert compared >= {"map", "fill", "reduce", "rows", "sort", "gather", "scatter", "join", "matmul", "layout"}


def test_a_square_tensor_is_reduced_by_rows_or_by_columns():
    down, across = (
        planned("aclnnReduceSum", spec(512, 512), [axis], False, F32, spec(512), kind="reduction") for axis in (0, 1)
    )
    assert guessed(down) == guessed(across) == across.work
    assert (across.work.rows, down.work.rows) == (512, 0)
    assert MODEL.estimate(down.work).duration_ns < MODEL.estimate(across.work).duration_ns


def test_softmax_over_an_outer_axis_reduces_no_rows():
    x = spec(4096, 8)
    outer, last = (planned("aclnnSoftmax", x, axis, x, kind="softmax") for axis in (0, -1))
    assert guessed(outer) == last.work
    assert (last.work.rows, last.work.runs, outer.work.rows, outer.work.runs) == (4096, 0, 0, 4096)


def test_a_norm_over_two_axes_has_long_rows():
    x = spec(6, 32, 64)
    work = planned("aclnnRmsNorm", x, spec(32, 64), 1e-6, x, spec(6, 1, 1), kind="norm").work
    assert (work.rows, work.tasks, work.run_length) == (6, 6, 2048)


def test_a_gather_moves_what_lies_behind_its_axis():
    x, index = spec(64, 64, 64), spec(64, dtype=I64)
    runs = [planned("aclnnIndexSelect", x, axis, index, x, kind="gather").work.run_length for axis in range(3)]
    assert runs == [4096, 64, 1]


def test_strides_tell_a_swap_of_rows_from_a_turn_of_blocks():
    cube = spec(64, 64, 64)
    swap, turn = (
        planned("aclnnAbs", spec(64, 64, 64, strides=strides), cube, kind="permutation")
        for strides in ((64, 4096, 1), (4096, 1, 64))
    )
    assert guessed(swap) == guessed(turn) == turn.work
    assert (swap.work.run_length, swap.work.vector_operations) == (64, 0)


def test_a_slice_agrees_with_its_profile():
    for view in (spec(64, 32, strides=(128, 1)), spec(64, 32, strides=(128, 2)), spec(64, strides=(8,))):
        view = spec(*view.shape, strides=view.strides, storage_shape=(8192,))
        step = planned("aclnnAbs", view, spec(*view.shape), kind="slice")
        assert step.work == guessed(step)


@given(st.lists(st.integers(1, 5), min_size=1, max_size=5), st.data())
def test_a_reduction_s_runs_are_those_of_its_elements(shape, data):
    axes = data.draw(st.sets(st.integers(0, len(shape) - 1), min_size=1))
    kept = [1 if axis in axes else size for axis, size in enumerate(shape)]
    work = step_of(along("reduction", "axes"), (spec(*shape),), (spec(*kept),), axes=tuple(axes)).work
    # For each element in memory order, the result that it goes to.
    targets = np.broadcast_to(np.arange(math.prod(kept)).reshape(kept), shape).ravel()
    assert (work.read, work.written) == (4 * targets.size, 4 * math.prod(kept))
    if 1 < math.prod(kept) < targets.size:
        steps = np.diff(targets)
        run = 1 + np.argmax(steps != steps[0])
        assert (work.run_length, work.runs, bool(work.rows)) == (run, targets.size / run, steps[0] == 0)


def test_a_change_of_format_counts_the_padding():
    x = spec(20, 40, dtype=F16)
    work = step_of("layout", (x,), (in_format(x, "FRACTAL_NZ"),)).work
    assert (work.read, work.written, work.elements, work.run_length) == (1600, 2 * 32 * 48, 32 * 48, 40)


def test_a_name_does_not_choose_the_kind():
    x = spec(1 << 20)
    named, unnamed = (step_of("series", (x,), (x,), type=type).work for type in ("Add", "Own"))
    assert (named.kind, named.vector_operations) == ("series", 24 << 20)
    assert MODEL.estimate(named) == MODEL.estimate(unnamed)


def test_a_convolution_costs_what_its_filter_asks():
    rule = as_product(lambda out, x, w: (1, out.size // w.shape[0], w.shape[0], w.size // w.shape[0]))
    x = spec(32, 64, 56, 56, dtype=F16)
    small, large = (
        MODEL.estimate(step_of(rule, (x, spec(64, 64, side, side, dtype=F16)), (x,), Engine.AI_CORE).work)
        for side in (1, 7)
    )
    assert (small.flops, large.flops) == (2 * x.size * 64, 2 * x.size * 64 * 49)
    assert large.duration_ns > 5 * small.duration_ns


def attention(out, q, *, share):
    heads, length, width = q.shape
    scores = heads * length * length * share
    counts = {"cube_operations": 4 * scores * width, "vector_operations": 8 * scores}
    return Work("matmul", 3 * q.nbytes, out.nbytes, q.dtype, product=(2 * heads, length, length, width), **counts)


def test_causal_attention_takes_half_the_time_on_both_units():
    q = spec(32, 4096, 128, dtype=F16)
    full, causal = (MODEL.estimate(step_of(attention, (q,), (q,), Engine.MIX_AIC, share=s).work) for s in (1, 0.5))
    assert causal.duration_ns == pytest.approx(full.duration_ns / 2, rel=0.1)
    assert (full.cube_cores, full.vector_cores, full.trust) == (20, 40, "assumed")
    assert full.flops == 32 * 4096**2 * (4 * 128 + 8)


def test_the_slower_unit_sets_the_time():
    cube = Work("matmul", 1e6, 1e6, F16, cube_operations=2 * 4096**3, engine=Engine.MIX_AIC)
    alone, light, heavy = (MODEL.estimate(replace(cube, vector_operations=count)) for count in (0, 1e3, 1e11))
    assert 0.6 < alone.flops / alone.duration_ns / 294_900 < 1  # the published peak, in FLOP per ns
    assert (light.duration_ns, light.bound, heavy.bound) == (alone.duration_ns, "cube", "vector")


def test_a_negative_size_is_no_work():
    x = spec(-1, 4)
    assert planned("aclnnAbs", x, x, kind="arithmetic").work.read == 0


X = spec(4, 4)


@pytest.mark.parametrize(
    ("state", "error", "words"),
    [
        (lambda: Kernel("Own", compute=None, work="fourier"), ValueError, "a kind of work must be one of"),
        (lambda: Kernel("Own", compute=None, work="convolution"), ValueError, "needs its sizes"),
        (lambda: Kernel("Own", compute=None, work="softmax"), ValueError, "needs its axes"),
        (lambda: Kernel("Own", compute=None, work=Work("fill", 0, 0)), TypeError, "a function that gives a Work"),
        (lambda: along("cast", "axis"), ValueError, "along axes must be one of"),
        (lambda: Work("fill", -1, 0), ValueError, "read must be"),
        (lambda: Work("fill", 0, 0, vector_operations=math.nan), ValueError, "vector_operations must be"),
        (lambda: Work("matmul", 0, 0, product=(1, 2, 3)), ValueError, "four sizes"),
        (lambda: step_of(along("softmax", "axis"), (X,), (X,), dim=0).work, ValueError, "(?s)dim.*kernel Own"),
        (lambda: step_of(along("softmax", 2), (X,), (X,)).work, ValueError, "has 2 axes"),
        (lambda: step_of("matmul", (X, spec(3, 4)), (X,)).work, ValueError, "as_product"),
        (lambda: step_of("slice", (X,), (spec(2, 4),)).work, ValueError, "views of one shape"),
        (lambda: step_of(lambda out, x: 5, (X,), (X,)).work, TypeError, "must give a Work"),
    ],
)
def test_a_wrong_statement_names_its_fault(state, error, words):
    with pytest.raises(error, match=words):
        state()


#: In ns, as the release 817162d gives them with its own coefficients.
RELEASED = [
    *[("Own", family, (512, 512), ns) for family, ns in [("elementwise", 8743), ("cast", 9129), ("fill", 8127)]],
    *[("Own", family, (512, 512), ns) for family, ns in [("copy", 6759), ("transpose", 13777), ("softmax", 11144)]],
    *[("Own", family, (512, 512), ns) for family, ns in [("norm", 9225), ("index", 10945), ("sort", 17394)]],
    *[("Own", family, (512, 512), ns) for family, ns in [("random", 13453), ("matmul", 7644)]],
    ("Own", "reduce", (512, 1), 10880),
    ("Own", "elementwise", (), 8743),
    ("Gelu", "elementwise", (512, 512), 4941),
]


@pytest.mark.parametrize(("type", "family", "shape", "duration_ns"), RELEASED)
def test_a_family_gives_the_released_time(registry, type, family, shape, duration_ns):
    @operator("aclnnOwn")
    def own(op: Op, x: Operand, out: Out) -> None:
        op.run(Kernel(type, compute=None, family=family), x, x, out=out)

    released = ROOT / "tests/timing/calibration_v1_whole.json"
    with sim.open_device("910B3", values=False, sanitize=False, calibration=released) as npu, npu.profile() as trace:
        npu.call("aclnnOwn", npu.empty((512, 512), F16), npu.empty(shape, F16))
        npu.synchronize()
    assert trace.kernels["duration_ns"].tolist() == [duration_ns]


def test_a_simulation_loads_no_guessing():
    script = (
        "import sys, ascend_sim as sim, ascend_ops as ops\n"
        "with sim.open_device(values=False, sanitize=False) as npu:\n"
        "    x = npu.empty((8, 8), 'float16')\n"
        "    ops.softmax(ops.add(ops.matmul(x, x), x.T), 0)\n"
        "    npu.synchronize()\n"
        "assert 'ascend_sim.timing.stating' in sys.modules and 'ascend_sim.timing.guessing' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
