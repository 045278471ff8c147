"""What `run` says while its program runs: each new finding, and waits that take too long."""

from ...sanitizer.analysis.analyser import Analyser
from ...sanitizer.analysis.outstanding import OpenWait
from ...sanitizer.gate.verdict import Gate, Result, findings_of, judge
from ...tracer.trace.events import EventId
from ..console.terminal import show, tell
from . import wording
from .text import finding_lines, headline

LONG_WAIT_SECONDS = 30.0


class LiveReport:
    def __init__(self, gate: Gate) -> None:
        self.result: Result | None = None
        """At the end. None if the finished trace has to be analysed anew."""
        self._gate = gate
        self._conflicts_seen = 0
        self._shown: set[tuple[str, bool]] = set()
        self._long_waits: dict[EventId, OpenWait] = {}

    def tell(self, message: str) -> None:
        tell(message)

    def look(self, analyser: Analyser) -> float:
        if len(analyser.conflicts) != self._conflicts_seen:
            self._conflicts_seen = len(analyser.conflicts)
            self._show_new_findings(analyser)
        waits = analyser.open_waits()
        self._warn_of_long_waits(waits)
        return max((wait.seconds for wait in waits if not wait.process.finished), default=0.0)

    def conclude(self, analyser: Analyser) -> None:
        if analyser.trace.trimming or not analyser.trace.reinterpreted:
            self.result = judge(analyser.analysis(), self._gate)

    def _show_new_findings(self, analyser: Analyser) -> None:
        """A finding is shown once more if it becomes certain."""
        for finding in findings_of(analyser.described_conflicts(), self._gate):
            if (finding.fingerprint, finding.certain) not in self._shown:
                self._shown.add((finding.fingerprint, finding.certain))
                title = f"hazard-trace: new finding: {headline(finding, self._gate)}"
                show("\n".join([title, *finding_lines(finding, full=False)]), err=True)

    def _warn_of_long_waits(self, waits: list[OpenWait]) -> None:
        long_waits = {wait.event.id: wait for wait in waits if wait.seconds >= LONG_WAIT_SECONDS}
        for event, wait in long_waits.items():
            if event not in self._long_waits:
                self.tell(f"warning: {_describe(wait)}")
        for event in self._long_waits.keys() - long_waits.keys():
            self.tell(f"wait #{event} has returned")
        self._long_waits = long_waits


def _describe(wait: OpenWait) -> str:
    queues = ", ".join(dict.fromkeys(queue.name for queue in wait.queues)) or "a GPU"
    callers = wording.describe_callers(wait.stack)
    return (
        f"thread {wait.thread} of {wait.process.program} has waited {wait.seconds:.0f} s for "
        f"{queues} (wait #{wait.event.id}{callers and ', in '}{callers})"
    )
