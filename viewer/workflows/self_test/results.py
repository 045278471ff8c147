"""What the self-test found, and what that amounts to."""

from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from .pair import Pair


class RunError(Exception):
    """A program did not get to its end."""

    def __init__(self, reason: str, hung: bool = False, old_driver: bool = False) -> None:
        super().__init__(reason, hung, old_driver)
        self.reason, self.hung, self.old_driver = reason, hung, old_driver


class RunVerdict(NamedTuple):
    name: str
    reasons: list[str]


class Driver(Enum):
    """What the driver did while the earlier access was held back."""

    RACED = "raced"
    """The racy program got wrong bytes, and the fixed one right bytes."""
    HOST_WAITED = "host waited"
    KEPT_ORDER = "kept order"
    """In these two it ordered more than the rule says. A driver may."""
    CONTRADICTS = "CONTRADICTS"
    """The fixed program got wrong bytes: the rule counts on an order that is not there."""
    UNOBSERVED = "-"


class Outcome(Enum):
    PASSED = "ok"
    FAILED = "FAILED"
    UNFINISHED = "UNFINISHED"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class PairResult:
    """The verdicts on a pair's two programs, and what the driver did."""

    pair: Pair
    racy: RunVerdict | None = None
    fixed: RunVerdict | None = None
    driver: Driver = Driver.UNOBSERVED
    failure: str = ""
    """Why there are no verdicts, unless the pair was skipped."""
    needs: str = ""
    """What this machine lacks, if it was."""

    @property
    def outcome(self) -> Outcome:
        if self.racy is None or self.fixed is None:
            return Outcome.SKIPPED if self.needs else Outcome.UNFINISHED
        is_wrong = self.racy.name == "clean" or self.fixed.name == "hazards"
        if is_wrong or self.driver is Driver.CONTRADICTS:
            return Outcome.FAILED
        is_right = (self.racy.name, self.fixed.name) == ("hazards", "clean")
        return Outcome.PASSED if is_right else Outcome.UNFINISHED


class Target(NamedTuple):
    runtime: str
    standin: str | None = None


@dataclass
class Section:
    """The self-test of one runtime."""

    target: Target
    driver_version: str = ""
    devices: list[str] = field(default_factory=list)
    results: list[PairResult] = field(default_factory=list)
    failure: str = ""
    """Why no pair was run."""


@dataclass(frozen=True)
class SelfTest:
    sections: list[Section]
    absent: dict[str, str]
    """For each runtime whose GPUs were looked for in vain, the reason."""

    def count(self, outcome: Outcome) -> int:
        return sum(one.outcome is outcome for section in self.sections for one in section.results)

    @property
    def outcome(self) -> Outcome:
        if self.count(Outcome.FAILED):
            return Outcome.FAILED
        stopped = self.count(Outcome.UNFINISHED) or any(one.failure for one in self.sections)
        return Outcome.UNFINISHED if stopped or not self.count(Outcome.PASSED) else Outcome.PASSED
