"""The operations of ATB, the Ascend Transformer Boost library, that torch_npu calls."""
