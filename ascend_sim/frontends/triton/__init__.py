"""Triton kernels on "npu" tensors: upstream Triton's interpreter, with what triton-ascend adds."""
