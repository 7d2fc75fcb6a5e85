"""Random numbers and dropout."""

from typing import Any

import torch
from torch import Tensor

from ascend_sim.frontends.torch.generators import next_state, step_for
from ascend_sim.frontends.torch.kernels import register
from ascend_sim.frontends.torch.routes.declared import invoke
from ascend_sim.frontends.torch.routes.table import route, stands_in
from ascend_sim.frontends.torch.session import session
from ascend_sim.frontends.torch.tensors import call, resize


def draw_state(operator: str, self: Tensor, generator: torch.Generator | None) -> tuple[int, int]:
    """The seed and offset for an operator that aclnnSetPytorchRandom switches."""
    if session.has("regbase") and self.dtype != torch.float64:
        stands_in(operator, "CANN's default generator", "the one that aclnnSetPytorchRandom selects")
    return next_state(generator, step_for(self.numel())) if session.has("aclnn_only") else next_state(generator)


def _draw(operator: str, entry_point: str, self: Tensor, *law: float, generator: torch.Generator | None) -> Tensor:
    call(entry_point, self, *law, *draw_state(operator, self, generator))
    return self


@route("uniform_")
def _uniform(self: Tensor, low: float = 0.0, high: float = 1.0, *, generator: torch.Generator | None = None) -> Tensor:
    return _draw("uniform_", "aclnnInplaceUniform", self, low, high, generator=generator)


@route("normal_")
def _normal(self: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: torch.Generator | None = None) -> Tensor:
    if std < 0:
        raise RuntimeError(f"normal expects std >= 0.0, but found std {std}")
    return _draw("normal_", "aclnnInplaceNormal", self, mean, std, generator=generator)


@route("randperm.generator_out")
def _randperm(n: int, *, generator: torch.Generator | None = None, **outputs: Tensor) -> Tensor:
    if n < 0:
        raise RuntimeError(f"n must be non-negative, got {n}")
    call("aclnnRandperm", n, *next_state(generator), resize(outputs["out"], (n,)))
    return outputs["out"]


@route("native_dropout")
def masked_dropout(input: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    """The mask has one bit for each element, in blocks of 128."""
    if p == 0 or train is False:
        return input.clone(), torch.ones_like(input, dtype=torch.bool)
    if p == 1:
        return torch.zeros_like(input), torch.zeros_like(input, dtype=torch.bool)
    if session.has("aclnn_only"):
        result, mask = invoke("aclnnDropoutV3", input, None, p, *next_state(None, step_for(input.numel())))
        return result, mask
    mask = invoke("aclnnDropoutGenMaskV2", input.shape, p, *next_state(), input.dtype)
    return invoke("aclnnDropoutDoMask", input, mask, p), mask


@route("native_dropout_backward")
def _dropout_backward(grad: Tensor, mask: Tensor, scale: float) -> Any:
    if not (scale == 0 or scale >= 1):
        raise RuntimeError(f"native_dropout_backward takes a scale of 0, or of at least 1, but got {scale}")
    if scale in (0, 1):
        return grad.clone() if scale else torch.zeros_like(grad)
    return invoke("aclnnDropoutDoMask", grad, mask, 1 - 1 / scale)


def _dropout_in_place(self: Tensor, p: float, train: bool) -> Tensor:
    """It draws the mask that `dropout` would; PyTorch's own kernel draws with `bernoulli_`."""
    result = torch.dropout(self, p, train)
    return self.copy_(result) if train and p and self.numel() else self


for _key in "PrivateUse1", "AutogradPrivateUse1":  # it has no derivative, so autograd must see the pieces
    register("dropout_", _dropout_in_place, _key)
