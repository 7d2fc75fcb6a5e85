"""Makes an aclnn entry point of each operator that a folder defines."""

import functools
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from ascend_sim.core import dtypes as dt
from ascend_sim.core.descriptors import Scalar, TensorSpec
from ascend_sim.core.errors import NotModelledError, Status
from ascend_sim.core.soc import REPRESENTATIVES, Soc, find_soc
from ascend_sim.frontends.ascendc.chips import ARCH_NAMES, arch_number
from ascend_sim.frontends.ascendc.launching import CompiledKernel
from ascend_sim.frontends.ascendc.operators.calls import Call, call_words
from ascend_sim.frontends.ascendc.operators.definition import DTYPES_BY_CODE, Definition, Presence, Variant
from ascend_sim.frontends.ascendc.operators.host import HostProgram
from ascend_sim.frontends.ascendc.operators.interface import Interface
from ascend_sim.frontends.ascendc.operators.kernels import KernelSource
from ascend_sim.frontends.ascendc.operators.layout import OperatorFolder, host_sources_in
from ascend_sim.frontends.ascendc.toolchain import BuildError
from ascend_sim.planning.declaration import Operator
from ascend_sim.planning.inference import Inference
from ascend_sim.planning.op import Op
from ascend_sim.planning.registry import known_operator, override

_SAMPLE_SHAPE = (16, 64)
_MODELLED_SOCS = [soc for soc in REPRESENTATIVES if soc.arch in ARCH_NAMES]


def load_folder(path: str | os.PathLike[str], include: Iterable[str | os.PathLike[str]] = ()) -> list[str]:
    """Returns the names of its entry points."""
    builds = FolderBuilds(OperatorFolder(path, include))
    if not (described := builds.description(builds.first_soc)["operators"]):
        raise ValueError(f"{builds.folder.host} defines no operator: no file there has OP_ADD")
    return [FolderOperator(builds, Definition(each)).register() for each in described]


class FolderBuilds:
    """Each is built when it is first needed."""

    def __init__(self, folder: OperatorFolder) -> None:
        self.folder = folder
        text = "".join(source.read_text(errors="replace") for source in host_sources_in(folder.host))
        named = [soc for soc in _MODELLED_SOCS if re.search(f'"{soc.family}"', text, re.IGNORECASE)]
        #: Its host code describes the operators, and infers their outputs.
        self.first_soc = find_soc((named or _MODELLED_SOCS)[0])
        self._hosts: dict[int, HostProgram] = {}
        self.description = functools.cache(lambda soc: self.host(soc).ask("describe", soc))
        self.kernel = functools.cache(self._kernel)

    def host(self, soc: Soc) -> HostProgram:
        if (arch := arch_number(soc)) not in self._hosts:
            try:
                self._hosts[arch] = HostProgram(self.folder, arch)
            except BuildError as error:
                if not self._hosts:
                    raise
                first = next((line for line in str(error).splitlines() if "error" in line), str(error))
                raise NotModelledError(f"its host code for dav-{arch} does not build here: {first}") from error
        return self._hosts[arch]

    def _kernel(self, definition: Definition, soc: Soc, dtypes: tuple[dt.DType, ...], key: int) -> CompiledKernel:
        variant = definition.variant_for(soc) or definition.common
        return KernelSource(self.folder, definition.type, variant, self.description(soc)).build(soc, dtypes, key)


class FolderOperator:
    def __init__(self, builds: FolderBuilds, definition: Definition) -> None:
        self._builds, self._definition, self._interface = builds, definition, Interface(definition)
        self._variants = [each for soc in _MODELLED_SOCS if (each := definition.variant_for(soc))]

    def register(self) -> str:
        """As on a card, it takes the place of a shipped operator. If their signatures differ, it is the inner one."""

        def plan(op: Op, *arguments: Any) -> None:
            self._plan(op, arguments)

        signature = self._interface.signature()
        plan.__dict__["__signature__"] = signature
        plan.__annotations__ = {name: each.annotation for name, each in signature.parameters.items()}
        plan.__doc__ = f"{self._definition.type}, from {self._builds.folder.path}."
        fresh = self._interface.fresh_outputs
        has_shapes = self._definition.infers_shapes or all(each.follows_shape for each in fresh)
        operator = Operator(
            name=f"aclnn{self._definition.type}",
            function=plan,
            null_status=Status.PARAM_NULLPTR,
            archs=tuple(dict.fromkeys(soc.arch for soc in _MODELLED_SOCS)),
            sample=self._samples,
            outputs=self._infer if has_shapes and all(each.presence != Presence.DYNAMIC for each in fresh) else None,
            pointwise=False,
            aten=(),
            source="",
            folder=str(self._builds.folder.path),
        )
        if (old := known_operator(operator.name)) and (old.aten or not old.folder):
            if _c_types(old) == _c_types(operator):
                operator = replace(operator, aten=old.aten, outputs=old.outputs, pointwise=old.pointwise)
            else:
                operator = replace(operator, name=f"aclnnInner{self._definition.type}")
        override(operator)
        return operator.name

    def _plan(self, op: Op, arguments: Sequence[Any]) -> None:
        definition, builds = self._definition, self._builds
        if (variant := definition.variant_for(op.soc)) is None:
            known = ", ".join(definition.variants) or "no SoC"
            op.refuse(f"its definition has AddConfig for {known}, and not for {op.soc.family.lower()}")
        if shaped := [each.name for each in variant.outputs if each.is_shaped_by_kernel]:
            raise NotModelledError(f"OutputShapeDependOnCompute, which {shaped[0]} has")
        call = Call(op, definition, variant, self._interface.split(arguments))
        if not call.is_empty:
            tiling = builds.host(op.soc).ask("tile", op.soc, call.words())
            call.run(tiling, functools.partial(builds.kernel, definition, op.soc, tuple(call.dtypes), tiling["key"]))

    def _infer(self, infer: Inference, *given: Any) -> tuple[TensorSpec, ...]:
        definition, soc = self._definition, self._builds.first_soc
        arguments = self._interface.split(given)
        variant, dtypes = self._likely_dtypes(arguments.inputs)
        by_name = {each.name: value for each, value in zip(variant.inputs, arguments.inputs, strict=True)}
        guesses = [
            by_name.get(each.name) or TensorSpec(getattr(by_name.get(each.follows_shape), "shape", ()), dtype)
            for each, dtype in zip(variant.outputs, dtypes[len(variant.inputs) :], strict=True)
        ]
        words = call_words(definition, variant, arguments._replace(outputs=guesses), dtypes)
        reply = self._builds.host(soc).ask("infer", soc, words)
        infer.require(not reply["fails"], f"the inference of {definition.type} fails: {'; '.join(reply['errors'])}")
        found = zip(variant.outputs, guesses, reply["outputs"], strict=False)
        return tuple(
            infer.tensor(inferred["shape"], DTYPES_BY_CODE.get(inferred["dtype"], guess.dtype))
            for declared, guess, inferred in found
            if declared.name not in by_name
        )

    def _likely_dtypes(self, inputs: Sequence[Any]) -> tuple[Variant, list[dt.DType]]:
        """The first combination that has these inputs. If there is none, phase 1 will refuse."""
        given = [getattr(each[0] if isinstance(each, list) and each else each, "dtype", None) for each in inputs]
        given = [
            None if each.host_form else dtype for each, dtype in zip(self._definition.common.inputs, given, strict=True)
        ]
        for variant in self._variants:
            for dtypes in variant.combinations(given):
                return variant, dtypes
        first = next((dtype for dtype in given if dtype is not None), dt.F32)
        return self._definition.common, [first] * len(self._definition.common.tensors)

    def _samples(self, dtype: dt.DType) -> list[tuple[Any, ...]]:
        """Every tensor has one shape, which a tiling may refuse."""
        common = self._definition.common
        found = (tuple(dtypes) for variant in self._variants for dtypes in variant.combinations([dtype]))
        calls = []
        for dtypes in dict.fromkeys(found) or [(dtype,) * len(common.tensors)]:
            values = [_sample_value(*pair) for pair in zip(common.tensors, dtypes, strict=True)]
            outputs = zip(common.outputs, values[len(common.inputs) :], strict=True)
            fresh = [value for declared, value in outputs if declared in self._interface.fresh_outputs]
            calls.append(
                (*values[: len(common.inputs)], *(each.default for each in self._definition.attributes), *fresh)
            )
        return calls


def _sample_value(declared: Any, dtype: dt.DType) -> Any:
    if declared.presence == Presence.OPTIONAL:
        return None
    if declared.host_form:
        return {"array": [1], "scalar": Scalar(1), "scalars": [Scalar(1)]}[declared.host_form]
    tensor = TensorSpec(_SAMPLE_SHAPE, dtype)
    return [tensor] if declared.presence == Presence.DYNAMIC else tensor


def _c_types(operator: Operator) -> list[tuple[str, bool]]:
    return [(each.c_type, each.is_output) for each in operator.parameters]
