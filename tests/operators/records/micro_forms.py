import ml_dtypes
import numpy as np

from tests.operators.record import Record
from tests.operators.records.quantization import ONLY_950
from tests.operators.records.quantization_fused import E4M3, E8M0, micro

SQUARE, ALONG_ROWS, ALONG_COLUMNS = (64, 64), (64, 1, 2), (1, 64, 2)
E2M1 = np.dtype(ml_dtypes.float4_e2m1fn)


def down_columns(x):
    values, scales = micro(x.T)
    return values.T, scales.transpose(1, 0, 2)


def in_squares(x, *_):
    peaks = np.abs(x).reshape(2, 32, 2, 32).max((1, 3))
    each = np.kron(2 ** (np.floor(np.log2(peaks)) - 8), np.ones((32, 32)))
    return np.clip(x / each, -448, 448), each[:, None, ::32], each[::32].T[None]


def uneven(data, shape):
    """Each block of 32 rows and columns has its own magnitude."""
    return (data.tensor(shape, dtype="float32") * 2.0 ** np.add.outer(*(np.arange(n) // 32 * 2 for n in shape))).astype(
        data.dtype
    )


def in_groups(x, *_):
    """The second group's scales start one place after its own rows would put them."""
    (first, early), (second, late) = map(down_columns, np.split(x, 2))
    unused = np.full_like(early, 2.0**-127)
    return np.concatenate([first, second]), np.concatenate([early, unused, late, unused])


def level_calls(data):
    x = np.tile([3, -1.5, 0.5, 0], (2, 16)) * np.repeat([1, 0.25], 32)
    outs = data.out(x.shape, E2M1), data.out((2, 1), "float32"), data.out((2, 1, 2), E8M0)
    return [(x.astype(data.dtype), None, "rint", 512, 32, *outs)]


def swiglu_calls(data):
    """With a gate of 32, SwiGLU is exact."""
    x = np.concatenate([np.full((4, 64), 32, data.dtype), data.tensor((4, 64))], 1)
    how = None, -1, True, 0, 7.0, 1.702, 1.0, 0, -1, 36, "rint", 0, 0.0
    return [(x, *how, data.out((4, 64), E4M3), data.out((4, 1, 2), E8M0))]


def outs(data, *shapes):
    return [data.out(shape, E4M3 if len(shape) == 2 else E8M0) for shape in shapes]


RECORDS = [
    Record(
        "aclnnDynamicMxQuantWithDualAxisV2",
        lambda data: [
            (uneven(data, SQUARE), "rint", 36, 0, 0.0, *outs(data, SQUARE, ALONG_ROWS, SQUARE, ALONG_COLUMNS))
        ],
        lambda x, *_: (*micro(x), *down_columns(x)),
        **ONLY_950,
    ),
    Record(
        "aclnnDynamicBlockMxQuant",
        lambda data: [(uneven(data, SQUARE), "rint", 36, 0, 0.0, *outs(data, SQUARE, ALONG_ROWS, ALONG_COLUMNS))],
        in_squares,
        **ONLY_950,
    ),
    Record(
        "aclnnGroupedDynamicMxQuantV2",
        lambda data: [
            (
                uneven(data, (128, 4)),
                np.array([64, 128], "int32"),
                "rint",
                36,
                32,
                0,
                0.0,
                *outs(data, (128, 4), (4, 4, 2)),
            )
        ],
        in_groups,
        **ONLY_950,
    ),
    Record("aclnnSwigluMxQuant", swiglu_calls, lambda x, *_: micro(32 * x[:, 64:]), **ONLY_950),
    Record(
        "aclnnDynamicDualLevelMxQuant",
        level_calls,
        lambda *_: (None, [[0.5]] * 2, [[[1, 0.25]]] * 2),
        dense_outputs=True,
        **ONLY_950,
    ),
]
