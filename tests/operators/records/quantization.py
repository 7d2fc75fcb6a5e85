import numpy as np

from tests.operators.record import MayBeRefused, Record, Tiled

A1, P310, A2, A5 = "Ascend910A", "Ascend310P3", "Ascend910B3", "Ascend950PR_9599"
HALF = {"takes": ("float16",), "tolerance": 8}
ONLY_950 = {**HALF, "absent_on": (A1, P310, A2)}
FROM_A2 = {**HALF, "absent_on": (A1, P310)}
FROM_310P = {**HALF, "absent_on": (A1,)}
ROWS = 4, 64


def whole(values, bits=8):
    return np.clip(np.rint(values), -(2 ** (bits - 1)), 2 ** (bits - 1) - 1).astype("int64")


def words(values):
    """Eight int4 values in an int32, by arithmetic."""
    total = (np.asarray(values, "int64").reshape(*values.shape[:-1], -1, 8) % 16 * 16 ** np.arange(8)).sum(-1)
    return total - (total >= 2**31) * 2**32


def norm(x, gamma, beta=None):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * gamma + (0 if beta is None else beta)


def by_rows(x, largest=127, axis=-1):
    scale = np.abs(x).max(axis, keepdims=True) / largest
    return whole(x / scale), scale.squeeze(axis) if axis else scale.ravel()


def quantize_calls(data):
    x, out = data.tensor(ROWS, -40, 40), data.out(ROWS, "int8")
    return [
        (x, data.tensor((n,), 0.1, 1, "float32"), data.tensor((n,), dtype="int32"), out.dtype, axis, out)
        for n, axis in [(4, 0), (64, -1), (1, 5)]
    ]


def quantize(x, scale, zero, _, axis):
    return whole((x.T / scale + zero).T if axis == 0 else x / scale + zero)


def multiply_calls(*axis):
    def calls(data):
        x, scale, offset, out = data.tensor(ROWS), data.tensor((64,), 1, 9), data.tensor((64,)), data.out(ROWS, "int8")
        plain = [(x, scale, offset, squares, mode, 2, *axis, out) for squares, mode in [(0, "round"), (1, "floor")]]
        return [*plain, MayBeRefused((x, scale, None, False, "round", 3, *axis, data.out((4, 8), "int32")))]

    return calls


def multiply(x, scale, offset, squares, mode, dtype, *_):
    values = x * scale ** (1 + squares) + (0 if offset is None else offset)
    return words(whole(values, 4)) if dtype == 3 else whole(np.floor(values) if mode == "floor" else values)


def dynamic_calls(version):
    def calls(data):
        x, smooth, y, scale = data.tensor(ROWS), data.tensor((2, 64)), data.out(ROWS, "int8"), data.out((4,), "float32")
        if version == 1:
            return [(x, None, y, scale), (x, smooth[0], y, scale)]
        if version == 2:
            int4 = MayBeRefused((x, None, None, 3, data.out((4, 8), "int32"), scale, None))
            return [(x, smooth, np.int32([1, 4]), 2, y, scale, None), int4]
        x = np.where(np.arange(4)[:, None] == np.arange(64) % 4, 127 / 16, x).astype(x.dtype)  # ties are then exact
        return [
            (x, None, None, 2, True, mode, *[0.0] * (version - 3), y, data.out((n,), "float32"), None)
            for mode, n in [("pertoken", 4), ("perchannel", 64), ("pertensor", 1)]
        ]

    return calls


def dynamic(x, smooth, ends=None, dtype=2, _=True, mode="pertoken", *__):
    if smooth is not None:
        x = x * (smooth if ends is None else np.repeat(smooth, np.diff(ends, prepend=0), 0))
    y, scale = by_rows(x, 7 if dtype == 3 else 127, {"pertoken": -1, "perchannel": -2}.get(mode))
    return words(y) if dtype == 3 else y, scale


def added(data):
    return data.tensor(ROWS), data.tensor(ROWS), data.tensor((64,))


def added_exactly(data):
    """The sums are powers of two with a mean square of 4, so roundings on the way change nothing."""
    total = data.rng.permuted(np.resize([1, -1, 1, -1, 2, -2, 2, -4], ROWS), axis=1)
    x1 = data.tensor(ROWS, dtype="int32")
    return x1.astype(data.dtype), (total - x1).astype(data.dtype), data.tensor((64,))


def static_norm_calls(newer):
    def calls(data):
        scales = [data.tensor((64,), 0.1, 2, "float32") for _ in range(2)]
        zeros, y = [data.tensor((64,), dtype="int32") for _ in range(2)], data.out(ROWS, "int8")
        inputs = *added_exactly(data), *scales, *zeros, *[data.tensor((64,))] * newer
        return [(*inputs, -1, 1e-6, divides, y, y, data.out(ROWS), *[None] * newer) for divides in (True, False)]

    return calls


def static_norm(x1, x2, gamma, scale1, scale2, zero1, zero2, *rest):
    beta, divides = (None, rest[2]) if len(rest) == 3 else (rest[0], rest[3])
    y, power = norm(x1 + x2, gamma, beta), -1 if divides else 1
    return whole(y * scale1**power + zero1), whole(y * scale2**power + zero2), x1 + x2


def dynamic_norm_calls(data):
    y, scale = data.out(ROWS, "int8"), data.out((4,), "float32")
    return [(*added(data), *(data.tensor((64,)) for _ in range(3)), 1e-6, None, y, y, data.out(ROWS), scale, scale)]


def dynamic_norm(x1, x2, gamma, smooth1, smooth2, beta, *_):
    (y1, scale1), (y2, scale2) = (by_rows(norm(x1 + x2, gamma, beta) * smooth) for smooth in (smooth1, smooth2))
    return y1, y2, x1 + x2, scale1, scale2


def transposed_calls(form):
    def calls(data):
        x, weight = data.tensor((4, 3, 16)), data.tensor((4, 16, 32)).view(form)
        return [
            (x, weight, None, None, [0, 1, 2], [0, 1, 2], [1, 0, 2], 0, 1, data.out((3, 4, 32))),
            (x.swapaxes(0, 1).copy(), weight, None, None, [1, 0, 2], [0, 1, 2], [1, 0, 2], 0, 2, data.out((2, 3, 64))),
        ]

    return calls


def transposed(x, weight, _, __, perm, *rest):
    y = np.einsum("mbk,bkn->mbn" if perm[0] else "bmk,bkn->mbn", x, weight)
    return y if rest[-1] == 1 else np.stack([part.reshape(len(y), -1) for part in np.split(y, rest[-1], 1)])


RECORDS = [
    Record("aclnnQuantize", quantize_calls, quantize),
    Record("aclnnAscendQuant", multiply_calls(), multiply, absent_on=(A1, A5)),
    Record("aclnnAscendQuantV3", multiply_calls(-1), multiply, absent_on=(A1,)),
    Record("aclnnDynamicQuant", dynamic_calls(1), dynamic, **HALF),
    Record("aclnnDynamicQuantV2", dynamic_calls(2), dynamic, **HALF),
    Record("aclnnDynamicQuantV3", dynamic_calls(3), dynamic, **ONLY_950),
    Record("aclnnDynamicQuantV4", dynamic_calls(4), dynamic, **ONLY_950),
    Record("aclnnAddRmsNormQuant", static_norm_calls(False), static_norm, **FROM_310P),
    Record("aclnnAddRmsNormQuantV2", static_norm_calls(True), static_norm, **FROM_310P),
    Record("aclnnAddRmsNormDynamicQuantV2", dynamic_norm_calls, dynamic_norm, **FROM_A2),
    Record("aclnnTransposeBatchMatMul", transposed_calls(np.ndarray), transposed, scale=16, **FROM_A2),
    Record("aclnnTransposeBatchMatMulWeightNz", transposed_calls(Tiled), transposed, scale=16, **FROM_A2),
]
