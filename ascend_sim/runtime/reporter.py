"""Keeps findings, and warns or raises as each kind's severity says."""

import warnings
from collections.abc import Callable

from ascend_sim.core.callsite import describe
from ascend_sim.core.errors import SanitizerError, SanitizerWarning
from ascend_sim.core.findings import Finding, Severity
from ascend_sim.runtime.options import Options
from ascend_sim.runtime.records import HostCall
from ascend_sim.runtime.tracer import Tracer


class Reporter:
    def __init__(self, options: Options, tracer: Tracer, now: Callable[[], int]) -> None:
        self.severities = options.severities
        self.findings: list[Finding] = []
        self._tracer = tracer
        self._now = now
        self._warned: set[tuple[str, str, str, str | None]] = set()
        #: Errors found while the host was elsewhere, for the next synchronise.
        self.pending: list[Exception] = []

    def report(
        self,
        kind: str,
        call: HostCall,
        message: str,
        fix: str,
        *,
        kernel: str | None = None,
        late: bool = False,
        at_most_warn: bool = False,
        always_error: bool = False,
        location: str | None = None,
    ) -> bool:
        """An error is raised now or, if `late`, at the next synchronise. Returns whether it was an error."""
        severity: Severity = "error" if always_error else self.severities[kind]
        if severity == "silent":
            return False
        severity = "warning" if at_most_warn else severity
        location = location or describe(call.site)
        if severity == "warning":  # once for each place, so that a loop cannot fill memory
            if (kind, location, call.name, kernel) in self._warned:
                return False
            self._warned.add((kind, location, call.name, kernel))
        finding = Finding(
            kind=kind,
            severity=severity,
            message=message,
            fix=fix,
            location=location,
            operator=call.name,
            kernel=kernel,
            time_ns=self._now(),
        )
        self.findings.append(finding)
        self._tracer.finding(finding)
        if severity == "warning":
            filename, _, line = location.rpartition(":")
            warnings.warn_explicit(str(finding), SanitizerWarning, filename, int(line) if line.isdigit() else 0)
            return False
        if not late:
            raise SanitizerError(finding)
        self.pending.append(SanitizerError(finding))
        return True

    def raise_pending(self) -> None:
        """Raises the first; the others are mostly its consequences, and stay in `findings`."""
        if self.pending:
            if others := len(self.pending) - 1:
                self.pending[0].add_note(f"{others} more errors followed; sanitizer errors are in npu.findings")
            del self.pending[1:]
            # A variable for it would make a cycle, which keeps the caller's tensors until Python collects garbage.
            raise self.pending.pop()
