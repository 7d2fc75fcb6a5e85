"""Two of vllm-ascend's compiled operators, written with torch_npu's functions.

On the A2 and the A3, vllm-ascend sorts tokens to experts with kernels of its own, which a build without custom kernels
lacks. Import this file at the top of your script to serve a mixture of experts there. The values are those of
torch_npu's operators, so vllm-ascend's two kernels are not checked.
"""

import torch
import torch_npu

library = torch.library.Library("_C_ascend", "FRAGMENT")


def moe_gating_top_k(x, *, renorm, norm_type, bias_opt=None, **settings):
    weights, experts, scores = torch_npu.npu_moe_gating_top_k(x, bias=bias_opt, norm_type=norm_type, **settings)
    if renorm and norm_type == 0:  # torch_npu's operator normalises again only after a sigmoid
        weights = weights / weights.sum(-1, keepdim=True) * settings["routed_scaling_factor"]
    return weights, experts, scores


library.define(
    "moe_gating_top_k(Tensor x, *, int k, int k_group, int group_count, int group_select_mode, int renorm, "
    "int norm_type, bool out_flag, float routed_scaling_factor, float eps, Tensor? bias_opt=None) "
    "-> (Tensor, Tensor, Tensor)"
)
library.impl("moe_gating_top_k", moe_gating_top_k, "CompositeImplicitAutograd")
library.define(
    "npu_moe_init_routing_custom(Tensor x, Tensor experts, *, Tensor? scale=None, int active_num, int expert_num, "
    "int expert_tokens_num_type, bool expert_tokens_num_flag, int[] active_expert_range, int quant_mode) "
    "-> (Tensor, Tensor, Tensor, Tensor)"
)
library.impl("npu_moe_init_routing_custom", torch_npu.npu_moe_init_routing_v2, "CompositeImplicitAutograd")
