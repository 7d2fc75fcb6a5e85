"""What PyTorch's own work costs on the host."""

import json

import pytest
import torch

import ascend_sim.torch
from ascend_sim.cli.main import main
from ascend_sim.frontends.torch.host_time import serve_torch
from ascend_sim.timing import HostCosts

npu = ascend_sim.torch.enable(values=False)
COSTS = HostCosts()


def totals_of(step):
    for _ in range(2):
        before = npu.totals
        step()
        torch.npu.synchronize()
    return npu.totals - before


def chain(x, length=100):
    for _ in range(length):
        x = x + 1
    return x


def test_a_small_operator_costs_what_host_bound_models_measure():
    x = torch.ones(8, device="npu")
    totals = totals_of(lambda: chain(x))
    assert 30_000 < totals.time_ns / totals.kernels < 40_000
    assert totals.limit == "host"


def test_views_and_autograd_cost_time_but_launch_nothing():
    x, leaf = torch.ones(8, 8, device="npu"), torch.ones(8, 8, device="npu", requires_grad=True)
    plain = totals_of(lambda: chain(x))
    viewed = totals_of(lambda: chain(x.T[1:].unsqueeze(0)[0].as_strided((8, 8), (8, 1), 0)))
    recorded = totals_of(lambda: chain(leaf))
    assert viewed.time_ns - plain.time_ns == 5 * COSTS.view_ns
    assert recorded.time_ns - plain.time_ns == pytest.approx(100 * COSTS.node_ns, rel=0.02)


def test_a_graph_saves_the_hosts_time():
    x, graph = torch.ones(8, device="npu"), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        chain(x)
    replayed, eager = totals_of(graph.replay), totals_of(lambda: chain(x))
    assert (replayed.kernels, replayed.limit) == (eager.kernels, "device")
    assert replayed.time_ns == COSTS.replay_ns + replayed.device_ns + COSTS.synchronize_ns < eager.time_ns / 10


def test_reading_a_number_pays_for_its_copy():
    count = torch.ones((), dtype=torch.int64).npu()
    assert totals_of(count.item).time_ns > COSTS.copy_ns


def test_an_operator_on_the_cpu_is_unpriced():
    x = torch.ones(1000, 1000, device="npu")
    with pytest.warns(UserWarning, match="CPU"):
        totals = totals_of(lambda: torch.igamma(x, x) + 1)
    assert totals.unpriced_share >= 0.5 and "unpriced" in str(totals)


@pytest.mark.parametrize(
    ("switches", "each_us"),
    [({"TASK_QUEUE_ENABLE": "0"}, 44), ({"TASK_QUEUE_ENABLE": "2"}, 29), ({"TASK_QUEUE_ENABLE": "off"}, 44)],
)
def test_the_task_queue_follows_its_switch(monkeypatch, switches, each_us):
    for name, value in switches.items():
        monkeypatch.setenv(name, value)
    serve_torch(other := ascend_sim.open_device(values=False, sanitize=False))
    x = other.empty(8, "float32")
    other.call("aclnnInplaceAdds", x, 1.0, 1.0)
    start_ns = other.now_ns
    other.call("aclnnInplaceAdds", x, 1.0, 1.0)
    assert other.now_ns - start_ns == each_us * 1000


def test_a_bad_switch_is_refused_as_on_a_card(monkeypatch):
    monkeypatch.setenv("TASK_QUEUE_ENABLE", "3")
    with pytest.raises(RuntimeError, match="should be 0, 1 or 2"):
        serve_torch(ascend_sim.open_device())


def test_calibrate_finds_the_speed_of_a_slow_host(tmp_path, capsys):
    pytest.importorskip("scipy", reason="needs scipy")
    serve_torch(slow := ascend_sim.open_device(values=False, sanitize=False, host_speed=0.5))
    x = slow.empty(8, "float32")
    with slow.profile() as trace:
        for _ in range(200):
            slow.call("aclnnInplaceAdds", x, 1.0, 1.0)
    trace.save(tmp_path / "profile")
    card, speeds = tmp_path / "card.json", []
    for options in ["--keep-host"], []:
        words = "calibrate", tmp_path / "profile", "--soc", "910B3", "-o", card, "--force", "--json", *options
        assert main(list(map(str, words))) == 0
        speeds.append(json.loads(capsys.readouterr().out)["host_speed"])
    assert speeds == [None, pytest.approx(0.5, rel=0.15)]  # this loop makes no views, and models do
    calibrated = ascend_sim.open_device(calibration=card)
    calibrated.synchronize()
    assert calibrated.now_ns == round(COSTS.synchronize_ns / speeds[1])
