"""Run by test_run.py, on two cards. The argument names who starts first. It ends with a race, on purpose."""

import ctypes
import os
import sys

import acl
import numpy as np

TO_DEVICE, TO_HOST, ON_DEVICE = 1, 2, 3


def ok(result):
    assert result[-1] == 0, acl.get_recent_err_msg()
    return result[0]


if sys.argv[1] == "acl":
    assert (acl.init(), acl.rt.set_device(0)) == (0, 0)
    early = ok(acl.rt.malloc(1 << 20, 0))

import torch  # noqa: E402

x = torch.arange(8.0).npu() * 2
assert acl.init() == 100002
assert acl.get_soc_name() == torch.npu.get_device_name() == "Ascend910B1"
assert acl.rt.get_mem_info(1) == (*torch.npu.mem_get_info(), 0)
if sys.argv[1] == "acl":
    assert acl.rt.free(early) == 0

# A view's pointer, PyTorch's stream, and PyTorch's pinned memory.
stream, pinned = torch.npu.current_stream().npu_stream, torch.zeros(4).pin_memory()
assert acl.rt.memcpy_async(pinned.data_ptr(), 16, x[4:].data_ptr(), 16, TO_HOST, stream) == 0
assert acl.rt.synchronize_stream(stream) == 0
assert pinned.tolist() == [8, 10, 12, 14]
assert acl.rt.memcpy(x.data_ptr(), 32, acl.util.bytes_to_ptr(np.float32([7, 7]).tobytes()), 8, TO_DEVICE) == 0
assert x.tolist()[:3] == [7, 7, 4]

# The allocator gives a dropped tensor's address to a larger one.
dropped = torch.ones(2).npu()
address = dropped.data_ptr()
assert acl.rt.memset_async(address, 8, 0, 8, stream) == 0
del dropped
larger = torch.ones(4).npu()
assert (larger.data_ptr(), acl.rt.memset_async(address, 16, 0, 12, stream)) == (address, 0)
assert larger.tolist() == [0, 0, 0, 1]

# pyACL's stream waits for PyTorch's event, and PyTorch then works on that stream.
own, y, made = ok(acl.rt.create_stream()), torch.empty_like(x), torch.npu.Event()
doubled = x + x
made.record()
assert acl.rt.stream_wait_event(own, made.npu_event) == 0
assert acl.rt.memcpy_async(y.data_ptr(), 32, doubled.data_ptr(), 32, ON_DEVICE, own) == 0
with torch.npu.stream(torch.npu.ExternalStream(own)):
    assert y.sum().item() == 2 * x.sum().item()

# The runtime follows PyTorch to another card.
torch.npu.set_device(1)
assert acl.rt.get_device() == (1, 0)
far = torch.ones(4).npu() + 1
assert acl.rt.memset_async(far.data_ptr(), 16, 0, 4, torch.npu.current_stream().npu_stream) == 0
assert far.tolist() == [0, 2, 2, 2]
torch.npu.set_device(0)

if library := os.environ.get("NEGATING_LIBRARY"):
    negate = ctypes.CDLL(library).negate
    negate.argtypes = ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p
    assert negate(x.data_ptr(), 8, torch.npu.current_stream()) == 0
    assert x.tolist()[:3] == [-7, -7, -4]
    assert negate(x.data_ptr(), 8, own) == 0  # a handle of pyACL's is one of the library's too
    assert acl.rt.synchronize_stream(own) == 0

# A balanced reset leaves PyTorch's device as it is.
assert (acl.rt.set_device(0), acl.rt.reset_device(0)) == (0, 0)
assert (x * 0).sum().item() == 0
print("all agreed")

# The null stream is not PyTorch's, so nothing orders these two.
y.add_(1)
print("status", acl.rt.memset_async(y.data_ptr(), 32, 0, 32, 0))

assert acl.finalize() == 0
x + x
