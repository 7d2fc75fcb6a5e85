"""What a call does to its caller's memory, worked out once for each program."""

from dataclasses import dataclass, field
from functools import cached_property

from ascend_sim.backends.simulator.storage import Layout
from ascend_sim.core.descriptors import TensorSpec
from ascend_sim.core.dtypes import U8
from ascend_sim.planning.arithmetic import copy_elements
from ascend_sim.planning.operands import Operand, Place, place_of
from ascend_sim.planning.program import Program
from ascend_sim.planning.steps import Step
from ascend_sim.runtime.records import Allocation

#: A product of at most this many rows and columns leaves the cube in one piece, after all of it has been read.
_CUBE_BLOCK = 16


@dataclass(eq=False)
class Endangered:
    """A read that is not over when a kernel begins to write another argument, so the two must lie apart."""

    read: "Access"
    reader: Step
    position: int  #: among the reader's inputs
    writer: Step

    @cached_property
    def may_coincide(self) -> bool:
        """Whether the very same view is just the call done in place.

        It is not where a kernel needs an element after it has written the result at that element's place.
        """
        if self.writer is not self.reader or self.reader.kernel.compute is copy_elements:
            return True
        work = self.reader.work
        if work.product is not None:
            batch, m, n, _ = work.product
            return self.position >= 2 or (batch == 1 and max(m, n) <= _CUBE_BLOCK)
        return work.kind not in ("gather", "permutation", "layout") or self.position > 0


@dataclass(eq=False, slots=True)
class Access:
    slot: int  #: which of the call's pointers
    layout: Layout
    writes: bool
    what: str  #: the argument's name and descriptor
    kernel: str | None = None
    #: For a read, the first kernel that does arithmetic on the values, perhaps after they were copied.
    computed_by: str | None = None
    #: For a write that is a plain copy, the read that it copies.
    copy_of: "Access | None" = None
    #: For the read of a copy into a front end's pinned memory, that memory.
    copied_to: Allocation | None = None
    is_workspace: bool = False
    #: A kernel that sets shapes writes only a leading part of it, which is marked as written when that is known.
    is_upper_bound: bool = False
    endangers: list[Endangered] = field(default_factory=list)
    #: Equal for accesses of one kind through equal views.
    key: str = field(init=False)

    def __post_init__(self) -> None:
        layout = self.layout
        pattern = layout.strides and (layout.shape, layout.strides, layout.dtype.itemsize)
        self.key = repr((self.writes, self.is_workspace, layout.low, layout.high, pattern))


def byte_run(slot: int, nbytes: int, what: str, *, writes: bool, is_workspace: bool = False) -> Access:
    return Access(slot, Layout(TensorSpec((nbytes,), U8)), writes, what, is_workspace=is_workspace)


def accesses_of(program: Program) -> list[Access]:
    """The reads, then the writes."""
    reads: dict[tuple[int, int, TensorSpec], Access] = {}
    writes: dict[tuple[int, int, TensorSpec], Access] = {}
    # For each storage that a kernel has written: the read that it is a plain copy of, or None.
    origins: dict[Place, Access | None] = {}
    written: list[tuple[Access, Step]] = []

    def note(found: dict[tuple[int, int, TensorSpec], Access], operand: Operand, slot: int, kernel: str) -> Access:
        place = place_of(operand)
        what = f"{place.argument} {program.tensors[slot]!r}"
        access = Access(slot, Layout(operand, place.start), found is writes, what, kernel)
        access.is_upper_bound = access.writes and slot in program.shaped
        return found.setdefault((slot, place.start, operand), access)

    for step in program.steps:
        for out in step.outputs:
            if (slot := place_of(out).slot) is not None and out.size > 0:
                written.append((note(writes, out, slot, step.type), step))
        sources: list[Access | None] = []
        for position, operand in enumerate(step.inputs):
            if operand is None or operand.size <= 0 or position in step.kernel.ignores:
                continue
            place = place_of(operand)
            source = origins.get(place)
            if place.slot is not None and place not in origins:
                source = note(reads, operand, place.slot, step.type)
                for write, writer in written:
                    if write.slot != source.slot:  # within one argument, the operator's author chose the views
                        write.endangers.append(Endangered(source, step, position, writer))
            if source and position not in step.kernel.copies:
                source.computed_by = source.computed_by or step.type
            sources.append(source)
        origin = sources[0] if sources and step.kernel.compute is copy_elements else None
        for operand in step.outputs:
            place = place_of(operand)
            origins[place] = origin
            if place.slot is not None and operand.size > 0:
                note(writes, operand, place.slot, step.type).copy_of = origin
    return [*reads.values(), *writes.values()]
