"""Triton kernels on the device: its driver, streams, traces and graphs."""

import pytest
import torch
import triton  # before `enable`; under `ascend-sim run` it comes after

import ascend_sim.torch
from ascend_sim import SanitizerError

npu = ascend_sim.torch.enable("Ascend910B3")


from tests.torch_device.inside.triton_helpers import add, busy, empty, same  # noqa: E402
from tests.torch_device.inside.triton_helpers import settled as settled  # noqa: E402

pytestmark = pytest.mark.filterwarnings("error::ascend_sim.SanitizerWarning")


def test_the_driver():
    assert list(triton.backends.backends) == ["ascend"]
    active = triton.runtime.driver.active
    assert active.utils.get_device_properties(0) == {"max_shared_mem": 1, "num_aicore": 20, "num_vectorcore": 40}
    assert (active.get_current_target().backend, active.get_current_target().arch) == ("npu", "Ascend910B3")


def test_it_runs_in_stream_order_and_late():
    x, out = torch.ones(8).npu(), empty(8)
    busy()
    x.mul_(3)
    add[(1,)](x, x, out, 8, 8)
    x.zero_()
    assert not torch.npu.current_stream().query()
    same(out + 1, torch.full((8,), 7.0))


def test_an_operator_races_with_a_kernel_that_ended_long_ago():
    x, out, side = torch.ones(8).npu(), empty(8), torch.npu.Stream()
    torch.npu.synchronize()
    with torch.npu.stream(side):
        add[(1,)](x, x, out, 8, 8)
    for _ in range(50):
        x.neg()
    with pytest.raises(SanitizerError, match="race"):
        out.zero_()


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
