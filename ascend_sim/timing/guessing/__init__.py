"""The work of a kernel that does not state it, guessed from its type and shapes."""

from ascend_sim.timing.guessing.kernels import guess_work
from ascend_sim.timing.guessing.rows import Attributes, ProfiledKernel, ProfiledTensor

__all__ = ["Attributes", "ProfiledKernel", "ProfiledTensor", "guess_work"]
