"""The arguments of the FusedInferAttentionScore entry points, and the sequences that they describe."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

from ascend_ops.attention.layouts import Sizes
from ascend_ops.attention.paging import cache_depth
from ascend_ops.attention.signatures import Signature
from ascend_ops.attention.spans import Span, stretches
from ascend_ops.attention.sparsity import UNLIMITED, Window, length, window_for
from ascend_sim.authoring import F8_E4M3, I8, I32, Array, Operand, TensorSpec

#: The part after "_" is the result's layout.
LAYOUTS = (
    *("BSH", "BSND", "BNSD", "NSD", "TND", "NTD"),
    *("BNSD_BSND", "BSH_BNSD", "BSND_BNSD", "BSH_NBSD", "BSND_NBSD", "BNSD_NBSD", "NTD_TND", "TND_NTD"),
)
#: The sparseMode whose mask covers the new tokens alone. Each query sees all older keys.
TREE_MASK = 9
_INT4_IN_WORD = 8
#: The dtypes of a quantised query or cache, besides int4.
ONE_BYTE = I8, F8_E4M3
FUSED, PROMPT, INCREMENTAL = "FusedInferAttentionScore", "PromptFlashAttention", "IncreFlashAttention"


@dataclass(frozen=True, kw_only=True)
class InferenceSettings:
    """The kernel's attributes."""

    num_heads: int
    input_layout: str
    scale_value: float = 1.0
    pre_tokens: int = UNLIMITED
    next_tokens: int = UNLIMITED
    num_key_value_heads: int = 0
    sparse_mode: int = 0
    inner_precise: int = 0
    block_size: int = 0
    softmax_lse_flag: bool = False
    actual_seq_lengths: Sequence[int] | None = None
    actual_seq_lengths_kv: Sequence[int] | None = None
    actual_shared_prefix_len: Sequence[int] | None = None
    antiquant_mode: int = 0
    key_antiquant_mode: int = 0
    value_antiquant_mode: int = 0
    query_quant_mode: int = 0
    kernel_type: str = FUSED

    @property
    def layout(self) -> str:
        return self.input_layout.partition("_")[0]

    @property
    def result_layout(self) -> str:
        return self.input_layout.rpartition("_")[2]

    @property
    def is_packed(self) -> bool:
        return "T" in self.layout

    @property
    def key_heads(self) -> int:
        return self.num_key_value_heads or self.num_heads

    def sizes(self, query: TensorSpec | Array, value: TensorSpec | Array, *, paged: bool) -> Sizes:
        """With a paged cache, the columns are those of the longest sequence."""
        if paged or self.layout.endswith("H"):
            value_depth = cache_depth(value, self.key_heads) if value.ndim else 0
        else:
            value_depth = value.shape[-1] if value.ndim else 0
        value_depth *= packing(value)
        sizes = Sizes.of(query, value, value, self.layout, self.num_heads)
        columns = max(self.actual_seq_lengths_kv or [0]) if paged else sizes.columns
        return replace(sizes, key_heads=self.key_heads, columns=columns, value_depth=value_depth or sizes.depth)

    def decodes(self, sizes: Sizes, *, has_rope: bool) -> bool:
        """One query for each sequence takes a kernel of its own, which ignores the sparse mode and the window."""
        return sizes.rows == 1 and not self.is_packed and not has_rope and self.kernel_type != PROMPT

    def prefix_length(self, prefix: TensorSpec | Array | None) -> int:
        """How many shared keys come before each sequence's own."""
        if prefix is None:
            return 0
        return int((self.actual_shared_prefix_len or [prefix.shape[self.layout.index("S")]])[0])

    def spans(self, sizes: Sizes, *, paged: bool, windowed: bool, prefix: int = 0) -> list[Span]:
        """One for each sequence. With a paged cache or a shared prefix, its columns count from its own first key."""
        queries, keys = self.actual_seq_lengths or (), self.actual_seq_lengths_kv or ()
        if self.is_packed:
            columns = [slice(0, count) for count in keys] if paged else stretches(keys)
            places = [(slice(0, 1), *pair) for pair in zip(stretches(queries), columns, strict=False)]
        else:
            counts = (
                _each(queries if sizes.rows > 1 else (), sizes.batch, sizes.rows),
                _each(keys, sizes.batch, sizes.columns),
            )
            pairs = enumerate(zip(*counts, strict=False))
            places = [(slice(item, item + 1), slice(0, rows), slice(0, prefix + own)) for item, (rows, own) in pairs]
        window = self.sparse_mode, self.pre_tokens, self.next_tokens
        return [
            Span(*place, window_for(*window, *map(length, place[1:])) if windowed else Window()) for place in places
        ]


def _each(lengths: Sequence[int], batch: int, whole: int) -> Sequence[int]:
    return lengths[:batch] if len(lengths) > 1 else [lengths[0] if lengths else whole] * batch


def packing(cache: TensorSpec | Array) -> int:
    """How many numbers one element holds."""
    return _INT4_IN_WORD if cache.dtype == I32 else 1


@dataclass(frozen=True, kw_only=True)
class InferenceArguments(InferenceSettings):
    query: Operand
    key: Sequence[Operand]
    value: Sequence[Operand]
    pse_shift: Operand | None = None
    atten_mask: Operand | None = None
    block_table: Operand | None = None
    query_rope: Operand | None = None
    key_rope: Operand | None = None

    deq_scale1: Operand | None = None
    quant_scale1: Operand | None = None
    deq_scale2: Operand | None = None
    quant_scale2: Operand | None = None
    quant_offset2: Operand | None = None
    antiquant_scale: Operand | None = None
    antiquant_offset: Operand | None = None
    key_antiquant_scale: Operand | None = None
    key_antiquant_offset: Operand | None = None
    value_antiquant_scale: Operand | None = None
    value_antiquant_offset: Operand | None = None
    key_rope_antiquant_scale: Operand | None = None
    dequant_scale_query: Operand | None = None
    query_padding_size: Operand | None = None
    kv_padding_size: Operand | None = None
    key_shared_prefix: Operand | None = None
    value_shared_prefix: Operand | None = None
    learnable_sink: Operand | None = None
    pse_type: int = 0

    #: These matter only with the arguments that are not modelled.
    q_start_idx: Sequence[int] | None = None
    kv_start_idx: Sequence[int] | None = None

    @property
    def settings(self) -> InferenceSettings:
        return InferenceSettings(**{field.name: getattr(self, field.name) for field in fields(InferenceSettings)})


class InferenceInputs(NamedTuple):
    """The kernel's inputs, as operands or as arrays. Any other tensor is not modelled."""

    query: Any
    key: Any
    value: Any
    pse_shift: Any
    atten_mask: Any
    block_table: Any
    query_rope: Any
    key_rope: Any
    learnable_sink: Any
    deq_scale1: Any
    quant_scale1: Any
    deq_scale2: Any
    quant_scale2: Any
    quant_offset2: Any
    antiquant_scale: Any
    antiquant_offset: Any
    key_antiquant_scale: Any
    key_antiquant_offset: Any
    value_antiquant_scale: Any
    value_antiquant_offset: Any
    dequant_scale_query: Any
    query_padding_size: Any
    kv_padding_size: Any
    key_shared_prefix: Any
    value_shared_prefix: Any


@dataclass(frozen=True, kw_only=True)
class PromptArguments(InferenceSettings):
    """Its key and value are tensors, and not lists."""

    query: Operand
    key: Operand
    value: Operand
    pse_shift: Operand | None = None
    atten_mask: Operand | None = None
    deq_scale1: Operand | None = None
    quant_scale1: Operand | None = None
    deq_scale2: Operand | None = None
    quant_scale2: Operand | None = None
    quant_offset2: Operand | None = None


def _signature(version: int, later_tensors: str = "", later_modes: str = "") -> Signature[InferenceArguments]:
    parameters = f"""
        query key value pse_shift atten_mask actual_seq_lengths actual_seq_lengths_kv deq_scale1 quant_scale1
        deq_scale2 quant_scale2 quant_offset2 antiquant_scale antiquant_offset block_table query_padding_size
        kv_padding_size key_antiquant_scale key_antiquant_offset value_antiquant_scale value_antiquant_offset
        key_shared_prefix value_shared_prefix actual_shared_prefix_len {later_tensors}
        num_heads scale_value pre_tokens next_tokens input_layout num_key_value_heads sparse_mode inner_precise
        block_size antiquant_mode softmax_lse_flag key_antiquant_mode value_antiquant_mode {later_modes}
        >attention >softmax_lse=softmax_lse?
    """
    return Signature(f"aclnnFusedInferAttentionScoreV{version}", InferenceArguments, parameters)


_ROPE = "query_rope key_rope key_rope_antiquant_scale"
V2, V3 = _signature(2), _signature(3, _ROPE)
V4 = _signature(4, f"{_ROPE} dequant_scale_query learnable_sink", "query_quant_mode")
V5 = _signature(5, f"{_ROPE} dequant_scale_query learnable_sink q_start_idx kv_start_idx", "query_quant_mode pse_type")
PROMPT_V3 = Signature(
    f"aclnn{PROMPT}V3",
    PromptArguments,
    """query key value pse_shift=pse_shift atten_mask=atten_mask actual_seq_lengths=actual_seq_lengths
    actual_seq_lengths_kv=actual_seq_lengths_kv deq_scale1=deq_scale1 quant_scale1=quant_scale1 deq_scale2=deq_scale2
    quant_scale2=quant_scale2 quant_offset2=quant_offset2 num_heads scale_value pre_tokens next_tokens input_layout
    num_key_value_heads sparse_mode inner_precise >attention""",
)
INCREMENTAL_V4 = Signature(
    f"aclnn{INCREMENTAL}V4",
    InferenceArguments,
    """query key value pse_shift=pse_shift atten_mask=atten_mask actual_seq_lengths_kv=actual_seq_lengths
    deq_scale1=dequant_scale1 quant_scale1=quant_scale1 deq_scale2=dequant_scale2 quant_scale2=quant_scale2
    quant_offset2=quant_offset2 antiquant_scale=antiquant_scale antiquant_offset=antiquant_offset
    block_table=blocktable kv_padding_size=kv_padding_size num_heads scale_value input_layout num_key_value_heads
    block_size inner_precise >attention""",
)
