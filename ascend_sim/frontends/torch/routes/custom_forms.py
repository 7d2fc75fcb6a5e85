"""torch_npu's own names for calls that aten's operators make too."""

from typing import Any

import torch
from torch import Tensor

from ascend_sim.core.errors import NotModelledError
from ascend_sim.frontends.torch.npu.options import cube_math
from ascend_sim.frontends.torch.numbered_dtypes import dtype_of, named_dtype, new_result, seen_as, value_shape
from ascend_sim.frontends.torch.routes.declared import invoke
from ascend_sim.frontends.torch.routes.gradients import gradient
from ascend_sim.frontends.torch.routes.random import masked_dropout
from ascend_sim.frontends.torch.routes.table import custom
from ascend_sim.frontends.torch.tensors import call


@custom("npu_dtype_cast(Tensor self, int dtype, int? input_dtype=None) -> Tensor")
def _cast(self: Tensor, dtype: int, input_dtype: int | None = None) -> Tensor:
    source, wanted = named_dtype(input_dtype), dtype_of(dtype)
    result, out = new_result(value_shape(self, source), wanted)
    call("aclnnCast", seen_as(self, source), wanted, out)
    return result


@gradient("npu::npu_dtype_cast", saves="self")
def _cast_backward(cast: Any, grad: Tensor) -> dict[str, Tensor]:
    return {"self": torch.ops.npu.npu_dtype_cast(grad, cast.self.dtype)}


@custom("npu_linear(Tensor input, Tensor weight, Tensor? bias=None) -> Tensor")
def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    if bias is None:
        return invoke("aclnnMm", input, weight.t(), cube_math(), dtypes=[input.dtype])
    return invoke("aclnnAddmm", bias, input, weight.t(), 1, 1, cube_math(), dtypes=[input.dtype])


@custom("npu_linear_backward(Tensor grad, Tensor input, Tensor weight) -> (Tensor, Tensor)")
def _linear_gradients(grad: Tensor, input: Tensor, weight: Tensor) -> tuple[Tensor, ...]:
    pairs = (grad, weight), (grad.t(), input)
    return tuple(invoke("aclnnMm", *pair, cube_math(), dtypes=[grad.dtype]) for pair in pairs)


@gradient("npu::npu_linear", saves="input weight")
def _linear_backward(linear: Any, grad: Tensor) -> dict[str, Tensor]:
    of_input, of_weight = torch.ops.npu.npu_linear_backward(grad, linear.input, linear.weight)
    return {"input": of_input, "weight": of_weight, "bias": grad}  # autograd sums the last


@custom("npu_gelu_backward(Tensor grad_output, Tensor self, *, str approximate='none') -> Tensor")
def _gelu_gradient(grad_output: Tensor, self: Tensor, *, approximate: str = "none") -> Any:
    return invoke("aclnnGeluBackwardV2", grad_output, self, approximate)


@custom("npu_attn_softmax_(Tensor(a!) self) -> Tensor(a!)")
def _softmax_in_place(self: Tensor) -> Tensor:
    call("aclnnSoftmax", self, -1, self)
    return self


@custom("npu_attn_softmax_backward_(Tensor(a!) self, Tensor grad_output, Tensor values) -> Tensor(a!)")
def _softmax_gradient_in_place(self: Tensor, grad_output: Tensor, values: Tensor) -> Tensor:
    of_weights = invoke("aclnnMatmul", grad_output, values.mT, cube_math(), dtypes=[grad_output.dtype])
    call("aclnnSoftmaxBackward", of_weights, self, -1, self)
    return self


@custom("_npu_dropout(Tensor self, float p) -> (Tensor, Tensor)")
def _dropout(self: Tensor, p: float) -> Any:
    if not 0 < p < 1:
        raise NotModelledError(f"_npu_dropout is modelled for a p between 0 and 1, not {p}")
    return masked_dropout(self, p, True)


@custom("npu_dropout_backward(Tensor grad_output, Tensor mask, float p) -> Tensor")
def _dropout_gradient(grad_output: Tensor, mask: Tensor, p: float) -> Any:
    return invoke("aclnnDropoutDoMask", grad_output, mask, p)


@gradient("npu::_npu_dropout", saves="result1")
def _dropout_backward(dropout: Any, grad: Tensor) -> dict[str, Tensor]:
    return {"self": torch.ops.npu.npu_dropout_backward(grad, dropout.result1, dropout.p)}
