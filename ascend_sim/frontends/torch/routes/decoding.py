"""torch_npu's operators that choose the next token."""

from typing import Any

from torch import Tensor

from ascend_sim.frontends.torch.routes.declared import invoke
from ascend_sim.frontends.torch.routes.keywords import by_keywords
from ascend_sim.frontends.torch.routes.table import custom

_SETTINGS = {"eps": 1e-8, "is_need_logits": False, "top_k_guess": 32, "ks_max": 1024, "input_is_logits": True}


@custom("npu_top_k_top_p(Tensor logits, Tensor? p=None, Tensor? k=None) -> Tensor")
def _top_k_top_p(logits: Tensor, p: Tensor | None = None, k: Tensor | None = None) -> Any:
    return invoke("aclnnApplyTopKTopP", logits, p, k)


@by_keywords(
    """npu_top_k_top_p_sample(Tensor logits, Tensor top_k, Tensor top_p, Tensor? q=None, float? eps=1e-8,
    bool? is_need_logits=False, int? top_k_guess=32, Tensor? min_ps=None, int? ks_max=1024, bool? input_is_logits=True,
    str? post_sample='qSample', Generator? generator=None) -> (Tensor, Tensor)"""
)
def _sample(x: Any) -> Any:
    settings = [default if getattr(x, name) is None else getattr(x, name) for name, default in _SETTINGS.items()]
    draws = x.post_sample == "multiNomial"
    inputs = x.logits, x.top_k, x.top_p, x.q, x.min_ps
    chosen, filtered, tokens, weights = invoke("aclnnTopKTopPSampleV2", *inputs, *settings, draws)
    if draws:
        chosen = tokens.gather(1, weights.multinomial(1, True, generator=x.generator)).reshape(-1)
    return chosen, filtered
