"""Sums long rows of 16-bit floats in one pass, if llvmlite is installed. numpy needs two: one to widen, one to add.

The loop adds in numpy's pairwise order, so the bits are the same with and without it.
"""

import ctypes
import functools
import platform
from collections.abc import Callable
from string import Template

import numpy as np

from ascend_sim.authoring import BF16, F16, F32, Array, DType

#: With fewer elements, loading the compiler costs more than many sums would gain.
_FEWEST_ELEMENTS = 1 << 21
_SHORTEST_ROW = 64

#: LLVM instructions that make `%wide` from `%bits`, for `$lanes` values.
_WIDENING = {
    F16: """
        %narrow = bitcast <$lanes x i16> %bits to <$lanes x half>
        %wide = fpext <$lanes x half> %narrow to <$lanes x float>""",
    BF16: """
        %low = zext <$lanes x i16> %bits to <$lanes x i32>
        %high = shl <$lanes x i32> %low, splat (i32 16)
        %wide = bitcast <$lanes x i32> %high to <$lanes x float>""",
}
_LOAD = """
define internal <$lanes x float> @load$lanes(ptr %row, i64 %at) alwaysinline {
    %address = getelementptr i16, ptr %row, i64 %at
    %bits = load <$lanes x i16>, ptr %address, align 1
    $widening
    ret <$lanes x float> %wide
}
"""
_LOOPS = """
; Over 128 values are split at a multiple of 8. Fewer are added in 8 lanes, which then join in pairs.
define internal float @pairwise(ptr %row, i64 %count) {
start:
    %is_long = icmp ugt i64 %count, 128
    br i1 %is_long, label %split, label %short
split:
    %half = lshr i64 %count, 1
    %first_count = and i64 %half, -8
    %second_count = sub i64 %count, %first_count
    %second_row = getelementptr i16, ptr %row, i64 %first_count
    %first = call float @pairwise(ptr %row, i64 %first_count)
    %second = call float @pairwise(ptr %second_row, i64 %second_count)
    %both = fadd float %first, %second
    ret float %both
short:
    %in_lanes = and i64 %count, -8
    %leading = call <8 x float> @load8(ptr %row, i64 0)
    br label %lanes
lanes:
    %at = phi i64 [8, %short], [%next, %lanes]
    %before = phi <8 x float> [%leading, %short], [%sums, %lanes]
    %values = call <8 x float> @load8(ptr %row, i64 %at)
    %sums = fadd <8 x float> %before, %values
    %next = add i64 %at, 8
    %has_more = icmp ult i64 %next, %in_lanes
    br i1 %has_more, label %lanes, label %join
join:
    %even = shufflevector <8 x float> %sums, <8 x float> poison, <4 x i32> <i32 0, i32 2, i32 4, i32 6>
    %odd = shufflevector <8 x float> %sums, <8 x float> poison, <4 x i32> <i32 1, i32 3, i32 5, i32 7>
    %pairs = fadd <4 x float> %even, %odd
    %swapped = shufflevector <4 x float> %pairs, <4 x float> poison, <4 x i32> <i32 1, i32 0, i32 3, i32 2>
    %fours = fadd <4 x float> %pairs, %swapped
    %left = extractelement <4 x float> %fours, i32 0
    %right = extractelement <4 x float> %fours, i32 2
    %joined = fadd float %left, %right
    br label %rest
rest:
    %position = phi i64 [%in_lanes, %join], [%after, %one_more]
    %sum = phi float [%joined, %join], [%longer, %one_more]
    %is_done = icmp eq i64 %position, %count
    br i1 %is_done, label %done, label %one_more
one_more:
    %lane = call <1 x float> @load1(ptr %row, i64 %position)
    %value = extractelement <1 x float> %lane, i32 0
    %longer = fadd float %sum, %value
    %after = add i64 %position, 1
    br label %rest
done:
    ret float %sum
}

define void @sum_rows(ptr %sums, ptr %rows, i64 %height, i64 %width) {
start:
    br label %each
each:
    %index = phi i64 [0, %start], [%next, %each]
    %offset = mul i64 %index, %width
    %row = getelementptr i16, ptr %rows, i64 %offset
    %sum = call float @pairwise(ptr %row, i64 %width)
    %from_zero = fadd float 0.0, %sum
    %target = getelementptr float, ptr %sums, i64 %index
    store float %from_zero, ptr %target
    %next = add i64 %index, 1
    %has_more = icmp ult i64 %next, %height
    br i1 %has_more, label %each, label %done
done:
    ret void
}
"""

RowSums = Callable[[Array], Array]


def compiled_for(x: Array) -> RowSums | None:
    """The function that sums each row of a dense matrix in float32, if there is one and it is worth using on x."""
    is_worth_it = x.size >= _FEWEST_ELEMENTS and x.shape[-1] >= _SHORTEST_ROW and x.flags.c_contiguous
    return _compile(x.dtype) if is_worth_it and x.dtype in _WIDENING else None


@functools.cache
def _compile(dtype: DType) -> RowSums | None:
    try:
        import llvmlite.binding as llvm

        llvm.check_jit_execution()
    except (ImportError, OSError):
        return None
    if llvm.llvm_version_info < (20,):  # another package may have installed an old one
        return None
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features() if platform.machine().lower() in ("x86_64", "amd64") else {}
    if not (features.get("f16c") or platform.machine().lower() in ("aarch64", "arm64")):
        return None  # the loop would call a library to widen
    load = Template(Template(_LOAD).safe_substitute(widening=_WIDENING[dtype]))
    module = llvm.parse_assembly(load.substitute(lanes=8) + load.substitute(lanes=1) + _LOOPS, llvm.create_context())
    machine = llvm.Target.from_default_triple().create_target_machine(features="+f16c" if features else "", jit=True)
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    prototype = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)

    def row_sums(rows: Array) -> Array:
        sums = np.empty(len(rows), F32)
        prototype(engine.get_function_address("sum_rows"))(sums.ctypes.data, rows.ctypes.data, *rows.shape)
        return sums

    # numpy does not promise its order, and it differs between releases for rows that outgrow its buffer.
    trial = np.sin(np.arange(3 * 20_011)).astype(dtype).reshape(3, -1) ** 3
    return row_sums if row_sums(trial).tobytes() == trial.astype(F32).sum(1).tobytes() else None
