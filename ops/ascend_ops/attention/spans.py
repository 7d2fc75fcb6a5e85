"""The sequences of one call, and the work that their scores take."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from ascend_ops.attention.layouts import Sizes
from ascend_ops.attention.sparsity import Window, length
from ascend_sim.authoring import DType, Work, within_ulp

FIDELITY = within_ulp(
    4,
    "a chosen tolerance: scores are float32, but the chip rounds the weights to the inputs' dtype before it "
    "multiplies. Where the mask shows keys outside preTokens and nextTokens, its result depends on its tile sizes",
    of_magnitudes=True,
)


@dataclass(frozen=True)
class Span:
    """Sequences of one length and one window: items of the batch, or a stretch of packed tokens."""

    batch: slice
    rows: slice
    columns: slice
    window: Window

    @property
    def queries(self) -> tuple[slice, ...]:
        return self.batch, slice(None), self.rows

    @property
    def keys(self) -> tuple[slice, ...]:
        return self.batch, slice(None), self.columns

    @property
    def extents(self) -> tuple[int, int]:
        return length(self.rows), length(self.columns)

    @property
    def is_empty(self) -> bool:
        return 0 in self.extents


def stretches(ends: Sequence[int]) -> list[slice]:
    """The packed sequences that end at these tokens. One that ends before its start is empty."""
    lengths = [max(end - start, 0) for start, end in itertools.pairwise([0, *ends])]
    return [slice(*bounds) for bounds in itertools.pairwise(itertools.accumulate(lengths, initial=0))]


def count_scores(sizes: Sizes, spans: Sequence[Span]) -> int:
    """Hidden ones too."""
    return sizes.heads * sum(length(span.batch) * length(span.rows) * length(span.columns) for span in spans)


def attention_work(
    kind: str,
    sizes: Sizes,
    spans: Sequence[Span],
    dtype: DType,
    moved: tuple[int, int],
    depths: Sequence[int],
    steps: float,
) -> Work:
    """Each score takes part in a product over each of `depths`, and in `steps` vector operations.

    `moved` is the bytes read and written. Only the tiles that are computed count.
    """
    spans = [span for span in spans if not span.is_empty]
    scores = sizes.heads * sum(length(span.batch) * span.window.scores(*span.extents) for span in spans)
    if not scores * sizes.key_heads * sizes.depth:
        return Work("fill", 0, moved[1], dtype)
    rows, columns = map(max, zip(*(span.extents for span in spans), strict=True))
    sequences = sum(length(span.batch) for span in spans)
    return Work(
        kind,
        *moved,
        dtype,
        vector_operations=scores * steps,
        cube_operations=2 * scores * sum(depths),
        product=(sequences * sizes.heads, rows, columns, sum(depths)),
        groups=sequences * sizes.key_heads,
        elements=scores,
        rows=sizes.heads * sum(length(span.batch) * length(span.rows) for span in spans),
    )


def forward_kind(layout: str) -> str:
    return "packed-attention" if "T" in layout else "attention"
