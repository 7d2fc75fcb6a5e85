"""Nothing that is remembered to make a call quick gives a stale answer."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import ascend_sim as sim
from ascend_sim.frontends.capi.addresses import AddressSpace
from ascend_sim.frontends.capi.borrowing import FrameworksMemory
from ascend_sim.frontends.coexistence import coexistence
from ascend_sim.runtime.internals import pointer_of, state_of
from ascend_sim.runtime.records import Allocation
from tests.capi.library import download, made, plan, tensor, upload
from tests.capi.programs import LIBRARIES, build, with_toolkit


def test_descriptors_that_c_keeps_behave_like_pythons(sdk, tmp_path):
    program = build(sdk, Path(__file__).with_name("descriptors.c"), tmp_path / "descriptors", "-pthread", *LIBRARIES)
    done = with_toolkit(sdk, program)
    assert (done.returncode, done.stdout) == (0, "all agreed\n"), done.stderr


def frac(acl, workspace, missing_bytes=0):
    """The status, and the result or else the message."""
    out = upload(acl, [0, 0])
    size, executor = plan(acl.aclnnFracGetWorkspaceSize, tensor(acl, upload(acl, [1.5, 2.25]), 2), tensor(acl, out, 2))
    status = acl.aclnnFrac(workspace, size - missing_bytes, executor, None)
    return status, acl.aclGetRecentErrMsg().decode() if status else download(acl, out, 2)


def test_a_workspace_is_judged_anew_at_each_launch(acl):
    workspace = made(acl.aclrtMalloc, 4096, 0)
    assert frac(acl, workspace) == (0, [0.5, 0.25])
    assert "needs a workspace" in frac(acl, workspace, missing_bytes=1)[1]
    assert acl.aclrtFree(workspace) == 0
    assert "use-after-free" in frac(acl, workspace)[1]


def test_a_workspace_is_not_another_devices(acl, monkeypatch):
    monkeypatch.setenv("ASCEND_SIM_CARDS", "2")
    workspace = made(acl.aclrtMalloc, 4096, 0)
    assert [frac(acl, workspace)[0], acl.aclrtSetDevice(1)] == [0, 0]
    assert "needs a workspace" in frac(acl, workspace)[1]


def test_a_workspace_follows_the_memory_at_its_address(acl, simulated_toolkit):
    addresses, npu = simulated_toolkit.state.open_session.addresses, simulated_toolkit.npu
    for nbytes in (64, 32):
        assert addresses.workspace(4096, 48).room == 0
        addresses.show(4096, buffer := npu.malloc(nbytes))
        assert addresses.workspace(4096, 48) == (pointer_of(buffer).allocation, 0, min(nbytes, 48))
        addresses.hide(4096)


@pytest.fixture
def lent_device(monkeypatch):
    with sim.open_device() as npu:
        monkeypatch.setattr(coexistence, "framework", SimpleNamespace(devices={0: npu}, pinned_at=lambda _: None))
        monkeypatch.setattr(state_of(npu).memory, "live", {})
        yield npu
        state_of(npu).memory.live.clear()


def test_a_frameworks_memory_is_never_remembered(lent_device):
    live, addresses = state_of(lent_device).memory.live, AddressSpace(lent_device, state_of(lent_device).backend)
    for _ in range(2):
        live[storage := Allocation(4096, 64, 512, "storage", None)] = None
        assert addresses.workspace(4096, 8).allocation is pointer_of(addresses.for_kernel(4096)).allocation is storage
        del live[storage]
        assert addresses.workspace(4096, 8).room == addresses.for_kernel(4096).nbytes == 0


KINDS = st.sampled_from(["storage", "storage", "storage", "workspace", "pinned"])
STEPS = st.lists(st.tuples(st.integers(1, 40), st.integers(0, 12), KINDS, st.booleans()), max_size=40)


def test_a_frameworks_pointer_is_found_in_the_storage_that_is_there_now(lent_device, monkeypatch):
    monkeypatch.setattr("ascend_sim.frontends.capi.borrowing._SPARE_ENTRIES", 4)
    live = state_of(lent_device).memory.live

    @given(STEPS)
    @example([(1, 4, "pinned", True), (9, 4, "storage", True)])
    def check(steps):
        live.clear()
        index, owners = FrameworksMemory(lent_device), {}
        for start, nbytes, kind, searches in steps:
            for dropped in {owners[byte] for byte in range(start, start + nbytes) if byte in owners}:
                del live[dropped]
            live[Allocation(start, nbytes, nbytes, kind, None)] = None
            for pinned in [each for each in live if each.kind == "pinned"]:  # back from another device
                live[pinned] = live.pop(pinned)
            owners = {each.address + byte: each for each in live for byte in range(each.nbytes)}
            for address in range(54) if searches else ():
                found, owner = index.find(address), owners.get(address)
                if owner and owner.kind == "storage":
                    assert pointer_of(found) == (owner, address - owner.address, owner.address + owner.nbytes - address)
                else:
                    assert found is None

    check()


def test_a_search_does_not_look_at_every_allocation_again(lent_device):
    class Counted(Allocation):
        looks = 0

        def __getattribute__(self, name):
            Counted.looks += 1
            return super().__getattribute__(name)

    live, index = state_of(lent_device).memory.live, FrameworksMemory(lent_device)
    for address in range(512, 512_000, 512):
        live[Counted(address, 8, 512, "storage", None)] = None
        assert index.find(address + 3).nbytes == 5
    assert Counted.looks < 20 * len(live)
