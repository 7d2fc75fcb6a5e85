"""Capturing work as a graph, and replaying it."""

import copy
import gc

import pytest
import torch

import ascend_sim.torch
from ascend_sim.frontends.torch.fallback import run_on_cpu
from tests.torch_device.inside.helpers import assert_close, watching

ascend_sim.torch.enable()


def captured(function, *inputs):
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        assert torch.npu.is_current_stream_capturing()
        return graph, function(*inputs)


@torch.library.custom_op("graphs::unrouted_sin", mutates_args=())
def unrouted_sin(x: torch.Tensor) -> torch.Tensor:
    return x.sin() if x.is_cpu else run_on_cpu(torch.ops.aten.sin.default, x)


unrouted_sin.register_fake(lambda x: torch.empty_like(x))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x @ x.T + 1).softmax(-1).sum(0),
        lambda x: unrouted_sin(x @ x.T).abs(),  # on our CPU, in the middle
    ],
)
def test_each_replay_reads_the_inputs_of_its_time(function):
    with watching():
        x = torch.zeros(3, 4).npu()
        graph, y = captured(function, x)
        for values in torch.randn(2, 3, 4):
            x.copy_(values)
            others = [torch.full((3, 3), 7.0, device="npu") for _ in range(4)]
            graph.replay()
            assert_close(y, function(values), 1e-4)
            assert_close(others, [torch.full((3, 3), 7.0)] * 4)


def test_a_capture_runs_nothing():
    count = torch.zeros(()).npu()
    graph, _ = captured(count.add_, 1)
    assert count.item() == 0
    graph.replay()
    graph.replay()
    assert count.item() == 2


def test_replays_draw_the_numbers_that_plain_calls_draw():
    def draw():
        ones = torch.ones(64, device="npu")
        return [torch.rand(4, device="npu"), torch.dropout(ones, 0.5, True), torch.multinomial(ones, 3)]

    torch.manual_seed(5)
    graph, drawn = captured(draw)
    replayed = [graph.replay() or [x.cpu() for x in drawn] for _ in range(2)] + [draw()]
    torch.manual_seed(5)
    assert_close(replayed, [draw() for _ in range(3)], 0)


@pytest.mark.parametrize(
    "wait",
    [
        torch.Tensor.item,
        torch.Tensor.cpu,
        torch.nonzero,
        lambda x: torch.ones(1).npu(),
        lambda x: torch.npu.synchronize(),
    ],
)
def test_the_host_cannot_wait_in_a_capture(wait):
    x = torch.ones(1).npu()
    with pytest.raises(ascend_sim.AclError, match="107027"):
        captured(wait, x)
    assert (x + 1).item() == 2


def test_what_a_card_runs_on_the_cpu_cannot_be_captured():
    with pytest.raises(RuntimeError, match="a graph cannot capture it"):
        captured(torch.special.bessel_j0, torch.ones(1).npu())


def test_work_on_a_stream_that_joins_is_captured_too():
    def fork_and_join(x):
        main, side = torch.npu.current_stream(), torch.npu.Stream()
        side.wait_stream(main)
        with torch.npu.stream(side):
            y = x * 2
        main.wait_stream(side)
        return y + 1

    x = torch.zeros(1).npu()
    with watching() as seen:
        graph, y = captured(fork_and_join, x)
        x.fill_(3)
        graph.replay()
    assert (y.item(), seen.not_checked) == (7, type(seen.not_checked)())


def forked(side_work, main_work=lambda: None, *, joins=True):
    main, side = torch.npu.current_stream(), torch.npu.Stream()
    side.wait_stream(main)
    with torch.npu.stream(side):
        side_work()
    main_work()
    if joins:
        main.wait_stream(side)


def test_a_race_between_the_streams_of_a_graph_is_found():
    x = torch.zeros(4).npu()
    graph, _ = captured(forked, lambda: x.add_(1), lambda: x.mul_(2))
    with pytest.raises(ascend_sim.SanitizerError, match=r"race.*aclnnInplaceMuls"):
        graph.replay()
    torch.npu.synchronize()


def test_events_that_leave_a_capture_are_refused():
    x, before = torch.zeros(4).npu(), torch.npu.current_stream().record_event()
    for status, work in [
        ("107025", lambda: forked(lambda: x.add_(1), joins=False)),
        ("107024", before.wait),
        ("107028", lambda: torch.npu.current_stream().record_event().synchronize()),
        ("107027", lambda: torch.npu.current_stream().query()),
    ]:
        with pytest.raises(ascend_sim.AclError, match=status):
            captured(work)
    assert x.tolist() == [0] * 4


def test_a_replay_that_reads_a_dropped_input_is_a_finding():
    x = torch.ones(4).npu()
    graph, y = captured(torch.neg, x)
    graph.replay()
    x = torch.zeros(4).npu()
    with pytest.raises(ascend_sim.SanitizerError, match=r"use-after-free.*aclnnNeg.*freed since"):
        graph.replay()
    assert y.tolist() == [-1] * 4


def test_graphs_of_one_pool_share_their_temporaries():
    def reserved_by(graphs, pools):
        before = torch.npu.empty_cache() or torch.npu.memory_reserved()
        for graph, pool in zip(graphs, pools, strict=True):
            with torch.npu.graph(graph, pool=pool):
                total.add_(x.neg().neg().neg().neg().max())
        return torch.npu.memory_reserved() - before

    gc.collect()  # or the graphs of other tests could give back their memory meanwhile
    x, total = torch.ones(4 << 20).npu(), torch.zeros(()).npu()
    shared, apart = ([torch.npu.NPUGraph() for _ in range(3)] for _ in range(2))
    together = reserved_by(shared, [torch.npu.graph_pool_handle()] * 3)
    assert 2 * x.nbytes <= together < 4 * x.nbytes
    assert reserved_by(apart, [None] * 3) == 3 * together
    for graph in shared:
        graph.replay()
    assert total.item() == 3
    held = torch.npu.empty_cache() or torch.npu.memory_reserved()
    del graph, shared
    assert held - (torch.npu.empty_cache() or torch.npu.memory_reserved()) == together


def test_a_replay_costs_the_host_one_call():
    def host_ns(work):
        torch.npu.synchronize()
        start = npu.now_ns
        work()
        return npu.now_ns - start

    npu, x = ascend_sim.torch.enable(), torch.zeros(4).npu()
    short, long = (captured(lambda n: [x.add_(1) for _ in range(n)], n)[0] for n in (1, 3000))  # more than a queue
    assert host_ns(short.replay) == host_ns(long.replay) < host_ns(lambda: [x.add_(1) for _ in range(10)])
    assert x.tolist() == [3011] * 4


class Updatable:
    """`y = x + number`, whose number can be changed after the capture."""

    def __init__(self):
        self.x, self.y = torch.zeros(2).npu(), torch.zeros(2).npu()
        self.gate, self.side = torch.npu.ExternalEvent(), torch.npu.Stream()
        self.graph, self.doubled = captured(self.record)

    def record(self):
        stream = torch.npu.current_stream()
        self.gate.wait(stream)
        self.gate.reset(stream)
        torch.npu.graph_task_group_begin(stream)
        torch.add(self.x, 1, out=self.y)
        self.handle = torch.npu.graph_task_group_end(stream)
        return self.y * 2

    def update(self, number, calls=1):
        with torch.npu.stream(self.side):
            torch.npu.graph_task_update_begin(self.side, self.handle)
            for _ in range(calls):
                torch.add(self.x, number, out=self.y)
            torch.npu.graph_task_update_end(self.side)
            self.gate.record(self.side)


@pytest.mark.parametrize("replay_first", [False, True])
def test_an_update_reaches_the_replay_that_waits_for_it(replay_first):
    model = Updatable()
    with watching():
        for number in 5, 7:
            steps = [lambda number=number: model.update(number), model.graph.replay]
            for step in reversed(steps) if replay_first else steps:
                step()
            assert model.doubled.tolist() == [2 * number] * 2


def test_a_replay_with_no_update_never_ends():
    model = Updatable()
    model.graph.replay()
    with pytest.raises(ascend_sim.SanitizerError, match="deadlock"):
        torch.npu.synchronize()


def test_misuse_of_task_groups_has_the_runtimes_status():
    model, stream = Updatable(), torch.npu.current_stream()
    for status, misuse in [
        ("507000", lambda: model.update(1, calls=2)),
        ("107029", lambda: torch.npu.graph_task_group_begin(stream)),
        ("107033", lambda: torch.npu.graph_task_update_end(stream)),
        ("107033", lambda: captured(lambda: torch.npu.graph_task_group_end(torch.npu.current_stream()))),
    ]:
        with pytest.raises(ascend_sim.AclError, match=status):
            misuse()
    model.update(4)
    model.graph.replay()
    assert model.doubled.tolist() == [8, 8]


def test_update_gives_attention_new_lengths():
    query, key, value = (torch.randn(1, 2, length, 64).half() for length in (1, 32, 32))
    inputs, graph = [x.npu() for x in (query, key, value)], torch.npu.NPUGraph()
    with torch.npu.graph(graph, auto_dispatch_capture=True):
        result, _ = torch.ops.npu.npu_fused_infer_attention_score(
            *inputs, num_heads=2, input_layout="BNSD", scale=0.125, actual_seq_lengths_kv=[32]
        )
    for length in 5, 20:
        graph.update([{"actual_seq_lengths_kv": [length]}])
        graph.replay()
        seen = [x[:, :, :length].float() for x in (query, key, value)]
        assert_close(result.float(), torch.nn.functional.scaled_dot_product_attention(*seen), 2e-3)


def test_misuse_is_named():
    graph = torch.npu.NPUGraph()
    for use, text in (graph.replay, "preceding"), (graph.capture_begin, "non-default"), (graph.capture_end, "before"):
        with pytest.raises(RuntimeError, match=text):
            use()
    with pytest.raises(RuntimeError, match="same as the original seed"):
        captured(torch.npu.manual_seed, torch.npu.initial_seed() + 1)
    with pytest.raises(RuntimeError, match=r"\['dcci_disable_on_kernel'\]\[0\] must be a str"):
        graph.super_kernel_optimize({"dcci_disable_on_kernel": [1]})


def test_a_graphed_module_trains_as_the_plain_one():
    plain = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 2))
    with watching():
        graphed = torch.npu.make_graphed_callables(copy.deepcopy(plain).npu(), (torch.zeros(3, 4).npu(),))
        for x in torch.randn(2, 3, 4):
            for model, given in (plain, x), (graphed, x.npu()):
                model.zero_grad()
                model(given).square().sum().backward()
                torch.optim.SGD(model.parameters(), lr=0.1).step()
    assert_close(list(graphed.parameters()), list(plain.parameters()), 1e-4)


def test_a_graph_prints_and_saves_at_each_replay(tmp_path, capsys):
    def peek(x):
        torch.ops.npu.print_npugraph_tensor(x + 1, tensor_name="y")
        torch.ops.npu.save_npugraph_tensor(x, save_path=str(tmp_path / "x"))

    x = torch.zeros(1).npu()
    graph, _ = captured(peek, x)
    x.fill_(4)
    graph.replay()
    assert capsys.readouterr().out == "y=tensor([5.]), shape=(1,), dtype=torch.float32\n"
    assert torch.load(tmp_path / "x_device_0_0.pt").item() == 4


def test_a_replay_copies_from_a_pinned_tensor_for_as_long_as_that_lives():
    host = torch.zeros(3, pin_memory=True)
    graph, doubled = captured(lambda: host.to("npu", non_blocking=True) * 2)
    host.fill_(4)
    graph.replay()
    assert doubled.tolist() == [8] * 3
    host = None
    torch.npu.host_empty_cache()
    with pytest.raises(ascend_sim.SanitizerError, match="freed since"):
        graph.replay()


@torch.library.custom_op("graphs::double_into", mutates_args=["out"])
def double_into(x: torch.Tensor, out: torch.Tensor) -> None:
    out.copy_(x * 2)


def test_capturing_a_traced_graph_whose_operator_writes():
    def function(x):
        out = torch.empty_like(x)
        double_into(x, out)
        return out + 1

    x, traced = torch.zeros(3).npu(), torch.compile(function, backend="aot_eager")
    traced(x)
    graph, y = captured(traced, x)
    x.fill_(5)
    graph.replay()
    assert y.tolist() == [11] * 3


def test_between_two_traced_graphs_the_simulator_is_not_traced():
    graphs = []

    def back_end(graph, inputs):
        graphs.append([node.name for node in graph.graph.nodes if node.op.startswith("call")])
        return graph

    def function(x):
        doubled = x * 2
        torch.npu.synchronize()
        return doubled + doubled.tolist()[0]

    with watching():
        assert torch.compile(function, backend=back_end)(torch.ones(2).npu()).tolist() == [4, 4]
    assert graphs == [["doubled"], ["add"]]
