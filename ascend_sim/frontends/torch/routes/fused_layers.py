"""torch_npu's operators that do several steps of a layer at once, with the gradients that op-plugin gives them."""

from typing import Any

import torch
from torch import Tensor

from ascend_sim.core.errors import NotModelledError
from ascend_sim.frontends.torch.routes.declared import invoke
from ascend_sim.frontends.torch.routes.gradients import gradient
from ascend_sim.frontends.torch.routes.keywords import by_keywords, require
from ascend_sim.frontends.torch.routes.table import custom
from ascend_sim.frontends.torch.tensors import call, empty


@by_keywords("""npu_add_layer_norm(Tensor x1, Tensor x2, Tensor gamma, Tensor beta, float epsilon=1e-05,
    bool additional_output=False) -> (Tensor, Tensor, Tensor, Tensor)""")
def _add_layer_norm(given: Any) -> Any:
    """op-plugin gives the statistics one last axis, so it works only for a gamma of one."""
    x1, x2 = given.x1, given.x2
    y, total = (empty(x1.shape, x1.dtype if x1.dtype == x2.dtype else torch.float32) for _ in range(2))
    mean, rstd = (empty((*x1.shape[: x1.ndim - given.gamma.ndim], 1), torch.float32) for _ in range(2))
    settings = given.epsilon, given.additional_output
    call("aclnnAddLayerNorm", x1, x2, given.gamma, given.beta, None, *settings, y, mean, rstd, total)
    return y, mean, rstd, total


@custom("""npu_add_layer_norm_backward(Tensor? dy_opt, Tensor x1, Tensor x2, Tensor rstd, Tensor mean, Tensor gamma,
    Tensor? dsum_opt) -> (Tensor, Tensor, Tensor, Tensor)""")
def _add_layer_norm_backward(dy: Tensor | None, x1: Tensor, *others: Any) -> Any:
    dy, of_sum = (torch.zeros_like(x1) if grad is None else grad for grad in (dy, others[-1]))
    dx, *of_parameters = invoke("aclnnAddLayerNormGrad", dy, x1, *others[:-1], of_sum)
    return dx, dx, *of_parameters


@gradient("npu::npu_add_layer_norm", saves="x1 x2 gamma result1 result2", differentiable=(0, 3))
def _add_layer_norm_gradient(norm: Any, dy: Tensor | None, of_sum: Tensor | None) -> dict[str, Tensor]:
    inputs = norm.x1, norm.x2, norm.result2, norm.result1, norm.gamma
    return dict(zip(("x1", "x2", "gamma", "beta"), _add_layer_norm_backward(dy, *inputs, of_sum), strict=True))


@by_keywords("""npu_deep_norm(Tensor x, Tensor gx, Tensor beta, Tensor gamma, float alpha=0.3, float epsilon=1e-06)
    -> (Tensor, Tensor, Tensor)""")
def _deep_norm(given: Any) -> Any:
    return invoke("aclnnDeepNorm", *vars(given).values())


@by_keywords("""npu_deep_norm_backward(Tensor dy, Tensor x, Tensor gx, Tensor gamma, Tensor mean, Tensor rstd,
    float alpha=0.3) -> (Tensor, Tensor, Tensor, Tensor)""")
def _deep_norm_backward(given: Any) -> Any:
    return invoke("aclnnDeepNormGrad", *vars(given).values())


@gradient("npu::npu_deep_norm", saves="x gx gamma result0 result1", differentiable=(2,))
def _deep_norm_gradient(norm: Any, dy: Tensor) -> dict[str, Tensor]:
    grads = invoke("aclnnDeepNormGrad", dy, norm.x, norm.gx, norm.gamma, norm.result0, norm.result1, norm.alpha)
    return dict(zip(("x", "gx", "beta", "gamma"), grads, strict=True))


@custom("npu_gelu_mul(Tensor input, *, str approximate='none') -> Tensor")
def _gelu_mul(input: Tensor, *, approximate: str = "none") -> Any:
    require(approximate in ("none", "tanh"), f"approximate must be none or tanh, not {approximate}")
    return invoke("aclnnGeluMul", input, approximate)


@by_keywords("""npu_masked_softmax_with_rel_pos_bias(Tensor x, Tensor? atten_mask, Tensor relative_pos_bias,
    float scale_value=1.0, int inner_precision_mode=0) -> Tensor""")
def _window_softmax(given: Any) -> Any:
    return invoke("aclnnMaskedSoftmaxWithRelPosBias", *vars(given).values())


@custom("npu_gather_sparse_index(Tensor input, Tensor index) -> Tensor")
def _gather_sparse_index(input: Tensor, index: Tensor) -> Any:
    require(input.ndim + index.ndim <= 9, "the result would have more than 8 dimensions")
    return invoke("aclnnGatherV3", input, 0, index, 0, 1)


@gradient("npu::npu_gather_sparse_index", saves="input index")
def _gather_sparse_index_gradient(gather: Any, grad: Tensor) -> dict[str, Tensor]:
    return {"input": grad.new_zeros(gather.input.shape).index_add_(0, gather.index, grad)}


@by_keywords("""npu_fused_linear_online_max_sum(Tensor input, Tensor weight, Tensor target, int vocab_start_index,
    int vocab_end_index, bool return_logits=False) -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)""")
def _online_max_sum(given: Any) -> Any:
    *inputs, return_logits = vars(given).values()
    rows = given.input.size(0)
    logits = empty((rows, given.weight.size(0)), given.input.dtype) if return_logits else None
    sums = (empty((rows,), torch.float32) for _ in range(3))
    outputs = *sums, empty(((rows + 7) // 8,), torch.uint8), empty((rows,), given.target.dtype), logits
    call("aclnnFusedLinearOnlineMaxSum", *inputs, *outputs)
    return outputs


@by_keywords("""npu_fused_cross_entropy_loss_with_max_sum(Tensor logits_max, Tensor sum_exp_logits,
    Tensor predicted_logits, *, float? label_smoothing=0.0, Tensor? input=None, Tensor? weight=None,
    Tensor? vocab_parallel_logits=None) -> (Tensor, Tensor)""")
def _loss_with_max_sum(given: Any) -> Any:
    given.label_smoothing = given.label_smoothing or 0.0
    return invoke("aclnnFusedCrossEntropyLossWithMaxSum", *vars(given).values())


@by_keywords("""npu_fused_linear_cross_entropy_loss_with_max_sum_backward(Tensor grad, Tensor input, Tensor weight,
    Tensor target_mask, Tensor masked_target, float label_smoothing=0.0, Tensor? logits_max=None,
    Tensor? sum_exp_logits=None, Tensor? softmax=None) -> (Tensor, Tensor)""")
def _loss_with_max_sum_backward(given: Any) -> Any:
    return invoke("aclnnFusedLinearCrossEntropyLossGrad", *vars(given).values())


@custom("npu_mhc_post(Tensor x, Tensor? h_res, Tensor h_out, Tensor h_post) -> Tensor")
def _mhc_post(*inputs: Tensor | None) -> Any:
    return invoke("aclnnMhcPost", *inputs)


@custom("""npu_mhc_post_backward(Tensor grad_y, Tensor x, Tensor? h_res, Tensor h_out, Tensor h_post)
    -> (Tensor, Tensor, Tensor, Tensor)""")
def _mhc_post_backward(grad: Tensor, x: Tensor, mixing: Tensor | None, *others: Tensor) -> Any:
    require(x.numel() and grad.shape == x.shape, "x must not be empty, and grad_y must have its shape")
    fits = mixing is None or mixing.shape == (*x.shape[:-1], *x.shape[-2:-1])
    require(fits, "h_res must have a square matrix for each token's streams")
    return invoke("aclnnMhcPostBackward", grad, x, mixing, *others)


@gradient("npu::npu_mhc_post", saves="x h_res h_out h_post")
def _mhc_post_gradient(post: Any, grad: Tensor) -> dict[str, Tensor]:
    grads = _mhc_post_backward(grad, post.x, post.h_res, post.h_out, post.h_post)
    return dict(zip(("x", "h_res", "h_out", "h_post"), grads, strict=True))


@by_keywords("""npu_mhc_sinkhorn(Tensor x, *, float eps=1e-6, SymInt num_iters=20, int out_flag=0)
    -> (Tensor, Tensor, Tensor)""")
def _mhc_sinkhorn(given: Any) -> Any:
    if given.out_flag == 1:
        raise NotModelledError("npu_mhc_sinkhorn is not modelled with out_flag 1, which its gradient needs")
    return invoke("aclnnMhcSinkhorn", given.x, given.eps, given.num_iters)


@gradient("npu::npu_mhc_sinkhorn")
def _mhc_sinkhorn_gradient(*_: object) -> dict[str, Tensor]:
    raise NotModelledError("the gradient of npu_mhc_sinkhorn is not modelled")
