"""Whatever a test of routes does with torch_npu's own operators is repeated as `torch.compile` would trace it."""

import collections

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from ascend_sim.frontends.torch import compat, compat_tracing

#: These give numbers that are read from a tensor's memory or format, or shapes that depend on values.
UNTRACEABLE = {"get_npu_format", "get_storage_size", "npu_paged_cache_load"}
MOST_CALLS = 4
traced = collections.Counter()


def outline(result):
    tensors = (x for x in compat.tree_leaves(result) if isinstance(x, torch.Tensor))
    return [(x.dtype, [compat_tracing.size_with(size) for size in x.shape]) for x in tensors]


class OwnCalls(compat.DispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **(kwargs or {}))
        if op.namespace in ("npu", "atb") and traced[op] < MOST_CALLS:
            traced[op] += 1
            self.calls.append((op, args, kwargs or {}, outline(result)))
        return result


def trace(op, args, kwargs):
    """Every size is a symbol."""
    mode = FakeTensorMode(shape_env=ShapeEnv(), allow_fallback_kernels=False)

    def fake(x):
        return mode.from_tensor(x.detach(), static_shapes=False) if isinstance(x, torch.Tensor) else x

    args, kwargs = compat.tree_map(fake, (args, kwargs))
    with mode, torch.no_grad():
        return outline(op(*args, **kwargs))


@pytest.fixture(autouse=True)
def _meta_forms_agree(request):
    if not request.path.name.startswith("routes_"):
        yield
        return
    with OwnCalls() as seen:
        yield
    for op, args, kwargs, expected in seen.calls:
        if op.__name__.partition(".")[0] not in UNTRACEABLE:
            assert trace(op, args, kwargs) == expected, op
