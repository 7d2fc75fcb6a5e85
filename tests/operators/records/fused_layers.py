import math

import numpy as np

from tests.operators.record import Record, Tiled
from tests.operators.records.quantization import A1, A2, P310, whole

A5 = "Ascend950PR_9599"
FROM_310P, FROM_A2, ONLY_950, ONLY_A2 = (
    {"absent_on": socs, "takes": ("float16",)} for socs in [(A1,), (A1, P310), (A1, P310, A2), (A1, P310, A5)]
)
SHAPE, ROW, STATISTIC = (3, 16), (16,), (3, 1)


def gelu(x, approximate="none"):
    inner = np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))
    return x / 2 * (1 + (np.vectorize(math.erf)(x / math.sqrt(2)) if approximate == "none" else inner))


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def layer_norm(x, gamma, beta):
    mean, rstd = x.mean(-1, keepdims=True), (x.var(-1, keepdims=True) + 1e-5) ** -0.5
    return (x - mean) * rstd * gamma + beta, mean, rstd


def layer_norm_gradients(dy, x, gamma, mean, rstd):
    """Through the Jacobian of each row."""
    normal, count = (x - mean) * rstd, x.shape[1]
    jacobian = rstd[..., None] * (np.eye(count) - (1 + normal[:, None] * normal[..., None]) / count)
    return np.einsum("rij,rj->ri", jacobian, dy * gamma), (dy * normal).sum(0), dy.sum(0)


def statistics(data):
    return [data.tensor(STATISTIC, 0.25, 0.5, "float32") for _ in range(2)]


def tensors(data, *shapes):
    return [data.tensor(shape, -1, 1) for shape in shapes]


def wide(data, *shapes):
    return [data.out(shape, "float32") for shape in shapes]


def added_norm(x1, x2, gamma, beta, bias, *_):
    """The oldest SoC writes no statistics; the tests of the routes compare them."""
    return layer_norm(x1 + x2 + bias, gamma, beta)[0], None, None, x1 + x2 + bias


def added_gradients(dy, x1, x2, rstd, mean, gamma, of_sum):
    dx, *others = layer_norm_gradients(dy, x1 + x2, gamma, mean, rstd)
    return dx + of_sum, *others


def deep_norm(x, gx, beta, gamma, alpha, _):
    y, mean, rstd = layer_norm(alpha * x + gx, gamma, beta)
    return mean, rstd, y


def deep_gradients(dy, x, gx, gamma, mean, rstd, alpha):
    of_sum, of_gamma, of_beta = layer_norm_gradients(dy, alpha * x + gx, gamma, mean, rstd)
    return alpha * of_sum, of_sum, of_beta, of_gamma


def window_calls(data):
    shapes = [((4, 3, 2, 16), (2, 2, 16), (3, 2, 16)), ((2, 2, 3, 2, 16), (1, 2, 1, 2, 16), (1, 1, 3, 2, 16))]
    return [(*tensors(data, *each), 0.5, 0, data.out(each[0])) for each in shapes]


def window_softmax(x, mask, bias, scale, _):
    return softmax(scale * x.reshape(2, 2, 3, 2, 16) + mask.reshape(2, 1, 2, 16) + bias).reshape(x.shape)


def scatter_calls(data):
    places = [(np.array([3, 0]), None), (np.array([[1, 1], [2, 2]], "int32"), np.array([1, 0], "uint8"))]
    return [
        ([data.tensor((2, 5, 4)) for _ in range(2)], at, data.tensor((2, 2, 2, 4)), mask, "update", -2)
        for at, mask in places
    ]


def scattered(caches, places, updates, mask, *_):
    first, second = (x.copy() for x in caches)
    if mask is None:
        first[:, 3:], second[:, :2] = updates
    else:
        first[:, 1] = updates[0, :, 0]
    return first, second


def adapter_calls(data):
    y, x, up, down = tensors(data, (3, 48), (3, 32), (2, 2, 16, 16), (2, 2, 16, 32))
    indices = np.array([1, -1, 0], "int32")
    return [(y, *inputs, 1, 0.5, 16, 16, y) for inputs in [(x, up, indices, down), (x[:, :16], up, indices, None)]]


def adapted(y, x, up, indices, down, *_):
    y = y.copy()
    for row in 0, 2:
        low = x[row] if down is None else down[indices[row], 1] @ x[row]
        y[row, 16:32] += up[indices[row], 1] @ low / 2
    return y


def ffn_calls(data):
    x, first, second, *biases = tensors(data, (4, 16), (2, 16, 32), (2, 32, 16), (2, 32), (2, 16))
    codes = [data.tensor(weight.shape, dtype="int8") for weight in (first, second)]
    scales, out = [data.tensor(bias.shape, 0, 0.2, "float32").astype(data.dtype) for bias in biases], data.out(x.shape)
    factors = [np.full(bias.shape, 1 / 8, "float32") for bias in biases]
    hidden = np.array([2, 4], "float32"), np.array([0.25, -0.75], "float32")
    whole_biases, none = [data.tensor(bias.shape, dtype="int32") for bias in biases], [None] * 4
    return [
        (x, first, second, [1, 3], *biases, *none, *none, "gelu", 0, False, out),
        (x, first[0], second[0, :16], None, None, None, *none, *none, "swiglu", 1, False, out),
        (x, *codes, [1, 4], *biases, *none, *scales, *biases, "relu", 0, True, out),
        (
            data.tensor(x.shape, dtype="int8"),
            *codes,
            [1, 3],
            *whole_biases,
            *hidden,
            *factors,
            *none,
            "relu",
            0,
            False,
            out,
        ),
    ]


def ffn(x, first, second, experts, bias1, bias2, scale, offset, factor1, factor2, *rest):
    if experts is None:
        values, gate = np.split(x @ first, 2, 1)
        return values * gate / (1 + np.exp(-gate)) @ second
    if rest[0] is not None:
        first, second = ((w + rest[2 + at][:, None]) * rest[at][:, None] for at, w in enumerate((first, second)))
    own = [0, 1, 1, 1]
    hidden = np.einsum("rk,rkn->rn", x.astype(float), first[own]) + bias1[own]
    hidden = gelu(hidden, "tanh") if rest[4] == "gelu" else np.maximum(hidden, 0)
    if scale is not None:
        hidden = whole(hidden * factor1[own] * scale[own, None] + offset[own, None])
    return (np.einsum("rk,rkn->rn", hidden, second[own]) + bias2[own]) * (1 if scale is None else factor2[own])


def gelu_product(name, view):
    def calls(data):
        matrices = data.tensor((3, 64), dtype="int8"), data.tensor((64, 32), dtype="int8").view(view)
        scales = [data.tensor(size, 0.1, 0.2, "float32") for size in (3, 32)]
        forms = [(data.tensor(32, dtype="int32"), "gelu_erf"), (data.tensor(32), "gelu_tanh")]
        return [(*matrices, *scales, *[None] * 4, bias, None, mode, 0, data.out((3, 32))) for bias, mode in forms]

    def reference(x1, x2, rows, columns, *rest):
        sums, scales, bias = x1.astype(float) @ np.asarray(x2), rows[:, None] * columns, rest[4]
        return gelu((sums + bias) * scales) if rest[6] == "gelu_erf" else gelu(sums * scales + bias, "tanh")

    return Record(name, calls, reference, scale=1, **ONLY_A2)


def quantizing_calls(data):
    x = data.tensor((3, 32), -100, 100, "int8")
    x[:, 0] = 127
    inputs = (x / 4).astype(data.dtype), data.tensor((16, 32), dtype="int8"), data.tensor(16, 0.1, 1, "float32")
    forms = [(None, "pertoken"), (np.array([0.25], "float32"), "pertensor")]
    return [(*inputs, None, scale, None, None, mode, True, data.out((3, 16))) for scale, mode in forms]


def layer(data):
    """Their product is exact."""
    return [(data.tensor(shape, -2, 3, "int8") / 2).astype(data.dtype) for shape in (SHAPE, (128, 16))]


def max_sum_calls(data):
    outs = *wide(data, [3], [3], [3]), data.out([1], "uint8"), data.out([3], "int64"), data.out((3, 128))
    return [(*layer(data), np.array([130, 256, 255]), 128, 256, *outs)]


def max_sum(x, weight, *_):
    logits = x @ weight.T
    lower = logits - logits.max(1, keepdims=True)
    return logits.max(1), np.exp(lower).sum(1), [lower[0, 2], 0, lower[2, 127]], [0b11111010], [2, 0, 127], logits


def loss_gradient_calls(data):
    (x, weight), targets = layer(data), (np.array([2], "uint8"), np.array([2, 0, 127]))
    logits = x.astype("float32") @ weight.astype("float32").T
    forms = [(None, None, softmax(logits)), (np.zeros(3, "float32"), np.exp(logits).sum(1), None)]
    grad, outs = data.tensor(3, 0.5, 1, "float32"), (data.out(x.shape), data.out(weight.shape))
    return [(grad, x, weight, *targets, 0.0, *form, *outs) for form in forms]


def loss_gradients(grad, x, weight, *_):
    of_logits = (softmax(x @ weight.T) - np.eye(128)[[2, 0, 127]] * [[1], [0], [1]]) * grad[:, None]
    return of_logits @ weight, of_logits.T @ x


def streams(data):
    mixing, shares = (data.tensor(shape, 0, 1, "float32") for shape in ((2, 4, 4), (2, 4)))
    return data.tensor((2, 4, 8)), mixing, data.tensor((2, 8)), shares


def mixing_gradients(grad, x, mixing, result, shares):
    products = ("tjd,tij->tid", mixing), ("tjd,tid->tij", x), ("tjd,tj->td", shares), ("tjd,td->tj", result)
    return tuple(np.einsum(rule, grad, other) for rule, other in products)


def sinkhorn(x, *_):
    x = softmax(x) + 1e-6
    for axis in 1, 2, 1:
        x = x / (x.sum(axis, keepdims=True) + 1e-6)
    return x


def caching_calls(data):
    """Whole numbers, so that no value is near a tie."""
    sums, cos, sin = (data.tensor(shape, -3, 4, "int32") for shape in ((2, 2, 48), *[(2, 2, 1, 16)] * 2))
    tables, cache = [x.astype(data.dtype) for x in (cos, sin)], np.zeros((2, 4, 1, 16), "int8")
    vectors = [np.full(16, value, "float32") for value in (0.5, 0.25, 1, -2)]
    scaling = np.full(48, 0.5, "float32"), np.full(4, 2, "float32"), np.zeros(48, "int32")
    forms = [(sums.astype(data.dtype), [2, 0], [None] * 3, "contiguous"), (sums, [2, 3, 4, 5], scaling, "page")]
    return [
        (
            x,
            *tables,
            cache,
            cache,
            np.array(at, "int32"),
            *vectors,
            *more,
            [16] * 3,
            None,
            None,
            True,
            mode,
            *[data.out(cos.shape)] * 3,
        )
        for x, at, more, mode in forms
    ]


def cached(x, cos, sin, *_):
    q, k, v = np.split(x[:, :, None], 3, 3)
    q, k = (part * cos + np.roll(part, 8, 3) * np.repeat([-1, 1], 8) * sin for part in (q, k))
    caches = np.zeros((2, 8, 1, 16))
    caches[:, 2:6] = (2 * k + 1).reshape(4, 1, 16), (4 * v - 2).reshape(4, 1, 16)
    return *caches.reshape(2, 2, 4, 1, 16), q, k, v


def advancing(name, arguments, wanted):
    def calls(data):
        return [tuple(np.array(x).astype(data.dtype) if isinstance(x, list) else x for x in arguments)]

    return Record(name, calls, lambda *_: wanted, **FROM_A2 | {"takes": ("int64",)})


def norm_record(name, calls, reference):
    return Record(name, lambda data: [calls(data)], reference, tolerance=4, scale=2, **FROM_310P)


RECORDS = [
    norm_record(
        "aclnnAddLayerNorm",
        lambda data: (
            *(*tensors(data, SHAPE, SHAPE, ROW, ROW, ROW), 1e-5, True),
            *(data.out(SHAPE), *wide(data, STATISTIC, STATISTIC), data.out(SHAPE)),
        ),
        added_norm,
    ),
    norm_record(
        "aclnnAddLayerNormGrad",
        lambda data: (
            *(*tensors(data, *[SHAPE] * 3), *statistics(data), *tensors(data, ROW, SHAPE)),
            *(data.out(SHAPE), *wide(data, ROW, ROW)),
        ),
        added_gradients,
    ),
    norm_record(
        "aclnnDeepNorm",
        lambda data: (
            *tensors(data, SHAPE, SHAPE, ROW, ROW),
            0.3,
            1e-5,
            *wide(data, *[STATISTIC] * 2),
            data.out(SHAPE),
        ),
        deep_norm,
    ),
    norm_record(
        "aclnnDeepNormGrad",
        lambda data: (
            *(*tensors(data, *[SHAPE] * 3, ROW), *statistics(data), 0.3),
            *(data.out(SHAPE), data.out(SHAPE), *wide(data, ROW, ROW)),
        ),
        deep_gradients,
    ),
    Record(
        "aclnnGeluMul",
        lambda data: [(data.tensor((3, 32)), mode, data.out(SHAPE)) for mode in ("none", "tanh")],
        lambda x, mode: gelu(x[:, :16], mode) * x[:, 16:],
        tolerance=8,
        scale=4,
        **FROM_A2,
    ),
    Record("aclnnMaskedSoftmaxWithRelPosBias", window_calls, window_softmax, tolerance=4, absent_on=(A1, A5)),
    Record(
        "aclnnGatherV3",
        lambda data: [(data.tensor((4, 3)), 0, np.array([[3, 0], [1, 1]]), 0, 1, data.out((2, 2, 3)))],
        lambda x, _, index, *__: x[index],
    ),
    Record(
        "aclnnSignBitsPack",
        lambda data: [
            (np.array([5, 4, 3, 2, 0, -1, -2, 4, 3, 2, 1, 0, -1, -2]).astype(data.dtype), 2, data.out((2, 1), "uint8"))
        ],
        lambda *_: [[159], [15]],
        absent_on=(A1,),
    ),
    Record(
        "aclnnSignBitsUnpack",
        lambda data: [(np.array([159, 15], "uint8"), 2, data.dtype, data.out((2, 8)))],
        lambda *_: [[1, 1, 1, 1, 1, -1, -1, 1], [1, 1, 1, 1, -1, -1, -1, -1]],
        absent_on=(A1,),
    ),
    Record("aclnnScatterList", scatter_calls, scattered, **FROM_A2),
    Record("aclnnDequantRopeQuantKvcache", caching_calls, cached, **ONLY_A2),
    advancing(
        "aclnnAdvanceStep",
        ([1, 1, 1], [[7], [8]], [1, 1, 1], [3, 5, 1], [1, 1, 1], [[4, 6], [9, 9], [9, 9]], 3, 2, 4),
        ([7, 8, 0], [3, 5, 0], [4, 6, 1], [4 * 4 + 3, (6 + 2) * 4 + 1, -1]),
    ),
    advancing(
        "aclnnAdvanceStepV2",
        ([0] * 4, [[7, -1], [8, 9]], [2, 3, 0, 1], [0] * 4, [0] * 4, [[4, 6], [1, 2]], [[20], [21]], [0, 1], 2, 2, 4),
        ([7, 20, 9, 21], [3, 4, 2, 3], [4, 5, 3, 4], [19, 24, 6, 7]),
    ),
    Record("aclnnAddLora", adapter_calls, adapted, tolerance=2, scale=4, absent_on=(A1, A5), takes=("float16",)),
    Record("aclnnFFNV2", ffn_calls, ffn, tolerance=2, scale=8, **ONLY_A2),
    gelu_product("aclnnFusedQuantMatmul", np.ndarray),
    gelu_product("aclnnFusedQuantMatmulWeightNz", Tiled),
    Record(
        "aclnnQuantMatmulDequant",
        quantizing_calls,
        lambda x, weight, scale, *_: x @ weight.T * scale,
        absent_on=(A1, A2, A5),
        takes=("float16",),
    ),
    Record("aclnnFusedLinearOnlineMaxSum", max_sum_calls, max_sum, tolerance=4, **ONLY_A2),
    Record(
        "aclnnFusedCrossEntropyLossWithMaxSum",
        lambda data: [
            (
                *(data.tensor(3, 1, 2, "float32") for _ in range(3)),
                0.0,
                None,
                None,
                data.tensor(SHAPE),
                *wide(data, [3], SHAPE),
            )
        ],
        lambda peak, total, own, *rest: (np.log(total) - own, np.exp(rest[-1] - peak[:, None]) / total[:, None]),
        tolerance=4,
        scale=1,
        **FROM_A2,
    ),
    Record("aclnnFusedLinearCrossEntropyLossGrad", loss_gradient_calls, loss_gradients, scale=2, **ONLY_A2),
    Record(
        "aclnnMhcPost",
        lambda data: [(*streams(data), data.out((2, 4, 8)))],
        lambda x, mixing, result, shares: np.einsum("tij,tid->tjd", mixing, x) + shares[..., None] * result[:, None],
        scale=1,
        **ONLY_950,
    ),
    Record(
        "aclnnMhcPostBackward",
        lambda data: [(data.tensor((2, 4, 8)), *streams(data), *(data.out(x.shape, x.dtype) for x in streams(data)))],
        mixing_gradients,
        scale=32,
        **ONLY_950,
    ),
    Record(
        "aclnnMhcSinkhorn",
        lambda data: [(data.tensor((2, 4, 4)), 1e-6, 2, data.out((2, 4, 4)), None, None)],
        sinkhorn,
        tolerance=8,
        **ONLY_950 | {"takes": ("float32",)},
    ),
]
