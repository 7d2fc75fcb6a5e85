"""Dispatch sends each token to the ranks of its experts, and combine brings the results back.

The limits follow torch_npu's docs. What dispatch writes for combine is opaque on a card. Here it is each choice's turn
among this rank's tokens for that expert, and the running count of tokens by local expert and then by sender.
"""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ascend_sim.core.dtypes import F32, I8, I32, U8, Array, DType
from ascend_sim.core.errors import Status
from ascend_sim.core.rounding import widen
from ascend_sim.core.soc import Engine
from ascend_sim.frontends.torch.allocator.settings import MIB
from ascend_sim.frontends.torch.hccl.fusing import FusedCall, fused_call
from ascend_sim.frontends.torch.hccl.rules import A2_FAMILY
from ascend_sim.frontends.torch.session import session
from ascend_sim.frontends.torch.tensors import device_dtype, empty
from ascend_sim.planning.arithmetic import Chip
from ascend_sim.timing.work import Work

_MOST_EXPERTS, _MOST_CHOICES, _LARGEST_INT8 = 1024, 16, 127
UNQUANTIZED, DYNAMIC = 0, 2


class _Algorithm(NamedTuple):
    ranks: range | tuple[int, ...]
    most_tokens: int
    widths: range
    most_choices: int = _MOST_CHOICES


_A2_MESH = _Algorithm((*range(2, 9), 16, 32, 64, 128, 256), 256, range(32, 7169, 32))
_A2 = {"": _A2_MESH, "fullmesh": _A2_MESH, "hierarchy": _Algorithm((16, 32, 64), 512, range(32, 10241, 32))}
_A3_MESH = _Algorithm(range(2, 769), 512, range(1024, 8193))
_A3 = {
    "": _A3_MESH,
    "fullmesh_v1": _A3_MESH,
    "fullmesh_v2": _A3_MESH._replace(most_tokens=256, most_choices=12),
    "hierarchy": _Algorithm(range(16, 257, 16), 256, _A3_MESH.widths),
}


@dataclass(frozen=True)
class Spread:
    """How a layer's experts lie on the ranks of a group, and what one call may send."""

    version: str
    group: str
    ranks: int
    rank: int
    experts: int
    global_tokens: int
    choices: int
    algorithm: str
    shared_experts: int

    @property
    def local(self) -> int:
        return self.experts // self.ranks

    @property
    def room(self) -> int:
        """The most rows that one rank sends to another."""
        return self.global_tokens // self.ranks * min(self.local, self.choices)

    def parcel(self, dtype: DType, width: int) -> DType:
        """What one rank sends to another."""
        vectors = [("counts", I32, self.local), ("scales", F32, self.room), ("shares", F32, self.room)]
        return np.dtype([*((name, kind, (size,)) for name, kind, size in vectors), ("rows", dtype, (self.room, width))])


def _aligned(size: int, to: int, step: int = 0) -> int:
    return -(-size // (step or to)) * to


def _window_bytes(spread: Spread, width: int, is_a2: bool) -> int:
    tokens, row = spread.global_tokens // spread.ranks, 2 * width
    if spread.algorithm == "hierarchy":
        row += 16 * _aligned(spread.choices, 8)
        if is_a2:
            return (spread.experts + spread.ranks // 4) * _aligned(tokens * row, 512) + 8 * MIB
        return spread.experts * tokens * row + 404 * MIB
    if is_a2:
        return 2 * (spread.ranks * spread.room * row + 2 * MIB)
    sent = _aligned(_aligned(row, 32) + 64, 512, 480 if spread.algorithm == "fullmesh_v2" else 0)
    return 2 * tokens * (spread.experts * sent + (spread.choices + spread.shared_experts) * _aligned(row, 512))


def _check(call: FusedCall, spread: Spread, x: Tensor, ids: Tensor, mask: Tensor | None) -> None:
    call.require(call.has("a2_kernels"), "this SoC has no such kernel", Status.INNER_NULLPTR)
    call.require(x.dtype in (torch.float16, torch.bfloat16), f"the tokens are {x.dtype}, and not float16 or bfloat16")
    call.require(ids.dtype == torch.int32, f"expert_ids is {ids.dtype}; it must be int32")
    call.join(spread.group, spread.ranks)
    (tokens, choices), width, ranks, is_a2 = ids.shape, x.size(1), spread.ranks, call.soc.family == A2_FAMILY
    call.limit(spread.rank == call.group.rank, f"ep_rank_id is {spread.rank}, but this is rank {call.group.rank}")
    fits = 0 < spread.experts <= _MOST_EXPERTS and spread.experts % ranks == 0
    call.limit(fits, f"moe_expert_num is {spread.experts}; it must be a multiple of {ranks}, up to {_MOST_EXPERTS}")
    fits = spread.global_tokens >= tokens * ranks and spread.global_tokens % ranks == 0
    call.limit(fits, f"global_bs is {spread.global_tokens}; it must be {ranks} times the most tokens of a rank")
    call.limit(
        tokens and 0 < choices <= spread.experts, f"expert_ids is {list(ids.shape)}, for {spread.experts} experts"
    )
    if mask is not None:
        fits = mask.dtype == torch.bool and mask.shape in (ids.shape, ids.shape[:1])
        call.limit(fits, "x_active_mask must be bool, with a value for each token or for each choice")
        call.limit(is_a2 or spread.global_tokens == tokens * ranks, "x_active_mask needs equal tokens on all ranks")
    if call.has("regbase"):  # its further limits are not open
        return
    algorithms = _A2 if is_a2 else _A3
    call.limit(spread.algorithm in algorithms, f"comm_alg is {spread.algorithm!r}, and not one of {list(algorithms)}")
    sizes, most_tokens, widths, most_choices = algorithms[spread.algorithm]
    call.limit(ranks in sizes, f"ep_world_size is {ranks}, which comm_alg {spread.algorithm!r} does not take here")
    call.limit(tokens <= most_tokens, f"there are {tokens} tokens; the most is {most_tokens}")
    call.limit(choices <= most_choices, f"each token has {choices} experts; the most is {most_choices}")
    call.limit(width in widths, f"a token has {width} elements; it needs {widths[0]} to {widths[-1]}, by {widths.step}")
    needed, given = -(-_window_bytes(spread, width, is_a2) // MIB), call.group.buffer_mib
    call.limit(needed <= given, f"HCCL_BUFFSIZE is too small: it is {given} MiB, and this call needs {needed}")


def _sent_choices(chip: Chip, spread: Spread, ids: Array, mask: Array | None) -> tuple[Array, Array]:
    """The flat numbers of the choices that count, sorted by expert, and how many each expert has."""
    if mask is None:
        active = np.arange(ids.size)
    else:  # a mask of tokens is only counted
        active = np.flatnonzero(mask) if mask.ndim == 2 else np.arange(np.count_nonzero(mask) * spread.choices)
    experts = ids.ravel()[active]
    chip.check_indices("expert_ids", experts, 0, spread.experts)
    repeats = np.bincount(active // spread.choices * spread.experts + experts, minlength=1).max(keepdims=True)
    chip.check_indices("the times that a token names one expert", repeats, 0, 2)
    return active[np.argsort(experts, kind="stable")], np.bincount(experts, minlength=spread.experts)


def _turns(counts: Array) -> Array:
    """Each item's number within its run, for runs of these lengths."""
    turns: Array = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return turns


def _places(counts: Array) -> tuple[Array, Array]:
    """For each row in the order of local expert and then rank: its rank, and its place in that rank's parcel."""
    runs = counts.T.ravel()
    starts = (np.cumsum(counts, 1) - counts).T.ravel()
    return np.repeat(np.arange(runs.size) % len(counts), runs), np.repeat(starts, runs) + _turns(runs)


def _send_tokens(spread: Spread, parcel: DType, chip: Chip, staged: Array, turns: Array, *inputs: Any) -> None:
    x, ids, smooth, mask, shares = inputs
    chosen, counts = _sent_choices(chip, spread, ids, mask)
    turns[chosen], experts, rows = _turns(counts), ids.ravel()[chosen], x[chosen // spread.choices]
    parcels, counts = staged.view(parcel), counts.reshape(spread.ranks, -1)
    parcels["counts"], at = counts, (experts // spread.local, _turns(counts.sum(1)))
    if parcel["rows"].base == I8:
        rows = widen(rows) if smooth is None else widen(rows) * smooth[experts]
        parcels["scales"][at] = scales = np.abs(rows).max(1) / F32.type(_LARGEST_INT8)
        rows = np.rint(np.nan_to_num(rows / scales[:, None]))
    parcels["rows"][at] = rows
    if shares is not None:
        parcels["shares"][at] = shares.ravel()[chosen]


def _take_tokens(parcel: DType, fields: list[str], sums: bool, _: Chip, totals: Array, ends: Array, *rest: Any) -> None:
    *outs, staged = rest
    parcels = staged.view(parcel)
    counts = np.maximum(parcels["counts"], 0)  # after a failure, nothing has arrived
    totals[...] = np.cumsum(counts.sum(0)) if sums else counts.sum(0)
    ends[: counts.size], at = np.cumsum(counts.T), _places(counts)
    for out, field in zip(outs, fields, strict=True):
        out[: counts.sum()] = parcels[field][at]


def _send_results(spread: Spread, parcel: DType, chip: Chip, staged: Array, rows: Array, ends: Array) -> None:
    counts = np.diff(ends[: spread.experts], prepend=0).reshape(spread.local, spread.ranks).T
    chip.check_indices("a count in ep_send_counts", counts, 0, spread.global_tokens // spread.ranks + 1)
    chip.check_indices("the rows of a rank in ep_send_counts", counts.sum(1), 0, spread.room + 1)
    staged.view(parcel)["rows"][_places(counts)] = rows[: counts.sum()]


def _sum_results(spread: Spread, parcel: DType, chip: Chip, out: Array, staged: Array, *inputs: Any) -> None:
    ids, turns, shares, mask, shared = inputs
    chosen, counts = _sent_choices(chip, spread, ids, mask)
    counts, experts = counts.reshape(spread.ranks, -1), ids.ravel()[chosen]
    places = (np.cumsum(counts, 1) - counts).ravel()[experts] + turns[chosen]
    chip.check_indices("the row that dispatch noted", places, 0, spread.room)
    terms = np.zeros((ids.size, out.shape[1]), F32)
    terms[chosen] = widen(staged.view(parcel)["rows"][experts // spread.local, places]) * shares.ravel()[chosen, None]
    total = terms.reshape(*ids.shape, -1).sum(1) + (0 if shared is None else widen(shared).reshape(out.shape))
    kept = np.count_nonzero(mask) if mask is not None and mask.ndim == 1 else len(out)
    chip.store(out[:kept], total[:kept])


def _staging(spread: Spread, parcel: DType) -> list[Tensor]:
    """A card has these in HCCL's buffer. Without values they need no room."""
    return [empty((spread.ranks * (1 if session.timing_only else parcel.itemsize),), torch.uint8) for _ in range(2)]


def _exchange(call: FusedCall, parcel: DType, staging: list[Tensor], ids: Tensor, **listed: Any) -> None:
    """The tokens are taken to spread evenly over the experts."""
    rows, width = parcel["rows"].base, parcel["rows"].shape[1]
    nbytes = ids.numel() * width * rows.itemsize
    work = Work("gather", nbytes, nbytes, rows, runs=ids.numel(), run_length=width)
    call.exchange("HcclAlltoAll", *staging, work=work, nbytes=nbytes, count=parcel.itemsize, dtype=U8, **listed)


def _check_floats(call: FusedCall, name: str, x: Tensor | None, shape: tuple[int, ...]) -> None:
    call.limit(x is None or (x.dtype, x.shape) == (torch.float32, shape), f"{name} must be float32, of {list(shape)}")


def _fused(kernel: str, spread: Spread) -> Any:
    return fused_call(f"aclnn{kernel}{spread.version}", kernel + spread.version, Engine.MIX_AIV)


def dispatch(
    spread: Spread, outputs: tuple[Tensor, ...], x: Tensor, ids: Tensor, mode: int, sums: bool, *optional: Tensor | None
) -> None:
    out, out_scales, turns, totals, ends, _, out_shares = outputs
    smooth, mask, shares = optional
    with _fused("MoeDistributeDispatch", spread) as call:
        _check(call, spread, x, ids, mask)
        call.limit(len(x) == len(ids), f"x has {len(x)} tokens and expert_ids {len(ids)}")
        call.limit(mode in (UNQUANTIZED, DYNAMIC), f"quant_mode is {mode}; it must be 0 or 2")
        call.limit(smooth is None or mode == DYNAMIC, "scales is given, but quant_mode is 0")
        _check_floats(call, "scales", smooth, (spread.experts, x.size(1)))
        _check_floats(call, "expert_scales", shares, ids.shape)
        parcel = spread.parcel(device_dtype(out.dtype), x.size(1))
        staging = _staging(spread, parcel)
        call.stage(functools.partial(_send_tokens, spread, parcel), [staging[0], turns], x, ids, *optional)
        _exchange(call, parcel, staging, ids, inputs=[x, ids, *optional], outputs=outputs)
        fields = (
            {"rows": out}
            | ({"scales": out_scales} if mode else {})
            | ({} if shares is None else {"shares": out_shares})
        )
        take = functools.partial(_take_tokens, parcel, list(fields), sums)
        call.stage(take, [totals, ends, *fields.values()], staging[1])


def combine(
    spread: Spread, out: Tensor, rows: Tensor, ids: Tensor, turns: Tensor, ends: Tensor, shares: Tensor, *optional: Any
) -> None:
    mask, shared = optional
    with _fused("MoeDistributeCombine", spread) as call:
        _check(call, spread, rows, ids, mask)
        _check_floats(call, "expert_scales", shares, ids.shape)
        call.limit(len(rows) >= spread.ranks * spread.room, f"expand_x needs {spread.ranks * spread.room} rows")
        for name, x, size in ("the index from dispatch", turns, ids.numel()), ("ep_send_counts", ends, spread.experts):
            fits = x.dtype == torch.int32 and x.ndim == 1 and len(x) >= size
            call.limit(fits, f"{name} must be an int32 vector of at least {size} elements")
        fits = shared is None or (shared.dtype, shared.numel(), shared.size(-1)) == (
            out.dtype,
            out.numel(),
            out.size(1),
        )
        call.limit(fits, "shared_expert_x must be like the output")
        parcel = spread.parcel(device_dtype(rows.dtype), rows.size(1))
        staging = _staging(spread, parcel)
        call.stage(functools.partial(_send_results, spread, parcel), staging[:1], rows, ends)
        _exchange(call, parcel, staging, ids, inputs=[rows, ids, turns, ends, shares, *optional], outputs=[out])
        call.stage(functools.partial(_sum_results, spread, parcel), [out], staging[1], ids, turns, shares, *optional)
