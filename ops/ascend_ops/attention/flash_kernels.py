"""The kernels FlashAttentionScore and FlashAttentionScoreGrad."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ascend_ops.attention import flash_arguments as entry
from ascend_ops.attention.blockwise import Saved, Scoring, attend, attend_backward
from ascend_ops.attention.flash_arguments import ADDED_BEFORE, SAME_AS_INPUT, STATISTICS_WIDTH, FlashSettings
from ascend_ops.attention.flash_tiling import check_call
from ascend_ops.attention.layouts import Sizes, by_heads
from ascend_ops.attention.spans import FIDELITY, Span, attention_work, forward_kind
from ascend_ops.attention.sparsity import COMPRESSED, length
from ascend_ops.random_numbers.philox import fractions, words
from ascend_sim.authoring import (
    BF16,
    F16,
    F32,
    Array,
    Checks,
    Chip,
    Engine,
    Kernel,
    Operand,
    PublicCall,
    Soc,
    TensorSpec,
    Work,
    stand_in,
)

DTYPES = {F16, BF16, F32}
#: The inputs of both kernels, after their outputs and one of scratch memory. The gradient's go on with `_SAVED`.
_INPUTS = "query", "key", "value", "pse", "drop_mask", "atten_mask", "sink"
_SAVED = "dy", "attention_in", "softmax_max", "softmax_sum"
#: Vector operations for each score, with the moves between the two kinds of core. Fitted to one measured call each.
_FORWARD_STEPS, _BACKWARD_STEPS = 8, 16
#: A bias or a dropout mask is converted, and then applied.
_EXTRA_STEPS = 2


def _dropout(
    drop_mask: Array | None, settings: FlashSettings, draws: bool, start: int
) -> Callable[[int, int], Array] | None:
    """`Scoring.kept`, for a span whose first weight has the number `start`."""

    def from_mask(first: int, count: int) -> Array:
        assert drop_mask is not None
        byte, bit = divmod(start + first, 8)
        return np.unpackbits(drop_mask.reshape(-1)[byte:], count=bit + count, bitorder="little")[bit:]

    def drawn(first: int, count: int) -> Array:
        numbers = words(settings.seed, settings.offset, start + first, count)
        return np.asarray(fractions(numbers, F32) < settings.keep_prob)

    return drawn if draws else None if drop_mask is None else from_mask


def _mask_of(mask: Array, span: Span, spans: Sequence[Span], settings: FlashSettings) -> Array:
    if settings.sparse_mode in COMPRESSED:
        return mask if mask.ndim == 2 else mask[0, 0]
    mask = mask[None, None] if mask.ndim == 2 else mask
    if not settings.is_packed:
        return mask if len(mask) == 1 else mask[span.batch]
    covers_all_tokens = mask.shape[2:] == (spans[-1].rows.stop, spans[-1].columns.stop)
    rows, columns = (span.rows, span.columns) if covers_all_tokens else map(slice, span.extents)
    return mask[..., rows, columns]


def _bias_of(pse: Array, span: Span, spans: Sequence[Span], heads: int, start: int) -> Array:
    if pse.ndim == 4:
        return pse if len(pse) == 1 else pse[span.batch]
    rows, columns = span.extents
    if pse.size == heads * spans[-1].columns.stop:
        start, rows = heads * span.columns.start, 1
    return pse[start : start + heads * rows * columns].reshape(1, heads, rows, columns)


def _scorings(
    sizes: Sizes, options: Sequence[Any], settings: FlashSettings, draws: bool
) -> Iterator[tuple[Span, Scoring]]:
    pse, drop_mask, mask, sink = options
    spans, start = settings.spans(sizes, masked=mask is not None), 0
    asked = settings.inner_precise == entry.ZEROES_BLIND_ROWS
    for span in spans:
        if span.is_empty:
            continue
        scoring = Scoring(
            settings.scale_value,
            span.window,
            mask=None if mask is None else _mask_of(mask, span, spans, settings),
            bias=None if pse is None else _bias_of(pse, span, spans, sizes.heads, start),
            bias_factor=settings.scale_value if settings.pse_type == ADDED_BEFORE else 1,
            sink=sink,
            kept=_dropout(drop_mask, settings, draws, start),
            keep_prob=settings.keep_prob,
            zeroes_blind_rows=asked or span.window.leaves_blind_rows(*span.extents),
        )
        yield span, scoring
        start += length(span.batch) * sizes.heads * length(span.rows) * length(span.columns)


def _statistics(stored: Array, span: Span, settings: FlashSettings, heads: int, order: str) -> Array:
    """A span's part, as BNSD. `order` is the layout under SAME_AS_INPUT."""
    if not settings.is_packed:
        return stored[span.queries]
    if settings.softmax_layout == SAME_AS_INPUT:
        return by_heads(stored, order, heads)[span.queries]
    return stored[span.rows].reshape(1, heads, -1, STATISTICS_WIDTH)


def _views(arrays: Sequence[Array], counts: Sequence[int], settings: FlashSettings) -> list[Array]:
    return [by_heads(x, settings.input_layout, heads) for x, heads in zip(arrays, counts, strict=True)]


def _forward(
    chip: Chip, peaks: Array, totals: Array, out: Array, _: Array, *inputs: Any, settings: FlashSettings, draws: bool
) -> None:
    query, key, value, *options = inputs
    for output in peaks, totals, out:
        output[...] = 0
    if not (query.size and key.size):
        return
    sizes = Sizes.of(query, key, value, settings.input_layout, settings.head_num)
    heads, key_heads = sizes.heads, sizes.key_heads
    query, key, value, out = _views([query, key, value, out], [heads, key_heads, key_heads, heads], settings)
    for span, scoring in _scorings(sizes, options, settings, draws):
        result, *statistics = attend(query[span.queries], key[span.keys], value[span.keys], scoring)
        chip.store(out[span.queries], result)
        for stored, found in zip((peaks, totals), statistics, strict=True):
            _statistics(stored, span, settings, heads, "TND")[...] = found


def _backward(
    chip: Chip,
    dq: Array,
    dk: Array,
    dv: Array,
    dsink: Array,
    _: Array,
    *inputs: Any,
    settings: FlashSettings,
    draws: bool,
) -> None:
    query, key, value, *options, dy, result, peaks, totals = inputs
    for output in dq, dk, dv, dsink:
        output[...] = 0
    if not (query.size and key.size):
        return
    sizes = Sizes.of(query, key, value, settings.input_layout, settings.head_num)
    query, dy, result, dq = _views([query, dy, result, dq], [sizes.heads] * 4, settings)
    key, value, dk, dv = _views([key, value, dk, dv], [sizes.key_heads] * 4, settings)
    for span, scoring in _scorings(sizes, options, settings, draws):
        rows, keys = span.queries, span.keys
        saved = Saved(
            result[rows], *(_statistics(x, span, settings, sizes.heads, "NTD")[..., :1] for x in (peaks, totals))
        )
        *found, of_sink = attend_backward(query[rows], key[keys], value[keys], dy[rows], saved, scoring)
        for target, gradient in zip((dq[rows], dk[keys], dv[keys]), found, strict=True):
            chip.store(target, gradient)
        dsink += of_sink[: dsink.size]


def results(*inputs: Any, settings: FlashSettings) -> list[TensorSpec]:
    query, key, value = inputs[:3]
    layout = settings.input_layout
    sizes = Sizes.of(query, key, value, layout, settings.head_num)
    statistics = TensorSpec(replace(sizes, heads=settings.head_num).row_shape(layout, STATISTICS_WIDTH), F32)
    return [statistics, statistics, TensorSpec(sizes.result_shape(layout), query.dtype)]


def gradients(*inputs: Any) -> list[TensorSpec]:
    sink = inputs[_INPUTS.index("sink")]
    return [*(TensorSpec(x.shape, x.dtype) for x in inputs[:3]), TensorSpec((0,) if sink is None else sink.shape, F32)]


def _engine(soc: Soc, query: Operand, *_: object, **__: object) -> Engine | None:
    return Engine.MIX_AIC if soc.arch.has("a2_kernels") and query.dtype in DTYPES else None


def _work(outputs: int, products: tuple[int, int], steps: int) -> Callable[..., Work]:
    """`products` counts those over the key's depth and over the value's."""

    def work(*operands: Any, settings: FlashSettings, draws: bool) -> Work:
        query, key, value, pse, drop_mask, mask, *_ = inputs = operands[outputs + 1 :]
        sizes = Sizes.of(query, key, value, settings.input_layout, settings.head_num)
        moved = sum(x.nbytes for x in inputs if x is not None), sum(x.nbytes for x in operands[:outputs])
        depths = [sizes.depth] * products[0] + [sizes.value_depth] * products[1]
        extra = _EXTRA_STEPS * ((pse is not None) + (draws or drop_mask is not None))
        spans = settings.spans(sizes, masked=mask is not None)
        kind = "attention-gradient" if steps == _BACKWARD_STEPS else forward_kind(settings.input_layout)
        return attention_work(kind, sizes, spans, query.dtype, moved, depths, steps + extra)

    return work


def _hardware(outputs: Sequence[str], inputs: Sequence[str], forms: Sequence[Any]) -> Callable[..., list[PublicCall]]:
    """The first of `forms` that takes all the operands."""

    def hardware(*operands: Operand | None, settings: FlashSettings, draws: bool) -> list[PublicCall]:
        values: dict[str, Any] = dict(zip((*outputs, "scratch", *inputs), operands, strict=True))
        plain, with_sink, drawing, packed, packed_in_order, packed_with_sink = forms
        in_order = settings.is_packed and settings.softmax_layout == SAME_AS_INPUT
        if in_order and "dy" in values:  # the entry point transposes them again
            values |= {name: values[name].permute([1, 0, 2]) for name in _SAVED[2:]}
        if draws:
            form = drawing
        elif values["sink"] is not None or settings.pse_type != ADDED_BEFORE:
            form = packed_with_sink if settings.is_packed else with_sink
        else:
            form = packed_in_order if in_order else packed if settings.is_packed else plain
        return [form.call(**vars(settings), **values)]

    return hardware


def _check_forward(checks: Checks, *operands: Operand | None, settings: FlashSettings, draws: bool) -> None:
    check_call(checks, operands[4:], settings)


def _check_backward(checks: Checks, *operands: Any, settings: FlashSettings, draws: bool) -> None:
    *inputs, dy, result, peaks, totals = operands[5:]
    check_call(checks, inputs, settings)
    query, key, value = inputs[:3]
    if query.is_empty or key.is_empty:
        return
    has_mask = draws or inputs[_INPUTS.index("drop_mask")] is not None
    checks.require(has_mask or settings.keep_prob == 1, f"keepProb is {settings.keep_prob}, so it needs a dropout mask")
    checks.check_same_dtype(query, key, value, dy, result)
    checks.require(peaks is not None and totals is not None, "it needs softmaxMax and softmaxSum of the forward call")
    statistics, _, wanted = results(query, key, value, settings=settings)
    transposed = settings.is_packed and settings.softmax_layout == SAME_AS_INPUT
    for x in peaks, totals:
        checks.check_dtype(x, {F32})
        checks.check_shape(x.permute([1, 0, 2]) if transposed and x.ndim == 3 else x, statistics.shape)
    for x in dy, result:
        checks.check_shape(x, wanted.shape)


FLASH_ATTENTION_SCORE = Kernel(
    "FlashAttentionScore",
    engine=_engine,
    compute=_forward,
    work=_work(3, (1, 1), _FORWARD_STEPS),
    fidelity=FIDELITY,
    hardware=_hardware(
        ["softmax_max", "softmax_sum", "attention_out"],
        _INPUTS,
        [entry.SCORE, entry.SCORE_V3, entry.SCORE_V4, entry.PACKED, entry.PACKED_V4, entry.PACKED_V5],
    ),
    tiling=_check_forward,
    writes_part_of=[3],
)
FLASH_ATTENTION_SCORE_GRAD = Kernel(
    "FlashAttentionScoreGrad",
    engine=_engine,
    compute=_backward,
    work=_work(4, (3, 2), _BACKWARD_STEPS),
    fidelity=FIDELITY,
    hardware=_hardware(
        ["dq", "dk", "dv", "dsink"],
        _INPUTS + _SAVED,
        [entry.GRAD, entry.GRAD_V3, entry.GRAD_V4, entry.PACKED_GRAD, entry.PACKED_GRAD_V4, entry.PACKED_GRAD_V5],
    ),
    tiling=_check_backward,
    writes_part_of=[4],
)


def drawing(kernel: Kernel) -> Kernel:
    """The kernel when it draws its own dropout mask."""
    return replace(kernel, fidelity=stand_in("dropout keeps the right share of the weights, but not the chip's choice"))
