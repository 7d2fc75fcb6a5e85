"""Gradients that op-plugin defines itself: of torch_npu's own operators, and of composite ones that it runs whole."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from ascend_sim.frontends.torch import compat
from ascend_sim.frontends.torch.compat import Function
from ascend_sim.frontends.torch.kernels import find, guarded, library, qualified


def gradient(name: str, *, saves: str = "", differentiable: tuple[int, ...] = (0,)) -> Callable[[Function], Function]:
    """Gives a routed operator its backward: `formula(call, *grads)` returns gradients by the inputs' names.

    `call` has the arguments that are not tensors, the tensors and results that `saves` names ("self result1"), and
    `needs`, the names of the inputs that want a gradient. Only the results at `differentiable` have one.
    """

    def decorate(formula: Function) -> Function:
        op = find(name)
        parameters = compat.schema(op).arguments
        names, saved = [parameter.name for parameter in parameters], saves.split()
        positional = sum(not parameter.kwarg_only for parameter in parameters)
        backward = guarded(f"{qualified(name)}_backward", formula)

        def run(*args: Any, **kwargs: Any) -> Any:
            with compat.below_autograd():
                return op(*args, **kwargs)

        def forward(context: Any, *values: Any) -> Any:
            known = dict(zip(names, values, strict=True))
            returned = run(*values[:positional], **{key: known[key] for key in names[positional:]})
            results = returned if isinstance(returned, tuple) else (returned,)
            known |= {f"result{at}": result for at, result in enumerate(results)}
            context.plain = {key: value for key, value in known.items() if not isinstance(value, Tensor)}
            context.saved = [key for key in saved if key not in context.plain]
            context.save_for_backward(*(known[key] for key in context.saved))
            context.mark_non_differentiable(
                *(x for at, x in enumerate(results) if at not in differentiable and isinstance(x, Tensor))
            )
            context.set_materialize_grads(False)
            return returned

        def gradients(context: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
            needs = {key for key, needed in zip(names, context.needs_input_grad, strict=True) if needed}
            tensors = dict(zip(context.saved, context.saved_tensors, strict=True))
            grads = tuple(grads[at] for at in differentiable)
            given = any(grad is not None for grad in grads)
            found = backward(SimpleNamespace(**context.plain, **tensors, needs=needs), *grads) if given else {}
            return tuple(found.get(key) if key in needs else None for key in names)

        methods = {"forward": staticmethod(forward), "backward": staticmethod(once_differentiable(gradients))}
        node: Any = type(op.__name__.partition(".")[0].title().replace("_", ""), (torch.autograd.Function,), methods)

        @compat.untraced
        def kernel(*args: Any, **kwargs: Any) -> Any:
            if not (torch.is_grad_enabled() and any(map(_wants_gradient, (*args, *kwargs.values())))):
                return run(*args, **kwargs)
            return node.apply(*args, *(kwargs.get(x.name, x.default_value) for x in parameters[len(args) :]))

        library(op.namespace).impl(op.name(), kernel, "AutogradPrivateUse1")
        return formula

    return decorate


def _wants_gradient(value: Any) -> bool:
    return isinstance(value, Tensor) and value.requires_grad
