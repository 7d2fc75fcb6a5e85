"""The hccl back end, with real processes on loopback. The programs of the ranks are in ranks/."""

import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.running import RUN, verdict_of
from tests.torch_device.test_device import need

PROGRAMS = Path(__file__).with_name("ranks")
LONGEST_S = 240


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def torchrun(size):
    meeting = "--master-addr", "127.0.0.1", "--master-port", free_port()
    return "-m", "torch.distributed.run", "--nproc-per-node", size, *meeting


def plain_launcher():
    return PROGRAMS / "plain_launcher.py", free_port()


def launch(launcher, program, *arguments, cards=2, flags=(), **environment):
    need("torch")
    command = *RUN, "--json", "--cards", cards, *flags, "--", sys.executable, *launcher, PROGRAMS / program, *arguments
    environment = os.environ | {"GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1]} | environment
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(list(map(str, command)), env=environment, **pipes) as process:
        try:
            output = process.communicate(timeout=LONGEST_S)
        finally:
            process.terminate()  # which it passes on to all its processes
    verdict = verdict_of(subprocess.CompletedProcess(command, process.returncode, *output))
    assert not any("outlived" in note for note in verdict["notes"])
    return verdict | {"stderr": output[1]}


def outcomes_in(folder, case):
    """By rank."""
    return [json.loads(path.read_text())[case] for path in sorted(folder.glob("[0-9].json"))]


def results_in(folder, case):
    outcomes = outcomes_in(folder, case)
    assert outcomes
    for outcome in outcomes:
        assert "error" not in outcome, outcome["traceback"]
    return [outcome["result"] for outcome in outcomes]


def cases_of(program):
    return re.findall(r"^def case_(\w+)", (PROGRAMS / program).read_text(), re.MULTILINE)


@pytest.fixture(scope="module")
def four_ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    verdict = launch(torchrun(4), "everything.py", folder, cards=4)
    assert verdict["error"] is None, verdict["stderr"]
    return folder, verdict


@pytest.mark.parametrize("case", cases_of("calls.py") + cases_of("fused.py") + cases_of("training.py"))
def test_four_ranks_agree_with_the_cpu(four_ranks, case):
    assert results_in(four_ranks[0], case) == [None] * 4


BUGS = {
    "size": r"mismatch: .* the size.*ranks 0, 1, 2: all_reduce\(4 float32.*rank 3: all_reduce\(5 float32",
    "dtype": r"mismatch: .* the dtype.*rank 3: all_reduce\(4 int32",
    "root": r"mismatch: .* the root.*root 0.*rank 3: .*root 1",
    "operation": r"mismatch: .* the reduce operation.*rank 3: .*max",
    "splits": r"mismatch: .* the size.*rank 3: .*taking \[2, 1, 1, 1\]",
    "skip": r"mismatch: .* the kind.*ranks 0, 1, 2: all_reduce.*rank 3: barrier",
    "early_end": r"deadlock: .*waits in broadcast.*rank 3: destroyed its process group",
    "crossed_groups": r"deadlock: .*ranks 0, 1, 2: waits .* for rank 3.*rank 3: waits .* for ranks 0, 1, 2",
    "all_send_first": r"deadlock: .*rank 0: waits in send.* for rank 1.*rank 3: waits in send.* for rank 0",
    "send_never_waited_for": r"deadlock: .*rank 3: waits in send",
    "message_size": r"mismatch: .* the size.*rank 0: send\(4 .*rank 1: recv\(3 ",
    "polling": r"deadlock: .*rank 3: waits in recv",
    "skip_before_gloo": r"deadlock: .*waits in all_reduce.*rank 3: waits in gloo's barrier",
}


@pytest.mark.parametrize("case", BUGS)
def test_a_bug_is_found_once_with_each_ranks_line(four_ranks, case):
    folder, verdict = four_ranks
    (error,) = {outcome["error"] for outcome in outcomes_in(folder, case) if "error" in outcome}
    assert re.match(f"SanitizerError: {BUGS[case]}", error, re.DOTALL)
    lines = (PROGRAMS / "bugs.py").read_text().splitlines()
    marked = {str(number) for number, line in enumerate(lines, 1) if line.endswith(f"# {case}")}
    assert marked
    assert marked <= set(re.findall(r"bugs\.py:(\d+)", error))
    assert verdict["verdict"] == "sanitizer error"
    assert sum(finding["message"] in error for finding in verdict["findings"]) == 1


def test_a_failure_is_told_to_the_other_ranks(four_ranks):
    errors = [outcome["error"] for outcome in outcomes_in(four_ranks[0], "failure")]
    assert errors == [*["PeerError: rank 3 failed with ValueError: bad batch"] * 3, "ValueError: bad batch"]


def test_a_slow_rank_is_no_hang(four_ranks):
    assert results_in(four_ranks[0], "slow_rank") == [[4, 4, 4, 4]] * 4


@pytest.mark.parametrize(
    ("how", "cause", "told"),
    [
        ("error", "ValueError: bad batch", "rank 1 failed with ValueError"),
        ("kill", "a process died", "rank 1 died"),
    ],
)
def test_the_verdict_names_the_first_cause(how, cause, told):
    verdict = launch(plain_launcher(), "ending.py", how)
    assert verdict["verdict"] == "failed"
    assert re.match(f"{cause}.*in rank 1 ", verdict["error"])
    assert any(told in note and "in rank 0 " in note for note in verdict["notes"])


@pytest.fixture(scope="module")
def timed_twice(tmp_path_factory):
    folders = [tmp_path_factory.mktemp("times") for _ in range(2)]
    for folder, seed, chosen in zip(folders, "01", ((), ("last_arrival", "overlap", "tangle")), strict=True):
        verdict = launch(plain_launcher(), "times.py", folder, *chosen, flags=["--timing-only"], DELAY_SEED=seed)
        assert (verdict["verdict"], verdict["findings"]) == ("passed", []), verdict["stderr"]
    return folders


@pytest.mark.parametrize("case", ["last_arrival", "overlap", "tangle"])
def test_times_do_not_depend_on_the_hosts_schedule(timed_twice, case):
    first, second = timed_twice
    assert results_in(first, case) == results_in(second, case)


def test_a_collective_starts_when_its_last_rank_arrives(timed_twice):
    (early, early_end, duration), (late, late_end, _) = results_in(timed_twice[0], "last_arrival")
    assert late - early > duration / 2
    assert early_end == late_end == pytest.approx(late + duration, abs=2)


def test_a_collective_overlaps_compute(timed_twice):
    for compute, collective, both in results_in(timed_twice[0], "overlap"):
        assert 0.5 < compute / collective < 2
        assert both == pytest.approx(max(compute, collective), rel=0.1)
    for alone, one_bucket, many_buckets in results_in(timed_twice[0], "ddp"):
        assert 0 < many_buckets - alone < (one_bucket - alone) / 3


def test_long_compute_beside_an_open_receive_is_no_hang(timed_twice):
    receiver_end, sender_end = results_in(timed_twice[0], "long_wait")
    assert receiver_end == sender_end


def test_timing_only_ranks_exchange_small_values(timed_twice):
    assert results_in(timed_twice[0], "small_values") == [[["", "x"], 3], [["x", ""], 3]]


def test_trainer_under_accelerate_makes_the_steps_of_the_cpu(tmp_path):
    need("accelerate")
    need("transformers")
    meeting = "--main_process_ip", "127.0.0.1", "--main_process_port", free_port()
    verdict = launch(("-m", "accelerate.commands.launch", "--num_processes", 2, *meeting), "trainer.py", tmp_path)
    assert verdict["verdict"] == "passed", verdict["stderr"]
    assert results_in(tmp_path, "trainer") == [["npu:0", "hccl"], ["npu:1", "hccl"]]
