"""npu_grouped_matmul. It has no gradient. op-plugin leaves aten's `_grouped_mm` to PyTorch's loop over `mm`."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from ascend_sim.frontends.torch.numbered_dtypes import (
    INT4_PER_INT32,
    NIBBLES,
    dtype_of,
    is_transposed,
    seen_by_number,
    storage_dtype,
)
from ascend_sim.frontends.torch.routes.quantized_products import FLOAT8, tiled_weights
from ascend_sim.frontends.torch.routes.table import custom
from ascend_sim.frontends.torch.tensors import call, empty

_EXTRAS = "bias", "scale", "offset", "antiquant_scale", "antiquant_offset", "per_token_scale"
_ACTIVATION = "activation_input", "activation_quant_scale", "activation_quant_offset"
_NO_SPLIT, _SPLIT_M, _SPLIT_K = -1, 0, 2
_MANY_OUTPUTS, _ONE_OUTPUT = (0, 1), (2, 3)


def _schema(name: str, group_list: str, rest: str) -> str:
    extras, activation = (", ".join(f"Tensor[]? {x}=None" for x in names) for names in (_EXTRAS, _ACTIVATION))
    return f"""{name}(Tensor[] x, Tensor[] weight, *, {extras}, {group_list} group_list=None, {activation},
    int? split_item=0, int? group_type=None, int? group_list_type=0, int? act_type=0, {rest}) -> Tensor[]"""


def _check_counts(x: Sequence[Tensor], weights: int, groups: int, split_item: int) -> None:
    if not (x and weights):
        raise RuntimeError("neither x nor weight may be empty")
    if split_item not in _MANY_OUTPUTS + _ONE_OUTPUT:
        raise RuntimeError(f"split_item must be 0, 1, 2 or 3, not {split_item}")
    if split_item in _MANY_OUTPUTS and (len(x), weights) != ((1, groups) if groups else (weights, weights)):
        wanted = f"one x and {groups} weights" if groups else "as many weights as x"
        raise RuntimeError(f"split_item {split_item} needs {wanted}, but there are {len(x)} and {weights}")


def _separate_shapes(x: Sequence[Tensor], weight: Sequence[Tensor], ends: Sequence[int]) -> list[tuple[int, ...]]:
    rows: list[tuple[int, ...]] = [(end - start,) for start, end in pairwise((0, *ends))]
    if any(size < 0 for (size,) in rows):
        raise RuntimeError(f"group_list must not be negative or decrease, but it is {list(ends)}")
    leading = rows or [part.shape[:-1] for part in x]
    return [(*shape, weight[at % len(weight)].size(-1)) for at, shape in enumerate(leading)]


_DTYPE_ARGUMENTS = ", ".join(
    f"int? {name}_dtype=None" for name in ("output", "x", "weight", "scale", "per_token_scale")
)


@custom(_schema("npu_grouped_matmul", "Tensor?", f"int[]? tuning_config=None, {_DTYPE_ARGUMENTS}"))
def _grouped_matmul(x: list[Tensor], weight: list[Tensor], **given: Any) -> list[Tensor]:
    group_type, group_list, split_item = given.get("group_type"), given.get("group_list"), given.get("split_item") or 0
    if group_type not in (_NO_SPLIT, _SPLIT_M, _SPLIT_K):
        raise RuntimeError(f"group_type must be given, as -1 (no split), 0 (split m) or 2 (split k), not {group_type}")
    weights = weight[0].size(0) if len(weight) == 1 and weight[0].ndim == 3 else len(weight)
    groups = 0 if group_list is None else group_list.size(0)
    _check_counts(x, weights, groups, split_item)

    rows, columns = sum(part.size(0) for part in x), weight[0].size(-1)
    is_turned = is_transposed(weight[0])
    if not is_turned and all(dtype_of(given.get(f"{name}_dtype")) in NIBBLES for name in ("x", "weight")):
        columns *= 2
    shapes: list[tuple[int, ...]]
    if split_item in _MANY_OUTPUTS and group_type == _SPLIT_K:
        shapes = [(x[0].size(0), weight[at % len(weight)].size(-1)) for at in range(weights)]
    elif split_item in _MANY_OUTPUTS:
        shapes = _separate_shapes(x, weight, [] if group_list is None else [end.item() for end in group_list])
    else:
        cuts_depth = group_type == _SPLIT_K and len(x) == 1
        if cuts_depth and weights != 1:
            raise RuntimeError(f"group_type 2 with one output needs one weight, not {weights}")
        unpacks = weight[0].dtype == torch.int32 and (len(x) > 1 or cuts_depth or not is_turned)
        shapes = [(*[groups] * cuts_depth, rows, columns * (INT4_PER_INT32 if unpacks else 1))]
    number = given.get("output_dtype")
    outputs = [empty(shape, x[0].dtype if number is None else storage_dtype(dtype_of(number))) for shape in shapes]

    settings = [split_item, group_type, given.get("group_list_type") or 0, given.get("act_type") or 0]
    optional = *map(given.get, _EXTRAS), group_list, *map(given.get, _ACTIVATION)
    with tiled_weights("npu_grouped_matmul", weight, [x, optional]) as tiled:
        if tiled:
            name, settings = "aclnnGroupedMatmulWeightNz", [*settings, given.get("tuning_config"), 0]
        elif given.get("x_dtype") is None and given.get("weight_dtype") is None and x[0].dtype not in FLOAT8:
            name, settings = "aclnnGroupedMatmulV5", [*settings, given.get("tuning_config")]
        else:
            name = "aclnnGroupedMatmulV4"
        lists = {"x": x, "weight": tiled or weight} | {extra: given.get(extra) for extra in _EXTRAS}
        seen = [
            parts and [seen_by_number(part, given.get(f"{key}_dtype")) for part in parts]
            for key, parts in lists.items()
        ]
        call(name, *seen, *optional[len(_EXTRAS) :], *settings, outputs, None, None)
    return outputs


@custom(_schema("npu_grouped_matmul.List", "int[]?", "ScalarType? output_dtype=None"))
def _grouped_matmul_by_list(x: list[Tensor], weight: list[Tensor], **given: Any) -> list[Tensor]:
    """The first entry point has no scales for tokens, no group type and no activation, so they are dropped."""
    ends, split_item = given.get("group_list") or [], given.get("split_item") or 0
    _check_counts(x, len(weight), len(ends), split_item)
    joined = [(sum(part.size(0) for part in x), weight[0].size(1))]
    shapes = _separate_shapes(x, weight, ends) if split_item in _MANY_OUTPUTS else joined
    outputs = [empty(shape, given.get("output_dtype") or x[0].dtype) for shape in shapes]
    optional = [given.get(name) for name in _EXTRAS[:-1]]
    with tiled_weights("npu_grouped_matmul", weight, [x, optional]) as tiled:
        call("aclnnGroupedMatmul", x, tiled or weight, *optional, ends, split_item, outputs)
    return outputs
