"""torch_npu's operators that choose the next token."""

from typing import Any

from torch import Tensor

from ascend_sim.frontends.torch.routes.declared import invoke
from ascend_sim.frontends.torch.routes.table import custom


@custom("npu_top_k_top_p(Tensor logits, Tensor? p=None, Tensor? k=None) -> Tensor")
def _top_k_top_p(logits: Tensor, p: Tensor | None = None, k: Tensor | None = None) -> Any:
    return invoke("aclnnApplyTopKTopP", logits, p, k)
