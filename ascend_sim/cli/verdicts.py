"""The verdicts of `ascend-sim run`, as lines and one table."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ascend_sim.cli.output import print_table, printable
from ascend_sim.core.findings import Finding
from ascend_sim.core.sizes import size
from ascend_sim.support.verdict import Verdict

#: For each verdict, the errors that only repeat a refusal or a finding.
_SHOWN_ABOVE = {"refused": ("AclError",), "sanitizer error": ("SanitizerError",)}


def print_verdicts(verdicts: Sequence[Verdict]) -> None:
    for verdict in verdicts:
        for line in _details(verdict):
            print(printable(f"{verdict.soc}: {line}"))
    unchecked = any(verdict.not_checked for verdict in verdicts)
    header = ["SoC", "verdict", "refusal", "AI CPU", "findings", *["not checked"] * unchecked, "peak memory", "time"]
    header += ["80% range", "limited by"]
    rows = [
        [
            verdict.soc,
            "passed, in part unchecked" if verdict.verdict == "passed" and verdict.not_checked else verdict.verdict,
            _first_refusal(verdict),
            ", ".join(dict.fromkeys(entry["kernel"] for entry in verdict.ai_cpu)) or "-",
            ", ".join(f"{n} {kind}" for kind, n in Counter(f["kind"] for f in verdict.findings).items()) or "-",
            *[len({(entry["name"], entry["how"]) for entry in verdict.not_checked}) or "-"] * unchecked,
            size(verdict.peak_memory_bytes),
            *_time_cells(verdict),
        ]
        for verdict in verdicts
    ]
    print()
    print_table(header, rows, right=("peak memory", "time"))


def _time_cells(verdict: Verdict) -> list[str]:
    time = f"{verdict.time_us / 1000:,.3f} ms"
    if verdict.time_range_us is None or verdict.limited_by is None:
        return [time, "-", "-"]
    from ascend_sim.timing.totals import NOTABLE_SHARE, rounded_ms  # its package imports numpy

    if verdict.unpriced_share > NOTABLE_SHARE:
        time += f" ({verdict.unpriced_share:.0%} of the work is unpriced)"
    low, high = (rounded_ms(1000 * end) for end in verdict.time_range_us)
    return [time, f"{low} to {high}", f"{verdict.limited_by} ({verdict.time_shares[verdict.limited_by]:.0%})"]


def _details(verdict: Verdict) -> list[str]:
    # The ranks of a job mostly say the same, which is then one line.
    processes: dict[str, list[str]] = {}
    for entry, text in _entries(verdict):
        processes.setdefault(text, []).extend([entry["process"]] if "process" in entry else [])
    lines = [f"{', '.join(dict.fromkeys(names))}: {text}" if names else text for text, names in processes.items()]
    if verdict.error and not verdict.error.startswith(_SHOWN_ABOVE.get(verdict.verdict, ())):
        lines.append(verdict.error)
    return lines + verdict.notes


def _entries(verdict: Verdict) -> Iterator[tuple[dict[str, Any], str]]:
    handled = "" if verdict.verdict == "refused" else " (handled by the script)"
    for entry in verdict.refusals:
        yield entry, f"{entry['operator']} refused{handled}, {_status(entry)} at {_place(entry)}: {entry['reason']}"
    for entry in verdict.findings:
        finding = Finding(**{name: value for name, value in entry.items() if name != "process"})
        yield entry, f"{finding.severity}: {finding}"
    for entry in verdict.ai_cpu:
        kernel = f"{entry['kernel']} of {entry['operator']}"
        yield entry, f"{kernel} falls back to AI CPU at {entry['location']} ({entry['count']}x)"
    for entry in verdict.cpu_fallbacks:
        place = f", at {entry['location']}" if entry["location"] else ""
        yield entry, f"{entry['name']} ran on the CPU, as on a card{place} ({entry['count']}x)"
    for entry in verdict.not_checked:
        yield entry, f"not checked: {entry['name']}, {entry['how']} ({entry['count']}x)"


def _place(refusal: dict[str, Any]) -> str:
    return " in ".join(filter(None, (refusal["location"], refusal.get("context"))))


def _status(refusal: dict[str, Any]) -> str:
    return str(refusal["status"] or "no kernel")


def _first_refusal(verdict: Verdict) -> str:
    if verdict.verdict != "refused" or not verdict.refusals:
        return "-"
    # Without --keep-going, the one that matters is the one that ended a process.
    error = verdict.error or ""
    fatal = (e for e in reversed(verdict.refusals) if e["reason"] in error and e.get("process", "") in error)
    entry = next(fatal, verdict.refusals[0])
    more = f" and {len(verdict.refusals) - 1} more" if len(verdict.refusals) > 1 else ""
    return f"{entry['operator']} {_status(entry)} at {Path(entry['location']).name}{more}"
