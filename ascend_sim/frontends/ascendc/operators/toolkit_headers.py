"""The paths under which operators include the toolkit's headers. Each leads to one of ours."""

from pathlib import Path

from ascend_sim.frontends.ascendc.header_names import library_functions
from ascend_sim.frontends.ascendc.toolchain import INCLUDE, forwarding_headers

_RUNTIME_HEADERS = """
    tiling_context tiling_parse_context infer_shape_context infer_datatype_context infer_shape_range_context shape
    storage_shape storage_format tensor runtime_attrs continuous_vector tiling_data extended_kernel_context range
    compute_node_info kernel_context kernel_run_context
"""
_ENGINE_HEADERS = """
    register/op_def_registry register/op_def register/op_impl_registry register/tilingdata_base register/op_tiling
    graph/types graph/ge_error_codes graph/utils/type_utils graph/tensor graph/operator graph/ascend_string
    graph/c_types platform/platform_info platform/platform_infos_def platform/soc_spec securec
    platform/platform_info_def
"""
#: The toolkit has these from opbase, and lets any leading part of their folder be left out.
_OPBASE_HEADERS = {
    "logging": "log/log op_host/util/opbase_export",
    "helpers": """
        op_host/util/math_util op_host/util/shape_util op_host/util/const_util op_host/util/platform_util
        op_host/tiling_base_util op_host/infershape_elewise_util op_host/infershape_broadcast_util
        op_host/infershape_reduce_util
    """,
    "tiling_steps": "op_host/tiling_base_class",
}
_SHARED_TILINGS = "kernel_tiling/kernel_tiling"
_TEMPLATE_ARGUMENTS = ("ascendc/host_api/tiling/template_argument", "tiling/template_argument")


def host_headers() -> Path:
    runtime = [f"{folder}/{name}" for name in _RUNTIME_HEADERS.split() for folder in ("exe_graph/runtime", "runtime")]
    targets = dict.fromkeys([*runtime, *_ENGINE_HEADERS.split()], "definitions")
    targets |= dict.fromkeys(_TEMPLATE_ARGUMENTS, "template_keys") | {"base/err_msg": "logging"}
    targets["graph/operator_reg"] = "graph_prototypes"
    targets |= {f"tiling/math/{name}_tiling": "temporary_sizes" for name in library_functions("math")}
    for ours, names in _OPBASE_HEADERS.items():
        for name in names.split():
            targets |= dict.fromkeys([f"op_common/{name}", name, name.removeprefix("op_host/")], ours)
    paths = {name: f"ascend_sim/host/{ours}.h" for name, ours in targets.items()}
    return forwarding_headers(paths | {_SHARED_TILINGS: f"{INCLUDE / _SHARED_TILINGS}.h"})


def kernel_headers() -> Path:
    helpers = [f"{folder}op_kernel/{name}_util" for folder in ("", "op_common/") for name in ("math", "platform")]
    targets = dict.fromkeys(helpers, "ascend_sim/opbase.h") | dict.fromkeys(
        ("graph/c_types", "acl/acl"), "ascend_sim/operator_kernel.h"
    )
    return forwarding_headers(targets | dict.fromkeys(_TEMPLATE_ARGUMENTS, "ascend_sim/host/template_key_names.h"))
