"""Kernels of any size, and a made-up card whose timing owes nothing to the cost model."""

import csv
import math

from ascend_sim.core.dtypes import F16, F32, I8, I32, I64
from ascend_sim.timing.guessing import ProfiledKernel, ProfiledTensor, guess_work


def tensor(*shape, dtype=F16, format="ND"):
    return ProfiledTensor(shape, dtype, format)


def row(kernel_type, inputs, outputs, **options):
    return ProfiledKernel(kernel_type, tuple(inputs), tuple(outputs), **options)


def work(*arguments, family=None, **options):
    return guess_work(row(*arguments, **options), family)


def kernels(rows, columns, dtype=F16):
    """A kernel of each pattern, over `rows` rows of `columns` elements."""

    def of(*shape):
        return tensor(*shape, dtype=dtype)

    x, ids = of(rows, columns), tensor(rows, dtype=I64)
    alike = ["Gelu", "Exp", "TensorMove", "SoftmaxV2", "Cumsum", "ZerosLike", "Sort", "AsStrided", "DSARandomUniform"]
    cache = tensor(rows, 64, columns, dtype=I8)
    return [
        *(row(name, [x], [x]) for name in alike),
        row("Add", [x, x], [x]),
        row("Mul", [x, of(rows, 1)], [x]),
        row("Cast", [x], [tensor(rows, columns, dtype=F32)]),
        row("SwiGlu", [of(rows, 2 * columns)], [x]),
        row("ApplyAdamWV2", [x, x, x, x], []),
        row("Slice", [of(rows, 2 * columns)], [x]),
        row("ConcatD", [x, x], [of(rows, 2 * columns)]),
        row("Split", [of(rows, 2 * columns)], [x, x]),
        row("BroadcastTo", [of(rows, 1)], [x]),
        row("Transpose", [x], [of(columns, rows)]),
        row("TransData", [x], [tensor(-(-columns // 16), -(-rows // 16), 16, 16, dtype=dtype, format="FRACTAL_NZ")]),
        row("ReduceSum", [x], [of(rows, 1)]),
        row("ReduceMax", [x], [of()]),
        row("RmsNorm", [x, of(columns)], [x, tensor(rows, 1, dtype=F32)]),
        row("GroupNormSilu", [of(rows, 8, columns)], [of(rows, 8, columns), of(rows, 2)]),
        row("GatherV2", [of(1 << 20, columns), ids], [x]),
        row("UnsortedSegmentSum", [x, ids], [of(4096, columns)]),
        row("QuantUpdateScatter", [cache, ids, x], [cache]),
        row("TopKV2", [x], [of(rows, 4), tensor(rows, 4, dtype=I32)]),
        row("MoeTokenUnpermute", [x, ids], [x]),
        row("MoeGatingTopKSoftmax", [x], [of(rows, 4), tensor(rows, 4, dtype=I32)]),
        row("ScatterPaKvCache", [x, x], []),
        row("StatelessRandperm", [tensor(dtype=I64)], [tensor(rows * columns, dtype=I64)]),
        row("MatMulV2", [x, of(columns, 512)], [of(rows, 512)]),
        row("MatMulV3", [of(rows, 512), of(columns, 512)], [x]),
        row("BatchMatMulV2", [of(6, rows, 64), of(6, 64, columns)], [of(6, rows, columns)]),
    ]


def slow_card_us(elements):
    """An fp32 Add on a card that needs 9 us to start and then moves 200 GB/s."""
    return 9 + 12 * elements / 200_000


def add_rows(sizes):
    return [("Add", f"{n};{n}", "FLOAT;FLOAT", str(n), "FLOAT", round(slow_card_us(n), 3)) for n in sizes]


def spread(count):
    return [round(math.exp(5 + 13 * step / count)) for step in range(count)]


def write_profile(path, rows):
    """Rows are type, input shapes and dtypes, output shapes and dtypes, and duration."""
    tensor_columns = ["Input Shapes", "Input Data Types", "Output Shapes", "Output Data Types"]
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["Name", "Type", "Start Time(us)", "Duration(us)", *tensor_columns])
        for at, (kernel_type, inputs, input_dtypes, outputs, output_dtypes, duration) in enumerate(rows):
            tensors = f'"{inputs}"', input_dtypes, f'"{outputs}"', output_dtypes
            writer.writerow([f"k{at}", kernel_type, at * 100_000, duration, *tensors])
    return path
