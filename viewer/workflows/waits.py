"""Audits a program's waits in up to four runs, however many call sites there are.

After an ordinary run, the waits that it could not settle count as nothing, so that the recorder
goes on watching the memory that they cover. Stores are looked for before reads, because watching
reads protects pages, which a program can fail on.
"""

import platform
from dataclasses import replace

from ...sanitizer.waits.audit import Auditor
from ...sanitizer.waits.result import Audit, WaitStatus
from ...tracer.trace.reader import open_trace
from ..console.plain import counted
from ..console.terminal import tell
from .prove.runner import ProgramRunner

_LOG_LINES = 5
_SLOWDOWN = 20
"""A changed run may take so many times as long as the first."""


def audit_program(runner: ProgramRunner) -> Audit:
    progress = runner.progress
    tell("run 1: recording the program as it is")
    first = runner.first_run()
    if first.failure:
        for line in [
            f"{first.failure}; the end of its output follows",
            *runner.log()[-_LOG_LINES:],
        ]:
            tell(line)
    with open_trace(runner.trace) as trace:
        auditor = Auditor(trace, progress)

    def try_without(waits: list[str], watch_reads: bool) -> bool:
        watched = "reads and stores" if watch_reads else "stores"
        number, sites = auditor.runs + 1, counted(len(waits), "call site")
        progress.end()
        tell(f"run {number}: watching the host's {watched} past the waits of {sites}")
        changed = replace(
            runner,
            without_waits=tuple(waits),
            limits=runner.limits._replace(watch_reads=watch_reads),
        )
        changed.run(time_limit=runner.patience + _SLOWDOWN * first.seconds)
        with open_trace(runner.trace) as trace:
            return auditor.add(trace, progress)

    if _is_open(audit := auditor.audit()):
        try_without(_not_needed(audit), watch_reads=False)
    if _is_open(audit := auditor.audit()) and platform.machine() == "x86_64":
        tried = _not_needed(audit)
        # With fewer waits ignored, less memory has to be guarded at once.
        if not try_without(tried, watch_reads=True):
            fewer = [wait.id for wait in auditor.audit().waits if wait.needs_a_run]
            if fewer and set(fewer) != set(tried):
                try_without(fewer, watch_reads=True)
    return auditor.audit()


def _is_open(audit: Audit) -> bool:
    undecided = (WaitStatus.COVERED, WaitStatus.UNPROVEN)
    return not audit.result.doubts and any(wait.status in undecided for wait in audit.waits)


def _not_needed(audit: Audit) -> list[str]:
    """Even an idle wait would end the watch, and so hide what the ones before it are for."""
    return [wait.id for wait in audit.waits if wait.status is not WaitStatus.NEEDED]
