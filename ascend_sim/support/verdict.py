"""One verdict on a command, from how it ended and from what its processes reported."""

import signal
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ascend_sim.support.running.supervisor import Outcome
from ascend_sim.watching.job import Job
from ascend_sim.watching.journal import Report


@dataclass
class Verdict:
    soc: str
    #: passed, refused, sanitizer error, not modelled, failed, interrupted; or, if this SoC was never opened, not run
    verdict: str = "passed"
    exit_code: int = 0
    error: str | None = None
    #: In these four and in `cpu_fallbacks`, each entry also has a `process` if several processes took part.
    refusals: list[dict[str, Any]] = field(default_factory=list)
    ai_cpu: list[dict[str, Any]] = field(default_factory=list)
    findings: list[dict[str, Any]] = field(default_factory=list)
    not_checked: list[dict[str, Any]] = field(default_factory=list)
    #: Of the device with the most.
    peak_memory_bytes: int = 0
    #: Of the process with the most.
    time_us: float = 0.0
    notes: list[str] = field(default_factory=list)
    #: PyTorch operators that a card also runs on the CPU.
    cpu_fallbacks: list[dict[str, Any]] = field(default_factory=list)
    #: These describe `time_us`, if it is simulated. A card's time should be in the range four times in five.
    time_range_us: tuple[float, float] | None = None
    #: host, device or communication, and the share of the time that each has.
    limited_by: str | None = None
    time_shares: dict[str, float] = field(default_factory=dict)
    #: Of the work, that which took no simulated time; of the kernels' time, that which rests on no measurement.
    unpriced_share: float = 0.0
    assumed_share: float = 0.0


def working(reports: Sequence[Report]) -> Sequence[Report]:
    """A launcher opens a device just by asking torch_npu about it. That counts only if no process did more."""
    return [report for report in reports if report.worked_on] or reports


def judge(job: Job, reports: Sequence[Report], outcome: Outcome) -> Verdict:
    opened = list(dict.fromkeys(soc for report in working(reports) for soc in report.socs))
    used = [soc for report in reports for soc in report.worked_on] or opened
    verdict = Verdict(job.soc or ", ".join(opened) or "none")
    _merge(verdict, reports)
    _describe_time(verdict, reports)
    subject = "the script" if any(report.is_script for report in reports) else "the command"
    went_on = any(report.went_on for report in reports)
    if went_on:
        verdict.notes.append(f"{subject} ran on past a refusal, so values after the first one are meaningless")
    unwatched = list(dict.fromkeys(report.unwatched for report in reports if report.unwatched and not report.socs))

    failures = _failures(reports, outcome, subject)
    if job.strict and verdict.not_checked and not failures:
        failures = [("not modelled", "NotModelledError: some work is not checked, and --strict is on")]
    if failures:
        verdict.error = failures[0][1]
        verdict.notes += [text for _, text in failures[1:]]

    if went_on or any(kind == "refused" for kind, _ in failures):
        verdict.verdict = "refused"
    elif any(finding["severity"] == "error" for finding in verdict.findings):
        verdict.verdict = "sanitizer error"
    elif failures:
        verdict.verdict = failures[0][0]
    elif unwatched or not opened or (job.soc and job.soc not in used):
        verdict.verdict = "not run"

    verdict.notes += unwatched
    if not opened:
        verdict.notes.append(f"{subject} opened no device")
    elif verdict.soc != ", ".join(opened):
        verdict.notes.append(f"{subject} names its own SoC ({', '.join(opened)}); call open_device() without one")
    if outcome.left_behind:
        verdict.notes.append(f"ended, because they outlived {subject}: {', '.join(outcome.left_behind)}")

    code = -outcome.interruption if outcome.interruption else outcome.returncode
    verdict.exit_code = 128 - code if code < 0 else code  # a signal, as a shell shows it
    if verdict.verdict != "passed" and (opened or unwatched or verdict.verdict != "not run"):
        verdict.exit_code = verdict.exit_code or 1
    return verdict


def _are_several(reports: Sequence[Report]) -> bool:
    # A launcher may end the lower ranks before they have opened a device.
    has_lower_ranks = any(report.rank and not report.is_script for report in reports)
    return has_lower_ranks or sum(report.is_script or bool(report.socs) for report in reports) > 1


def _merge(verdict: Verdict, reports: Sequence[Report]) -> None:
    several = _are_several(reports)
    for report in reports:
        origin = {"process": report.process} if several else {}
        verdict.refusals += [entry | origin for entry in report.refusals]
        verdict.ai_cpu += [entry | origin for entry in report.ai_cpu]
        verdict.not_checked += [entry | origin for entry in report.not_checked]
        verdict.cpu_fallbacks += [entry | origin for entry in report.cpu_fallbacks]
        # The outputs of refused calls were never written.
        meaningless = "uninitialized" if report.went_on else None
        verdict.findings += [entry | origin for entry in report.findings if entry["kind"] != meaningless]
        verdict.notes += [note for note in report.notes if note not in verdict.notes]
        verdict.peak_memory_bytes = max(verdict.peak_memory_bytes, report.peak_memory_bytes)
        verdict.time_us = max(verdict.time_us, report.time_ns / 1000)


def _describe_time(verdict: Verdict, reports: Sequence[Report]) -> None:
    longest = max(reports, key=lambda report: report.time_ns, default=None)
    if longest is None or not longest.totals.get("time_ns"):
        return
    from ascend_sim.timing.totals import Totals  # its package imports numpy

    totals = Totals(**longest.totals)
    verdict.time_range_us = totals.range.low_ns / 1000, totals.range.high_ns / 1000
    verdict.limited_by = totals.limit
    verdict.time_shares = {name: round(share, 4) for name, share in totals.shares.items()}
    verdict.unpriced_share = round(max(Totals(**report.totals).unpriced_share for report in reports), 4)
    verdict.assumed_share = round(totals.assumed_share, 4)


def _failures(reports: Sequence[Report], outcome: Outcome, subject: str) -> list[tuple[str, str]]:
    """Each as a verdict and a text, the first cause first."""
    several = _are_several(reports)

    def of(report: Report, kind: str, text: str) -> tuple[str, str]:
        return kind, f"{text} [in {report.process}]" if several else text

    ended = sorted(
        ((r.failure, r) for r in reports if r.failure), key=lambda pair: (pair[0]["follows"], pair[0]["time_ns"])
    )
    failures = [of(report, failure["verdict"], failure["text"]) for failure, report in ended]
    if outcome.interruption:
        failures = [failure for failure in failures if failure[0] != "interrupted"]
        failures.insert(0, ("interrupted", f"{subject} was interrupted by {outcome.interruption.name}"))
    elif outcome.returncode:
        # A C program, pytest or a pool turns a refusal into a failure of its own.
        stopped = (report for report in reports if not (report.is_script or report.failure))
        failures[:0] = [of(report, "refused", report.stopped_at) for report in stopped if report.stopped_at]
        if outcome.returncode < 0:
            failures.append(("failed", f"{subject} was ended by a signal: {signal.strsignal(-outcome.returncode)}"))
        elif not failures:
            failures.append(("failed", f"{subject} exited with code {outcome.returncode}"))
    lost = "a process died with its device open, so its queued work is not checked and it left no trace"
    killed = [of(report, "failed", lost) for report in reports if report.open_devices]
    # A kill has no time in the journal, and other plain failures mostly follow from it.
    failures = killed + failures if several else failures + killed
    return sorted(failures, key=lambda failure: failure[0] == "failed")
