"""An operator's OpDef, as its host program describes it."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

from ascend_sim.core.dtypes import ACL_CODES, DType
from ascend_sim.core.errors import NotModelledError
from ascend_sim.core.soc import Soc

#: The graph engine numbers its dtypes as AscendCL does.
DTYPES_BY_CODE = {code: dtype for dtype, code in ACL_CODES.items()}
_PACKINGS = {"Bool": "?", "Int": "q", "Float": "f"}
_EARLIER_SOC_NAMES = {"ascend950": "ascend910_95"}


class Presence(IntEnum):
    IGNORE = 0
    OPTIONAL = 1
    REQUIRED = 2
    DYNAMIC = 3
    VIRTUAL = 4


@dataclass(frozen=True)
class DeclaredTensor:
    name: str
    presence: int
    dtypes: Sequence[int]  #: one for each of the operator's combinations, unless it takes any of them
    formats: Sequence[int]
    takes_any_dtype: bool
    follows_dtype: str
    follows_shape: str
    #: "array", "scalar" or "scalars" if the caller gives its values from the host.
    host_form: str
    is_made_contiguous: bool
    is_shaped_by_kernel: bool
    initial: float | None

    def codes_in(self, combination: int) -> Sequence[int]:
        """Empty if it follows another tensor."""
        return self.dtypes if self.takes_any_dtype or len(self.dtypes) <= combination else [self.dtypes[combination]]


@dataclass(frozen=True)
class Attribute:
    name: str
    presence: int
    kind: str  #: the OpAttrDef's function, such as Int or ListFloat
    text: str
    numbers: Sequence[float]

    @property
    def is_list(self) -> bool:
        return self.kind.startswith("List")

    @property
    def default(self) -> Any:
        if self.kind == "String":
            return self.text
        return list(self.numbers) if self.is_list else self.numbers[0]

    def words(self, value: Any) -> list[object]:
        """For the host program."""
        value = self.default if value is None else value
        if self.kind == "String":
            return [0, 1, "x" + value.encode().hex() + "00"]
        values = list(value) if self.is_list else [value]
        packed = struct.pack(f"{len(values)}{_PACKINGS[self.kind.removeprefix('List')]}", *values)
        return [int(self.is_list), len(values), "x" + packed.hex()]


@dataclass(frozen=True)
class Variant:
    """The operator on one kind of SoC."""

    soc_name: str
    inputs: Sequence[DeclaredTensor]
    outputs: Sequence[DeclaredTensor]
    settings: Mapping[str, str]

    @property
    def tensors(self) -> list[DeclaredTensor]:
        return [*self.inputs, *self.outputs]

    def combinations(self, given: Sequence[DType | None]) -> Iterator[list[DType]]:
        """Each whole list of dtypes that agrees with those that are given. `given` may stop early."""
        codes = [None if dtype is None else ACL_CODES[dtype] for dtype in given]
        codes += [None] * (len(self.tensors) - len(codes))
        count = max((len(each.dtypes) for each in self.tensors if not each.takes_any_dtype), default=1)
        for combination in range(count or 1):
            chosen: list[int] = []
            for tensor, code in zip(self.tensors, codes, strict=True):
                leaders = [
                    at for at, each in enumerate(self.tensors[: len(chosen)]) if each.name == tensor.follows_dtype
                ]
                allowed = [chosen[leaders[0]]] if leaders else tensor.codes_in(combination)
                if (
                    code := allowed[0] if code is None and allowed else code
                ) not in allowed or code not in DTYPES_BY_CODE:
                    break
                chosen.append(code)
            else:
                yield [DTYPES_BY_CODE[code] for code in chosen]


class Definition:
    def __init__(self, described: Mapping[str, Any]) -> None:
        self.type: str = described["type"]
        self.attributes = [Attribute(**each) for each in described["attributes"]]
        if odd := [each for each in self.attributes if each.kind.removeprefix("List") not in (*_PACKINGS, "String")]:
            raise NotModelledError(f"attribute {odd[0].name} of {self.type}: the type {odd[0].kind!r} is not modelled")
        common = _variant("", described["tensors"])
        from_host = (at in described["host_inputs"] and not each.host_form for at, each in enumerate(common.inputs))
        pairs = zip(common.inputs, from_host, strict=True)
        self.common = replace(
            common, inputs=[replace(each, host_form="array") if wanted else each for each, wanted in pairs]
        )
        self.variants = {soc: self._overridden(_variant(soc, each)) for soc, each in described["configs"].items()}
        self.infers_shapes = bool(described["infers_shapes"])

    def variant_for(self, soc: Soc) -> Variant | None:
        name = soc.family.lower()
        return self.variants.get(name) or self.variants.get(_EARLIER_SOC_NAMES.get(name, name))

    def _overridden(self, own: Variant) -> Variant:
        def merged(common: Sequence[DeclaredTensor], others: Sequence[DeclaredTensor]) -> list[DeclaredTensor]:
            by_name = {each.name: each for each in others if each.dtypes}
            return [_with_dtypes_of(by_name[each.name], each) if each.name in by_name else each for each in common]

        return replace(
            own, inputs=merged(self.common.inputs, own.inputs), outputs=merged(self.common.outputs, own.outputs)
        )


def _with_dtypes_of(other: DeclaredTensor, common: DeclaredTensor) -> DeclaredTensor:
    """The entry point has one signature on every SoC."""
    return replace(
        other,
        presence=common.presence,
        host_form=common.host_form,
        is_made_contiguous=other.is_made_contiguous or common.is_made_contiguous,
        initial=common.initial if other.initial is None else other.initial,
    )


def _variant(soc_name: str, described: Mapping[str, Any]) -> Variant:
    inputs, outputs = ([DeclaredTensor(**each) for each in described[side]] for side in ("inputs", "outputs"))
    return Variant(soc_name, inputs, outputs, described["settings"])
