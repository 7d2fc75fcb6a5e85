"""Streams, events, reused memory and pinned memory."""

import copy
import io
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import ascend_sim.torch
from ascend_sim import SanitizerError
from tests.torch_device.inside.helpers import assert_close, watching

npu = ascend_sim.torch.enable()


@pytest.fixture(autouse=True)
def idle_device():
    torch.npu.empty_cache()


def here(offset=0):
    return f"{__file__}:{sys._getframe(1).f_lineno + offset}"


def test_streams_come_from_a_pool():
    streams = [torch.npu.Stream() for _ in range(2100)]
    assert len(set(streams)) == 32
    assert streams[0] == streams[32] != streams[1]
    assert torch.npu.Stream(priority=-1) not in streams
    assert len({torch.npu.SyncLaunchStream() for _ in range(9)}) == 4
    assert torch.npu.ExternalStream(streams[0].npu_stream) == streams[0]
    with pytest.raises(RuntimeError, match="does not support"):
        _ = streams[0].priority


def test_an_event_takes_nothing_until_it_is_recorded():
    events = [torch.npu.Event() for _ in range(66_000)]
    assert events[-1].query()
    assert "uninitialized" in repr(events[-1])
    with pytest.raises(RuntimeError, match="Both events must be recorded"):
        events[0].elapsed_time(events[1])
    events[0].record()
    with pytest.raises(RuntimeError, match="time stamp"):
        events[0].elapsed_time(events[0])


def test_pytorchs_own_classes_work():
    with watching():
        x, side, done = torch.ones(4, device="npu"), torch.Stream("npu"), torch.Event()
        side.wait_stream(torch.accelerator.current_stream())
        with side:
            host = (x + 1).to("cpu", non_blocking=True)
            done.record()
        done.synchronize()
        assert host.tolist() == [2] * 4
    assert isinstance(torch.npu.Stream(), torch.Stream)
    assert isinstance(torch.npu.Event(), torch.Event)
    assert torch.Stream("cpu").device.type == "cpu"


def test_an_external_event_may_be_waited_for_first():
    with watching():
        x, side, event = torch.zeros(4, device="npu"), torch.npu.Stream(), torch.npu.ExternalEvent()
        for value in 1, 2:
            event.wait(side)
            with torch.npu.stream(side):
                y = x + 1
            x.fill_(value)
            event.record()
            torch.npu.synchronize()
            assert y.tolist() == [value + 1] * 4


def hand_over(side, keep_safe):
    x = torch.ones(1024, device="npu")
    side.wait_stream(torch.npu.current_stream())
    with torch.npu.stream(side):
        y, reader = x * 2, here()
    keep_safe(x)
    return y, reader


def test_a_missing_record_stream_names_both_lines():
    _, reader = hand_over(torch.npu.Stream(), id)
    with pytest.raises(SanitizerError, match="record_stream") as caught:
        torch.zeros(1024, device="npu")
    assert (caught.value.finding.kind, caught.value.finding.location) == ("race", here(-1))
    assert reader in caught.value.finding.message


@pytest.mark.parametrize("way", ["record_stream", "wait_stream", "synchronize"])
def test_safe_ways_to_hand_a_tensor_over(way):
    side = torch.npu.Stream()
    ways = {
        "record_stream": lambda x: x.record_stream(side),
        "wait_stream": lambda _: torch.npu.current_stream().wait_stream(side),
        "synchronize": lambda _: side.synchronize(),
    }
    with watching():
        results = [hand_over(side, ways[way])[0] for _ in range(20)]
    assert torch.stack(results).unique().tolist() == [2]


def test_record_stream_holds_a_block_back_until_the_stream_is_done():
    side, weight = torch.npu.Stream(), torch.ones(1024, 1024, device="npu")
    side.wait_stream(torch.npu.current_stream())
    x = torch.empty(5 << 20, dtype=torch.uint8, device="npu")
    address = x.data_ptr()
    with torch.npu.stream(side):
        for _ in range(3):
            weight @ weight
    x.record_stream(side)
    del x
    assert torch.empty(5 << 20, dtype=torch.uint8, device="npu").data_ptr() != address
    side.synchronize()
    assert torch.empty(5 << 20, dtype=torch.uint8, device="npu").data_ptr() == address


def test_a_new_tensor_is_not_ready_for_another_stream():
    torch.ones(64, device="npu")
    fresh = torch.empty(64, device="npu")
    with torch.npu.stream(torch.npu.Stream()), pytest.raises(SanitizerError, match="wait for stream 0"):
        fresh.zero_()


def test_a_workspace_can_overwrite_a_dropped_tensor():
    other = torch.ones(8, 8, device="npu")
    hand_over(torch.npu.Stream(), id)
    with pytest.raises(SanitizerError, match="workspace"):
        other.T.abs_()


def test_ways_to_pin():
    made = [
        torch.arange(6.0).pin_memory(),
        torch.arange(6.0, pin_memory=True),
        torch.tensor([0.0, 1, 2, 3, 4, 5], pin_memory=True),
        torch.empty(0).new_ones(6, pin_memory=True).cumsum_(0).sub_(1),
        torch.zeros(2, pin_memory=True).resize_(6).copy_(torch.arange(6)),
        next(iter(torch.utils.data.DataLoader(torch.arange(6.0), batch_size=6, pin_memory=True))),
        next(iter(torch.utils.data.DataLoader(torch.arange(6.0), batch_size=6, pin_memory=True, num_workers=1))),
    ]
    for tensor in made:
        assert tensor.tolist() == list(range(6))
        assert tensor.is_pinned()
        assert tensor[1:].is_pinned()
        assert tensor.pin_memory() is tensor
        assert not (tensor + 1).is_pinned()
    with pytest.raises(RuntimeError, match="CPU tensors can be pinned"):
        torch.empty(1, device="npu", pin_memory=True)


def test_a_pinned_tensor_passes_for_a_plain_one():
    pinned, file = torch.tensor([1.5, 2], pin_memory=True), io.BytesIO()
    torch.save(pinned, file)
    for twin in torch.load(io.BytesIO(file.getvalue())), copy.deepcopy(pinned), pickle.loads(pickle.dumps(pinned)):
        assert (type(twin), twin.tolist()) == (torch.Tensor, [1.5, 2])
    assert (repr(pinned), f"{pinned[0]:.2f}") == ("tensor([1.5000, 2.0000])", "1.50")


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_wrapped_factories_are_still_pytorchs():
    def scripted(x: torch.Tensor):
        return torch.zeros(2) + x.new_ones(2)

    assert torch.jit.script(scripted)(torch.ones(1)).tolist() == [1, 1]
    assert pickle.loads(pickle.dumps(torch.zeros)) is torch.zeros
    with torch.device("npu"):
        assert torch.zeros(1).is_npu


def test_the_accounts_of_pinned_memory():
    torch.npu.host_empty_cache()
    before = torch.npu.host_memory_stats()
    for _ in range(3):
        torch.empty(3000, dtype=torch.uint8, pin_memory=True)
    after = torch.npu.host_memory_stats()
    assert after["allocated_bytes.allocated"] - before["allocated_bytes.allocated"] == 4096
    assert after["active_requests.allocated"] - before["active_requests.allocated"] == 3


READS = {
    "item": lambda x: x[0].item(),
    "tolist": lambda x: x.tolist(),
    "numpy": lambda x: x.numpy(),
    "asarray": np.asarray,
    "print": str,
    "format": lambda x: f"{x[0]}",
    "bool": lambda x: bool(x[0]),
    "operator": lambda x: torch.ones(4) + x,
    "list": lambda x: torch.cat([x, x]),
    "copy": lambda x: torch.empty(4).copy_(x),
    "cast": lambda x: x.long(),
    "save": lambda x: torch.save(x, io.BytesIO()),
    "deepcopy": copy.deepcopy,
    "iterate": lambda x: [float(value) for value in x.detach().view(2, 2)[1]],
}


@pytest.mark.parametrize("inference", [False, True])
@pytest.mark.parametrize("read", READS)
def test_reading_a_copys_target_too_early(read, inference):
    with torch.inference_mode(inference):
        host, copier = torch.ones(4, device="npu").to("cpu", non_blocking=True), here()
        assert (host.shape, host.is_pinned(), len(host.view(2, 2)), torch.zeros_like(host).sum()) == ((4,), True, 2, 0)
        with pytest.raises(SanitizerError, match="synchronise stream") as caught:
            READS[read](host)
        assert copier in caught.value.finding.message
        torch.npu.current_stream().synchronize()
        READS[read](host)
        assert host.tolist() == [1] * 4


def test_a_copy_does_not_wait():
    weight, host = torch.ones(1024, 1024, device="npu"), torch.ones(4, pin_memory=True)
    for _ in range(3):
        weight @ weight
    host.to("npu", non_blocking=True).to("cpu", non_blocking=True)
    assert not torch.npu.current_stream().query()
    torch.ones(4).to("npu", non_blocking=True)  # from pageable memory, it does
    assert torch.npu.current_stream().query()


def test_overwriting_a_copys_source():
    ring = torch.zeros(2, 4, pin_memory=True)
    first = ring[0].to("npu", non_blocking=True)
    ring[1] = ring[0] + 1  # other bytes, and a read
    with pytest.raises(SanitizerError, match="on the host writes"):
        ring[0] = 5
    assert first.tolist() == [0] * 4
    ring[0] = 5


def test_a_source_may_be_given_the_values_that_it_has():
    lengths = torch.full((4,), 3, pin_memory=True)
    copied = lengths.to("npu", non_blocking=True)
    lengths[:2] = 3
    with pytest.raises(SanitizerError, match="on the host writes"):
        lengths[2:].fill_(0)
    assert copied.tolist() == lengths.tolist() == [3] * 4
    target = torch.full((4,), 3, pin_memory=True).copy_(copied, non_blocking=True)
    with pytest.raises(SanitizerError, match="on the host writes"):
        target.fill_(3)


@pytest.mark.parametrize("keeps_copy", [False, True])
def test_reusing_a_copys_source_is_a_race_only_while_the_copy_can_be_read(keeps_copy):
    with torch.npu.use_mem_pool(torch.npu.MemPool()):  # it has no other free block
        side, x = torch.npu.Stream(), torch.ones(1024, device="npu")
        side.wait_stream(torch.npu.current_stream())
        with torch.npu.stream(side):
            copies = [x.to("cpu", non_blocking=True)] * keeps_copy
        address = x.data_ptr()
        del x
        reused = torch.empty(1024, device="npu")
    assert (reused.data_ptr(), len(copies)) == (address, keeps_copy)
    with pytest.raises(SanitizerError, match="record_stream") if keeps_copy else watching():
        reused.zero_()


def test_overwriting_a_source_through_numpy():
    host = torch.zeros(4, pin_memory=True)
    array = host.numpy()
    host.to("npu", non_blocking=True)
    array[0] = 1
    with pytest.raises(SanitizerError, match="the host changed those bytes"):
        torch.npu.synchronize()


def test_round_trips_need_no_wait_between_them():
    values = torch.arange(12.0).view(3, 4)
    with watching():
        host = values.npu().T.to("cpu", torch.float16, non_blocking=True).T
        back = host.to("npu", torch.float32, non_blocking=True) + 1
        host.copy_(back, non_blocking=True)
        strided = torch.empty(4, 3, device="npu").T.copy_(host, non_blocking=True)
        assert_close([host.npu().float(), strided], [values + 1, values + 1])


def test_a_prefetching_loop():
    side, data, total = torch.npu.Stream(), torch.arange(64.0).view(16, 4), torch.zeros((), device="npu")
    with watching():
        for batch in torch.utils.data.DataLoader(data, batch_size=2, pin_memory=True):
            with torch.npu.stream(side):
                on_device = batch.to("npu", non_blocking=True)
            torch.npu.current_stream().wait_stream(side)
            on_device.record_stream(torch.npu.current_stream())
            total += on_device.sum()
    assert total.item() == data.sum()


def test_backward_runs_on_the_streams_of_forward():
    side, main, seen = torch.npu.Stream(), torch.npu.current_stream(), []
    with watching():
        x = torch.arange(4.0).npu().requires_grad_()
        for _ in range(3):
            x.grad, first = None, x * 2
            side.wait_stream(main)
            with torch.npu.stream(side):
                second = first * first
            third = first * 3
            main.wait_stream(side)
            for tensor in first, second:
                tensor.register_hook(lambda _: seen.append(torch.npu.current_stream()))
            (second + third).sum().backward()
            assert torch.npu.current_stream() == main
        assert x.grad.tolist() == [8 * value + 6 for value in range(4)]
    assert seen == [side, main] * 3


def test_backward_of_another_threads_forward():
    side, seen = torch.npu.Stream(), []

    def forward():
        with torch.npu.stream(side):
            return torch.ones(4, device="npu", requires_grad=True).square().sum()

    with watching(), ThreadPoolExecutor(1) as pool:
        loss = pool.submit(forward).result()
        loss.register_hook(lambda _: seen.append(torch.npu.current_stream()))
        torch.npu.current_stream().wait_stream(side)
        loss.backward()
    assert seen == [side]


def test_four_threads_with_a_stream_each():
    def train(scale):
        assert torch.npu.current_stream() == torch.npu.default_stream()
        with torch.npu.stream(own := torch.npu.Stream()):
            weight = torch.ones(8, device="npu", requires_grad=True)
            for _ in range(20):
                (weight * scale).sum().backward()
                assert torch.npu.current_stream() == own
            return weight.grad.tolist()

    with watching(), torch.npu.stream(torch.npu.Stream()), ThreadPoolExecutor(4) as pool:
        assert list(pool.map(train, range(4))) == [[20 * scale] * 8 for scale in range(4)]
