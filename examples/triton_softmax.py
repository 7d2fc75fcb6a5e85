"""A Triton kernel, written as for a card. With --forget-mask it stores past its output."""

import sys

import torch
import torch_npu  # noqa: F401
import triton
import triton.language as tl


@triton.jit
def softmax(x, out, columns, BLOCK: tl.constexpr, MASKED: tl.constexpr):
    start, at = tl.program_id(0) * columns, tl.arange(0, BLOCK)
    row = tl.load(x + start + at, mask=at < columns, other=-float("inf")).to(tl.float32)
    powers = tl.exp(row - tl.max(row))
    tl.store(out + start + at, powers / tl.sum(powers), mask=at < columns if MASKED else None)


x = torch.randn(8, 1000, dtype=torch.bfloat16)
out = torch.empty_like(x, device="npu")
softmax[(8,)](x.npu(), out, 1000, BLOCK=1200, MASKED="--forget-mask" not in sys.argv)
torch.testing.assert_close(out.cpu(), x.softmax(1))
print("the kernel agrees with torch.softmax")
