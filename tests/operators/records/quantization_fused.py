import math

import ml_dtypes
import numpy as np

from tests.operators.record import MayBeRefused, Record, Tiled
from tests.operators.records.quantization import (
    A1,
    FROM_310P,
    FROM_A2,
    ONLY_950,
    ROWS,
    added,
    added_exactly,
    by_rows,
    norm,
    whole,
    words,
)

E4M3, E8M0 = np.dtype(ml_dtypes.float8_e4m3fn), np.dtype(ml_dtypes.float8_e8m0fnu)
INT32_FROM_A2 = {**FROM_A2, "takes": ("int32",)}


def micro(x, rounds_up=False):
    """The OCP's specification for e4m3, whose largest value is 448 = 1.75 * 2**8."""
    blocks = x.reshape(len(x), -1, 2, 32)
    peaks = np.abs(blocks).max(-1)
    scales = 2 ** (np.ceil(np.log2(peaks / 448)) if rounds_up else np.floor(np.log2(peaks)) - 8)
    return np.clip(blocks / scales[..., None], -448, 448).reshape(x.shape), scales


def micro_outs(data):
    return data.out(ROWS, E4M3), data.out((4, 1, 2), E8M0)


def micro_record(version, *others):
    def calls(data):
        return [(data.tensor(ROWS), -1, "rint", 36, 32, rule, *others, *micro_outs(data)) for rule in (0, 1)]

    return Record(f"aclnnDynamicMxQuant{version}", calls, lambda x, *how: micro(x, how[4]), **ONLY_950)


def micro_norm_record(name, terms):
    def calls(data):
        (y, scales), inputs = micro_outs(data), (*added(data)[2 - terms :], data.tensor((64,)))
        outs = y, *[data.out(ROWS)] * (terms - 1), scales, data.out((4, 1), "float32")
        return [(*inputs, 1e-6, 0, "rint", 36, True, *outs)]

    def reference(*arguments):
        total = sum(arguments[:terms])
        y, scales = micro(norm(total, *arguments[terms : terms + 2]))
        return y, *[total] * (terms - 1), scales, rstd(total)

    return Record(name, calls, reference, **ONLY_950)


def rstd(x):
    return 1 / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6)


def eighths(data, shape):
    return data.tensor(shape, dtype="float32").astype(E4M3)


def powers(data, shape):
    return (2.0 ** data.tensor(shape, -2, 2, "int8")).astype(E8M0)


def block_record(version, *others):
    def calls(data):
        outs = data.out((2, 256), "int8"), data.out((2, 2), "float32")
        return [(data.tensor((2, 256)), 0.0, "rint", 2, 1, 128, *others, *outs)]

    def reference(x, *_):
        y, scales = by_rows(x.reshape(2, 2, 128))
        return y.reshape(x.shape), scales

    return Record(f"aclnnDynamicBlockQuant{version}", calls, reference, **FROM_A2)


def flat_record(version, *others):
    def calls(data):
        matrices = (data.tensor(shape, -2, 3, "int8").astype(data.dtype) for shape in [(3, 4, 8), (4, 4), (8, 8)])
        return [(*matrices, 0.93, *others, data.out((3, 4, 1), "int32"), data.out((3,), "float32"))]

    def reference(x, left, right, ratio, *_):
        y, scales = by_rows(x.reshape(3, -1) @ np.kron(left.T, right), 7 / ratio)
        return words(whole(y, 4).reshape(x.shape)), scales

    return Record(f"aclnnFlatQuant{version}", calls, reference, **FROM_A2)


def silu(x, alpha=1):
    return x / (1 + np.exp(-alpha * x))


def clipped(x, _, dim, alpha, limit, bias, interleaved):
    a, b = (x[:, ::2], x[:, 1::2]) if interleaved else np.split(x, 2, dim)
    return silu(np.minimum(a, limit), alpha) * (np.clip(b, -limit, limit) + bias)


def swiglu_calls(data):
    inputs = data.tensor(ROWS), *(data.tensor((2, 32), dtype="float32") for _ in range(2))
    outs = data.out((4, 32), "int8"), data.out((4,), "float32")
    return [
        (*inputs, np.int32([1, 4]), False, "static", 0, 2, *outs),
        (*inputs, np.int32([1, 3]), False, "dynamic", 1, 2, *outs),
    ]


def swiglu_quant(x, smooth, offset, _, __, mode, *___):
    values = silu(x[:, 32:]) * x[:, :32] * smooth[[0, 1, 1, 1]]
    y, scales = by_rows(values)
    return (whole(values + offset[[0, 1, 1, 1]]), None) if mode == "static" else (y, 1 / scales)


def dequant_swiglu_record(version, *others):
    def calls(data):
        vectors = (data.tensor(shape, 0.1, 1, "float32") for shape in [(2, 64), (4,), (2, 32)])
        weight, token, smooth = vectors
        inputs = data.tensor(ROWS), weight, token, None, smooth, None, np.int64([1, 3]), True, "dynamic"
        return [(*inputs, *others, data.out((4, 32), "int8"), data.out((4,), "float32"))]

    def reference(x, weight, token, _, smooth, *__):
        x = x * weight[[0, 1, 1, 1]] * token[:, None]
        gated = clipped(x, None, -1, 1.5, 2, 1, True) if others else silu(x[:, :32]) * x[:, 32:]
        return by_rows(gated * smooth[[0, 1, 1, 1]])

    return Record(f"aclnnDequantSwigluQuant{version}", calls, reference, **INT32_FROM_A2)


def weight_record(version, form, *others, **where):
    def calls(data):
        x, weight, bias, y = (
            data.tensor((3, 64)),
            data.tensor((64, 32), dtype="int8"),
            data.tensor((32,)),
            data.out((3, 32)),
        )
        plain = x, weight.view(form), data.tensor((32,)), data.tensor((32,)), None, None, bias, 0
        grouped = x, weight, data.tensor((2, 32)), None, None, None, None, 32
        return [(*plain, *others, y), MayBeRefused((*grouped, *others, y))]

    def reference(x, weight, scale, offset, _, __, bias, group, *___):
        if group:
            return x @ (weight * scale.repeat(group, 0))
        return x @ ((np.asarray(weight) + offset) * scale) + bias

    return Record(f"aclnnWeightQuantBatchMatmul{version}", calls, reference, scale=64, dense_outputs=True, **where)


def transposed_record(version, form):
    def calls(data):
        matrices = eighths(data, (3, 2, 64)), eighths(data, (2, 64, 32)).view(form)
        scales, perms = (powers(data, (3, 2, 1, 2)), powers(data, (2, 1, 32, 2))), ([1, 0, 2], [0, 1, 2], [1, 0, 2])
        return [(*matrices, None, *scales, 1, 32, *perms, 1, data.out((3, 2, 32)))]

    def reference(x1, x2, _, scale1, scale2, *__):
        x1, x2, scale1, scale2 = (np.asarray(x).astype(float) for x in (x1, x2, scale1, scale2))
        blocks = x1.reshape(3, 2, 2, 32), scale1[:, :, 0], x2.reshape(2, 2, 32, 32), scale2[:, 0]
        return np.einsum("mbgk,mbg,bgkn,bng->mbn", *blocks)

    return Record(f"aclnnTransposeQuantBatchMatMul{version}", calls, reference, scale=16, **ONLY_950)


def far_from_ties(data):
    """x, gamma, beta and a scale that give thirds, so that a step through float16 changes no integer."""
    x1, x2, _ = added_exactly(data)
    gamma, beta = (data.tensor((64,), -20, 20, "int32").astype(data.dtype) for _ in range(2))
    return x1 + x2, gamma, beta, np.float32([1.5]).astype(data.dtype)


def single(data):
    return np.float32([0.37]).astype(data.dtype)


def summed_calls(data):
    scales = data.tensor((2, 3), dtype="float32"), data.tensor((32,), dtype="bfloat16")
    matrices = data.tensor((2, 3, 16)), data.tensor((2, 16, 32)).view(Tiled)
    return [(*matrices, *scales, *[None] * 5, False, False, 0, [0], False, data.out((3, 32), "bfloat16"))]


def updated(cache, indices, updates, *_):
    cache = cache.copy()
    for batch, start in enumerate(indices):
        cache[batch, start : start + 2] = updates[batch]
    return cache


def scatter_inputs(data, dtype=None):
    return data.tensor((2, 4, 32), dtype=dtype), np.int32([2, 0]), data.tensor((2, 2, 32))


RECORDS = [
    Record("aclnnInplaceScatterUpdate", lambda data: [(*scatter_inputs(data), -2)], updated),
    Record(
        "aclnnInplaceQuantScatterV2",
        lambda data: [(*scatter_inputs(data, "int8"), np.full(32, 0.25, "float32"), None, -2, -1, 1, "rint")],
        lambda cache, indices, updates, *_: updated(cache, indices, whole(updates * 4)),
        **ONLY_950,
    ),
    Record(
        "aclnnQuantMax",
        lambda data: [(data.tensor(ROWS), np.float32([200]), "rint", 36, data.out(ROWS, E4M3), data.out((1,)))],
        lambda x, scale, *_: (np.clip(x * scale, -448, 448), [np.abs(x).max()]),
        **ONLY_950,
    ),
    Record(
        "aclnnQuantMatmulReduceSumWeightNz",
        summed_calls,
        lambda a, b, rows, columns, *_: np.einsum("bmk,bkn,bm,n->mn", a, np.asarray(b), rows, columns),
        scale=1,
        takes=("int8",),
        absent_on=(A1, "Ascend310P3", "Ascend950PR_9599"),
    ),
    micro_record(""),
    micro_record("V2", 0.0),
    micro_record("V3", 0.0, 0.0),
    micro_norm_record("aclnnRmsNormDynamicMxQuant", 1),
    micro_norm_record("aclnnAddRmsNormDynamicMxQuant", 2),
    Record(
        "aclnnAntiMxQuant",
        lambda data: [(eighths(data, ROWS), powers(data, (4, 1, 2)), -1, 1, data.out(ROWS))],
        lambda x, scales, *_: x.astype(float) * scales.astype(float)[:, 0].repeat(32, 1),
        **ONLY_950,
    ),
    block_record(""),
    block_record("V2", 0.0),
    flat_record(""),
    flat_record("V2", 0.0),
    Record(
        "aclnnClippedSwiglu",
        lambda data: [(data.tensor(ROWS), None, -1, 1.5, 2.0, 1.0, way, data.out((4, 32))) for way in (True, False)],
        clipped,
        scale=1,
        **FROM_A2,
    ),
    Record("aclnnSwiGluQuantV2", swiglu_calls, swiglu_quant, **FROM_A2),
    dequant_swiglu_record(""),
    dequant_swiglu_record("V2", 2, "rint", -1, 1, 2.0, 1.5, 1.0),
    Record(
        "aclnnGeluQuant",
        lambda data: [
            (*added(data)[1:], None, "none", "dynamic", "rint", 2, data.out(ROWS, "int8"), data.out((4,), "float32"))
        ],
        lambda x, scale, *_: by_rows(x * (1 + np.vectorize(math.erf)(x / 2**0.5)) / 2 * scale),
        **ONLY_950,
    ),
    Record(
        "aclnnAscendAntiQuant",
        lambda data: [
            (data.tensor(ROWS), *[data.tensor((64,), dtype="float32")] * 2, 1, True, data.out(ROWS, "float16"))
        ],
        lambda x, scale, offset, *_: (x + offset) * scale**2,
        takes=("int8",),
        absent_on=(A1,),
    ),
    Record(
        "aclnnDequantBias",
        lambda data: [
            (
                data.tensor(ROWS),
                *(data.tensor((n,), dtype="float32") for n in (64, 4)),
                bias,
                1,
                data.out(ROWS, "float16"),
            )
            for bias in [data.tensor((64,))]
        ],
        lambda x, scale, token, bias, _: (x + bias) * scale * token[:, None],
        **INT32_FROM_A2,
    ),
    Record(
        "aclnnGroupQuant",
        lambda data: [
            (data.tensor(ROWS), data.tensor((2, 64)), np.int32([3, 4]), single(data), 2, data.out(ROWS, "int8"))
        ],
        lambda x, scale, _, offset, __: whole(x * scale[[0, 0, 0, 1]] + offset),
        **FROM_A2,
    ),
    Record(
        "aclnnRmsNormQuant",
        lambda data: [(*far_from_ties(data), np.int8([3]), 1e-6, data.out(ROWS, "int8"))],
        lambda x, gamma, beta, scale, offset, _: whole(norm(x, gamma, beta) / scale + offset),
        **FROM_310P,
    ),
    Record(
        "aclnnRmsNormQuantV3",
        lambda data: [
            (
                *added(data)[1:],
                single(data),
                None,
                None,
                1e-6,
                False,
                True,
                data.out(ROWS, "int8"),
                data.out((4, 1), "float32"),
            )
        ],
        lambda x, gamma, scale, *_: (whole(norm(x, gamma) * scale), rstd(x)),
        **ONLY_950,
    ),
    Record(
        "aclnnAddRmsNormCast",
        lambda data: [
            (
                *added_exactly(data),
                1e-6,
                data.out(ROWS, "float32"),
                data.out(ROWS),
                data.out((4, 1), "float32"),
                data.out(ROWS),
            )
        ],
        lambda x1, x2, gamma, _: (*[norm(x1 + x2, gamma)] * 2, rstd(x1 + x2), x1 + x2),
        **FROM_A2,
    ),
    Record(
        "aclnnGemmaRmsNorm",
        lambda data: [(*added(data)[1:], 1e-6, data.out(ROWS), data.out((4, 1), "float32"))],
        lambda x, gamma, _: (norm(x, 1 + gamma), rstd(x)),
        **FROM_A2,
    ),
    weight_record("V2", np.ndarray, **FROM_310P),
    weight_record("V3", np.ndarray, 1, **FROM_310P),
    weight_record("Nz", Tiled, **ONLY_950),
    transposed_record("", np.ndarray),
    transposed_record("WeightNz", Tiled),
]
