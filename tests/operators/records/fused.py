"""Gradients come from complex steps through the forward references, or from their matrices."""

import math

import numpy as np

from tests.operators.record import MayBeRefused, Record

OLD = "Ascend910A", "Ascend310P3"
STEP = 1e-20


def slope(function, x):
    return function(x + STEP * 1j).imag / STEP


def silu(x, sharpness=1):
    return x * (1 + np.tanh(sharpness * x / 2)) / 2


def gelu(x, approximate):
    if approximate:
        return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
    return x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


def swiglu_calls(data):
    return [(data.tensor((2, 4, 64)), dim, data.out(half)) for dim, half in [(-1, (2, 4, 32)), (1, (2, 2, 64))]]


def swiglu(x, dim):
    gate, values = np.split(x, 2, dim)
    return silu(gate) * values


def swiglu_backward_calls(data):
    return [(data.tensor(out.shape), x, dim, data.out(x.shape)) for x, dim, out in swiglu_calls(data)]


def swiglu_backward(dy, x, dim):
    gate, values = np.split(x, 2, dim)
    return np.concatenate([dy * values * slope(silu, gate), dy * silu(gate)], dim)


def geglu_calls(*sides):
    def calls(data):
        return [(x, dim, approximate, *sides, out, out) for approximate, (x, dim, out) in enumerate(swiglu_calls(data))]

    return calls


def geglu(x, dim, approximate, left=False):
    first, second = np.split(x, 2, dim)
    activated = gelu(first if left else second, approximate)
    return activated * (second if left else first), activated


def geglu_backward_calls(*sides):
    def calls(data):
        for x, dim, approximate, *_, half in geglu_calls()(data):
            call = data.tensor(half.shape), x, data.tensor(half.shape), dim, approximate, *sides, data.out(x.shape)
            yield call if approximate else MayBeRefused(call)

    return lambda data: list(calls(data))


def geglu_backward(dy, x, activated, dim, approximate, left=False):
    gate, values = np.split(x, 2, dim)[:: 1 if left else -1]
    rise = (gelu(gate + 1e-5, approximate) - gelu(gate - 1e-5, approximate)) / 2e-5
    return np.concatenate([dy * values * rise, dy * activated][:: 1 if left else -1], dim)


def rotation(mode, width):
    """The two matrices of y = x @ kept * cos + x @ turned * sin."""
    eye, turn = np.eye(width), np.array([[0, 1], [-1, 0]])
    halves = np.kron(turn, np.eye(width // 2))
    gathered = np.hstack([eye[:, ::2], eye[:, 1::2]])
    quarters = np.kron(np.eye(2), np.kron(turn, np.eye(width // 4)))
    return [(eye, halves), (eye, np.kron(np.eye(width // 2), turn)), (eye, quarters), (gathered, gathered @ halves)][
        mode
    ]


def rotary(x, cos, sin, mode, matrix=None):
    kept, turned = rotation(mode, x.shape[-1])
    return x @ kept * cos + x @ (turned if matrix is None else matrix) * sin


def rotary_calls(data, *extra):
    for mode, shape, angles in (
        (0, (2, 3, 2, 8), (1, 3, 1, 8)),
        (1, (3, 2, 8), (3, 1, 8)),
        (2, (2, 3, 8), (2, 3, 8)),
        (3, (2, 3, 8), (2, 1, 8)),
    ):
        call = data.tensor(shape), data.tensor(angles, -1, 1), data.tensor(angles, -1, 1), mode, *extra, data.out(shape)
        yield call if mode < 2 else MayBeRefused(call)


def rotary_v2_calls(data):
    return [*rotary_calls(data, None), MayBeRefused(next(rotary_calls(data, data.tensor((8, 8), -1, 1))))]


def rotary_backward_calls(data):
    for call in rotary_calls(data):
        x, cos, sin, mode, out = call
        for given in x, None:
            yield type(call)((data.tensor(x.shape, -1, 1), cos, sin, given, mode, out, *[data.out(cos.shape)] * 2))


def rotary_backward(dy, cos, sin, x, mode):
    matrices, shared = rotation(mode, dy.shape[-1]), tuple(np.flatnonzero(np.array(cos.shape) == 1))
    dx = dy * cos @ matrices[0].T + dy * sin @ matrices[1].T
    return dx, *(None if x is None else (x @ matrix * dy).sum(shared, keepdims=True) for matrix in matrices)


def applied_calls(data, *mode):
    for layout, first in (1, (2, 3)), (4, (3,)):
        yield *(data.tensor((*first, heads, 64), -2, 2) for heads in (4, 2, 1, 1)), layout, *mode


def applied_v2_calls(data):
    bnsd = [data.tensor((batch, heads, 3, 8), -2, 2) for batch, heads in [(2, 4), (2, 2), (1, 1), (1, 1)]]
    return [*applied_calls(data, "half"), MayBeRefused((*bnsd, 3, "quarter"))]


def applied(query, key, cos, sin, _, mode="half"):
    return tuple(rotary(x, cos, sin, ["half", "interleave", "quarter"].index(mode)) for x in (query, key))


def loss_options(data):
    target, weight = np.array([1, 4, -100, 0]), data.tensor(5, 0.5, 1.5, "float32")
    return [
        (target, None, "mean", 0.0),
        (target, weight, "mean", 0.25),
        (target, weight, "none", 0.25),
        (target, None, "sum", 1.0),
    ]


def loss_calls(data):
    for target, weight, reduction, smoothing in loss_options(data):
        outputs = map(data.out, [(4 if reduction == "none" else 1,), (4, 5), (0,), (0,)])
        yield data.tensor((4, 5)), target, weight, reduction, -100, smoothing, 0.0, False, *outputs


def wanted_shares(target, weight, reduction, ignored, smoothing):
    """The loss is -sum(shares * log p)."""
    weight, shares = np.ones(5) if weight is None else weight, np.zeros((4, 5))
    for row in np.flatnonzero(target != ignored):
        shares[row] = weight * (smoothing / 5 + (1 - smoothing) * (np.arange(5) == target[row]))
    return shares / (weight[target[target != ignored]].sum() if reduction == "mean" else 1)


def loss(x, target, weight, reduction, ignored, smoothing, *_):
    logs = np.log(np.exp(x) / np.exp(x).sum(1, keepdims=True))
    each = -(wanted_shares(target, weight, reduction, ignored, smoothing) * logs).sum(1)
    return each if reduction == "none" else each.sum(keepdims=True), logs, None, None


def loss_backward_calls(data):
    for target, weight, reduction, smoothing in loss_options(data):
        grad, logs = data.tensor(4 if reduction == "none" else 1), data.tensor((4, 5), -4, 1)
        yield grad, logs, target, weight, None, None, reduction, -100, smoothing, 0.0, data.out((4, 5))


def loss_backward(grad, logs, target, weight, _, __, *options):
    shares = wanted_shares(target, weight, *options[:3])
    return grad[:, None] * (np.exp(logs) * shares.sum(1, keepdims=True) - shares)


PLACES = np.array([4, 0, 5, 2, 1, 3], np.int32)


def permute_calls(data):
    for shape, count, kept in ((3, 2), 0, 6), ((3, 2), -2, 4), ((3,), 9, 3):
        experts = data.tensor(shape, 0, 3, "int64")
        yield data.tensor((3, 4)), experts, count, False, data.out((kept, 4)), data.out((experts.size,), "int32")


def permute(tokens, experts, count, _):
    order = sorted(range(experts.size), key=lambda at: experts.flat[at])
    repeated = np.repeat(tokens, experts.size // len(tokens), 0)
    return repeated[order][: count or None], [order.index(at) for at in range(experts.size)]


def choosing(places, kept):
    """The matrix that picks each choice's sorted row, or nothing if that was dropped."""
    return np.eye(len(places))[places, :kept]


def permute_backward(grad, places, choices, _):
    return (choosing(places, len(grad)) @ grad).reshape(-1, choices, grad.shape[1]).sum(1)


def unpermute_calls(data):
    for kept, probs in (6, None), (6, data.tensor((3, 2), 0, 1)), (4, data.tensor((2, 3), 0, 1, "float32")):
        yield data.tensor((kept, 4)), PLACES, probs, False, None, data.out((6 if probs is None else len(probs), 4))


def unpermute(permuted, places, probs, *_):
    chosen = choosing(places, len(permuted)) @ permuted
    return chosen if probs is None else np.einsum("tk,tkh->th", probs, chosen.reshape(*probs.shape, -1))


def unpermute_backward_calls(data):
    for permuted, places, probs, *options, out in unpermute_calls(data):
        of_probs = data.out(()) if probs is None else data.out(probs.shape, probs.dtype)
        yield permuted, data.tensor(out.shape, -1, 1), places, probs, *options, data.out(permuted.shape), of_probs


def unpermute_backward(permuted, grad, places, probs, *_):
    chosen = choosing(places, len(permuted))
    if probs is None:
        return chosen.T @ grad, None
    each = np.repeat(grad, probs.shape[1], 0)
    return chosen.T @ (each * probs.reshape(-1, 1)), (each * (chosen @ permuted)).sum(1).reshape(probs.shape)


def record(name, calls, reference, absent_on=OLD, tolerance=4):
    return Record(name, lambda data: list(calls(data)), reference, tolerance=tolerance, scale=4, absent_on=absent_on)


RECORDS = [
    record("aclnnFastGelu", lambda data: [(data.tensor((3, 5)), data.out((3, 5)))], lambda x: silu(x, 1.702)),
    record(
        "aclnnFastGeluBackward",
        lambda data: [(data.tensor((3, 5)), data.tensor((3, 5)), data.out((3, 5)))],
        lambda dy, x: dy * slope(lambda x: silu(x, 1.702), x),
    ),
    record("aclnnSwiGlu", swiglu_calls, swiglu, OLD[:1]),
    record("aclnnSwiGluGrad", swiglu_backward_calls, swiglu_backward, OLD[:1]),
    record("aclnnGeGlu", geglu_calls(), geglu, ()),
    record("aclnnGeGluV3", geglu_calls(True), geglu, ()),
    # The A2's formula multiplies the error of 1 - gate by up to 25.
    record("aclnnGeGluBackward", geglu_backward_calls(), geglu_backward, (), tolerance=16),
    record("aclnnGeGluV3Backward", geglu_backward_calls(True), geglu_backward, (), tolerance=16),
    record("aclnnRotaryPositionEmbedding", rotary_calls, rotary),
    record("aclnnRotaryPositionEmbeddingV2", rotary_v2_calls, rotary),
    record("aclnnRotaryPositionEmbeddingGrad", rotary_backward_calls, rotary_backward),
    record("aclnnApplyRotaryPosEmb", applied_calls, applied, ()),
    record("aclnnApplyRotaryPosEmbV2", applied_v2_calls, applied, ()),
    record("aclnnCrossEntropyLoss", loss_calls, loss),
    record("aclnnCrossEntropyLossGrad", loss_backward_calls, loss_backward),
    record("aclnnMoeTokenPermute", permute_calls, permute),
    record(
        "aclnnMoeTokenPermuteGrad",
        lambda data: [(data.tensor((kept, 4)), PLACES, 2, False, data.out((3, 4))) for kept in (6, 4)],
        permute_backward,
    ),
    record("aclnnMoeTokenUnpermute", unpermute_calls, unpermute, OLD[:1]),
    record("aclnnMoeTokenUnpermuteGrad", unpermute_backward_calls, unpermute_backward),
]
