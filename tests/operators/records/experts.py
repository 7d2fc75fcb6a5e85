"""The references go token by token, in plain Python."""

import functools
import math

import numpy as np

from tests.operators.record import MayBeRefused, Record

OLD = ("Ascend910A", "Ascend310P3")
record = functools.partial(Record, tolerance=8, scale=1, absent_on=OLD)
CHOICES = np.array([[2, 0], [1, 2], [3, 2], [0, 3]], np.int32)


def scores(data, *shape):
    """No two are near, so that no rounding changes the choice."""
    steps = np.broadcast_to(np.arange(shape[-1]) / 4 - 1, shape)
    return data.rng.permuted(steps, axis=-1).astype(data.dtype)


def softmax(row):
    return np.array([math.exp(x) / sum(map(math.exp, row)) for x in row])


def best(values, count, among=None):
    return sorted(range(len(values)) if among is None else among, key=lambda at: -values[at])[:count]


def gating_calls(data):
    outs = data.out((3, 3)), data.out((3, 3), "int32"), data.out((3, 12), "float32")
    return [
        (scores(data, 3, 12), None, 3, 1, 1, 0, 0, 0, True, 1.0, 1e-20, *outs),
        (scores(data, 3, 12), data.tensor(12, -1, 1), 3, 2, 4, 1, 0, 1, True, 2.5, 1e-20, *outs),
        (scores(data, 3, 12), None, 3, 1, 3, 0, 0, 1, False, 1.0, 0.5, *outs),
    ]


def gating(x, bias, k, kept, groups, by_two, renorm, sigmoid, wants_shares, factor, eps):
    shares = 1 / (1 + np.exp(-x)) if sigmoid else np.array([softmax(row) for row in x])
    weights, experts, size = [], [], x.shape[1] // groups
    for row in shares:
        merit = row if bias is None else row + bias
        chosen = best([sum(sorted(part)[-1 - by_two :]) for part in merit.reshape(groups, size)], kept)
        experts.append(best(merit, k, [at for at in range(len(row)) if at // size in chosen]))
        weights.append(row[experts[-1]] * factor / (row[experts[-1]].sum() + eps if sigmoid else 1))
    return np.array(weights), np.array(experts), shares if wants_shares else None


def softmax_calls(data, *settings):
    third = (
        (lambda shape: data.out((*shape, 8), "float32")) if settings else lambda shape: data.out((*shape, 2), "int32")
    )
    return [
        (
            scores(data, *shape, 8),
            finished,
            2,
            *settings,
            data.out((*shape, 2)),
            data.out((*shape, 2), "int32"),
            third(shape),
        )
        for shape, finished in [((3,), None), ((2, 2), np.array([[True, False], [False, False]]))]
    ]


def softmax_v2(x, finished, k, renorm, wants_shares):
    weights, experts = np.zeros((*x.shape[:-1], k)), np.zeros((*x.shape[:-1], k), int)
    for at in np.ndindex(x.shape[:-1]):
        chosen = best(x[at], k)
        weights[at] = softmax(x[at][chosen]) if renorm else softmax(x[at])[chosen]
        experts[at] = x.shape[-1] if finished is not None and finished[at] else chosen
    return weights, experts, np.apply_along_axis(softmax, -1, x) if wants_shares and not renorm else None


def softmax_v1(x, finished, k):
    weights, experts, _ = softmax_v2(x, finished, k, 0, False)
    tokens = weights.size // k
    return weights, experts, np.reshape([[j * tokens + i for j in range(k)] for i in range(tokens)], weights.shape)


def sort(x, choices, active, capacity, experts, pads, local=None):
    """The rows, the expert of each, the row of each choice, and each expert's count."""
    rows, owners, places, counts = [], [], np.full(choices.size, -1), []
    for expert in local or range(experts):
        own = [at for at, chosen in enumerate(choices.flat) if chosen == expert]
        counts.append(len(own))
        for at in own[: capacity if pads else None]:
            places[at] = len(rows)
            rows.append(x[at // choices.shape[1]])
        rows += [np.zeros_like(x[0])] * (capacity - len(own)) * pads
        owners += [expert] * (len(rows) - len(owners))
    rows = np.array(rows[: active if active > 0 and not pads else None])
    return rows.reshape(experts, capacity, -1) if pads else rows, owners, places, np.array(counts)


def v2_calls(data, x, *quantised):
    def call(settings, rows):
        indices = [data.out((size,), "int32") for size in (8, 4, 4)]
        if not quantised:
            return (x, CHOICES, *settings, data.out((*rows, 32)), *indices)
        *tensors, mode = quantised
        outs = data.out((*rows, 32), "int8"), *indices, data.out((math.prod(rows),), "float32")
        return (x, CHOICES, *tensors, *settings, mode, *outs)

    padded = MayBeRefused(call((0, 2, 4, 1, 0, True), (4, 2)))
    return [call((0, 0, 4, 0, 1, False), (8,)), call((5, 0, 4, 0, 2, False), (5,)), padded]


def sorted_v2(x, choices, active, capacity, experts, pads, counting, counts_all):
    rows, _, places, counts = sort(x, choices, active, capacity, experts, pads)
    return rows, places, [None, counts.cumsum(), counts][counting], counts if counts_all else None


def whole_tokens(data):
    """Each row reaches 127, and the others are whole too, so that quantising is exact."""
    x = data.rng.integers(-60, 60, (4, 32))
    x[:, 0] = 127
    return x.astype(data.dtype)


def quantised_calls(data):
    x, constants = whole_tokens(data), np.array([[2], [3]], np.float32)
    return v2_calls(data, x, *constants, 0) + v2_calls(data, x, np.full((4, 32), 0.5, np.float32), None, 1)


def quantised(rows, scale, offset, mode):
    if mode == 0:
        return np.clip(rows * scale + offset, -128, 127) * rows.any(-1, keepdims=True), None  # padding stays 0
    return rows, np.abs(rows).max(-1).ravel() / 127 * (1 if scale is None else scale[0, 0])


def sorted_quantised(x, choices, scale, offset, *settings):
    rows, *indices = sorted_v2(x, choices, *settings[:-1])
    rows, scales = quantised(rows, scale, offset, settings[-1])
    return rows, *indices, scales


def v3_calls(data):
    def call(scale, active, pads, counting, mode, bounds, by_row):
        rows = (4, 2) if pads else (active if active > 0 else 8,)
        counts = (4, 2) if counting == 2 else (bounds[1] - bounds[0] if bounds else 4,)
        outs = [data.out((*rows, 32), None if mode < 0 else "int8"), data.out((8,), "int32"), data.out(counts, "int64")]
        settings = active, 2, 4, pads, counting, True, mode, bounds, by_row
        return (whole_tokens(data), CHOICES, scale, None, *settings, *outs, data.out((math.prod(rows),), "float32"))

    return [
        call(data.tensor(4, dtype="float32"), -1, 0, 0, -1, [], 0),
        call(None, 4, 0, 1, -1, [1, 3], 0),
        call(None, 8, 0, 2, -1, [0, 4], 1),
        call(None, -1, 1, 1, -1, [0, 4], 0),
        *([] if data.dtype.itemsize == 1 else [call(None, 0, 0, 1, 1, [0, 4], 0)]),
    ]


def sorted_v3(x, choices, scale, offset, active, capacity, experts, pads, counting, _, mode, bounds, by_row):
    layout = choices, active, capacity, experts, pads, range(*bounds) if bounds else None
    rows, _, places, counts = sort(x, *layout)
    scales = None if scale is None else sort(scale, *layout)[0]
    if mode >= 0:
        rows, scales = quantised(rows, scale, offset, mode)
    counts = [counts.cumsum(), counts, np.array(list(enumerate(counts)))][counting]
    return rows, np.argsort(places) if by_row else places, counts, scales


def sorted_v1(x, numbers, choices, active):
    rows, owners, places, _ = sort(x, choices, active * 2, 0, 4, 0)
    return rows, places.reshape(choices.shape).T.ravel(), np.array(owners)


def finalize_calls(data):
    tensor, places = data.tensor, data.rng.permutation(8).astype(np.int32)
    dropped = np.where(places > 5, -1, places).astype(np.int32)
    full = tensor((4, 5)), tensor((4, 5)), tensor((4, 5)), tensor((4, 2), 0, 1), CHOICES
    return [
        (tensor((8, 5)), places, *full, 0, data.out((4, 5))),
        (tensor((8, 5)), places, *[None] * 5, 2, data.out((8, 5))),
        (tensor((4, 2, 5)), dropped, *full, 3, data.out((4, 5))),
    ]


def finalize(rows, places, first, second, bias, scales, experts, mode):
    scales = np.ones((len(places), 1)) if scales is None else scales
    out = np.zeros((len(scales), 5)) + (0 if first is None else first + second)
    for token, choice in np.ndindex(scales.shape):
        at = places[token * scales.shape[1] + choice if mode > 1 else choice * len(scales) + token]
        row = 0 if at < 0 else rows.reshape(-1, 5)[at]
        out[token] += scales[token, choice] * (row + (0 if bias is None else bias[experts[token, choice]]))
    return out


def re_routing_calls(data):
    outs = data.out((7, 4)), data.out((7,), "float32"), data.out((7,), "int32"), data.out((3,), "int64")
    return [(data.tensor((7, 4)), np.array([[1, 2, 0], [2, 1, 1]]), data.tensor(7, dtype="float32"), 1, 0, *outs)]


def re_routing(tokens, counts, scales, *_):
    order = [0, 3, 4, 1, 2, 5, 6]
    return tokens[order], scales[order], np.array(order), np.array([3, 3, 1])


ROUTING = np.array([[1, 0, 1], [0, 1, 1], [1, 0, 1]], bool)
#: By whether it is padded: the token and the expert of each sorted row, and the index.
CELLS = {False: ([0, 2, 1, 0, 1, 2], [0, 0, 1, 2, 2, 2]), True: ([0, 2, 1, 0, 0, 1], [0, 0, 1, 1, 2, 2])}
INDEX = {False: np.array([0, 3, 2, 4, 1, 5], np.int32), True: np.array(CELLS[True][0], np.int32)}
ORDER = {False: (INDEX[False], INDEX[False]), True: (np.array([0, 3, 4, 2, 5, 1], np.int32), np.sort(INDEX[True]))}


def spreading(padded):
    """The matrix that takes tokens to their rows."""
    return np.eye(3)[CELLS[padded][0]]


def in_cells(values, padded):
    out = np.zeros((3, 3))
    out[CELLS[padded]] = values
    return out


def mapped(name, call, reference):
    def calls(data):
        return [call(data.tensor, data.out, padded) for padded in (False, True)]

    return record(f"aclnnMoeToken{name}", calls, reference, scale=4)


RECORDS = [
    mapped(
        "PermuteWithRoutingMap",
        lambda tensor, out, padded: (
            tensor((3, 4)),
            ROUTING,
            tensor((3, 3)),
            6,
            padded,
            out((6, 4)),
            out((6,)),
            out((6,), "int32"),
        ),
        lambda x, _, probs, __, padded: (spreading(padded) @ x, probs[CELLS[padded]], INDEX[padded]),
    ),
    mapped(
        "PermuteWithRoutingMapGrad",
        lambda tensor, out, padded: (
            tensor((6, 4)),
            tensor(6),
            INDEX[padded],
            ROUTING,
            3,
            3,
            padded,
            out((3, 4)),
            out((3, 3)),
        ),
        lambda grad, shares, *rest: (spreading(rest[-1]).T @ grad, in_cells(shares, rest[-1])),
    ),
    mapped(
        "UnpermuteWithRoutingMap",
        lambda tensor, out, padded: (
            *(tensor((6, 4)), INDEX[padded], ROUTING, tensor((3, 3)), padded, [3, 4]),
            *(out((3, 4)), out((6,), "int32"), out((6,), "int32"), out((6,))),
        ),
        lambda rows, _, __, probs, padded, ___: (
            spreading(padded).T @ (rows * probs[CELLS[padded]][:, None]),
            *(ORDER[True] if padded else (None, None)),
            probs[CELLS[padded]],
        ),
    ),
    mapped(
        "UnpermuteWithRoutingMapGrad",
        lambda tensor, out, padded: (
            *(tensor((3, 4)), *ORDER[padded], ROUTING, tensor((6, 4)), tensor((3, 3)), padded, [3, 4]),
            *(out((6, 4)), out((3, 3))),
        ),
        lambda grad, _, __, ___, rows, probs, padded, ____: (
            spreading(padded) @ grad * probs[CELLS[padded]][:, None],
            in_cells((spreading(padded) @ grad * rows).sum(1), padded),
        ),
    ),
    record("aclnnMoeGatingTopK", gating_calls, gating),
    record("aclnnMoeGatingTopKSoftmax", softmax_calls, softmax_v1, absent_on=OLD[:1]),
    record(
        "aclnnMoeGatingTopKSoftmaxV2",
        lambda data: softmax_calls(data, 0, True) + softmax_calls(data, 1, False),
        softmax_v2,
    ),
    record(
        "aclnnMoeInitRouting",
        lambda data: [
            (data.tensor((4, 5)), np.arange(8, dtype=np.int32).reshape(2, 4).T.copy(), CHOICES, active, *outs)
            for active in (4, 3)
            for outs in [(data.out((2 * active, 5)), data.out((8,), "int32"), data.out((8,), "int32"))]
        ],
        sorted_v1,
    ),
    record("aclnnMoeInitRoutingV2", lambda data: v2_calls(data, data.tensor((4, 32))), sorted_v2, absent_on=OLD[:1]),
    record("aclnnMoeInitRoutingQuantV2", quantised_calls, sorted_quantised),
    record("aclnnMoeInitRoutingV3", v3_calls, sorted_v3),
    record(
        "aclnnMoeComputeExpertTokens",
        lambda data: [(np.array([0, 0, 2, 2, 2, 3]).astype(data.dtype), 5, data.out((5,)))],
        lambda experts, count: np.array([2, 2, 5, 6, 6]),
        takes=("int32",),
    ),
    record("aclnnMoeFinalizeRoutingV2", finalize_calls, finalize),
    record("aclnnMoeReRouting", re_routing_calls, re_routing, takes=("float16", "int8")),
]
