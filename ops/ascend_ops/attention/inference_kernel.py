"""The kernels FusedInferAttentionScore, PromptFlashAttention and IncreFlashAttention."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from ascend_ops.attention import inference_arguments as forms
from ascend_ops.attention.blockwise import HIDDEN, Scoring, attend
from ascend_ops.attention.inference_arguments import (
    FUSED,
    ONE_BYTE,
    PROMPT,
    TREE_MASK,
    InferenceInputs,
    InferenceSettings,
)
from ascend_ops.attention.inference_quantization import cache_scales, factor_of, quantized_result
from ascend_ops.attention.inference_tiling import mask_shape
from ascend_ops.attention.layouts import Sizes, by_heads
from ascend_ops.attention.paging import from_pages, pages_of
from ascend_ops.attention.spans import FIDELITY, Span, attention_work, forward_kind
from ascend_ops.attention.sparsity import COMPRESSED, TILE, Window, length
from ascend_sim.authoring import (
    F16,
    F32,
    I8,
    Array,
    Chip,
    Engine,
    Kernel,
    Operand,
    PublicCall,
    Soc,
    TensorSpec,
    Work,
    stand_in,
    widen,
)

#: This bit of innerPrecise makes a row that sees no key give zeros.
_ZEROES_BLIND_ROWS = 2
#: Vector operations for each score, with the moves between the two kinds of core. Fitted to measured calls.
_STEPS = 8
_OUTPUTS = 2
#: The kernel reads these where they lie.
CACHES = "key", "value", "key_rope"
_INTEGER_FIDELITY = stand_in(
    "with an 8-bit query the chip rounds the weights to 8 bits, tile by tile; here they stay float32"
)


def _describe(x: InferenceInputs, settings: InferenceSettings) -> tuple[Sizes, list[Span], bool]:
    """The last says whether the call decodes."""
    paged = x.block_table is not None
    sizes = settings.sizes(x.query, x.value, paged=paged)
    decodes = settings.decodes(sizes, has_rope=x.query_rope is not None)
    ignores_window = decodes or (not settings.sparse_mode and any(is_padded(x, settings, sizes)))
    windowed, prefix = x.atten_mask is not None and not ignores_window, settings.prefix_length(x.key_shared_prefix)
    return sizes, settings.spans(sizes, paged=paged, windowed=windowed, prefix=prefix), decodes


def is_padded(x: InferenceInputs, settings: InferenceSettings, sizes: Sizes) -> tuple[bool, bool]:
    """Whether the queries, and whether the keys, are padded on the left. A padding counts only with lengths."""
    return (
        x.query_padding_size is not None and bool(settings.actual_seq_lengths) and sizes.rows > 1,
        x.kv_padding_size is not None and bool(settings.actual_seq_lengths_kv),
    )


def _starts(x: InferenceInputs, settings: InferenceSettings, sizes: Sizes, span: Span) -> list[int]:
    """Where a sequence's queries and keys begin. With a padding, they end that far before the end of their axis."""
    paddings, wholes = (x.query_padding_size, x.kv_padding_size), (sizes.rows, sizes.columns)
    return [
        whole - max(int(padding.flat[0]), 0) - count if padded else 0
        for padded, padding, whole, count in zip(
            is_padded(x, settings, sizes), paddings, wholes, span.extents, strict=True
        )
    ]


def _moved(part: slice, by: int) -> slice:
    return slice(part.start + by, part.stop + by)


def _skipped(span: Span) -> int:
    """The keys in whole tiles before a sliding window, which are never read."""
    return max(min(-span.window.before, length(span.columns) - 1), 0) // TILE * TILE


def _keys_and_values(
    chip: Chip, x: InferenceInputs, settings: InferenceSettings, item: int, span: Span, tokens: slice
) -> tuple[Array, Array]:
    """These tokens of one sequence, as BNSD, with the key's rotary part joined to it."""
    heads, stored, pages = settings.key_heads, [part for part in (x.key, x.value, x.key_rope) if part is not None], None
    if x.key_shared_prefix is not None:
        count, prefixes = settings.prefix_length(x.key_shared_prefix), (x.key_shared_prefix, x.value_shared_prefix)
        shared = (by_heads(part, settings.layout, heads)[:, :, :count] for part in prefixes)
        own = (by_heads(part, settings.layout, heads)[span.batch] for part in stored)
        key, value, *rope = (np.concatenate(pair, axis=2)[:, :, tokens] for pair in zip(shared, own, strict=True))
    elif x.block_table is None:
        key, value, *rope = (by_heads(part, settings.layout, heads)[span.keys][:, :, tokens] for part in stored)
    else:
        pages = pages_of(chip, x.block_table, item, tokens, settings.block_size, len(x.key))
        for part in stored:
            chip.reach(part, pages)
        key, value, *rope = (from_pages(part, pages, tokens, heads) for part in stored)
    if rope:
        key = np.concatenate([_as_float(key), widen(rope[0])], axis=3)
    if scales := cache_scales(x, settings):
        return scales[0].restore(key, item, tokens, pages), scales[1].restore(value, item, tokens, pages)
    return _as_float(key), _as_float(value)


def _as_float(x: Array) -> Array:
    return x.astype(F32) if x.dtype in ONE_BYTE else widen(x)


def _queries(x: InferenceInputs, layout: str, heads: int) -> Array:
    """The scale of an 8-bit query also multiplies its rotary part, as that of the key does."""
    parts = [_as_float(by_heads(part, layout, heads)) for part in (x.query, x.query_rope) if part is not None]
    query = np.concatenate(parts, axis=3) if len(parts) > 1 else parts[0]
    if x.dequant_scale_query is None:
        return query
    shape = (*x.query.shape[:-1], heads if layout.endswith("H") else 1)
    return np.asarray(query * by_heads(x.dequant_scale_query.reshape(shape), layout, heads))


def _of_item(x: Array, span: Span, tokens: slice) -> Array:
    return (x if len(x) == 1 else x[span.batch])[..., span.rows, tokens]


def _tree_mask(mask: Array, spans: list[Span], item: int) -> Array:
    rows, columns = spans[item].extents
    first = sum(length(span.rows) ** 2 for span in spans[:item])
    square = mask[first : first + rows * rows].reshape(rows, rows) if mask.ndim == 1 else mask[item, :rows, :rows]
    return np.pad(square, [(0, 0), (columns - rows, 0)])[None, None]


def _compute(chip: Chip, out: Array, lse: Array, *inputs: Any, settings: InferenceSettings, regbase: bool) -> None:
    x = InferenceInputs(*inputs)
    out[...], lse[...] = 0, np.inf
    if not x.key.size:
        return
    sizes, spans, decodes = _describe(x, settings)
    out, query = by_heads(out, settings.result_layout, sizes.heads), _queries(x, settings.layout, sizes.heads)
    zeroes_blind_rows = bool(settings.inner_precise & _ZEROES_BLIND_ROWS) and not decodes
    for item, unmoved in enumerate(spans):
        first_row, first_key = _starts(x, settings, sizes, unmoved)
        if unmoved.is_empty or (first_key < 0 and decodes):
            continue
        if min(first_row, first_key) < 0:
            starts = np.array([first_row, first_key])
            chip.check_indices("the start of the padded queries and keys", starts, 0, max(sizes.rows, sizes.columns))
        skipped = _skipped(unmoved)
        tokens = _moved(slice(skipped, length(unmoved.columns)), first_key)
        span = replace(unmoved, rows=_moved(unmoved.rows, first_row))
        held = replace(span, columns=slice(span.columns.start, span.columns.stop + first_key))
        if x.atten_mask is None:
            mask = None
        elif settings.sparse_mode in COMPRESSED and not decodes:
            mask = x.atten_mask.reshape(x.atten_mask.shape[-2:])
        elif settings.sparse_mode == TREE_MASK and not decodes:
            mask = _tree_mask(x.atten_mask, spans, item)
        else:
            mask = _of_item(x.atten_mask.reshape(mask_shape(x.atten_mask.shape, decodes=decodes)), span, tokens)
        scoring = Scoring(
            settings.scale_value * factor_of(x.deq_scale1),
            Window(span.window.before + skipped, span.window.after - skipped),
            mask=mask,
            bias=None if x.pse_shift is None else _of_item(x.pse_shift, span, tokens),
            sink=None if x.learnable_sink is None else widen(x.learnable_sink),
            zeroes_blind_rows=zeroes_blind_rows or span.window.leaves_blind_rows(*span.extents),
        )
        key, value = _keys_and_values(chip, x, settings, item, held, tokens)
        result, peaks, totals = attend(query[span.queries], key, value, scoring)
        if x.deq_scale2 is not None:
            result *= np.float32(factor_of(x.quant_scale1) * factor_of(x.deq_scale2))
        if x.quant_scale2 is not None:
            result = quantized_result(result, x.quant_scale2, x.quant_offset2)
        chip.store(out[span.queries], result)
        if lse.size:
            found = np.where(totals == -HIDDEN, np.inf, peaks + np.log(totals))
            by_heads(lse, "TND" if settings.is_packed else "BNSD", sizes.heads)[span.queries] = found


def results(x: InferenceInputs, settings: InferenceSettings) -> list[TensorSpec]:
    sizes = settings.sizes(x.query, x.value, paged=x.block_table is not None)
    lse = sizes.row_shape(settings.layout, 1) if settings.softmax_lse_flag else (0,)
    unquantized = (
        x.query.dtype if x.query.dtype not in ONE_BYTE else F16 if x.query_rope is None else x.query_rope.dtype
    )
    dtype = unquantized if x.quant_scale2 is None else I8
    return [TensorSpec(sizes.result_shape(settings.result_layout), dtype), TensorSpec(lse, F32)]


def _work(out: Operand, lse: Operand, *inputs: Any, settings: InferenceSettings, regbase: bool) -> Work:
    """Of the keys and values, only the tokens in use are read. Latent values are the keys, and are read once."""
    x = InferenceInputs(*inputs)
    sizes, spans, _ = _describe(x, settings)
    rope = 0 if x.query_rope is None else sizes.depth * x.query_rope.size // x.query.size
    is_latent = rope and sizes.key_heads == 1
    token = (sizes.depth + sizes.value_depth * (not is_latent)) * x.key.dtype.itemsize // forms.packing(x.key)
    token += rope and rope * x.query_rope.dtype.itemsize
    cached = sum(length(span.columns) - _skipped(span) for span in spans if not span.is_empty) * sizes.key_heads * token
    read = cached + sum(part.nbytes for part in (x.query, x.query_rope, x.pse_shift) if part is not None)
    if x.atten_mask is not None:
        read += min(x.atten_mask.nbytes, sum(span.window.scores(*span.extents) for span in spans))
    depths = [sizes.depth + rope, sizes.value_depth]
    moved = read, out.nbytes + lse.nbytes
    return attention_work(forward_kind(settings.layout), sizes, spans, x.query.dtype, moved, depths, _STEPS)


def _hardware(out: Operand, lse: Operand, *inputs: Any, settings: InferenceSettings, regbase: bool) -> list[PublicCall]:
    x = InferenceInputs(*inputs)
    values = vars(settings) | x._asdict() | {"attention": out, "softmax_lse": lse if lse.size else None}
    if settings.kernel_type == PROMPT:
        return [forms.PROMPT_V3.call(**values)]
    fused = forms.V5 if regbase else forms.V4 if x.learnable_sink or x.dequant_scale_query else forms.V3
    form = fused if settings.kernel_type == FUSED else forms.INCREMENTAL_V4
    return [form.call(**values | {"key": [x.key], "value": [x.value]})]


def _engine(soc: Soc, *_: Any, settings: InferenceSettings, regbase: bool) -> Engine | None:
    if soc.arch.has("a2_kernels"):
        return Engine.MIX_AIC
    return Engine.AI_CORE if settings.kernel_type != FUSED and soc.arch.has("early_attention") else None


@functools.cache
def _kernel(kernel_type: str, partly_read: tuple[str, ...], is_paged: bool, is_integer: bool) -> Kernel:
    kernel = Kernel(
        kernel_type,
        infer=lambda *inputs, settings, **_: results(InferenceInputs(*inputs), settings),
        engine=_engine,
        compute=_compute,
        work=_work,
        fidelity=FIDELITY,
        hardware=_hardware,
        copies=[InferenceInputs._fields.index(name) for name in partly_read],
        paged=[_OUTPUTS + InferenceInputs._fields.index(name) for name in CACHES if is_paged],
    )
    return replace(kernel, fidelity=_INTEGER_FIDELITY) if is_integer else kernel


def kernel_for(x: InferenceInputs, settings: InferenceSettings) -> Kernel:
    """An input of which the lengths leave a part unread need not be written in whole."""
    sizes, spans, _ = _describe(x, settings)
    rows, columns = (sum(span.extents[axis] for span in spans if not span.is_empty) for axis in range(2))
    partly_read: tuple[str, ...] = ()
    if rows < sizes.batch * sizes.rows:
        partly_read += "query", "query_rope", "dequant_scale_query"
    if x.key_shared_prefix is not None:
        columns -= sizes.batch * settings.prefix_length(x.key_shared_prefix)
        partly_read += ("key_shared_prefix", "value_shared_prefix") * bool(settings.actual_shared_prefix_len)
    if x.block_table is not None or columns < sizes.batch * sizes.columns:
        scales = (name for name in InferenceInputs._fields if "antiquant" in name)
        partly_read += *CACHES, "block_table", *scales
    return _kernel(settings.kernel_type, partly_read, x.block_table is not None, x.query.dtype in ONE_BYTE)
