"""Kernels written in Ascend C: the host's compiler builds them, and they run on the simulated device."""
