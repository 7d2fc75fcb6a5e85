import json
import re
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ascend_sim.core.dtypes import BF16, F16, F32, I8, I32, I64
from ascend_sim.core.soc import SOCS, Engine
from ascend_sim.timing import CostModel
from ascend_sim.timing.calibration import Calibration
from ascend_sim.timing.catalogue import DEFAULT_KINDS, KINDS, identify
from ascend_sim.timing.guessing import guess_work
from tests.paths import ROOT
from tests.timing.cases import kernels, tensor, work

MODELS = {name: CostModel(soc) for name, soc in SOCS.items()}
A2 = MODELS["Ascend910B3"]
models = st.sampled_from(list(MODELS.values()))
dtypes = st.sampled_from([F16, BF16, F32, I8, I64])
aligned = st.builds(lambda blocks, shift: 32 * blocks << shift, st.integers(1, 40), st.integers(0, 10))


def add(elements, dtype=F32):
    x = tensor(elements, dtype=dtype)
    return work("Add", [x, x], [x])


@given(models, dtypes, aligned, aligned, aligned, aligned)
def test_more_work_is_not_faster(model, dtype, rows, columns, more_rows, more_columns):
    sizes = (rows, columns), (rows + more_rows, columns), (rows + more_rows, columns + more_columns)
    for growing in zip(*(kernels(*size, dtype) for size in sizes), strict=True):
        small, taller, wider = (model.estimate(guess_work(each)).duration_ns for each in growing)
        assert small <= taller + 1 <= wider + 2, growing[0].type


@given(models, dtypes, st.integers(0, 1 << 24), st.integers(0, 1 << 24), st.sampled_from([None, Engine.AI_CPU]))
def test_estimates_respect_the_chip(model, dtype, rows, columns, engine):
    soc = model.soc
    for each in kernels(rows, columns, dtype):
        estimate = model.estimate(guess_work(replace(each, engine=engine)))
        assert estimate.duration_ns >= max(500, (estimate.bytes_moved - soc.l2_bytes) / soc.memory_gbps * 0.999999)
        assert 0 <= estimate.memory_share <= 1
        assert 1 <= estimate.cores <= (soc.cube_cores if "MatMul" in each.type else soc.vector_units)


shapes = st.lists(st.sampled_from([0, 1, 1, 2, 3, 16, 1000]), max_size=6).map(tuple)
tensors = st.lists(
    st.builds(lambda s, d, f: tensor(*s, dtype=d, format=f), shapes, dtypes, st.sampled_from(["", "ND"])), max_size=4
)


@given(tensors, tensors)
def test_tensors_that_make_no_sense_still_get_a_duration(inputs, outputs):
    one_of_each_pattern = {identify(each.type)[0].pattern: each.type for each in kernels(1, 1)}
    assert set(one_of_each_pattern) == {kind.pattern for kind in KINDS.values()} - {"attention", "convolution", "pool"}
    for kernel_type in one_of_each_pattern.values():
        assert A2.estimate(work(kernel_type, inputs, outputs)).duration_ns > 0


@pytest.mark.parametrize(
    ("soc", "gbps"), [("Ascend910B", 1060), ("Ascend910B2", 1250), ("Ascend910B4", 650), ("Ascend950PR_9579", 1350)]
)
def test_streaming_runs_near_the_measured_plateau(soc, gbps):
    estimate = MODELS[soc].estimate(add(1 << 29))
    assert estimate.bytes_moved == 12 << 29
    assert estimate.bytes_moved / estimate.duration_ns == pytest.approx(gbps, rel=0.25)
    assert (estimate.bound, estimate.cores) == ("memory", SOCS[soc].vector_units)
    assert estimate.memory_share > 0.9


@pytest.mark.parametrize("factors", [{"traffic": 0.1}, {"hbm_efficiency": 10}, {"l2_reach": 1000, "cold_odds": 0.001}])
@pytest.mark.parametrize("version", [1, 2])
def test_from_version_2_no_factor_lifts_streaming_above_the_hbm_peak(tmp_path, version, factors):
    soc = SOCS["Ascend910B2"]
    Calibration({"all": factors}, version=version).save(tmp_path / "card.json")
    estimate = CostModel(soc, tmp_path / "card.json").estimate(add(8 * soc.l2_bytes // 12))
    assert (estimate.bytes_moved / estimate.duration_ns > soc.memory_gbps) == (version == 1)


def test_a_filter_changes_format_more_slowly_than_version_1_knew():
    """On a 910B2 this one took 37 us."""
    plain = tensor(384, 192, 3, 3, dtype=F32, format="NCHW")
    change = work("TransData", [plain], [tensor(216, 24, 16, 8, dtype=F32, format="FRACTAL_Z")])
    shipped, old = MODELS["Ascend910B2"], CostModel(A2.soc, ROOT / "tests/timing/calibration_v1_whole.json")
    assert shipped.estimate(change).duration_ns == pytest.approx(37_000, rel=0.5)
    assert old.estimate(change) == old.estimate(replace(change, rows=0))


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_a_tiny_kernel_costs_its_start_up(model):
    estimate = model.estimate(add(8))
    assert 1000 < estimate.duration_ns < 2000
    assert (estimate.bound, estimate.cores) == ("start-up", 1)
    assert estimate.memory_share < 0.01


def test_a_large_matmul_runs_near_the_cube_peak():
    x = tensor(8192, 8192, dtype=BF16)
    estimate = A2.estimate(work("MatMulV3", [x, x], [x]))
    assert (estimate.bound, estimate.flops, estimate.cores) == ("cube", 2 * 8192**3, 20)
    assert 0.7 < estimate.flops / estimate.duration_ns / 294_900 < 1  # the published peak, in FLOP per ns


def test_other_bounds():
    x = tensor(4096, 4096)
    assert A2.estimate(work("Mish", [x], [x])).bound == "vector"
    assert A2.estimate(work("MatMulV2", [tensor(1, 16384), tensor(16384, 16384)], [tensor(1, 16384)])).bound == "memory"


@pytest.mark.parametrize(
    ("left", "right", "result"),
    [
        (tensor(64, 320), tensor(320, 96), [tensor(64, 96)]),
        (tensor(320, 64), tensor(320, 96), [tensor(64, 96)]),
        (tensor(64, 320), tensor(96, 320), [tensor(64, 96)]),
        (tensor(320, 64), tensor(96, 320), [tensor(64, 96)]),
        (tensor(64, 320), tensor(96, 320), []),
        (tensor(64, 320), tensor(96, 320), [tensor()]),
        (tensor(4, 16, 320), tensor(320, 96), [tensor(4, 16, 96)]),
        (tensor(64, 320), tensor(6, 20, 16, 16, format="FRACTAL_NZ"), [tensor(64, 96)]),
        (tensor(20, 4, 16, 16, format=""), tensor(6, 20, 16, 16, format=""), [tensor(6, 4, 16, 16, format="")]),
    ],
)
def test_matmul_sizes_are_found_under_any_layout(left, right, result):
    estimate = A2.estimate(work("MatMul", [left, right], result))
    assert estimate.flops == 2 * 64 * 96 * 320
    assert estimate.bytes_moved == 2 * (64 * 320 + 320 * 96 + 64 * 96)


BIG, ROWS, IDS = tensor(50_000, 1024), tensor(8, 1024), tensor(8, dtype=I32)


@pytest.mark.parametrize(
    ("kernel", "nbytes"),
    [
        (work("Slice", [BIG], [ROWS]), 2 * 16384),
        (work("GatherV2", [BIG, IDS], [ROWS]), 2 * 16384 + 32),
        (work("GatherV2", [BIG, IDS], []), 2 * 16384 + 32),
        (work("ZerosLike", [ROWS], [ROWS]), 16384),
        (work("Mul", [tensor(8, 1), tensor(1024)], []), 16 + 2048 + 16384),
        (work("ApplyAdamWV2", [ROWS] * 4, []), 7 * 16384),
        *(
            (work(name, [BIG, IDS, ROWS], [BIG]), 2 * 16384 + 32)
            for name in ("QuantUpdateScatter", "ScatterElementsV2", "IndexPutV2")
        ),
    ],
    ids=lambda value: getattr(value, "type", ""),
)
def test_only_touched_bytes_count(kernel, nbytes):
    assert A2.estimate(kernel).bytes_moved == nbytes


def test_short_runs_are_slow():
    def sliced(rows, columns):
        return MODELS["Ascend910A"].estimate(work("StridedSlice", [tensor(rows, 2 * columns)], [tensor(rows, columns)]))

    assert sliced(1 << 22, 1).duration_ns > 5 * sliced(1 << 10, 1 << 12).duration_ns


@pytest.mark.parametrize(
    "spellings",
    [
        "Softmax SoftmaxV2 softmax_v2",
        "Gelu GeLU GeluV2 aclnnGelu",
        "ReduceSum ReduceSumD",
        "Concat ConcatD ConcatV2D",
        "DropOutDoMask DropoutDoMask DropOutDoMaskV3D",
        "MatMul MatMulV2 MatMulV3 GemmV3",
        "GeluGrad GeLUGrad GeluGradV2",
        "Add AddV2 InplaceAdd ForeachAddList",
        "Pad PadD PadV3",
    ],
)
def test_spellings_of_a_name_are_one_kernel(spellings):
    assert {identify(name)[1] for name in spellings.split()} == {spellings.split()[0]}


@pytest.mark.parametrize("name", ["Conv2D", "FlashAttentionScore", "hcom_allReduce_", "MatMulGrad", "", "D", "Grad"])
def test_other_types_are_outside_the_model(name):
    assert work(name, [ROWS], [ROWS]) is None


def test_every_kernel_of_the_support_grid_is_known(shared):
    lines = (shared / "cases/support-grid.jsonl").read_text()
    names = {
        name
        for listed in re.findall(r'"kernels": ?(\[.*?\]\]?)', lines)
        for name in re.findall(r'"([A-Z]\w+)"', listed)
    }
    assert len(names) > 100
    assert {name for name in names if identify(name) is None} == {"CopyNpuToNpu"}  # a copy, not a kernel


@pytest.mark.parametrize("family", DEFAULT_KINDS)
def test_a_family_prices_an_unknown_type_but_not_a_known_one(family):
    x = tensor(2048, 2048)
    own = A2.estimate(work("MyKernel", [x, x], [x], family=family))
    assert own.trust == "assumed"
    assert own.duration_ns > 2 * A2.estimate(add(1)).duration_ns
    assert work("Add", [x, x], [x], family=family) == work("Add", [x, x], [x])


def test_an_unknown_family_is_refused():
    with pytest.raises(ValueError, match="family must be one of"):
        work("MyKernel", [], [], family="convolution")


@pytest.mark.parametrize(
    ("soc", "kernel_type", "engine", "trust"),
    [
        ("Ascend910B2", "Mul", None, "fitted"),
        ("Ascend910B3", "Mul", Engine.AI_VECTOR_CORE, "sibling"),
        ("Ascend950DT_9591", "Mul", None, "sibling"),
        ("Ascend910_9382", "Mul", None, "assumed"),
        ("Ascend910B2", "Mul", Engine.AI_CPU, "assumed"),
        ("Ascend910B2", "StatelessRandperm", None, "assumed"),
        ("Ascend910B4", "QuantUpdateScatter", None, "assumed"),
        ("Ascend950PR_9579", "Cast", None, "assumed"),
    ],
)
def test_trust(soc, kernel_type, engine, trust):
    assert MODELS[soc].estimate(work(kernel_type, [ROWS], [ROWS], engine=engine)).trust == trust


@pytest.mark.parametrize("soc", [soc for soc in SOCS.values() if soc.family == "Ascend310P"], ids=str)
def test_every_time_of_the_310p_is_assumed_and_uses_only_its_ai_cores(soc):
    estimates = [MODELS[soc.name].estimate(guess_work(each)) for each in kernels(4096, 1024)]
    assert {each.trust for each in estimates} == {"assumed"}
    assert max(each.cube_cores for each in estimates) == soc.cube_cores
    assert {each.vector_cores for each in estimates} == {0}


@pytest.mark.parametrize("dtype", [F16, F32], ids=str)
def test_the_310p_multiplies_below_its_published_peak(dtype):
    x = tensor(4096, 4096, dtype=dtype)
    estimate = MODELS["Ascend310P3"].estimate(work("MatMulV2", [x, x], [x]))
    assert 0.25 < estimate.flops / estimate.duration_ns / 70_000 < 1  # 70 TFLOPS of float16


@pytest.mark.parametrize(
    ("soc", "kernel_type", "engine", "held"),
    [
        ("Ascend910B3", "Add", Engine.AI_VECTOR_CORE, (40, 0, 40)),
        ("Ascend910B3", "Add", Engine.MIX_AIV, (40, 20, 40)),
        ("Ascend910B3", "Add", Engine.MIX_AIC, (20, 20, 40)),
        ("Ascend910B3", "Add", Engine.AI_CPU, (1, 0, 0)),
        ("Ascend910B3", "MatMul", Engine.AI_CORE, (20, 20, 0)),
        ("Ascend910B3", "MatMul", Engine.MIX_AIC, (20, 20, 40)),
        ("Ascend310P3", "Add", Engine.AI_CORE, (8, 8, 0)),
        ("Ascend310P3", "MatMul", Engine.MIX_AIC, (8, 8, 0)),
    ],
)
def test_the_cores_that_a_kernel_holds(soc, kernel_type, engine, held):
    x = tensor(4096, 4096)
    estimate = MODELS[soc].estimate(work(kernel_type, [x, x], [x], engine=engine))
    assert (estimate.cores, estimate.cube_cores, estimate.vector_cores) == held


def test_the_engine_decides_the_price():
    on_cores, on_cpu = (A2.estimate(replace(add(1 << 20), engine=engine)) for engine in (None, Engine.AI_CPU))
    assert (on_cpu.bound, on_cpu.cores) == ("AI CPU", 1)
    assert on_cpu.duration_ns > 10 * on_cores.duration_ns
    assert A2.estimate(replace(add(1 << 24), engine=Engine.DSA_SQE)).cores == 1


def test_integers_are_sorted_on_the_ai_cpu_before_the_950():
    top = work("TopKV2", [tensor(512, 2048, dtype=I32)], [tensor(512, 10, dtype=I32)])
    assert A2.estimate(top).bound == "AI CPU"
    assert MODELS["Ascend950PR_9579"].estimate(top).bound != "AI CPU"


def test_copies():
    gigabyte = 10**9
    to_device, to_host, within, fill = (A2.copy(gigabyte, direction) for direction in ("h2d", "d2h", "d2d", "set"))
    assert 20 < gigabyte / to_device.duration_ns < 28 and to_device.bound == "link" and to_device.memory_share < 0.05
    assert 25 < gigabyte / to_host.duration_ns < 30
    assert within.duration_ns == pytest.approx(2 * fill.duration_ns, rel=0.01)
    assert within.memory_share > 0.99 and within.bytes_moved == 2 * gigabyte
    assert A2.copy(0, "d2d").bound == "start-up"
    with pytest.raises(ValueError, match="direction"):
        A2.copy(1, "sideways")
    with pytest.raises(ValueError, match="-1 bytes"):
        A2.copy(-1, "h2d")


def test_small_kernels_are_launch_bound():
    assert A2.host.execute_ns + A2.host.launch_ns > 2 * A2.estimate(add(1024)).duration_ns


def test_a_model_needs_no_heavy_library():
    script = (
        "import json, sys; from ascend_sim.core.soc import DEFAULT_SOC; from ascend_sim.timing import CostModel;"
        "CostModel(DEFAULT_SOC); print(json.dumps(list(sys.modules)))"
    )
    modules = json.loads(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout)
    assert not {"scipy", "pandas"} & set(modules)
