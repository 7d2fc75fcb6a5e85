"""A kernel is one record: its outputs, engine, arithmetic, work and hardware form."""

from collections.abc import Callable, Container, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, TypeAlias

from ascend_sim.core.descriptors import Shape, TensorSpec
from ascend_sim.core.dtypes import DType
from ascend_sim.core.soc import Engine, Soc
from ascend_sim.planning.per_arch import DtypeList, PerArch, for_arch
from ascend_sim.timing.stating import WorkRule, require_rule


@dataclass(frozen=True, order=True)
class Fidelity:
    """How near our values are to the chip's, going by the vendor's source. Later in order is worse."""

    stand_in: bool = False
    ulp: int = 0
    note: str = ""
    #: The ulp are those of the sum of the terms' magnitudes, since terms that cancel leave their errors behind.
    of_magnitudes: bool = False
    #: That sum is in float32 whatever the result's dtype, so its ulp are float32's.
    in_float32: bool = False

    def __str__(self) -> str:
        return "stand-in" if self.stand_in else f"within {self.ulp} ulp" if self.ulp else "exact"


EXACT = Fidelity()


def within_ulp(ulp: int, note: str = "", *, of_magnitudes: bool = False, in_float32: bool = False) -> Fidelity:
    return Fidelity(ulp=ulp, note=note, of_magnitudes=of_magnitudes, in_float32=in_float32)


def stand_in(note: str) -> Fidelity:
    """The chip's algorithm is closed: our values are of the right kind, but not its own."""
    return Fidelity(stand_in=True, note=note)


Family: TypeAlias = Literal[
    "elementwise", "cast", "fill", "copy", "transpose", "reduce", "softmax", "norm", "index", "sort", "random", "matmul"
]
EngineRule: TypeAlias = Callable[..., Engine | None]
#: An entry point's name, then its arguments in C order.
PublicCall: TypeAlias = tuple[Any, ...]


def like_first(first: TensorSpec, *_: object, **__: object) -> TensorSpec:
    return TensorSpec(first.shape, first.dtype)


def broadcast_shape(*shapes: Shape) -> Shape | None:
    rank = max(map(len, shapes))
    result = []
    for sizes in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True):
        wide = set(sizes) - {1}
        if len(wide) > 1:
            return None
        result.append(wide.pop() if wide else 1)
    return tuple(result)


def broadcast(dtype: DType | None = None) -> Callable[..., TensorSpec | None]:
    """Output inference: the inputs' common shape, in `dtype` or else that of the first."""

    def infer(*inputs: TensorSpec, **_: object) -> TensorSpec | None:
        shape = broadcast_shape(*(x.shape for x in inputs))
        return None if shape is None else TensorSpec(shape, inputs[0].dtype if dtype is None else dtype)

    return infer


def on_cores(dtypes: DtypeList | None = None, *, otherwise: Engine | None = Engine.AI_CPU) -> EngineRule:
    """The vector cores if the first input's dtype is listed (or nothing is), else `otherwise`: None for no kernel."""

    def engine(soc: Soc, *inputs: TensorSpec, **_: object) -> Engine | None:
        return soc.vector_engine if dtypes is None or inputs[0].dtype in for_arch(dtypes, soc.arch) else otherwise

    return engine


@dataclass(frozen=True, eq=False)
class Kernel:
    """A level-0 kernel. Each function also gets, by keyword, the attributes given to `op.run`."""

    type: str
    _: KW_ONLY
    #: `(chip, *outputs, *inputs)`, on numpy arrays. It writes every element of a new output; an output may be an input.
    compute: Callable[..., None]
    #: `(*inputs)`: the outputs' descriptors, or None if the inputs do not fit together.
    infer: Callable[..., TensorSpec | Sequence[TensorSpec] | None] = like_first
    #: `(soc, *inputs)`: where it runs, or None if the SoC has no such kernel.
    engine: EngineRule = on_cores()  # noqa: RUF009
    #: What it costs: a kind, `along(kind, axes)`, `as_product(sizes)`, or `(*outputs, *inputs)` giving a `Work`.
    #: Left out, it is one operation for each element.
    work: WorkRule | None = None
    #: For a kernel that states no `work`: it is priced as a row of a profile is, by its type and shapes.
    family: Family = "elementwise"
    fidelity: Fidelity | PerArch[Fidelity] = stand_in("its author states no fidelity")  # noqa: RUF009
    #: Replaces `fidelity` where the kernel runs on AI CPU.
    ai_cpu_fidelity: Fidelity | None = None
    #: `(*outputs, *inputs)`: the public aclnn calls that do its work on a card. A host constant may stand for a scalar.
    #: A plain TensorSpec, as opposed to an Operand, is scratch memory: one buffer per object, for these calls only.
    hardware: Callable[..., Sequence[PublicCall]] | None = None
    #: `(checks, *outputs, *inputs)`: the limits of its tiling on the cores. Phase 1 passes, and the launch refuses,
    #: with status 561103 unless a check names another.
    tiling: Callable[..., None] | None = None
    #: Its outputs' shapes depend on values. Each is given at its upper bound; `compute` writes the leading elements
    #: and calls `chip.set_shape`. The launch waits for the stream, and the caller's tensors take the true shapes.
    sets_shapes: bool = False
    #: The private formats that it reads and writes. `compute` sees such a tensor unpacked, in its own shape.
    formats: Container[str] = ()
    #: Positions of the inputs that it only moves or selects from, so that unwritten bytes in them are no finding.
    copies: Container[int] = ()
    #: Positions of the inputs whose values it never reads.
    ignores: Container[int] = ()
    #: Positions of the outputs of which it means to write only a part, so that the rest is no finding.
    writes_part_of: Container[int] = ()
    #: Positions, among the outputs and then the inputs, of large tensors of which it uses only a few items of the
    #: first axis. It names those to `chip.reach` first, and the others cost the host no memory and no time.
    paged: Container[int] = ()

    def __post_init__(self) -> None:
        require_rule(self.work)
