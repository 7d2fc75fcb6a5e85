"""Records the operators of a graph, and replays them.

Most become the runtime's commands. One that draws random numbers, or that the host computes, runs anew in each replay.
"""

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from ascend_sim.core.errors import AclError, NotModelledError, Status
from ascend_sim.frontends.torch import compat, shadows, tensors
from ascend_sim.frontends.torch.allocator.blocks import PoolId
from ascend_sim.frontends.torch.compat import Overload, tree_leaves, tree_map
from ascend_sim.frontends.torch.generators import default_generator
from ascend_sim.frontends.torch.session import session
from ascend_sim.frontends.torch.tensors import on_npu
from ascend_sim.frontends.torch.twins import written_arguments
from ascend_sim.runtime import graphs
from ascend_sim.runtime.streams import Stream

_DEPENDS_ON_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_OUR_NAMESPACES = "aten", "npu", "atb", "c10d"
_COPIES = "aten::copy_", "aten::_to_copy"
#: During capture the generator's offset only counts the draws, in steps of this size.
_DRAW = 4


class Capture(compat.DispatchMode):
    """From its creation to `finish` it takes the work of the current stream, and of those that join it."""

    #: The one that has been started and not finished.
    running: "Capture | None" = None
    supports_higher_order_operators = True

    def __init__(self, pool: PoolId) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.stream = session.device.current_stream
        self._seed = default_generator().initial_seed()
        self._draws = 0
        #: In a replay, the generator's true offset for each count of draws.
        self._offsets: dict[int, int] = {}
        #: On a timing-only device, the storages whose values a replay makes unknown.
        self._written: weakref.WeakSet[Any] = weakref.WeakSet()
        self._scope = contextlib.ExitStack()
        self.graph = self._scope.enter_context(graphs.capture(self.stream))
        self._pool_user = self._scope.enter_context(_allocating_from(pool))
        offset = default_generator().get_offset()
        self._scope.callback(lambda: default_generator().manual_seed(self._seed).set_offset(offset))
        self._scope.enter_context(self)
        default_generator().set_offset(0)
        Capture.running = self

    def finish(self) -> None:
        Capture.running = None
        with self._scope:
            self._draws = default_generator().get_offset()
            if default_generator().initial_seed() != self._seed:
                raise RuntimeError(
                    "NPUGeneratorImpl::set_current_seed can be called during stream capture only if new seed is the "
                    "same as the original seed."
                )

    def add_host_step(self, step: Callable[[], Any]) -> None:
        def run(stream: Stream) -> None:
            with stream, torch.inference_mode(), compat.excluding("AutocastPrivateUse1"):
                step()

        self.graph.add_step(session.device.current_stream, run)

    def __torch_dispatch__(self, op: Overload, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if compat.is_higher_order(op):
            with self:
                return compat.call_parts(op, *args, **kwargs)
        if _is_made_of_ours(op, args):
            with self:
                return compat.call_kernel(op, "PrivateUse1", *args, **kwargs)
        if not is_capturing():
            return op(*args, **kwargs)
        result = self._record(op, args, kwargs)
        if session.timing_only:
            self._written.update(
                x.untyped_storage() for x in tree_leaves(written_arguments(op, args, kwargs)) if on_npu(x)
            )
        return result

    def _record(self, op: Overload, args: Any, kwargs: dict[str, Any]) -> Any:
        leaves = tree_leaves((args, kwargs))
        if not any(on_npu(x) or getattr(x, "type", None) == "npu" for x in leaves):
            return op(*args, **kwargs)
        first, draws = len(self.graph.nodes), default_generator().get_offset()
        is_random = torch.Tag.nondeterministic_seeded in op.tags
        if any(isinstance(x, torch.Generator) for x in leaves):  # its state must not move yet
            result = _empty_result(op, args, kwargs)
        else:
            try:
                result = op(*args, **kwargs)
                if default_generator().get_offset() == draws:
                    return result
                is_random = True
            except AclError as error:
                waits_on_a_card = compat.schema(op).name in _COPIES or not _DEPENDS_ON_VALUES.isdisjoint(op.tags)
                if error.status != Status.RT_STREAM_CAPTURED or waits_on_a_card:
                    raise
                result = _empty_result(op, args, kwargs)
        del self.graph.nodes[first:]
        step = functools.partial(_run_into, op, *tree_map(_frozen, (args, kwargs, result)))
        self.add_host_step(functools.partial(self._draw, draws, step) if is_random else step)
        default_generator().set_offset(draws + _DRAW * is_random)
        return result

    def _draw(self, draws: int, step: Callable[[], None]) -> None:
        self._move_generator(draws)
        step()
        self._offsets[draws + _DRAW] = default_generator().get_offset()

    def _move_generator(self, draws: int) -> None:
        default_generator().set_offset(self._offsets.get(draws, self._offsets[0] + draws))

    def replay(self) -> None:
        self._offsets = {0: default_generator().get_offset()}
        self.graph.replay(session.device.current_stream)
        self._move_generator(self._draws)
        for storage in self._written:
            shadows.forget(storage)


class _PoolUser:
    """The graphs of a pool share one. The pool keeps its memory for as long as that lives."""


@contextlib.contextmanager
def _allocating_from(pool: PoolId) -> Iterator[object]:
    allocator = session.allocator
    pools = allocator.pools.get(pool) or allocator.add_pools(pool)
    user = pools.owner() or _PoolUser()
    pools.owner, allocator.graph_pools = weakref.ref(user), pools
    try:
        yield user
    finally:
        allocator.graph_pools = None


def is_capturing() -> bool:
    """Whether the current stream's work goes into a graph."""
    return Capture.running is not None and graphs.capturing(session.device.current_stream) is not None


def _is_made_of_ours(op: Overload, args: Any) -> bool:
    """A library's own operator. Each call that it makes is judged by itself."""
    is_foreign = op.namespace not in _OUR_NAMESPACES and compat.has_own_kernel(op.name(), "PrivateUse1")
    return is_foreign and any(map(on_npu, tree_leaves(args)))


def _frozen(value: Any) -> Any:
    """A graph keeps the addresses of the device's tensors, and the values of the host's."""
    if not isinstance(value, Tensor):
        return value
    return value.data if on_npu(value) else value.detach().clone()


def _empty_result(op: Overload, args: Any, kwargs: dict[str, Any]) -> Any:
    originals: dict[int, Tensor] = {}

    def to_meta(value: Any) -> Any:
        if isinstance(value, torch.device | torch.Generator):
            return torch.device("meta") if isinstance(value, torch.device) else None
        if not on_npu(value):
            return value
        twin = torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device="meta")
        originals[id(twin)] = value
        return twin

    def from_meta(value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        if id(value) in originals:
            return tensors.resize(originals[id(value)], value.shape)
        return tensors.empty(value.shape, value.dtype)

    twins, named_twins = tree_map(to_meta, (args, kwargs))
    try:
        shapes = op(*twins, **named_twins)
    except NotImplementedError as error:
        raise NotModelledError(f"{op.name()} cannot be captured: its shapes are not known before it runs") from error
    return tree_map(from_meta, shapes)


def _run_into(op: Overload, args: Any, kwargs: dict[str, Any], result: Any) -> None:
    for kept, fresh in zip(tree_leaves(result), tree_leaves(op(*args, **kwargs)), strict=True):
        if on_npu(kept) and kept.data_ptr() != fresh.data_ptr():
            kept.copy_(fresh)
