"""Random multi-stream programs, against a brute-force happens-before check.

For the long run: RACE_PROGRAMS=10000 pytest tests/simulator/test_races.py
"""

import itertools
import os
import random
from collections import Counter

import numpy as np
import pytest

import ascend_sim as sim
from ascend_sim.backends.simulator import history

STREAMS, SIZE, HOST = 3, 24, "host"


class Oracle:
    """The whole graph of a program: a node for each thing that the host or a stream does."""

    def __init__(self):
        self.before = []  # each node's direct predecessors
        self.last = dict.fromkeys([HOST, *range(STREAMS)])
        self.accesses = []

    def add(self, actor, after=(), reads=(), writes=()):
        if actor != HOST:
            after = [*after, self.add(HOST)]  # the host queues it
        self.before.append([node for node in (self.last[actor], *after) if node is not None])
        self.last[actor] = node = len(self.before) - 1
        if reads or writes:
            self.accesses.append((node, set(reads), set(writes)))
        return node

    def ancestors(self, node):
        found, frontier = set(), [node]
        while frontier:
            new = set(self.before[frontier.pop()]) - found
            found |= new
            frontier += new
        return found

    def has_race(self):
        return any(
            (writes_a & (reads_b | writes_b) or writes_b & reads_a)
            and a not in self.ancestors(b)
            and b not in self.ancestors(a)
            for (a, reads_a, writes_a), (b, reads_b, writes_b) in itertools.combinations(self.accesses, 2)
        )


def run_program(seed):
    """Whether the oracle sees a race, and whether the sanitizer does."""
    draw, oracle = random.Random(seed), Oracle()
    npu = sim.open_device(sanitize={"race": "warning", "overlap": "silent"})
    buffers = [npu.tensor(np.zeros(SIZE, np.float32)) for _ in range(2)]
    streams = [npu.default_stream, *(npu.stream() for _ in range(STREAMS - 1))]
    events, records, early_waits, dropped = [npu.event() for _ in range(2)], {}, [], []

    def view(count):
        which, step = draw.randrange(2), draw.choice([1, 1, 2, 3, -2])
        start = draw.randrange(SIZE - abs(step) * (count - 1))
        elements = [start + abs(step) * i for i in range(count)][:: 1 if step > 0 else -1]
        return buffers[which].as_strided((count,), (step,), elements[0]), [(which, element) for element in elements]

    def record_for_early_wait():
        """On a stream that does not itself depend on an open wait, so that nothing deadlocks."""
        event, wait = early_waits[0]
        open_waits = {node for _, node in early_waits}
        free = [
            s
            for s in range(STREAMS)
            if oracle.last[s] is None or not open_waits & ({oracle.last[s]} | oracle.ancestors(oracle.last[s]))
        ]
        stream = draw.choice(free) if free else None
        (npu.stream() if stream is None else streams[stream]).record(event)
        oracle.before[wait].append(oracle.add(HOST if stream is None else stream))
        early_waits.pop(0)

    for _ in range(draw.randrange(4, 24)):
        action = draw.choices(
            ["kernel", "host", "record", "wait", "early", "late", "sync", "event", "all", "drop"],
            [7, 1, 5, 6, 1, 2, 2, 1, 1, 3],
        )[0]
        stream, event = draw.randrange(STREAMS), draw.randrange(2)
        if action == "kernel":
            count = draw.randrange(1, 7)
            (x, reads), (out, writes) = view(count), view(count)
            npu.call("aclnnFrac", x, out, stream=streams[stream])
            oracle.add(stream, reads=reads, writes=writes)
        elif action == "host":
            x, touched = view(1)
            writes = draw.random() < 0.5
            npu.memset(x, 0) if writes else npu.memcpy(np.empty(1, np.float32), x)
            oracle.add(HOST, reads=touched, writes=touched * writes)
        elif action == "record":
            streams[stream].record(events[event])
            records[event] = oracle.add(stream)
        elif action == "wait":
            streams[stream].wait(events[event])
            oracle.add(stream, after=[records.get(event)])
        elif action == "early":
            early_waits.append((npu.event("sync"), oracle.add(stream)))
            streams[stream].wait(early_waits[-1][0])
        elif action == "drop":
            streams[stream] = None
            streams[stream] = npu.stream()
            dropped.append(oracle.last[stream])
            oracle.last[stream] = None
        elif early_waits:  # a synchronise could deadlock now
            record_for_early_wait()
        elif action == "sync":
            streams[stream].synchronize()
            oracle.add(HOST, after=[oracle.last[stream]])
        elif action == "event":
            events[event].synchronize()
            oracle.add(HOST, after=[records.get(event)])
        elif action == "all":
            npu.synchronize()
            oracle.add(HOST, after=[*oracle.last.values(), *dropped])
    while early_waits:
        record_for_early_wait()
    npu.close()
    assert {finding.kind for finding in npu.findings} <= {"race"}
    return oracle.has_race(), bool(npu.findings)


@pytest.fixture(params=["as shipped", "eager"])
def _histories(request, monkeypatch):
    """Short programs also reach what long ones do: looking accesses up by their place, and forgetting them."""
    if request.param == "eager":
        monkeypatch.setattr(history, "MOST_COMPARED", 0)
        monkeypatch.setattr(history.History, "limit", 0)


def run_loop(seed):
    """One stream comes back to a few views, another waits for an event among them, then touches one."""
    draw, oracle = random.Random(seed), Oracle()
    npu = sim.open_device(sanitize={"race": "warning"})
    x, streams, event = npu.tensor(np.zeros(SIZE, np.float32)), (npu.stream(), npu.stream()), npu.event()

    def write(stream):
        start = draw.randrange(4)
        npu.call("aclnnInplaceZero", x[start::4], stream=streams[stream])
        oracle.add(stream, writes=range(start, SIZE, 4))

    for _ in range(draw.randrange(6)):
        write(0)
    streams[0].record(event)
    record = oracle.add(0)
    if draw.random() < 0.5:
        streams[1].wait(event)
        oracle.add(1, after=[record])
    else:
        event.synchronize()
        oracle.add(HOST, after=[record])
    for _ in range(draw.randrange(1, 5)):
        write(0)
    write(1)
    npu.close()
    return oracle.has_race(), bool(npu.findings)


@pytest.mark.filterwarnings("ignore::ascend_sim.SanitizerWarning")
@pytest.mark.usefixtures("_histories")
@pytest.mark.parametrize(("run", "share"), [(run_program, 1), (run_loop, 0.2)])
def test_nothing_is_missed_and_no_alarm_is_false(run, share):
    count = int(share * int(os.environ.get("RACE_PROGRAMS", "500")))
    verdicts = {seed: run(seed) for seed in range(count)}
    assert [seed for seed, (racy, reported) in verdicts.items() if racy != reported] == []
    assert min(Counter(verdicts.values())[racy, racy] for racy in (True, False)) > count / 4
