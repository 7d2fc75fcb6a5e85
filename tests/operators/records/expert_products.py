"""Each row is multiplied by the weight of its own expert, in float64."""

import functools

import numpy as np

from tests.operators.record import MayBeRefused, Record, Tiled
from tests.operators.records.grouped import Rows

OLD = ("Ascend910A", "Ascend310P3")
NEW = "Ascend950PR_9599"
ENDS, OWNERS = np.array([2, 2, 5]), [0, 0, 2, 2, 2]
record = functools.partial(Record, takes=("int8",), absent_on=OLD, scale=1, tolerance=64)


def packed(values):
    nibbles = values.reshape(*values.shape[:-1], -1, 8).astype(np.int64) & 15
    return (nibbles << 4 * np.arange(8)).sum(-1).astype(np.uint32).view(np.int32)


def unpacked(words):
    nibbles = np.asarray(words)[..., None] >> 4 * np.arange(8) & 15
    return ((nibbles + 8) % 16 - 8).reshape(*words.shape[:-1], -1)


def int4_weight(data, depth, columns, cuts=(1,)):
    """The weight, its packed scale of 1/64, and its assist matrix."""
    values = data.tensor((3, depth, columns), -8, 8, "int8")
    scale = np.full((3, *cuts, columns), 1 / 64, np.float32).view(np.int32).astype(np.int64)
    return packed(values).view(Rows), scale, (values.sum(1) / 8).astype(np.float32)


def product(x, weight, scale, token_scale):
    if weight.dtype == np.int32:
        weight, scale = unpacked(weight), np.full((3, 1), 1 / 64)
    return np.einsum("mk,mkn->mn", x.astype(float), np.asarray(weight)[OWNERS]) * scale[OWNERS] * token_scale[:, None]


def gated_calls(version, tiled):
    def calls(data):
        if data.dtype != "int8":
            return []
        x, tokens = data.tensor((5, 32)), data.tensor(5, 0.1, 0.3, "float32")
        outs = data.out((5, 32)), data.out((5,), "float32")
        weight, scale = data.tensor((3, 32, 64)), data.tensor((3, 64), 0.05, 0.2, "float32")
        forms = [(weight.view(Tiled), scale, None), *[int4_weight(data, 32, 64, (2,))] * (not tiled)]
        if version == 1:
            made = [(x, w, assist, None, s, tokens, ENDS, *outs, None) for w, s, assist in forms]
        else:
            made = [
                (x, [w], [s], None if a is None else [a], None, tokens, None, ENDS, s.ndim - 2, 0, 0, 0, None, *outs)
                for w, s, a in forms
            ]
        return [made[0], *map(MayBeRefused, made[1:])]

    return calls


def gated(x, weight, scale, token_scale):
    gate, value = np.split(product(x, weight, scale, token_scale), 2, 1)
    active = gate / (1 + np.exp(-gate)) * value
    steps = np.abs(active).max(1) / 127
    return np.rint(active / steps[:, None]), steps


def summing_calls(tiled):
    def calls(data):
        if data.dtype != "int8":
            return []
        weight = data.tensor((3, 192, 256)).view(Tiled), data.tensor((3, 256), 0, 0.02, "float32"), None
        shares, shared = data.tensor(5, 0, 1, "float32"), data.tensor((2, 256), dtype="bfloat16")
        routing = shares / 2, np.diff(ENDS, prepend=0), shared, shares, np.array([0, 2, 0, 1, 2])
        settings = 0, 0.5, 1, False, False, 1, None
        weight = weight if tiled else int4_weight(data, 192, 256)
        call = data.tensor((5, 192)), *weight, None, None, None, *routing, *settings, data.out((5, 256), "float32")
        return [call]

    return calls


def summing(x, weight, scale, *rest):
    token_scale, _, shared, shares, tokens = rest[4:9]
    out = np.concatenate([np.zeros((1, 256)), shared / 2, np.zeros((2, 256))])
    for token, row in zip(tokens, product(x, weight, scale, token_scale) * shares[:, None], strict=True):
        out[token] += row
    return out


def quantising_calls(form):
    def calls(data):
        x = data.rng.integers(-60, 60, (5, 32)) / 2
        x[:, 0] = 63.5  # so that quantising is exact
        weight = data.tensor((3, 16, 32), dtype="int8").view(form), data.tensor((3, 16), 0, 0.1, "float32")
        return [
            (x.astype(data.dtype), *weight, ENDS, None, scale, None, None, mode, True, data.out((5, 16)))
            for scale, mode in [(None, "pertoken"), (np.array([0.5], np.float32), "pertensor")]
        ]

    return calls


def quantising(x, weight, scale, *_):
    return product(x, weight.mT, scale, np.ones(5))


def adding(x, weight, ends, y, *_):
    return y + np.stack([x[a:b].T @ weight[a:b] for a, b in zip([0, *ends], ends, strict=False)])


ONLY_310P = {"takes": ("float16",), "absent_on": ("Ascend910A", "Ascend910B3", NEW), "tolerance": 1}
RECORDS = [
    *(
        record(
            f"aclnnGroupedMatmulSwigluQuant{suffix}",
            gated_calls(1, suffix),
            lambda x, w, _, __, s, t, *___: gated(x, w, s, t),
        )
        for suffix in ("", "WeightNZ")
    ),
    *(
        record(
            f"aclnnGroupedMatmulSwigluQuant{suffix}V2",
            gated_calls(2, suffix),
            lambda x, w, s, _, __, t, *___: gated(x, *w, *s, t),
        )
        for suffix in ("", "WeightNz")
    ),
    record("aclnnGroupedMatmulFinalizeRoutingV3", summing_calls(False), summing, tolerance=512),
    record("aclnnGroupedMatmulFinalizeRoutingWeightNzV2", summing_calls(True), summing),
    record("aclnnQuantGroupedMatmulDequant", quantising_calls(Rows), quantising, **ONLY_310P),
    record("aclnnQuantGroupedMatmulDequantWeightNZ", quantising_calls(Tiled), quantising, **ONLY_310P),
    record(
        "aclnnGroupedMatmulAdd",
        lambda data: [
            (data.tensor((5, 4)), data.tensor((5, 6)), ENDS, data.tensor((3, 4, 6), dtype="float32"), True, False, 2)
        ],
        adding,
        takes=("float16",),
    ),
]
