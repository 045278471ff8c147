"""What a workload is given, and the one that runs the user's own command."""

import http.client
import signal
import subprocess
import threading
import time
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, TypeVar
from urllib.parse import urlsplit

from ..errors import WorkloadError
from ..launch.setting import Streams
from ..process_tree import descendants, find_listeners, send_signal
from ..progress import Progress
from ..spool.segments import list_segments
from ..trace.events import Gap, GapKind, describe_exit

DEFAULT_TIMEOUT_SECONDS = 1800.0
INTERRUPTED = "it was interrupted"
OVERDUE = "the program outlasted its time limit"

_POLL_SECONDS = 0.05
_REMINDER_SECONDS = 10.0
_PROBE_TIMEOUT_SECONDS = 5.0
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1", "0.0.0.0")

Result = TypeVar("Result")


@dataclass
class Server:
    """The running program, as a workload sees it."""

    pid: int
    spool: Path
    progress: Progress
    ended: threading.Event = field(default_factory=threading.Event)
    interrupted: threading.Event = field(default_factory=threading.Event)
    gaps: list[Gap] = field(default_factory=list)

    def wait_until(self, goal: str, attempt: Callable[[], Result | None], timeout: float) -> Result:
        """Repeats `attempt` until it gives something. `goal` completes "waiting until"."""
        self.progress.say(f"waiting until {goal}")
        start = time.monotonic()
        reminders = 0
        while (result := attempt()) is None:
            waited = time.monotonic() - start
            if self.ended.wait(_POLL_SECONDS) or self.interrupted.is_set():
                raise WorkloadError(f"the program ended before {goal}")
            if waited > timeout:
                raise WorkloadError(
                    f"it waited {timeout:g} s until {goal}; --timeout allows it longer"
                )
            if waited // _REMINDER_SECONDS > reminders:
                reminders += 1
                self.progress.say(f"still waiting until {goal} ({waited:.0f} s)")
        return result


class Workload(Protocol):
    @property
    def name(self) -> str: ...

    def run(self, server: Server) -> None:
        """Returns when the server may be stopped. Raises WorkloadError."""


@dataclass(frozen=True)
class Drive:
    """Waits until a URL answers 200, then runs a shell command."""

    ready_url: str
    command: str
    timeout: float = DEFAULT_TIMEOUT_SECONDS
    name: str = "drive"
    streams: Streams | None = None
    """The command's. By default it has no input, and our own output."""

    def run(self, server: Server) -> None:
        server.wait_until("the --ready URL answered 200", self._answers, self.timeout)
        recorded = _bytes_recorded(server)
        self._run_command(server)
        self._check_port(server)
        if recorded and _bytes_recorded(server) == recorded:
            detail = "the --drive command gave the program no work"
            server.gaps.append(Gap(GapKind.WORKLOAD, detail))

    def _check_port(self, server: Server) -> None:
        """With a stale server on that port, this one would look clean for having done nothing."""
        url = urlsplit(self.ready_url)
        ports = {listener.port for listener in find_listeners(server.pid) if listener.port}
        if url.port and ports and url.port not in ports and url.hostname in _THIS_MACHINE:
            raise WorkloadError(
                f"the program listens on port {min(ports)} and another process answered on "
                f"{url.port}; give --ready the program's own port"
            )

    def _run_command(self, server: Server) -> None:
        server.progress.say("running the --drive command")
        with ExitStack() as stack:
            paths = self.streams[1:] if self.streams else ()
            out, err = [stack.enter_context(path.open("wb")) for path in paths] or (None, None)
            driver = stack.enter_context(
                subprocess.Popen(
                    self.command, shell=True, stdin=subprocess.DEVNULL, stdout=out, stderr=err
                )
            )
            while driver.poll() is None:
                if server.interrupted.wait(_POLL_SECONDS):
                    send_signal(descendants(driver.pid), signal.SIGKILL)
                    driver.wait()
        if driver.returncode != 0:
            raise WorkloadError(f"the --drive command {describe_exit(driver.returncode)}")

    def _answers(self) -> bool | None:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(self.ready_url, timeout=_PROBE_TIMEOUT_SECONDS) as response:
                return True if response.status == 200 else None
        except (OSError, http.client.HTTPException):
            return None


def _bytes_recorded(server: Server) -> int:
    return sum(one.used for process in list_segments(server.spool).processes for one in process)
