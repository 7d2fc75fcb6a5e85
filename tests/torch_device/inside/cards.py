"""One process with four devices."""

import copy
import importlib
import io
import pickle
import threading

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import ascend_sim.torch
from ascend_sim import AclError, SanitizerError, SanitizerWarning

first = ascend_sim.torch.enable("Ascend910B3", cards=4, memory_bytes=1 << 30)
npu, torch_npu = torch.npu, importlib.import_module("torch_npu")


@pytest.fixture(autouse=True)
def on_device_0():
    yield
    npu.set_device(0)


def in_default_device(make):
    with torch.device("npu"):
        return make()


def reloaded(value, **options):
    torch.save(value, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), **options)


WAYS = {
    "ones": lambda: torch.ones(2, device="npu"),
    "tensor": lambda: torch.tensor([1.0, 1.0], device="npu"),
    "as_tensor": lambda: torch.as_tensor([1.0, 1.0], device=torch.device("npu")),
    "asarray": lambda: torch.asarray([1.0, 1.0], device="npu"),
    "to": lambda: torch.ones(2).to("npu"),
    "to by keyword": lambda: torch.ones(2).to(device=torch.device("npu"), dtype=torch.half),
    "to from another": lambda: torch.ones(2, device="npu:1").to("npu"),
    "npu": lambda: torch.ones(2).npu(),
    "like": lambda: torch.ones_like(torch.empty(2, device="npu:1"), device="npu"),
    "type": lambda: torch.ones(2).type(npu.HalfTensor),
    "legacy": lambda: npu.FloatTensor([1, 1]),
    "module": lambda: nn.LayerNorm(2).to("npu").weight,
    "module.npu": lambda: nn.LayerNorm(2).npu().weight,
    "default ones": lambda: in_default_device(lambda: torch.ones(2)),
    "default tensor": lambda: in_default_device(lambda: torch.tensor([1, 1])),
    "storage": lambda: torch.empty(0, device="npu").set_(torch.ones(2).untyped_storage().npu()),
    "load": lambda: reloaded(torch.ones(2), map_location="npu"),
    "pinned": lambda: torch.ones(2).pin_memory().to("npu", non_blocking=True),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_plain_npu_is_the_current_device(way):
    npu.set_device(2)
    made = WAYS[way]()
    assert (str(made.device), str(made.untyped_storage().device), made.tolist()) == ("npu:2", "npu:2", [1, 1])


def test_results_stay_on_their_operands_device():
    x = torch.arange(6.0, device="npu:3").view(2, 3)
    with torch.inference_mode():
        inferred = x + 1
    results = [
        *(x @ x.T, x.sum(), x[[1, 0]], x[torch.tensor([0], device="npu:1")], x[x > 2], x.nonzero(), x.half(), inferred),
        *(x.new_tensor([1]), x.new([1]), x.new(2), x.new_zeros(1), x.clone().resize_(9), copy.deepcopy(x)),
        *(torch.cat([x, x]), x * torch.tensor(2), torch.linalg.pinv(x), nn.functional.dropout(x), x.to("npu:3")),
        *(reloaded(x), pickle.loads(pickle.dumps(x))),
    ]
    assert [str(result.device) for result in results] == ["npu:3"] * len(results)
    assert (npu.current_device(), inferred.is_inference(), (x + 1).is_inference()) == (0, True, False)
    assert reloaded(x, map_location={"npu:3": "npu:1"}).device.index == 1
    assert "device='npu:3'" in repr(x)


def test_the_current_device_belongs_to_the_thread():
    seen, x = [], torch.ones(1, device="npu:3")
    torch.accelerator.set_device_index(1)
    with npu.device(2):
        with npu.device_of(x), npu.device(-1):
            seen.append(npu.current_device())
        with torch.accelerator.device_index(0):
            seen.append(npu.current_device())
        thread = threading.Thread(target=lambda: seen.append(npu.current_device()))
        thread.start(), thread.join()
        seen.append(torch.accelerator.current_device_index())
    assert [*seen, npu.current_device()] == [3, 0, 0, 2, 1]
    assert npu.device_count() == torch.accelerator.device_count() == 4
    assert npu.can_device_access_peer(0, 1)


def test_a_device_that_is_not_there_is_refused():
    for use in (lambda: npu.set_device(4), lambda: torch.ones(1, device="npu:4"), lambda: torch.ones(1).to("npu:99")):
        with pytest.raises(AclError, match=r"107001.*sees 4"):
            use()
    assert torch.ones(1, device="npu").device.index == 0


@pytest.mark.parametrize(
    "call",
    [
        torch.add,
        torch.mm,
        torch.igamma,
        lambda a, b: torch.cat([a, b]),
        lambda a, b: torch.neg(a, out=b),
        lambda a, b: a * b[0, 0],
    ],
)
def test_mixed_operands_are_refused(call):
    with pytest.raises(RuntimeError, match=r"Expected all tensors to be on the same device.*npu:1 and npu:2"):
        call(torch.eye(2, device="npu:1"), torch.eye(2, device="npu:2"))


def test_foreach_takes_a_list_over_several_devices():
    xs = [torch.full((2,), float(index), device=f"npu:{index}") for index in range(3)]
    torch._foreach_add_(xs, 1)
    torch._foreach_copy_(xs[:1], xs[2:])
    assert [(x.device.index, x.tolist()) for x in xs] == [(0, [3, 3]), (1, [2, 2]), (2, [3, 3])]


def test_each_device_has_its_own_memory():
    before = [npu.memory_allocated(index) for index in range(4)]
    held = [torch.empty(700 << 20, dtype=torch.uint8, device=f"npu:{index}") for index in (1, 2)]
    grown = [npu.memory_allocated(index) - before[index] >> 20 for index in range(4)]
    assert grown == [0, 700, 700, 0]
    assert npu.mem_get_info(1)[0] < 400 << 20 < npu.mem_get_info(3)[0]
    assert {s["device"] for s in npu.memory_snapshot() if s["total_size"] >= 700 << 20} == {1, 2}
    with pytest.raises(torch.OutOfMemoryError, match="NPU 2;"):
        held[0].to("npu:2")
    del held
    npu.empty_cache()
    assert max(map(npu.memory_reserved, range(4))) < 700 << 20


def test_each_device_has_its_own_generator():
    torch.manual_seed(5)
    draws = [torch.rand(4, device=f"npu:{index}").tolist() for index in (1, 2, 1)]
    assert draws[0] == draws[1] != draws[2]
    with npu.device(3):
        npu.manual_seed(9)
        own = torch.Generator("npu")
    assert [generator.initial_seed() for generator in npu.default_generators] == [5, 5, 5, 9]
    assert own.device.index == pickle.loads(pickle.dumps(own)).device.index == 3
    states = npu.get_rng_state_all()
    again = torch.rand(4, device="npu:2").tolist()
    npu.set_rng_state_all(states)
    assert torch.rand(4, device="npu:2").tolist() == again == draws[2]


def test_streams_and_events_belong_to_a_device():
    side = npu.Stream(2)
    assert side.device.index == torch.Stream("npu:2").device.index == 2
    assert npu.default_stream(1) != npu.default_stream(2)
    with npu.stream(side):
        assert (npu.current_device(), npu.current_stream(), npu.current_stream(0)) == (2, side, npu.default_stream(0))
        assert torch.Stream("npu").device.index == torch.Stream().device.index == 2
    assert (npu.current_device(), npu.current_stream(2)) == (0, npu.default_stream(2))
    event = side.record_event()
    npu.current_stream(1).wait_event(event)
    assert event.device.index == 2
    with pytest.raises(RuntimeError, match="Event device 2 does not match"):
        event.record()


@pytest.mark.parametrize("dtype", [torch.float32, torch.int32])
@pytest.mark.parametrize("view", [lambda x: x, lambda x: x.T, lambda x: x[0]])
def test_copies_between_devices(dtype, view):
    host = torch.arange(9.0).view(3, 3)
    source, target = host.to("npu:1"), torch.zeros(2, 3, 3, dtype=dtype, device="npu:2")
    target[0].copy_(view(source))
    target[1].T.copy_(view(source), non_blocking=True)
    expected = view(host).expand(3, 3).to(dtype)
    assert torch.equal(target.cpu(), torch.stack([expected, expected.T]))


def test_a_copy_is_ordered_against_the_current_streams_only():
    source, side = torch.ones(1 << 16, device="npu:1"), npu.Stream(2)
    moved = source.to("npu:2")
    with npu.stream(side), pytest.raises(SanitizerError, match="race"):
        moved + 1
    side.wait_stream(npu.current_stream(2))
    with npu.stream(side):
        assert (moved + 1).sum().item() == 2 << 16
    with pytest.warns(SanitizerWarning, match="uninitialized"):
        torch.empty(4, device="npu:1").to("npu:2") + 1


def test_a_copy_to_another_card_is_slower_than_one_on_the_card():
    x = torch.ones(4 << 20, device="npu:0")
    npu.synchronize()
    with first.profile() as trace:
        x.clone(), x.to("npu:1")
    near, far = trace.tasks[trace.tasks["kind"].isin(["copy", "kernel"])]["duration_ns"]
    assert far > 5 * near


def test_pinned_memory_serves_every_device():
    host = torch.zeros(4).pin_memory()
    host.copy_(torch.ones(4, device="npu:3"), non_blocking=True)
    npu.synchronize(0)
    with pytest.raises(SanitizerError, match="race"):
        host.tolist()
    npu.synchronize(3)
    assert host.to("npu:1", non_blocking=True).tolist() == [1] * 4


@pytest.mark.parametrize("on_side_streams", [False, True])
def test_a_model_over_three_devices_trains_as_on_the_cpu(on_side_streams):
    torch.manual_seed(0)
    reference, x = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 4)), torch.randn(2, 4)
    model = copy.deepcopy(reference)

    def train(layers, places):
        for layer, place in zip(layers, places, strict=True):
            layer.to(place)
        optimizer = torch.optim.AdamW(layers.parameters(), 0.1)
        for _ in range(2):
            y = x
            for layer, place in zip(layers, places, strict=True):
                y = checkpoint(layer, y.to(place), use_reentrant=False).tanh()
            y.sum().backward()
            nn.utils.clip_grad_norm_(layers.parameters(), 0.5)
            optimizer.step(), optimizer.zero_grad()
        return [parameter.detach().cpu() for parameter in layers.parameters()]

    with npu.stream(npu.Stream(1) if on_side_streams else None), npu.stream(npu.Stream(2) if on_side_streams else None):
        trained = train(model, ["npu:1", "npu:2", "npu:3"])
    torch.testing.assert_close(trained, train(reference, ["cpu"] * 3), atol=1e-3, rtol=1e-3)


def test_backward_from_another_thread():
    x = torch.ones(2, device="npu:3", requires_grad=True)
    thread = threading.Thread(target=(x * 3).sum().backward)
    thread.start(), thread.join()
    assert (x.grad.device.index, x.grad.tolist()) == (3, [3, 3])


def test_a_backward_step_makes_tensors_on_its_own_device():
    x = torch.ones(2, device="npu:2", requires_grad=True)
    x.register_hook(lambda grad: grad + torch.ones(2, device="npu"))
    x.sum().backward()
    assert (x.grad.tolist(), npu.current_device()) == ([2, 2], 0)


@pytest.mark.filterwarnings("ignore:.*NCCL")
def test_data_parallel_gives_the_gradients_of_one_device():
    reference, x = nn.Linear(4, 2), torch.randn(7, 4)
    model = nn.DataParallel(copy.deepcopy(reference).to("npu:1"), device_ids=[1, 2, 3])
    output = model(x)
    output.square().sum().backward(), reference(x).square().sum().backward()
    assert output.device.index == 1
    torch.testing.assert_close(model.module.weight.grad.cpu(), reference.weight.grad, atol=1e-3, rtol=1e-3)


def test_the_scaler_finds_an_overflow_on_any_device():
    a, b = (torch.ones(1, device=f"npu:{index}", requires_grad=True) for index in (1, 2))
    scaler, optimizer = npu.amp.GradScaler(init_scale=4.0), torch.optim.SGD([a, b], 1.0)
    for factor in 2.0, float("inf"):
        optimizer.zero_grad()
        scaler.scale(a.sum() + (b * factor).sum().to(a.device)).backward()
        scaler.step(optimizer), scaler.update()
    assert (a.item(), b.item(), scaler.get_scale()) == (0, -1, 2)


def test_pools_graphs_and_formats_follow_their_device():
    pool, graph, x = npu.MemPool(), npu.NPUGraph(), torch.ones(32, 32, dtype=torch.half, device="npu:2")
    with npu.use_mem_pool(pool, 2):
        x = x.clone()
    with npu.device(2), npu.graph(graph, stream=npu.Stream()):
        y = x * 2
    x.fill_(3), graph.replay()
    tiled = torch_npu.npu_format_cast(y, 29)
    assert (tiled.device.index, tiled.to("npu:1").unique().tolist()) == (2, [6])
    assert {segment["device"] for segment in pool.snapshot()} == {2}
