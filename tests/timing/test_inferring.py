"""Attention, convolution, pooling and experts: counts by hand, and a profile's row against the simulated call."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ascend_sim.authoring import BOOL, F16, F32, I32, I64
from ascend_sim.core.dtypes import U16
from ascend_sim.planning.registry import find_operator
from ascend_sim.timing.guessing import Attributes, guess_work
from tests.timing.cases import row, tensor, work
from tests.timing.test_stating import MODEL, guessed, planned, spec

ALL = 2**31 - 1
TRIANGLE = spec(2048, 2048, dtype=BOOL)


def half(*shape, **layout):
    return spec(*shape, dtype=F16, **layout)


def image(*shape):
    return half(*shape, format={4: "NCHW", 5: "NCDHW"}[len(shape)])


def step(name, kind, *first, **named):
    """Arguments that are left out are null."""
    rest = [named.pop(parameter.name, None) for parameter in find_operator(name).parameters[len(first) :]]
    assert not named
    return planned(name, *first, *rest, kind=kind)


def inference(layout, query, key, heads, key_heads, kind="attention", **named):
    usual = dict.fromkeys(("sparseMode", "innerPrecise", "blockSize", "antiquantMode", "keyAntiquantMode"), 0)
    usual |= {"valueAntiquantMode": 0, "scaleValue": 1.0, "preTokens": ALL, "nextTokens": ALL, "softmaxLseFlag": False}
    usual |= {"numHeads": heads, "numKeyValueHeads": key_heads, "inputLayout": layout, "attentionOut": half(*query)}
    return step("aclnnFusedInferAttentionScoreV3", kind, half(*query), [half(*key)], [half(*key)], **usual | named)


def training(layout, query, key, *, causal, backward=False):
    q, k, statistic = half(*query), half(*key), spec(2, 16, 1000, 8)
    usual = {"scaleValue": 1.0, "keepProb": 1.0, "preTokens": ALL, "nextTokens": ALL, "headNum": 16, "innerPrecise": 0}
    usual |= {"inputLayout": layout, "sparseMode": 3 * causal, "attenMaskOptional": TRIANGLE if causal else None}
    if backward:
        usual |= {"softmaxMaxOptional": statistic, "softmaxSumOptional": statistic, "attentionInOptional": q}
        return step(
            "aclnnFlashAttentionScoreGrad", "attention-gradient", q, k, k, q, **usual, dqOut=q, dkOut=k, dvOut=k
        )
    usual |= {"softmaxMaxOut": statistic, "softmaxSumOut": statistic, "attentionOutOut": q}
    return step("aclnnFlashAttentionScore", "attention", q, k, k, **usual)


def convolution(x, weight, y, stride=1, groups=1, kind="convolution"):
    axes = len(x) - 2
    how = [stride] * axes, [weight[-1] // 2] * axes, [1] * axes, False, [0] * axes, groups
    if kind == "convolution":
        return step("aclnnConvolution", kind, image(*x), image(*weight), None, *how, image(*y), 0)
    given = image(*y), image(*x), image(*weight), None
    return step("aclnnConvolutionBackward", kind, *given, *how, [True, True, False], 0, image(*x), image(*weight))


def grouped(rows):
    how = {"groupListOptional": spec(64, dtype=I64), "splitItem": 3, "groupType": 0, "groupListType": 0, "actType": 0}
    lists = [half(rows, 2048)], [half(64, 2048, 1024)]
    return step("aclnnGroupedMatmulV4", "matmul", *lists, **how, out=[half(rows, 1024)])


def paged(keys):
    table = spec(4, 8, dtype=I32)
    how = {"blockTableOptional": table, "blockSize": 128, "actualSeqLengthsKvOptional": [keys] * 4}
    return inference("BNSD", (4, 32, 1, 128), (500, 128, 1024), 32, 8, **how)


STRIDED = (8, 64, 56, 56), (128, 64, 3, 3), (8, 128, 28, 28), 2
POOLED, WINDOW = image(8, 64, 28, 28), ([2, 2], [2, 2], [0, 0])
CALLS = {
    "BSND": lambda: inference("BSND", (2, 300, 32, 128), (2, 700, 8, 128), 32, 8),
    "causal BNSD": lambda: inference(
        "BNSD", (2, 32, 300, 128), (2, 8, 700, 128), 32, 8, attenMaskOptional=TRIANGLE, sparseMode=3
    ),
    "BSH": lambda: inference("BSH", (2, 1, 4096), (2, 700, 1024), 32, 8),
    "paged": lambda: paged(1024),
    "latent": lambda: inference(
        *("BNSD", (4, 128, 1, 512), (4, 1, 2048, 512), 128, 1),
        queryRopeOptional=half(4, 128, 1, 64),
        keyRopeOptional=half(4, 1, 2048, 64),
    ),
    "causal training": lambda: training("SBH", (1000, 2, 2048), (1000, 2, 1024), causal=True),
    "training": lambda: training("BNSD", (2, 16, 1000, 64), (2, 16, 1000, 64), causal=False),
    "its gradient": lambda: training("BSND", (2, 1000, 16, 128), (2, 1000, 8, 128), causal=True, backward=True),
    "first layer": lambda: convolution((8, 3, 224, 224), (64, 3, 7, 7), (8, 64, 112, 112), 2),
    "depthwise": lambda: convolution((8, 96, 56, 56), (96, 1, 3, 3), (8, 96, 56, 56), groups=96),
    "3-D": lambda: convolution((2, 32, 8, 20, 20), (64, 32, 3, 3, 3), (2, 64, 8, 20, 20)),
    "input gradient": lambda: convolution(*STRIDED, kind="transposed-convolution"),
    "filter gradient": lambda: convolution(*STRIDED, kind="filter-gradient"),
    "max pool": lambda: step(
        *("aclnnMaxPool2dWithIndices", "max-pool", spec(8, 64, 56, 56, format="NCHW"), *WINDOW, [1, 1], False),
        *(spec(8, 64, 28, 28, format="NCHW"), spec(8, 64, 28, 28, dtype=I32, format="NCHW")),
    ),
    "average pool": lambda: step(
        "aclnnAvgPool2d", "cube-pool", image(8, 64, 56, 56), *WINDOW, False, True, 0, 0, POOLED
    ),
    "grouped": lambda: grouped(40),
    "gating": lambda: step(
        "aclnnMoeGatingTopKSoftmax", "gating", half(512, 64), None, 8, half(512, 8), *[spec(512, 8, dtype=I32)] * 2
    ),
    "combining": lambda: step(
        *("aclnnMoeFinalizeRoutingV2", "routing", half(4096, 2048), spec(4096, dtype=I32)),
        scalesOptional=half(512, 8),
        dropPadMode=0,
        out=half(512, 2048),
    ),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_simulated_call_and_its_row_in_a_profile_cost_the_same(call):
    planned_step = call()
    stated, inferred = MODEL.estimate(planned_step.work), MODEL.estimate(guessed(planned_step))
    assert inferred.duration_ns == pytest.approx(stated.duration_ns, rel=0.01), (
        planned_step.work,
        guessed(planned_step),
    )
    assert (inferred.trust, inferred.bound) == (stated.trust, stated.bound)


def test_real_lengths_reach_the_price():
    short, full = paged(100).work, paged(1024).work
    assert short.read == 4 * (100 * 8 * 128 * 2 + 32 * 128) * 2
    assert MODEL.estimate(short).duration_ns < MODEL.estimate(full).duration_ns


@given(st.integers(1, 700), st.integers(0, 700))
def test_a_causal_mask_skips_the_tiles_that_it_hides(queries, earlier):
    keys = queries + earlier
    q, k = tensor(1, 2, queries, 64), tensor(1, 2, keys, 64)
    kernel = row("PromptFlashAttention", [q, k, k], [q], attributes=Attributes(causal=True, layout="BNSD"))
    tiles = [(top, left) for top in range(0, queries, 128) for left in range(0, keys, 128)]
    seen = [(top, left) for top, left in tiles if left <= min(top + 127, queries - 1) + earlier]
    assert guess_work(kernel).elements == 2 * sum(min(128, queries - top) * min(128, keys - left) for top, left in seen)


def test_few_rows_read_few_experts():
    one, many = (MODEL.estimate(grouped(rows).work).bytes_moved / (2048 * 1024 * 2) for rows in (1, 1024))
    assert (one, many) == pytest.approx((1, 64 + 1.5), rel=0.01)


def test_a_blocked_convolution_counts_its_multiply_adds():
    x, y = tensor(32, 16, 13, 13, 16, format="NC1HWC0"), tensor(32, 24, 13, 13, 16, format="NC1HWC0")
    weight = tensor(144, 24, 16, 16, format="FRACTAL_Z")
    macs = 32 * 13 * 13 * 256 * 384 * 9
    assert work("Conv2D", [x, weight], [y]).cube_operations == 2 * macs
    assert work("Conv2DBackpropInputD", [weight, y], [x]).cube_operations == 2 * macs
    assert work("Conv2DBackpropFilter", [y, x], [weight]).cube_operations == 2 * macs * 176 / 169


shapes = st.lists(st.sampled_from([0, 1, 2, 8, 16, 64, 512, 2048]), min_size=2, max_size=6).map(tuple)
formats = st.sampled_from(["", "ND", "NHWC", "NC1HWC0", "FRACTAL_Z"])
tensors = st.builds(
    lambda s, d, f: tensor(*s, dtype=d, format=f), shapes, st.sampled_from([F16, F32, I32, U16]), formats
)
TYPES = [
    "FusedInferAttentionScore",
    "FlashAttentionScoreGrad",
    "Conv2D",
    "Conv2DBackpropInput",
    "Conv3DBackpropFilter",
    "AvgPool",
    "MaxPoolWithArgmaxV1",
    "MaxPoolGrad",
    "AdaptiveAvgPool3d",
    "GroupedMatmul",
    "GroupedMatmulSwigluQuant",
]


@given(st.lists(tensors, max_size=6), st.lists(tensors, max_size=3), st.booleans())
def test_tensors_that_make_no_sense_get_a_duration_or_none(inputs, outputs, is_paged):
    for name in TYPES:
        inferred = guess_work(replace(row(name, inputs, outputs), attributes=Attributes(paged=is_paged)))
        assert inferred is None or MODEL.estimate(inferred).duration_ns > 0
