"""Many views of one buffer: which of them meet, against sets of elements, and what it costs to find out."""

import contextlib
import random
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ascend_ops as ops
import ascend_sim as sim
from ascend_sim.backends.simulator import history, regions
from ascend_sim.backends.simulator.accesses import Access
from ascend_sim.backends.simulator.storage import Layout


def random_view(draw):
    """An access and its base, and the bytes that it touches."""
    shape = [draw.randrange(1, 5) for _ in range(draw.randrange(4))]
    strides = [draw.choice([0, 1, 1, 2, -1, 5, 16, 16, -16, 17, 64]) for _ in shape]
    spec = sim.TensorSpec(shape, draw.choice(["uint8", "int16", "int32"]), strides=strides, offset=200)
    base, width = draw.randrange(300), spec.dtype.itemsize
    starts = {base + width * (200 + int(np.dot(index, strides))) for index in np.ndindex(*shape)}
    touched = {start + byte for start in starts for byte in range(width)}
    return Access(0, Layout(spec), draw.random() < 0.5, "a view"), base, touched


@pytest.mark.parametrize("most_compared", [0, 1000])
def test_a_history_finds_every_conflict_and_no_other(monkeypatch, most_compared):
    monkeypatch.setattr(history, "MOST_COMPARED", most_compared)
    draw, conflicts = random.Random(0), 0
    for _ in range(60):
        views, kept, done = [random_view(draw) for _ in range(12)], history.History(), []
        for ticket in range(1, 41):
            access, base, touched = draw.choice(views)
            kept.add((ticket, None, access, base))
            done.append((access.writes, touched))
            (access, base, touched), known = random_view(draw), draw.randrange(ticket)
            meets = [(writes or access.writes) and bool(touched & theirs) for writes, theirs in done]
            found = kept.conflict(access, base, known)
            assert (found[0] > known and meets[found[0] - 1]) if found else not any(meets[known:])
            conflicts += found is not None
    assert 300 < conflicts < 2000


PIECES = {
    "rows": lambda count: [np.s_[row] for row in range(count)],
    "columns": lambda count: [np.s_[:4, column] for column in range(count)],
    "tiles": lambda count: [
        np.s_[2 * (n // 16) : 2 * (n // 16) + 2, 3 * (n % 16) : 3 * (n % 16) + 3] for n in range(count)
    ],
}


@pytest.mark.parametrize("pieces", PIECES)
@pytest.mark.parametrize("order", [list, reversed, lambda x: random.Random(0).sample(x, len(x))], ids=range(3))
def test_disjoint_pieces_from_two_streams_cost_little_each(monkeypatch, pieces, order):
    count, compared, merged = 512, [], []
    overlap, union = history.overlap, regions.ByteSet.union
    monkeypatch.setattr(history, "overlap", lambda *views: compared.append(1) or overlap(*views))
    monkeypatch.setattr(regions.ByteSet, "union", lambda a, *b: merged.append(len(a) + len(b[0])) or union(a, *b))
    npu = sim.open_device(values=False)
    x, streams = npu.empty((count, count), "float32"), (npu.stream(), npu.stream())
    chosen = list(order(PIECES[pieces](count)))
    for turn, piece in enumerate(chosen):
        npu.call("aclnnInplaceZero", x[piece], stream=streams[turn % 2])
    assert len(compared) < 10 * count  # each with each would be 128 * count
    assert sum(merged) < 16 * count * {"rows": 1, "columns": 4, "tiles": 2}[pieces]
    with pytest.raises(sim.SanitizerError, match="race"):
        npu.call("aclnnInplaceZero", x[chosen[0]], stream=streams[1])


@pytest.mark.parametrize("waits", [True, False])
def test_only_what_the_host_has_waited_for_is_forgotten(monkeypatch, waits):
    monkeypatch.setattr(history.History, "limit", 8)
    added, add = weakref.WeakSet(), history.History.add

    class Traced:
        """Stands for the call, to show how long the history keeps it."""

    def add_traced(kept, seen):
        added.add(call := Traced())
        add(kept, (seen[0], call, *seen[2:]))

    monkeypatch.setattr(history.History, "add", add_traced)
    npu = sim.open_device(values=False)
    x = npu.empty((200,), "float32")
    for index in range(200):
        ops.zero_(x[index : index + 1])
        if waits:
            npu.synchronize()
    assert len(added) <= 9 if waits else len(added) == 200


SLICES = st.builds(lambda start, step: slice(start, start + 3 * step, step), st.integers(0, 4), st.integers(1, 2))


@settings(max_examples=100)
@given(SLICES, SLICES)
def test_an_overlap_is_a_finding_only_where_one_kernel_holds_both_views(source, target):
    """On this chip a strided input is first copied to the workspace, and a strided output is made there."""
    npu, values = sim.open_device("Ascend910B3"), np.arange(1, 11, dtype=np.float32)
    x = npu.tensor(values)
    with contextlib.suppress(sim.SanitizerError):
        ops.neg(x[source], out=x[target])
    is_hazard = source.step == target.step == 1 and 0 < abs(source.start - target.start) < 3
    assert [finding.kind for finding in npu.findings] == ["overlap"] * is_hazard
    if not is_hazard:
        values[target] = -values[source]
    assert (x.numpy() == values).all()


@pytest.mark.filterwarnings("ignore::ascend_sim.SanitizerWarning")
@pytest.mark.parametrize(
    ("program", "severity"),
    [
        (lambda x, y: ops.add_(x, x), None),
        (lambda x, y: ops.add_(x, x[0]), "error"),
        (lambda x, y: ops.add_(x[0], x[1]), None),
        (lambda x, y: ops.add_(x, x.T), None),
        (lambda x, y: ops.copy_(x, x.T), "error"),
        (lambda x, y: ops.copy_(x[1:], x[:-1]), "error"),
        (lambda x, y: ops.copy_(x[:, ::2], x[:, 1::2]), None),
        (lambda x, y: ops.neg(x.T, out=x.T), None),
        (lambda x, y: ops.mm(x, y, out=x), "warning"),
        (lambda x, y: ops.mm(x, y, out=y), "warning"),
        (lambda x, y: ops.addmm(x, y, y, out=x), None),
        (lambda x, y: ops.softmax(x, 1, out=x), None),
        (lambda x, y: ops.index_select(x, 0, x.device.tensor(np.arange(32)[::-1]), out=x), "warning"),
    ],
    ids=range(13),
)
def test_which_calls_overlap(program, severity):
    npu = sim.open_device("Ascend910B3")
    with contextlib.suppress(sim.SanitizerError):
        program(ops.ones((32, 32), dtype="float16", device=npu), ops.ones((32, 32), dtype="float16", device=npu))
    assert [(finding.kind, finding.severity) for finding in npu.findings] == [("overlap", severity)] * bool(severity)
