"""KV caches, RoPE by position, the gated delta rule and the choice of a token."""

import numpy as np

from tests.operators.record import MayBeRefused, Record

BEFORE_A2 = "Ascend310P3", "Ascend910A"
HALVES = {"absent_on": BEFORE_A2, "takes": ("float16", "bfloat16")}


def ints(*values, dtype=np.int32):
    return np.array(values, dtype)


def put(cache, slots, tokens, layout="Norm"):
    cache = cache.copy()
    for slot, token in zip(slots, tokens, strict=True):
        if slot >= 0 and layout == "Norm":
            cache[divmod(slot, cache.shape[1])] = token
        elif slot >= 0:
            block, place = divmod(slot, cache.shape[2])
            cache[block, :, place] = token.reshape(-1, cache.shape[3])
    return cache


def scatter_calls(data):
    key, value, slots, width = (
        data.tensor((3, 2, 32)),
        data.tensor((3, 2, 64)),
        ints(17, -1, 2),
        32 // data.dtype.itemsize,
    )
    blocks = {
        ("Norm", "None"): [(16, 2, 32), (16, 2, 64)],
        ("PA_NZ", "None"): [(64 // width, 16, width), (128 // width, 16, width)],
        ("Norm", "NHSD"): [(2, 16, 32), (2, 16, 64)],
    }
    return [
        (key, data.tensor((2, *keys)), slots, value, data.tensor((2, *values)), None, None, None, *modes, None, None)
        for modes, (keys, values) in blocks.items()
    ]


def scattered(key, key_cache, slots, value, value_cache, *rest):
    layout = "Norm" if rest[3:5] == ("Norm", "None") else "tiled"
    return put(key_cache, slots, key, layout), put(value_cache, slots, value, layout)


def gather_calls(data):
    caches, outs = [data.tensor((4, 2, 1, 32)) for _ in "kv"], [data.tensor((5, 1, 32)) for _ in "kv"]
    table = ints([3, 0, 1], [2, 1, -1])
    return [
        (*caches, table, ints(3, 1), *outs, ints(3, 0), "Norm", False),
        (*caches, table, ints(0, 2, 5), *outs, None, "Norm", True),
    ]


def gathered(key_cache, value_cache, table, lengths, key, value, offsets, _, is_cumulative):
    lengths, offsets = np.diff(lengths) if is_cumulative else lengths, [0, 0] if offsets is None else offsets
    places = [
        (row[start // 2 + i // 2], i % 2)
        for row, start, n in zip(table, offsets, lengths, strict=True)
        for i in range(n)
    ]
    return tuple(
        np.array([*(cache[at] for at in places), *out[len(places) :]])
        for cache, out in ((key_cache, key), (value_cache, value))
    )


def updated(x, indices, updates):
    x = x.copy()
    for index, update in zip(indices, updates, strict=True):
        if index[0] >= 0:
            x[tuple(index)] = update
    return x


def rope_calls(data, *more):
    tensors, outs = (
        [data.tensor(shape, -1, 1) for shape in ((2, 128), (2, 64), (9, 32))],
        [data.out((2, 128)), data.out((2, 64))],
    )
    one, three = ints(8, 1, dtype=np.int64), ints([0, 1], [2, 3], [4, 8], dtype=np.int64)
    return [(one, *tensors, None, 64, False, *more, *outs), (three, *tensors, [8, 4, 4], 64, True, *more, *outs)]


def rope(positions, query, key, table, sections, head_size, is_neox, cache_mode=0):
    rows = [0] * 8 + [1] * 4 + [2] * 4 if cache_mode == 0 else [0, 1, 2] * 4 + [0] * 4
    results = query.copy(), key.copy()
    for x in results:
        for token, head, angle in np.ndindex(len(x), x.shape[1] // head_size, 16):
            row = table[positions[rows[angle], token] if sections else positions[token]]
            pair = head * head_size + np.array([angle, angle + 16] if is_neox else [2 * angle, 2 * angle + 1])
            turned = complex(*x[token, pair]) * complex(row[angle], row[angle + 16])
            x[token, pair] = turned.real, turned.imag
    return results


def interleaved(x, cos, sin):
    even, odd = x[..., ::2], x[..., 1::2]
    return np.concatenate([even, odd], -1) * cos + np.concatenate([-odd, even], -1) * sin


def latent_call(data, mode, index, value=(), heads=1, depths=(64, 512)):
    gamma = depths[0] if heads > 1 else depths[1]
    shapes = (1, heads, 2, gamma if heads > 1 else 576), (gamma,), (1, heads, 2, 64), (1, heads, 2, 64)
    caches, outs = [data.tensor((2, 16, heads, n)) for n in depths], [data.out((1, heads, 2, n)) for n in depths]
    inputs = *(data.tensor(shape, -1, 1) for shape in shapes), ints(*index, dtype=np.int64), *caches, *[None] * 4
    return *inputs, *value, 1e-5, mode, True, *outs


def latent(kv, gamma, cos, sin, index, key_cache, value_cache, *rest):
    mode, value, x = rest[-2], rest[-4], kv[..., : len(gamma)]
    x = x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-5) * gamma
    if value is None:
        key, value = interleaved(kv[..., 512:], cos, sin), x
    else:
        key = np.concatenate([interleaved(x[..., :64], cos, sin), x[..., 64:]], -1)
    slots, caches = [index[0], index[0] + 1] if "BLK" in mode else index, []
    for cache, tokens in (key_cache, key), (value_cache, value):
        stored = cache.reshape(2, -1, 16, 16) if "NZ" in mode else cache
        caches.append(
            put(stored, slots, tokens[0].swapaxes(0, 1), "tiled" if "NZ" in mode else "Norm").reshape(cache.shape)
        )
    return *caches, key, value


def delta_inputs(data):
    projections = (data.tensor(shape, -1, 1) for shape in ((3, 1, 16), (3, 1, 16), (3, 2, 16)))
    return *projections, data.tensor((3, 2), 0, 1)


def delta_step(state, query, key, value, beta, decay):
    """For all heads, as S (I - beta k k) + beta v k."""
    forgetting = np.eye(16) - beta[:, None, None] * np.outer(key, key)
    state = (state * decay) @ forgetting + beta[:, None, None] * value[..., None] * key[0]
    return state, state @ query[0] * 0.25


def recurrent(query, key, value, beta, states, lengths, places, gate, key_gate, accepted, _):
    states, out = states.copy(), np.empty_like(value)
    for tokens, count in zip(([0, 1], [2]), accepted, strict=True):
        state = states[places[tokens[count - 1]]]
        for at in tokens:
            decay = np.exp(gate[at, :, None, None] + key_gate[at, :, None])
            state, out[at] = delta_step(state, query[at], key[at], value[at], beta[at], decay)
            states[places[at]] = state
    return states, out


def chunked(query, key, value, beta, states, lengths, gate, _):
    states, out = states.copy(), np.empty_like(value)
    for at, own in enumerate([0, 0, 1]):
        decay = np.exp(gate[at, :, None, None])
        states[own], out[at] = delta_step(states[own], query[at], key[at], value[at], beta[at], decay)
    return out, states


def log_of(data, *rows):
    return np.log(np.array(rows)).astype(data.floating).astype(data.dtype)


#: With k = 3, the third row has the probabilities 4/9, 3/9 and 2/9.
ODDS = [0.1, 0.4, 0.2, 0.3]


def limits(data):
    return ints(3, 0, 3), np.array([1, 0.5, 0.75]).astype(data.dtype)


def filtered(logits):
    return np.where([[0, 1, 1, 1], [0, 1, 0, 1], [0, 1, 0, 1]], logits, -np.inf)


def choice_calls(data):
    noise = np.array([[1, 1, 0.1, 0.001]] * 3, np.float32)
    outs = data.out((3,), "int64"), data.out((3, 4), "float32"), *(np.zeros((3, 4), x) for x in (np.int64, np.float32))
    return [(log_of(data, *[ODDS] * 3), *limits(data), noise, None, 1e-8, True, 32, 1024, True, False, *outs)]


RECORDS = [
    Record("aclnnScatterPaKvCache", scatter_calls, scattered, 0, **HALVES),
    Record(
        "aclnnScatterPaCache",
        lambda data: [(data.tensor((2, 2, 8)), data.tensor((2, 4, 2, 8)), ints(6, -1), None, None, None, "Norm")],
        lambda key, cache, slots, *_: put(cache, slots, key),
        0,
        absent_on=(*BEFORE_A2, "Ascend910B3"),
    ),
    Record("aclnnGatherPaKvCache", gather_calls, gathered, 0, **HALVES),
    Record(
        "aclnnScatterNdUpdate",
        lambda data: [
            (data.tensor((4, 3)), ints([2], [-1], [0]), data.tensor((3, 3))),
            (data.tensor((4, 3)), ints([2, 1], [0, 2], dtype=np.int64), data.tensor((2,))),
        ],
        updated,
        0,
    ),
    Record("aclnnRopeWithSinCosCache", rope_calls, rope, scale=1, absent_on=(*BEFORE_A2, "Ascend950PR_9599")),
    Record(
        "aclnnRopeWithSinCosCacheV2",
        lambda data: rope_calls(data, 1),
        rope,
        scale=1,
        absent_on=(*BEFORE_A2, "Ascend950PR_9599"),
    ),
    Record(
        "aclnnInterleaveRope",
        lambda data: [(*(data.tensor((2, heads, 2, 64), -1, 1) for heads in (3, 1, 1)), data.out((2, 3, 2, 64)))],
        interleaved,
        scale=1,
        **HALVES,
    ),
    Record(
        "aclnnKvRmsNormRopeCache",
        lambda data: [
            latent_call(data, *mode) for mode in (("PA", [20, -1]), ("PA_NZ", [3, 31]), ("PA_BLK_BNSD", [16]))
        ],
        latent,
        scale=1,
        **HALVES,
    ),
    Record(
        "aclnnKvRmsNormRopeCacheV2",
        lambda data: [
            latent_call(data, "PA", [20, 0], [None]),
            MayBeRefused(latent_call(data, "PA_BLK_NZ", [16], [data.tensor((1, 2, 2, 128))], 2, (192, 128))),
        ],
        latent,
        scale=1,
        **HALVES,
    ),
    Record(
        "aclnnRecurrentGatedDeltaRule",
        lambda data: [
            (
                *(*delta_inputs(data), data.tensor((4, 2, 16, 16), -1, 1), ints(2, 1), ints(3, 0, 2)),
                *(data.tensor(shape, -1, 0, "float32") for shape in ((3, 2), (3, 2, 16))),
                *(ints(2, 1), 0.25, data.out((3, 2, 16))),
            )
        ],
        recurrent,
        scale=1,
        absent_on=BEFORE_A2,
        takes=("bfloat16",),
    ),
    Record(
        "aclnnChunkGatedDeltaRule",
        lambda data: [
            (
                *(*delta_inputs(data), data.tensor((2, 2, 16, 16), -1, 1), ints(2, 1)),
                *(data.tensor((3, 2), -1, 0, "float32"), 0.25, data.out((3, 2, 16)), data.out((2, 2, 16, 16))),
            )
        ],
        chunked,
        scale=1,
        absent_on=BEFORE_A2,
        takes=("bfloat16",),
    ),
    Record(
        "aclnnApplyTopKTopP",
        lambda data: [(log_of(data, *[ODDS] * 3), *limits(data)[::-1], data.out((3, 4)))],
        lambda logits, *_: filtered(logits),
        0,
        absent_on=BEFORE_A2,
    ),
    Record(
        "aclnnTopKTopPSampleV2",
        choice_calls,
        lambda logits, *rest: (np.array([2, 1, 1]), filtered(logits), *rest[-2:]),
        0,
        absent_on=BEFORE_A2,
    ),
]
