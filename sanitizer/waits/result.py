"""What an audit of a program's waits concludes."""

from dataclasses import dataclass
from enum import StrEnum

from ...tracer.trace.events import Event, Frame, Stack
from ..findings.grouping import GroupedFinding
from ..gate.verdict import Result


class WaitStatus(StrEnum):
    """In the order of a report."""

    IDLE = "idle"
    REMOVABLE = "removable"
    COVERED = "covered"
    UNPROVEN = "unproven"
    NEEDED = "needed"


@dataclass(frozen=True)
class AuditedWait:
    """One call site, over every time that it ran."""

    id: str
    status: WaitStatus
    reason: str
    """A sentence: why it can go, why it cannot, or what evidence is missing."""
    event: Event
    """Its first call."""
    stack: Stack
    frame: Frame | None
    """The frame whose call is the wait. Those inside it only pass the wait on."""
    function: str
    """What that frame calls."""
    count: int
    seconds: float
    """The host's time in it. A stream's wait takes none."""
    prevents: GroupedFinding | None = None
    covered_by: tuple[str, ...] = ()
    needs_a_run: bool = False
    """A run that watched the host's accesses without it could say more."""

    @property
    def can_go(self) -> bool:
        """All that can go can do so together."""
        return self.status in (WaitStatus.IDLE, WaitStatus.REMOVABLE)


@dataclass(frozen=True)
class Audit:
    waits: list[AuditedWait]
    """By status, and then the most frequent first."""
    result: Result
    """The first run's coverage and doubts. It has no findings."""
    has_conflicts: bool
    """Whether the program has some even with all its waits."""
    runs: int = 1
