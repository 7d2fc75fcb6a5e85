"""Passes the launches in which the sanitizer has nothing to look into. Most launches are of that kind."""

from collections.abc import Sequence
from typing import Any

from ascend_sim.backends.simulator.accesses import Access
from ascend_sim.backends.simulator.ordering import StreamOrder
from ascend_sim.backends.simulator.sanitizer import Block, Sanitizer, block_of
from ascend_sim.runtime.records import HostCall, Pointer


def pass_routine(
    sanitizer: Sanitizer,
    call: HostCall,
    accesses: Sequence[Access],
    pointers: Sequence[Pointer],
    order: StreamOrder,
    ticket: int,
) -> list[Block | None] | None:
    """Does the work of `locate` and `on_stream`, if the launch keeps to live, written memory of its own stream.

    It judges nothing. At the first doubt it returns None with nothing noted, and those two decide.
    """
    ordering, hindsight, is_enabled = sanitizer.ordering, sanitizer.hindsight, sanitizer.is_enabled
    stream = order.id
    if order.waiting_for is not None or hindsight.kernels or hindsight.backlog:
        return None
    blocks: list[Any] = [None] * len(pointers)
    for access in accesses:
        (allocation, base, room), layout = pointers[access.slot], access.layout
        if allocation.freed is not None or layout.high > room or layout.low < 0:
            return None
        block = allocation.handle or block_of(allocation)
        if block.history and (stream not in block.history or len(block.history) > 1):
            return None
        if access.writes:
            may_overlap = block in blocks and (access.endangers or access.is_workspace)
            if may_overlap or (allocation.former and ordering.has_several_streams):
                return None
        elif block.written.known is not True and is_enabled and block.written.first_gap(layout, base) is not None:
            return None
        blocks[access.slot] = block
    if not is_enabled:
        return blocks

    order.advance(ordering.host, ticket)
    for access in accesses:
        block, base = blocks[access.slot], pointers[access.slot][1]
        block.remember((ticket, call, access, base), stream, ordering)
        if access.writes and not access.is_workspace:
            block.written.mark(access.layout, base)
    return blocks
