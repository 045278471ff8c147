"""What a workload is, and what it is given."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, TypeVar

from ..errors import WorkloadError
from ..progress import Progress
from ..trace.events import Gap

INTERRUPTED = "it was interrupted"
OVERDUE = "the program outlasted its time limit"
POLL_SECONDS = 0.05
PROBE_SECONDS = 5.0
"""How long to wait for the answer to whether a server is ready."""

_REMINDER_SECONDS = 10.0

T = TypeVar("T")


@dataclass
class Server:
    """The running program, as a workload sees it."""

    pid: int
    spool: Path
    progress: Progress
    ended: threading.Event = field(default_factory=threading.Event)
    interrupted: threading.Event = field(default_factory=threading.Event)
    gaps: list[Gap] = field(default_factory=list)

    def wait_until(self, goal: str, attempt: Callable[[], T | None], timeout: float) -> T:
        """Repeats `attempt` until it gives something true. `goal` completes "waiting until"."""
        self.progress.say(f"waiting until {goal}")
        start = time.monotonic()
        reminders = 0
        while not (result := attempt()):
            waited = time.monotonic() - start
            if self.ended.wait(POLL_SECONDS) or self.interrupted.is_set():
                raise WorkloadError(f"the program ended before {goal}")
            if waited > timeout:
                raise WorkloadError(
                    f"it waited {timeout:g} s until {goal}; --timeout allows it longer"
                )
            if waited // _REMINDER_SECONDS > reminders:
                reminders += 1
                self.progress.say(f"still waiting until {goal} ({waited:.0f} s)")
        return result


class Workload(ABC):
    name: ClassVar[str]
    timeout: float
    """How long the server may take to load, to answer, or to wait for a GPU."""

    @abstractmethod
    def run(self, server: Server) -> None:
        """Returns when the server may be stopped. Raises WorkloadError."""
