"""Phase 1 of one call: its dtypes against the definition, then the steps around its kernel."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ascend_sim.core.descriptors import TensorSpec
from ascend_sim.core.dtypes import ACL_CODES, U8, DType, dtype_name
from ascend_sim.core.errors import NotModelledError, Status
from ascend_sim.core.formats import FORMATS
from ascend_sim.frontends.ascendc.launching import MAX_BLOCKS, CompiledKernel
from ascend_sim.frontends.ascendc.operators.definition import DeclaredTensor, Definition, Presence, Variant
from ascend_sim.frontends.ascendc.operators.interface import Arguments, host_values
from ascend_sim.frontends.ascendc.operators.launch import Argument, OperatorLaunch
from ascend_sim.planning.arithmetic import copy_elements
from ascend_sim.planning.kernel import EXACT, Kernel
from ascend_sim.planning.op import Op
from ascend_sim.planning.operands import Operand
from ascend_sim.runtime.device_code import code_kernel

_FORMAT_ND = 2
_MOST_LISTED_COMBINATIONS = 8
_COPY = Kernel("ViewCopy", compute=copy_elements, family="copy", fidelity=EXACT)
_FILL = Kernel("MemSet", compute=lambda _, out, value: out.fill(value[0]), family="fill", fidelity=EXACT)


def call_words(definition: Definition, variant: Variant, arguments: Arguments, dtypes: Sequence[DType]) -> list[object]:
    """The call, as the host program reads it."""
    words: list[object] = [definition.type]
    remaining = iter(dtypes)
    for declared, values in ((variant.inputs, arguments.inputs), (variant.outputs, arguments.outputs)):
        words.append(len(declared))
        for tensor, value, dtype in zip(declared, values, remaining, strict=False):
            items = _items(tensor, value)
            if value is None and declared is variant.outputs:
                items = [TensorSpec((0,), dtype)]  # so that the later outputs keep their places
            words.append(len(items))
            for item in items:
                words += _tensor_words(tensor, item, dtype)
    words.append(len(definition.attributes))
    return words + [
        word
        for each, value in zip(definition.attributes, arguments.attributes, strict=True)
        for word in each.words(value)
    ]


def _items(declared: DeclaredTensor, value: Any) -> list[Any]:
    return [] if value is None else list(value) if declared.presence == Presence.DYNAMIC else [value]


def _tensor_words(declared: DeclaredTensor, item: Any, dtype: DType) -> list[object]:
    if declared.host_form:
        values = np.atleast_1d(host_values(item)).astype(dtype)
        return [ACL_CODES[dtype], _FORMAT_ND, 1, values.size, "x" + values.tobytes().hex()]
    own = FORMATS[item.format].code
    return [ACL_CODES[item.dtype], own if own in declared.formats else _FORMAT_ND, item.ndim, *item.shape, "x"]


class Call:
    def __init__(self, op: Op, definition: Definition, variant: Variant, arguments: Arguments) -> None:
        self._op, self._definition, self._variant, self._arguments = op, definition, variant, arguments
        values = [*arguments.inputs, *arguments.outputs]
        #: For each declared tensor, inputs first.
        self._items = [_items(*pair) for pair in zip(variant.tensors, values, strict=True)]
        self.dtypes = self._matching_dtypes()

    @property
    def is_empty(self) -> bool:
        """An operator that declares no output writes its inputs."""
        written = self._items[len(self._variant.inputs) :] or self._items
        return all(item.is_empty for items in written for item in items)

    def words(self) -> list[object]:
        return call_words(self._definition, self._variant, self._arguments, self.dtypes)

    def run(self, tiling: Mapping[str, Any], build: Callable[[], CompiledKernel]) -> None:
        op, inputs = self._op, len(self._variant.inputs)
        if tiling["fails"]:
            op.refuse(f"its tiling fails: {'; '.join(tiling['errors']) or 'it gives no reason'}", Status.INNER_TILING)
        if not 1 <= tiling["blocks"] <= MAX_BLOCKS:
            op.refuse(f"its tiling sets {tiling['blocks']} blocks, outside [1, {MAX_BLOCKS}]", Status.INNER_TILING)
        dense: dict[int, Operand] = {}
        groups = [
            [dense.get(id(item)) or dense.setdefault(id(item), self._dense(declared, item, dtype)) for item in items]
            for declared, items, dtype in zip(self._variant.tensors, self._items, self.dtypes, strict=True)
        ]
        for declared, group in zip(self._variant.outputs, groups[inputs:], strict=True):
            for output in group if declared.initial is not None and tiling["needs_atomic"] else ():
                op.run(_FILL, op.constant(declared.initial, output.dtype), out=output)
        outputs = [item for group in groups[inputs:] for item in group]
        if nbytes := sum(tiling["workspaces"]):
            outputs.append(op.temporary(TensorSpec((nbytes,), U8), "the workspace"))
        read = [item for group in groups[:inputs] for item in group]
        positions = {id(item): position for position, item in enumerate([*outputs, *read])}
        arguments = [
            Argument(
                declared.name,
                [positions[id(item)] for item in group],
                [item.shape for item in group] if declared.presence == Presence.DYNAMIC else None,
            )
            for declared, group in zip(self._variant.tensors, groups, strict=True)
        ]
        workspace = len(outputs) - 1 if nbytes else None
        launch = OperatorLaunch(build, arguments, workspace, bytes.fromhex(tiling["data"]), tiling["blocks"])
        kernel = code_kernel(self._definition.type, launch, len(read))
        op.run_many(kernel, *read, outputs=outputs, listed=(read, outputs[:workspace]))
        for item in (item for items in self._items[inputs:] for item in items if dense[id(item)] is not item):
            op.run(_COPY, dense[id(item)], out=item, cause=f"{item.name} is not contiguous")

    def _dense(self, declared: DeclaredTensor, item: Any, dtype: DType) -> Operand:
        if declared.host_form:
            return self._op.constant(host_values(item), dtype, declared.name)
        tensor: Operand = item
        if tensor.is_contiguous or tensor.is_empty:
            return tensor
        if not declared.is_made_contiguous:
            raise NotModelledError(
                f"{tensor.name} is not contiguous, and the definition does not give {declared.name} AutoContiguous(), "
                "so the kernel would get its storage as it is"
            )
        return self._op.run(_COPY, tensor, cause=f"{tensor.name} is not contiguous")

    def _matching_dtypes(self) -> list[DType]:
        variant, given = self._variant, []
        for declared, items in zip(variant.tensors, self._items, strict=True):
            if items and not declared.host_form:
                self._op.check_same_dtype(*items)
            given.append(items[0].dtype if items and not declared.host_form else None)
        return next(variant.combinations(given), None) or self._op.refuse(_mismatch(variant, given))


def _mismatch(variant: Variant, given: Sequence[DType | None]) -> str:
    present = [position for position, dtype in enumerate(given) if dtype is not None]

    def spelled(dtypes: Sequence[Any]) -> str:
        return f"({', '.join(dtype_name(dtypes[position]) for position in present)})"

    names = ", ".join(variant.tensors[position].name for position in present)
    known = list(dict.fromkeys(map(spelled, variant.combinations([]))))
    listed = ", ".join(known[:_MOST_LISTED_COMBINATIONS]) + ", ..." * (len(known) > _MOST_LISTED_COMBINATIONS)
    return f"({names}) are {spelled(given)}, and its definition has {listed}"
