"""The exported functions, called through ctypes."""

import ctypes
import re
from ctypes import byref, c_int64, c_size_t, c_uint64, c_void_p

import numpy as np
import pytest

from ascend_sim import SanitizerWarning
from ascend_sim.frontends.capi import abi, boundary
from tests.capi.library import D2H, FLOAT, H2D, SYNC, download, made, plan, tensor, upload


def test_initialising_and_finalising(acl):
    assert [acl.aclInit(b"absent.json"), acl.aclInit(None), acl.aclInit(None)] == [100003, 0, 100002]
    assert [acl.aclFinalize(), acl.aclFinalize(), acl.aclrtSynchronizeDevice()] == [0, 100037, 107002]
    assert [acl.aclInit(b""), acl.aclrtSetDevice(1), acl.aclrtSetDevice(0)] == [0, 107001, 0]


def test_the_last_reset_closes_the_device_and_reports_leaks(acl):
    stream = made(acl.aclrtCreateStream)
    made(acl.aclrtMalloc, 64, 0)
    assert [acl.aclrtSetDevice(0), acl.aclrtResetDevice(0), acl.aclrtSynchronizeStream(stream)] == [0, 0, 0]
    with pytest.warns(SanitizerWarning, match="64 bytes"):
        assert acl.aclFinalize() == 0
    assert [acl.aclrtSetDevice(0), acl.aclrtSynchronizeStream(stream)] == [0, 107017]


def test_a_stream_belongs_to_its_context(acl):
    first, stream = made(acl.aclrtGetCurrentContext), made(acl.aclrtCreateStream)
    second = made(acl.aclrtCreateContext, 0)
    assert [acl.aclrtDestroyStream(stream), acl.aclrtSynchronizeStream(stream)] == [107003, 0]
    assert [acl.aclrtDestroyContext(first), acl.aclrtDestroyContext(second)] == [107000, 0]
    assert [acl.aclrtSynchronizeStream(stream), acl.aclrtSetCurrentContext(first)] == [107002, 0]
    assert [acl.aclrtDestroyStream(None), acl.aclrtDestroyStream(stream)] == [100000, 0]


#: They only keep the pointer, or ignore it, or have no status.
TAKE_ANY_POINTER = r"TypeFromItem|Init$|aclCreateDataBuffer|ExceptionInfoCallback|AllocatorUnregister"
#: Mostly for the default stream.
TAKE_NULL = r"aclDestroy|aclCreate|Stream|ResetOverflow|SubscribeReport"


@pytest.mark.parametrize("kind", ["null", "stale", "of another kind", "foreign"])
def test_no_function_crashes_on_a_bad_handle_or_pointer(acl, kind, capsys):
    stale = acl.aclCreateIntArray(None, 0)
    acl.aclDestroyIntArray(stale)
    other = made(acl.aclrtCreateStream)
    bad = {"null": None, "stale": stale, "of another kind": other, "foreign": 0x1234}[kind]
    operators = [f"aclnn{name}{phase}" for name in ("Frac", "Abs", "Cat") for phase in ("GetWorkspaceSize", "")]
    accepted = []
    for name in (*(name for name in boundary.EXPORTS if name.startswith("acl")), *operators):
        function = getattr(acl, name)
        takes_pointers = [c_type is c_void_p for c_type in function.argtypes]
        if not any(takes_pointers) or re.search(TAKE_ANY_POINTER, name) or (bad == other and name in abi.RUNTIME):
            continue
        others = [c_type() if issubclass(c_type, ctypes.Structure) else 1 for c_type in function.argtypes]
        arguments = [bad if is_pointer else plain for is_pointer, plain in zip(takes_pointers, others, strict=True)]
        if "Memcpy" in name:  # a copy onto itself does nothing, whatever the address
            arguments[2] = b"a good source"
        result = function(*arguments)
        is_refused = (
            100_000 <= result < 900_000 if function.restype is ctypes.c_int32 else result in (None, 0, 2**32 - 1)
        )
        if not is_refused and (bad or not re.search(TAKE_NULL, name)):
            accepted.append(name)
    assert accepted == []
    assert "Traceback" not in capsys.readouterr().err


def test_a_bug_of_ours_is_a_status(acl, monkeypatch, capsys):
    monkeypatch.setattr("ascend_sim.runtime.device.Device.malloc", lambda *_: 1 / 0)
    assert acl.aclrtMalloc(byref(c_void_p()), 8, 0) == 900003
    assert "ZeroDivisionError" in capsys.readouterr().err


def test_a_toolkit_older_than_an_operator_is_noticed():
    with pytest.raises(ValueError, match="run `ascend-sim sdk` again"):
        boundary._export(b"aclnnAbsGetWorkspaceSize(aclTensor*,uint64_t*,aclOpExecutor**)")


def test_a_refusal_leaves_its_text_and_status_once(acl):
    x = tensor(acl, None, 4, dtype=11)
    assert acl.aclnnFracGetWorkspaceSize(x, x, byref(c_uint64()), byref(c_void_p())) == 161002
    assert acl.aclGetRecentErrMsg().startswith(b"EZ1001: aclnnFrac on Ascend910B3")
    assert acl.aclGetRecentErrMsg() is None
    assert [acl.aclrtPeekAtLastError(0), acl.aclrtGetLastError(0), acl.aclrtGetLastError(0)] == [161002, 161002, 0]


def test_memory_statuses(acl):
    address, host = made(acl.aclrtMalloc, 64, 0), ctypes.create_string_buffer(128)
    assert address % 64 == 0 == made(acl.aclrtMallocHost, 8) % 64
    assert [acl.aclrtMalloc(byref(c_void_p()), size, 0) for size in (0, 1 << 62)] == [100000, 207001]
    assert [acl.aclrtMemcpy(None, 0, None, 0, H2D), acl.aclrtMemcpy(address, 8, host, 9, H2D)] == [0, 107000]
    assert acl.aclrtMemcpy(address, 128, host, 128, H2D) == 900001
    assert [acl.aclrtMemset(address + 8, 8, 0x141, 2), acl.aclrtMemcpy(host, 2, address + 8, 2, H2D)] == [0, 0]
    assert host.value == b"AA"
    assert [acl.aclrtFree(a) for a in (address + 8, address, address, None)] == [107000, 0, 107000, 100000]
    assert acl.aclrtMemcpy(host, 8, address, 8, D2H) == 900001
    assert b"use-after-free" in acl.aclGetRecentErrMsg()


def test_pinned_memory_has_old_data_until_the_copy_is_done(acl):
    pinned, gate, stream = (
        made(acl.aclrtMallocHost, 4),
        made(acl.aclrtCreateEventWithFlag, SYNC),
        made(acl.aclrtCreateStream),
    )
    value = ctypes.c_float.from_address(pinned)
    value.value = 1
    assert acl.aclrtStreamWaitEvent(stream, gate) == 0
    assert acl.aclrtMemcpyAsync(pinned, 4, upload(acl, [2]), 4, D2H, stream) == 0
    assert value.value == 1
    assert [acl.aclrtRecordEvent(gate, None), acl.aclrtSynchronizeStream(stream), value.value] == [0, 0, 2]
    assert acl.aclrtStreamWaitEvent(stream, made(acl.aclrtCreateEventWithFlag, 8)) == 207000


def test_an_executor_is_used_up_unless_repeatable(acl):
    first, second, out = upload(acl, [-1, 2]), upload(acl, [3, -4]), upload(acl, [0, 0])
    x, y = tensor(acl, first, 2), tensor(acl, out, 2)
    _, executor = plan(acl.aclnnAbsGetWorkspaceSize, x, y)
    assert [acl.aclnnAbs(None, 0, executor, None) for _ in range(2)] == [0, 161002]
    _, executor = plan(acl.aclnnAbsGetWorkspaceSize, x, y)
    assert [acl.aclSetAclOpExecutorRepeatable(executor), acl.aclnnAbs(None, 0, executor, None)] == [0, 0]
    assert download(acl, out, 2) == [1, 2]
    assert [acl.aclSetInputTensorAddr(executor, 0, x, second), acl.aclnnAbs(None, 0, executor, None)] == [0, 0]
    assert download(acl, out, 2) == [3, 4]
    assert [acl.aclnnAbs(None, 8, executor, None), acl.aclDestroyAclOpExecutor(executor)] == [161001, 161002]


def test_mistakes_that_a_card_hides(acl):
    host = np.zeros(2, np.float32)
    x, on_host = tensor(acl, upload(acl, [1, 2]), 2), tensor(acl, host.ctypes.data, 2)
    size, executor = plan(acl.aclnnFracGetWorkspaceSize, x, x)
    assert acl.aclnnFrac(made(acl.aclrtMalloc, size, 0), size - 1, executor, None) == 900001
    assert b"workspace" in acl.aclGetRecentErrMsg()
    assert acl.aclnnAbs(None, *plan(acl.aclnnAbsGetWorkspaceSize, on_host, x), None) == 900001
    assert b"not memory from aclrtMalloc" in acl.aclGetRecentErrMsg()


def test_a_list_owns_its_tensors(acl):
    members = [tensor(acl, upload(acl, [value]), 1) for value in (1, 2)]
    tensors, out, size = acl.aclCreateTensorList((c_void_p * 2)(*members), 2), upload(acl, [0, 0]), c_size_t()
    assert (acl.aclGetTensorListSize(tensors, byref(size)), size.value) == (0, 2)
    _, executor = plan(acl.aclnnCatGetWorkspaceSize, tensors, 0, tensor(acl, out, 2))
    assert acl.aclSetDynamicInputTensorAddr(executor, 0, 1, tensors, upload(acl, [5])) == 0
    assert acl.aclnnCat(None, 0, executor, None) == 0
    assert download(acl, out, 2) == [1, 5]
    assert [acl.aclDestroyTensorList(tensors), acl.aclDestroyTensor(members[0])] == [0, 161002]


def test_half_precision_rounds_to_nearest_and_saturates(acl):
    halves = np.arange(0, 0x7C00, 7, dtype=np.uint16)
    exact = halves.view(np.float16).astype(np.float32)
    assert [acl.aclFloat16ToFloat(int(half)) for half in halves] == exact.tolist()
    ties = (exact + (halves + 1).view(np.float16))[:-1] / 2
    values = np.concatenate([-exact, ties, np.nextafter(ties, np.float32(0)), np.nextafter(ties, np.float32(np.inf))])
    assert [acl.aclFloatToFloat16(value) for value in values] == values.astype(np.float16).view(np.uint16).tolist()
    assert [acl.aclFloatToFloat16(value) for value in (1e9, -np.inf, np.nan)] == [0x7BFF, 0xFBFF, 0x7BFF]
    assert acl.aclFloat16ToFloat(0x7C00) == 65536


@pytest.mark.parametrize(("name", "value"), [("SOC", "Ascend911"), ("MEMORY", "lots"), ("SANITIZE", "race=loud")])
def test_a_bad_variable_is_named(acl, monkeypatch, name, value):
    with monkeypatch.context() as patch:
        patch.setenv(f"ASCEND_SIM_{name}", value)
        assert [acl.aclFinalize(), acl.aclrtSetDevice(0)] == [0, 900003]
        assert f"ASCEND_SIM_{name}".encode() in acl.aclGetRecentErrMsg()
    assert acl.aclrtSetDevice(0) == 0


def test_a_launch_puts_a_shape_that_depends_on_values_into_the_tensor(acl):
    x, address = tensor(acl, upload(acl, [0, 5, 0, 0, 0, 7]), 2, 3), made(acl.aclrtMalloc, 96, 0)
    out, sizes, rank = tensor(acl, address, 6, 2, dtype=9), ctypes.POINTER(c_int64)(), c_uint64()
    assert acl.ownNonzero(None, *plan(acl.ownNonzeroGetWorkspaceSize, x, out), None) == 0
    for read in (acl.aclGetViewShape, acl.aclGetStorageShape):
        assert read(out, byref(sizes), byref(rank)) == 0
        assert sizes[: rank.value] == [2, 2]
    found = np.empty(4, np.int64)  # with no synchronise, since the launch has waited
    assert acl.aclrtMemcpy(found.ctypes.data, 32, address, 32, D2H) == 0
    assert found.tolist() == [0, 1, 1, 2]


def test_lists_of_outputs_and_of_scalars(acl):
    def listed(create, handles):
        return create((c_void_p * len(handles))(*handles), len(handles))

    targets = [upload(acl, [0, 0]) for _ in range(2)]
    xs = listed(acl.aclCreateTensorList, [tensor(acl, upload(acl, values), 2) for values in ([1, 2], [3, 4])])
    outs = listed(acl.aclCreateTensorList, [tensor(acl, address, 2) for address in targets])
    scalars = [acl.aclCreateScalar(byref(ctypes.c_float(factor)), FLOAT) for factor in (2, -1)]
    size, executor = plan(acl.ownScaleEachGetWorkspaceSize, xs, listed(acl.aclCreateScalarList, scalars), outs)
    assert acl.ownScaleEach(None, size, executor, None) == 0
    assert [download(acl, address, 2) for address in targets] == [[2, 4], [-3, -4]]
    with_null = listed(acl.aclCreateScalarList, [scalars[0], None])
    assert acl.ownScaleEachGetWorkspaceSize(xs, with_null, outs, byref(c_uint64()), byref(c_void_p())) == 161001


def test_tiling_refuses_in_phase_two_which_still_destroys_the_executor(acl, simulated_toolkit):
    x, out = (tensor(acl, upload(acl, [1, 2, 3]), 3) for _ in range(2))
    assert acl.ownShortCopy(None, *plan(acl.ownShortCopyGetWorkspaceSize, x, out), None) == 561002
    assert b"x is too long" in acl.aclGetRecentErrMsg()
    assert not simulated_toolkit.handles["aclOpExecutor"]
