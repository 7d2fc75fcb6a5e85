import numpy as np

from ascend_sim.planning.registry import find_operator
from tests.operators import attention_reference as reference
from tests.operators.record import Output, Record, exact

OLDER = ("Ascend910A", "Ascend310P3")
BATCH, HEADS, KEY_HEADS, ROWS, COLUMNS, SCALE = 2, 4, 2, 3, 5, 0.25
HIDDEN = np.triu(np.ones((ROWS, COLUMNS), bool), 2)
ALIASES = {"key_in": "key", "sink_in": "sink", "softmax_in_layout": "softmax_out_layout"}
DEFAULTS = {"keep_prob": 1.0, "pre_tokens": 99, "next_tokens": 99, "scale_value": SCALE, "softmax_out_layout": ""}


def short_name(parameter):
    name = parameter.python_name.removesuffix("_optional")
    return ALIASES.get(name, name)


def call_of(name, **values):
    """The arguments in C order. Those that are not given are null or 0."""
    values = DEFAULTS | values
    return tuple(values.get(short_name(p), None if "*" in p.c_type else 0) for p in find_operator(name).parameters)


def by_name(name, function):
    """A reference that takes the inputs by name."""

    def called(*arguments):
        parameters = find_operator(name).parameters
        null_outputs = len(arguments) - sum(not p.is_output for p in parameters)
        nulls = [p for p in parameters if p.is_output and any(x in p.python_name for x in ("rope", "dpse"))]
        assert len(nulls) == null_outputs
        return function(
            **dict(zip((short_name(p) for p in parameters if not p.is_output or p in nulls), arguments, strict=False))
        )

    return called


def heads_first(x, layout, heads):
    if layout == "SBH":
        x = x.transpose(1, 0, 2)
    return (
        x
        if layout == "BNSD"
        else x.reshape(BATCH, -1, heads, x.size // np.prod(x.shape[: 1 + (layout != "TND")]) // heads).transpose(
            0, 2, 1, 3
        )
    )


def inputs_of(data, layout, depth):
    shapes = (HEADS, ROWS), (KEY_HEADS, COLUMNS), (KEY_HEADS, COLUMNS), (HEADS, ROWS)
    return [reference.arranged(data.tensor((BATCH, *shape, depth), -1, 1), layout) for shape in shapes]


def flash(forward, backward, layout, depth, *, has_sink=False, in_order=False):
    def unpacked(query, key, value):
        return heads_first(query, layout, HEADS), *(heads_first(x, layout, KEY_HEADS) for x in (key, value))

    def shared(data):
        if data.dtype.name not in ("float32", "float16", "bfloat16", "int32"):
            return None
        query, key, value, dy = inputs_of(data, layout, depth)
        values = {"query": query, "key": key, "value": value, "dy": dy, "atten_mask": HIDDEN, "pse_type": 1}
        values |= {"head_num": HEADS, "input_layout": layout, "softmax_out_layout": "same_as_input" * in_order}
        if layout == "TND":
            values |= {"actual_seq_q_len": [ROWS, 2 * ROWS], "actual_seq_kv_len": [COLUMNS, 2 * COLUMNS]}
        return values | {"sink": data.tensor(HEADS, -1, 1, "float32") if has_sink else None}

    def results(query, key, value, sink=None, **_):
        out, *rows = reference.attention(*unpacked(query, key, value), SCALE, HIDDEN, sink=sink)
        return *(reference.statistics(x, layout, in_order) for x in rows), np.zeros(0), reference.arranged(out, layout)

    def forward_calls(data):
        if not (values := shared(data)):
            return []
        rows = data.out((BATCH * ROWS, HEADS, 8) if layout == "TND" else (BATCH, HEADS, ROWS, 8), "float32")
        outputs = {"softmax_out_out": data.out([0]), "attention_out_out": data.out(values["query"].shape)}
        return [call_of(forward, **values, **outputs, softmax_max_out=rows, softmax_sum_out=rows)]

    def backward_calls(data):
        if not (values := shared(data)):
            return []
        peak, total, _, out = results(*(exact(values[x]) for x in ("query", "key", "value", "sink")))
        saved = {"softmax_max": peak.astype("float32"), "softmax_sum": total.astype("float32")}
        outputs = {f"d{x[0]}_out": data.out(values[x].shape) for x in ("query", "key", "value")}
        outputs["dsink_out"] = Output((HEADS,), np.dtype("float32")) if has_sink else None
        return [call_of(backward, **values, **saved, **outputs, attention_in=out.astype(data.dtype))]

    def gradients(query, key, value, dy, attention_in, sink=None, **_):
        q, k, v = unpacked(query, key, value)
        *found, _ = reference.gradients(q, k, v, heads_first(dy, layout, HEADS), SCALE, HIDDEN, sink=sink)
        found = [reference.arranged(x, layout) for x in found]
        if has_sink:  # from the saved result, which was rounded
            left = 1 - reference.weights_of(q, k, SCALE, HIDDEN, sink=sink)[0].sum(3)
            found.append(-(left * heads_first(dy * attention_in, layout, HEADS).sum(3)).sum((0, 2)))
        return tuple(found)

    return [
        Record(name, calls, by_name(name, oracle), tolerance=4, scale=1, absent_on=OLDER)
        for name, calls, oracle in [(forward, forward_calls, results), (backward, backward_calls, gradients)]
    ]


def inference(name, layout):
    def calls(data):
        query, key, value, _ = inputs_of(data, layout, 16)
        values = {"query": query, "key": [key], "value": [value], "atten_mask": HIDDEN, "input_layout": layout}
        values |= {"num_heads": HEADS, "num_key_value_heads": KEY_HEADS, "softmax_lse_flag": True}
        lse = data.out((BATCH, HEADS, ROWS, 1), "float32")
        return [call_of(name, **values, attention_out=data.out(query.shape), softmax_lse=lse)]

    def results(query, key, value, **_):
        k, v = (heads_first(x[0], layout, KEY_HEADS) for x in (key, value))
        out, peak, total = reference.attention(heads_first(query, layout, HEADS), k, v, SCALE, HIDDEN)
        return reference.arranged(out, layout), peak + np.log(total)

    return Record(name, calls, by_name(name, results), 4, 1, absent_on=OLDER, takes=("float16", "bfloat16"))


def older_inference(name, rows, given):
    def calls(data):
        query, key, value, _ = inputs_of(data, "BNSD", 24)
        values = {"query": query[:, :, :rows].copy(), "key": given(key), "value": given(value), "input_layout": "BNSD"}
        values |= {"num_heads": HEADS, "num_key_value_heads": KEY_HEADS, "inner_precise": 1}
        return [call_of(name, **values, attention_out=data.out(values["query"].shape))]

    def result(query, key, value, **_):
        return reference.attention(query, *(x[0] if rows == 1 else x for x in (key, value)), SCALE)[0]

    return Record(name, calls, by_name(name, result), 4, 1, absent_on=OLDER[:1], takes=("float16",))


def masked_softmax(x, mask, scale, _):
    weights = np.exp(np.where(mask, -np.inf, x * scale))
    return weights / weights.sum(3, keepdims=True)


def masked_softmax_backward(dy, y, mask, scale, _):
    jacobian = y[..., None] * (np.eye(y.shape[3]) - y[..., None, :])
    return np.einsum("...ij,...j->...i", jacobian, dy) * scale * ~mask


def split_heads(qkv, bias, heads):
    q, k, v = (np.stack(np.split(part, heads, 2), 1) for part in np.split(qkv + bias, 3, 2))
    return q / np.sqrt(q.shape[3]), k, v


SCORES, MASK, FLASH = (2, 2, ROWS, COLUMNS), HIDDEN[None, None], "aclnnFlashAttention"
RECORDS = [
    *flash(f"{FLASH}Score", f"{FLASH}ScoreGrad", "SBH", 8),
    *flash(f"{FLASH}ScoreV2", f"{FLASH}ScoreGradV2", "BNSD", 8),
    *flash(f"{FLASH}ScoreV3", f"{FLASH}ScoreGradV3", "BSND", 16, has_sink=True),
    *flash(f"{FLASH}ScoreV4", f"{FLASH}ScoreGradV4", "BSH", 8, has_sink=True),
    *flash(f"{FLASH}VarLenScore", f"{FLASH}UnpaddingScoreGrad", "TND", 8),
    *flash(f"{FLASH}VarLenScoreV2", f"{FLASH}UnpaddingScoreGradV2", "TND", 8),
    *flash(f"{FLASH}VarLenScoreV4", f"{FLASH}UnpaddingScoreGradV4", "TND", 8, in_order=True),
    *flash(f"{FLASH}VarLenScoreV5", f"{FLASH}UnpaddingScoreGradV5", "TND", 8, has_sink=True),
    inference("aclnnFusedInferAttentionScoreV2", "BSH"),
    inference("aclnnFusedInferAttentionScoreV3", "BNSD"),
    inference("aclnnFusedInferAttentionScoreV4", "BNSD"),
    inference("aclnnFusedInferAttentionScoreV5", "BSND"),
    older_inference("aclnnPromptFlashAttentionV3", ROWS, lambda x: x),
    older_inference("aclnnIncreFlashAttentionV4", 1, lambda x: [x]),
    Record(
        "aclnnScaledMaskedSoftmax",
        lambda data: [(data.tensor(SCORES), MASK, 0.5, False, data.out(SCORES))],
        masked_softmax,
        tolerance=8,
        absent_on=OLDER,
    ),
    Record(
        "aclnnScaledMaskedSoftmaxBackward",
        lambda data: [(data.tensor(SCORES), data.tensor(SCORES, 0, 1), MASK, 0.5, False, data.out(SCORES))],
        masked_softmax_backward,
        tolerance=8,
        scale=1,
        absent_on=OLDER[:1],
    ),
    Record(
        "aclnnTransformBiasRescaleQkv",
        lambda data: [(data.tensor((2, 3, 30)), data.tensor(30), 2, *[data.out((2, 2, 3, 5))] * 3)],
        split_heads,
        tolerance=2,
        absent_on=OLDER,
    ),
]
