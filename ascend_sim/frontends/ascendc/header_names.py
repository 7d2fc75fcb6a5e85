"""The vendor's other paths for parts of the kernel's API. Each leads to kernel_operator.h, which has all of ours."""

_BASIC = """
    kernel_operator_intf kernel_operator_list_tensor_intf kernel_common kernel_tensor kernel_tpipe kernel_type
    kernel_utils kernel_log kernel_basic_intf kernel_vec_intf
"""
_SIMT = """
    asc_simt asc_fp16 asc_bf16 asc_fp8 common_functions device_atomic_functions device_functions device_sync_functions
    device_types device_warp_functions math_functions vector_functions cpp/kernel_simt_intf cpp/kernel_simt_math_intf
"""
_LIBRARY = {
    "math": """
        acos acosh asin asinh atan atanh axpy ceil clamp cos cosh cumsum erf erfc exp floor fmod frac lgamma log power
        round sign sin sinh tan tanh trunc xor
    """,
    "activation": "geglu gelu reglu sigmoid silu simplesoftmax softmax softmaxflashv2 swiglu swish",
    "sigmoid": "sigmoid",
    "index": "arithprogression",
    "pad": "broadcast",
    "reduce": "mean reduce sum",
    "select": "selectwithbytesmask",
    "utils": "init_global_memory",
}
#: These are left out of kernel_operator.h, so that other kernels build faster.
CUBE_HEADERS = {"include/tensor_api/tensor": "tensor_api/tensor.h", "register/tilingdata_base": "tiling/tiling_api.h"}
CUBE_HEADERS |= {
    f"{root}/{name}": "ascend_sim/matmul.h"
    for root in ("lib", "adv_api")
    for name in ("matmul_intf", "matmul/matmul_intf", "matmul/matmul", "matmul/tiling", "matrix/matmul/matmul")
}


def library_functions(group: str) -> list[str]:
    return _LIBRARY[group].split()


def api_header_names() -> list[str]:
    """Without the .h."""
    names = [f"{folder}{name}" for name in _BASIC.split() for folder in ("", "basic_api/")]
    names += [f"simt_api/{name}" for name in _SIMT.split()]
    names += ["micro_api/kernel_micro_intf", "reg_compute/kernel_reg_compute_intf", "utils/std/algorithm"]
    for root in ("lib", "adv_api"):
        stems = [(group, name) for group in _LIBRARY for name in library_functions(group)]
        names += [f"{root}/{group}/{stem}" for group, name in stems for stem in (name, f"kernel_operator_{name}_intf")]
        names.append(f"{root}/kernel_api")
    return [*names, "impl/dav_c220/kernel_operator_reg_others_impl"]
