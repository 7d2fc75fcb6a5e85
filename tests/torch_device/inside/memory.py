"""The caching allocator, through `torch.npu`. Expected sizes are worked out from NPUCachingAllocator.cpp."""

import contextlib
import pickle
import resource

import psutil
import pytest
import torch

import ascend_sim.torch
from ascend_sim import SanitizerWarning

ascend_sim.torch.enable()
MIB = 1 << 20


def block(nbytes):
    return torch.empty(nbytes, dtype=torch.uint8, device="npu")


@pytest.fixture(autouse=True)
def empty_allocator():
    torch.npu.init()
    torch.npu.empty_cache()
    torch.npu.reset_peak_memory_stats()
    torch.npu.reset_accumulated_memory_stats()
    assert torch.npu.memory_reserved() == 0
    yield
    torch.npu.set_per_process_memory_fraction(1.0)
    torch.npu.memory._set_allocator_settings("expandable_segments:False")


def test_segments_and_their_peak():
    tensors = [block(1), block(4 * MIB)]
    assert torch.npu.memory_allocated() == 512 + 4 * MIB + 512
    assert torch.npu.memory_reserved() == 22 * MIB
    stats = torch.npu.memory_stats()
    assert stats["requested_bytes.all.current"] == 1 + 4 * MIB
    assert stats["inactive_split_bytes.large_pool.current"] == 16 * MIB - 512
    assert stats["segment.all.current"] == stats["num_device_alloc"] == 2
    assert "Allocated memory      |    4097 KB" in torch.npu.memory_summary()
    tensors.clear()
    torch.npu.empty_cache()
    assert (torch.npu.memory_reserved(), torch.npu.max_memory_reserved()) == (0, 22 * MIB)


def test_a_dropped_block_is_split_and_reused():
    address = block(64 * MIB).data_ptr()
    assert block(32 * MIB).data_ptr() == address
    assert torch.npu.memory_reserved() == 66 * MIB
    with torch.npu.stream(torch.npu.Stream()):
        assert block(32 * MIB).data_ptr() != address


def test_part_of_the_card_is_not_usable():
    free, total = torch.npu.mem_get_info()
    assert free == total == torch.npu.get_device_properties(0).total_memory
    with pytest.raises(torch.OutOfMemoryError, match=r"Tried to allocate 62\.00 GiB \(NPU 0; 60\.97 GiB total"):
        block(62 << 30)
    assert torch.npu.memory_stats()["num_ooms"] == torch.npu.memory_stats()["num_alloc_retries"] == 1


@pytest.mark.parametrize("expandable", [False, True])
def test_fragmentation(expandable):
    torch.npu.memory._set_allocator_settings(f"expandable_segments:{expandable}")
    torch.npu.set_per_process_memory_fraction(0.5)
    block(20 << 30)
    kept = block(2 * MIB)  # it lies in the large segment, which can then not be released
    if expandable:
        block(25 << 30)
    else:
        with pytest.raises(torch.OutOfMemoryError, match=r"30\.48 GiB allowed; 20\.00 GiB reserved.*in pieces"):
            block(25 << 30)
    assert torch.npu.memory_allocated() == kept.nbytes + 512


def test_tensors_go_once_the_error_is_handled():
    def step():
        kept = block(MIB)
        return kept, block(1 << 40)

    with contextlib.suppress(torch.OutOfMemoryError):
        step()
    assert torch.npu.memory_allocated() == 0


def test_reuse_does_not_hide_unwritten_memory():
    address = torch.ones(8, device="npu").data_ptr()
    fresh = torch.empty(8, device="npu")
    assert fresh.data_ptr() == address
    with pytest.warns(SanitizerWarning, match="never written"):
        (fresh + 1).cpu()


def test_a_workspace_comes_from_the_cache():
    x = torch.ones(64, 64, device="npu")
    before = torch.npu.memory_stats()["allocation.all.allocated"]
    x.T.abs_()  # the vendor gathers the view in its workspace
    stats = torch.npu.memory_stats()
    assert (stats["allocation.all.allocated"], stats["allocation.all.current"]) == (before + 1, 1)


def test_snapshots(tmp_path):
    torch.npu.memory._record_memory_history()
    kept, dropped = block(1000), block(3000)
    dropped.record_stream(torch.npu.Stream())
    del dropped
    torch.npu.memory._dump_snapshot(tmp_path / "snapshot.pickle")
    torch.npu.memory._record_memory_history(None)
    snapshot = pickle.loads((tmp_path / "snapshot.pickle").read_bytes())
    (segment,) = snapshot["segments"]
    assert (segment["address"], segment["total_size"], segment["active_size"]) == (
        kept.data_ptr(),
        2 * MIB,
        1536 + 3072,
    )
    assert [part["state"] for part in segment["blocks"]] == ["active_allocated", "active_pending_free", "inactive"]
    assert [frame["name"] for frame in segment["blocks"][0]["frames"][:2]] == ["block", "test_snapshots"]
    actions = [entry["action"] for entry in snapshot["device_traces"][0]]
    assert actions == ["segment_alloc", "alloc", "alloc", "free_requested"]


def test_a_pool_keeps_its_memory_apart():
    pool = torch.npu.MemPool()
    with torch.npu.use_mem_pool(pool):
        address = block(100).data_ptr()
        assert pool.use_count() == 2
    assert block(100).data_ptr() != address
    torch.npu.empty_cache()
    assert [segment["address"] for segment in pool.snapshot()] == [address]
    del pool
    torch.npu.empty_cache()
    assert torch.npu.memory_reserved() == 0


def test_raw_memory():
    address = torch.npu.caching_allocator_alloc(1000, stream=torch.npu.Stream().npu_stream)
    assert torch.npu.memory_allocated() == 1536
    torch.npu.caching_allocator_delete(address)
    assert torch.npu.memory_allocated() == 0
    with pytest.raises(RuntimeError, match="invalid device pointer"):
        torch.npu.caching_allocator_delete(address)


def test_a_large_tensor_of_zeros_costs_the_host_only_what_is_written():
    before = psutil.Process().memory_info().rss, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    cache = torch.zeros(3 << 30, dtype=torch.int8, device="npu")
    cache[5:7] = 1
    assert (cache[4:8].tolist(), cache[-1].item()) == ([0, 1, 1, 0], 0)
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 < max(before) + (1 << 29)
