"""How a kernel states its work, from its operands and attributes."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

from ascend_sim.core.descriptors import TensorSpec
from ascend_sim.core.errors import require_choice
from ascend_sim.core.soc import Engine
from ascend_sim.timing import walks
from ascend_sim.timing.catalogue import DEFAULT_KINDS, KINDS, Kind, identify
from ascend_sim.timing.walks import Pattern, Stored, Tensors, Walk, largest, nbytes
from ascend_sim.timing.work import Work

Axes: TypeAlias = int | Iterable[int]
_PLAIN = DEFAULT_KINDS["elementwise"]
_LANES = 64
_ON_CUBE = ("matmul", "convolution", "transposed-convolution", "filter-gradient", "cube-pool")


class Operands(NamedTuple):
    """What one launch of a kernel is given. Axes and strides are read from the views, and bytes from the listed."""

    inputs: Sequence[TensorSpec | None]
    outputs: Sequence[TensorSpec]
    attributes: Mapping[str, Any]
    listed_inputs: Sequence[TensorSpec]
    listed_outputs: Sequence[TensorSpec]

    @property
    def given(self) -> list[TensorSpec]:
        return [x for x in self.inputs if x is not None]


@dataclass(frozen=True)
class _Along:
    kind: Kind
    axes: str | int | Callable[..., Axes]
    onwards: bool

    def axes_of(self, operands: Operands, rank: int) -> list[int]:
        if isinstance(self.axes, str):
            require_choice("the attribute that holds the axes", self.axes, tuple(operands.attributes))
            stated = operands.attributes[self.axes]
        else:
            stated = self.axes(*operands.inputs, **operands.attributes) if callable(self.axes) else self.axes
        axes = [axis + rank if axis < 0 else axis for axis in (stated if isinstance(stated, Iterable) else [stated])]
        # A scalar has an axis 0 or -1 too, as in the vendor's calls.
        if not all(-(rank == 0) <= axis < max(rank + self.onwards, 1) for axis in axes):
            raise ValueError(f"its work is along {stated}, but the tensor has {rank} axes")
        return [axis for axis in range(rank) if axis in axes or (self.onwards and axis > min(axes, default=rank))]


@dataclass(frozen=True)
class _AsProduct:
    sizes: Callable[..., tuple[int, int, int, int]]
    kind: str


WorkRule: TypeAlias = str | _Along | _AsProduct | Callable[..., Work]


def along(kind: str, axes: str | int | Callable[..., Axes], *, onwards: bool = False) -> WorkRule:
    """Work along some axes: those in the attribute of that name, a fixed one, or those that `axes(*inputs)` gives.

    `onwards` adds all later axes. They are axes of the first input, or of the output that a join makes.
    """
    require_choice("a kind of work along axes", kind, tuple(name for name in KINDS if KINDS[name].pattern in _ALONG))
    return _Along(KINDS[kind], axes, onwards)


def as_product(sizes: Callable[..., tuple[int, int, int, int]], kind: str = "matmul") -> WorkRule:
    """Work on the cube, such as a convolution's. `sizes(*outputs, *inputs)` gives batch, M, N and K."""
    require_choice("a kind of work on the cube", kind, _ON_CUBE)
    return _AsProduct(sizes, kind)


def require_rule(rule: WorkRule | None) -> None:
    if isinstance(rule, str):
        require_choice("a kind of work", rule, tuple(KINDS))
        if KINDS[rule].pattern in _ALONG.keys() - _BY_SHAPES.keys():
            raise ValueError(f'work of the kind {rule!r} needs its axes, as in along({rule!r}, "axis")')
        if KINDS[rule].pattern not in {"matmul", "layout", *_BY_SHAPES, *_BY_STRIDES}:
            raise ValueError(
                f"work of the kind {rule!r} needs its sizes, from as_product or a function that gives a Work"
            )
    elif not (rule is None or callable(rule) or isinstance(rule, _Along | _AsProduct)):
        raise TypeError(f"work is a kind, along(...), as_product(...) or a function that gives a Work, not {rule!r}")


def work_of(rule: WorkRule | None, family: str, type: str, engine: Engine, operands: Operands) -> Work:
    if any(size < 0 for x in (*operands.listed_inputs, *operands.listed_outputs) for size in x.shape):
        return Work(_PLAIN.name, 0, 0, engine=engine, type=type)  # phase 1 lets such a tensor pass; it holds nothing
    try:
        if rule is None and not _is_plain(family, type, operands):
            return _unstated(family, type, engine, operands)
        return _stated(rule or _PLAIN.name, type, engine, operands)
    except Exception as error:
        error.add_note(f"raised while kernel {type} stated its work")
        raise


def _is_plain(family: str, type: str, operands: Operands) -> bool:
    """Whether nothing about a kernel that states no work speaks against one operation for each element."""
    found = identify(type)
    reduces = not any(x.shape for x in operands.listed_outputs[:1]) and any(x.size > 1 for x in operands.listed_inputs)
    return family == _PLAIN.family and (found is None or found[0] is _PLAIN) and not reduces


def _unstated(family: str, type: str, engine: Engine, operands: Operands) -> Work:
    from ascend_sim.timing.guessing import ProfiledKernel, guess_work  # no shipped kernel comes here

    row = ProfiledKernel(type, _as_stored(operands.listed_inputs), _as_stored(operands.listed_outputs), engine)
    work = guess_work(row, family)
    assert work is not None
    return work


def _as_stored(specs: Sequence[TensorSpec]) -> tuple[TensorSpec, ...]:
    return tuple(TensorSpec(x.storage_shape, x.dtype, format=x.format) if x.is_packed else x for x in specs)


def _stated(rule: WorkRule, type: str, engine: Engine, operands: Operands) -> Work:
    if isinstance(rule, _Along) or (isinstance(rule, str) and rule != "matmul"):
        kind = rule.kind if isinstance(rule, _Along) else KINDS[rule]
        pattern = _pattern(kind, rule, operands)
        return walks.vector_work(kind, pattern, operands.listed_inputs, operands.listed_outputs, engine, type)
    arguments: tuple[Any, ...] = (*operands.outputs, *operands.inputs)
    if callable(rule):
        work = rule(*arguments, **operands.attributes)
        if not isinstance(work, Work):
            raise TypeError(f"a kernel's work function must give a Work, not {work!r}")
        return replace(work, engine=engine, type=type)
    sizes = (_matrix_sizes if isinstance(rule, str) else rule.sizes)(*arguments, **operands.attributes)
    return Work(
        rule if isinstance(rule, str) else rule.kind,
        nbytes(operands.listed_inputs),
        nbytes(operands.listed_outputs),
        operands.given[0].dtype,
        cube_operations=2 * math.prod(sizes),
        product=sizes,
        result_dtype=operands.outputs[0].dtype,
        engine=engine,
        type=type,
    )


def _matrix_sizes(out: TensorSpec, a: TensorSpec, b: TensorSpec, *_: object, **__: object) -> tuple[int, int, int, int]:
    """The first two inputs are the matrices as they multiply."""
    if min(a.ndim, b.ndim) < 2 or a.shape[-1] != b.shape[-2]:
        raise ValueError(f"{a!r} and {b!r} do not multiply as they are; state the sizes with as_product")
    (m, k), n = a.shape[-2:], b.shape[-1]
    return walks.product(out.size // (m * n or 1), m, n, k, shares_right=math.prod(b.shape[:-2]) == 1)


def _pattern(kind: Kind, rule: str | _Along, operands: Operands) -> Pattern:
    if isinstance(rule, _Along):

        def walk(inputs: Tensors, outputs: Tensors) -> Walk:
            subject = outputs[0] if kind.pattern == "join" and len(outputs) == 1 else operands.listed_inputs[0]
            if not subject.size:
                return walks.fill(inputs, outputs)
            walked = _ALONG[kind.pattern](inputs, outputs, rule.axes_of(operands, len(subject.shape)))
            # A scan takes a row's elements one by one, but neighbouring columns together.
            return (
                walked._replace(passes=1 / min(walked.run_length, _LANES))
                if kind.name == "scan" and walked.runs
                else walked
            )

        return walk
    if kind.pattern in _BY_STRIDES:
        views = operands.given[0], operands.outputs[0]
        return lambda inputs, outputs: _BY_STRIDES[kind.pattern](inputs[0], outputs[0], *views)
    if kind.pattern == "layout":
        return lambda *_: walks.change_format(_as_stored(operands.listed_inputs), _as_stored(operands.listed_outputs))
    return _BY_SHAPES[kind.pattern]


def _moved_axes(source: TensorSpec, target: TensorSpec) -> list[tuple[int, int, int]]:
    """Each axis as its stride in the target, its stride in the source and its size, from the target's innermost."""
    if source.shape != target.shape:
        raise ValueError(f"a copy by strides takes two views of one shape, not {source!r} and {target!r}")
    axes = zip(map(abs, target.strides), map(abs, source.strides), source.shape, strict=True)
    return sorted(axis for axis in axes if axis[2] != 1) or [(1, 1, 1)]


def _dense_run(source: TensorSpec, target: TensorSpec) -> int:
    """The elements that lie side by side in both views."""
    run = 1
    for written, read, size in _moved_axes(source, target):
        if not written == read == run:
            break
        run *= size
    return run


def _run(row: int, source: TensorSpec, target: TensorSpec) -> int:
    """One transfer also covers a row that is read or written in steps, unless the gaps are too long to read."""
    step = max(_moved_axes(source, target)[0][:2])
    stepped = 1 < step <= walks.BURST_BYTES // source.dtype.itemsize
    return row if stepped else _dense_run(source, target)


def _permute(stored: Stored, _: Stored, source: TensorSpec, target: TensorSpec) -> Walk:
    if (run := _dense_run(source, target)) > 1:
        return walks.swap_rows(stored, run)
    return walks.turn_blocks(stored, _moved_axes(target, source)[0][2], _moved_axes(source, target)[0][2])


def _gather(inputs: Tensors, outputs: Tensors, axes: Sequence[int]) -> Walk:
    """An index picks all that lies behind the last indexed axis."""
    run = math.prod(inputs[0].shape[max(axes, default=0) + 1 :])
    picks = outputs[0].size if outputs[0].shape else walks.lookups(inputs[1:])  # a loss sums what it picks
    return walks.gather(inputs, picks, run)


def _extent(tensor: Stored, axes: Iterable[int]) -> int:
    return math.prod(tensor.shape[axis] for axis in axes)


_BY_SHAPES: dict[str, Pattern] = {
    "map": walks.pointwise,
    "move": walks.stream,
    "update": walks.update,
    "fill": walks.fill,
    "shuffle": walks.shuffle,
    "join": walks.join,
    "broadcast": walks.spread,
    "scatter": walks.scatter,
    "segments": walks.segments,
    "groups": lambda inputs, outputs: walks.groups(inputs, largest(outputs[1:] or inputs).size),  # a mean for each
}
_BY_STRIDES: dict[str, Callable[[Stored, Stored, TensorSpec, TensorSpec], Walk]] = {
    "slice": lambda stored, result, *views: walks.cut(stored, result, _run(math.prod(result.shape[-1:]), *views)),
    "view": lambda _, result, *views: walks.move(result).in_runs_of(_run(_moved_axes(*views)[0][2], *views)),
    "permute": _permute,
}
_ALONG: dict[str, Callable[[Tensors, Tensors, Sequence[int]], Walk]] = {
    "reduce": walks.reduce,
    "rows": walks.rows_or_columns,
    "gather": _gather,
    "sort": lambda inputs, outputs, axes: walks.sort(inputs[0], outputs, _extent(inputs[0], axes)),
    "join": lambda inputs, outputs, axes: walks.join(inputs, outputs, min(axes, default=0)),
    "halves": lambda inputs, outputs, axes: walks.halves(
        inputs, outputs, math.prod(inputs[0].shape[min(axes, default=0) :])
    ),
}
