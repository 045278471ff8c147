"""Runs the program, and its workload if it has one, until the program ends."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass

from .errors import LaunchError, WorkloadError
from .events import Gap
from .process_tree import descendants, find_listeners, send_signal
from .progress import Progress
from .signals import STOP_SIGNALS, Witness, catching_signals
from .workload import Server, Workload

_POLL_SECONDS = 0.02
_STOP_GRACE_SECONDS = 30.0


@dataclass
class Outcome:
    pid: int
    exit_status: int
    """Negative for a signal."""
    told_to_stop: bool
    workload_failure: str | None
    gaps: list[Gap]


def supervise(
    path: str,
    command: Sequence[str],
    environment: Mapping[str, str],
    workload: Workload | None,
    progress: Progress,
) -> Outcome:
    caught: deque[int] = deque()
    with catching_signals(caught.append), closing(Witness()) as witness:
        server = Server(_spawn(path, command, environment), progress)
        return _Supervisor(server, workload, witness, caught).run()


def _spawn(path: str, command: Sequence[str], environment: Mapping[str, str]) -> int:
    # Python ignores these two, and a child would inherit that.
    restored = (signal.SIGPIPE, signal.SIGXFSZ)
    try:
        return os.posix_spawn(path, list(command), environment, setsigdef=restored)
    except OSError as error:
        raise LaunchError(
            f"cannot start {command[0]}: {error.strerror}; check that it runs by itself"
        ) from error


class _Supervisor:
    def __init__(
        self, server: Server, workload: Workload | None, witness: Witness, caught: deque[int]
    ) -> None:
        self._server = server
        self._witness = witness
        self._caught = caught
        self._told_to_stop = False
        self._kill_time: float | None = None
        self._failure: str | None = None
        self._driver = workload and threading.Thread(
            target=self._drive, args=[workload], daemon=True
        )

    def run(self) -> Outcome:
        if self._driver:
            self._driver.start()
        while (status := self._exit_status()) is None:
            self._relay_signals(to=[self._server.pid])
            self._stop_after_workload()
            time.sleep(_POLL_SECONDS)
        self._server.ended.set()
        self._relay_signals(to=[])
        while self._driver and self._driver.is_alive():
            self._driver.join(_POLL_SECONDS)
            self._relay_signals(to=[])
        return Outcome(
            self._server.pid, status, self._told_to_stop, self._failure, self._server.gaps
        )

    def _exit_status(self) -> int | None:
        pid, status = os.waitpid(self._server.pid, os.WNOHANG)
        return os.waitstatus_to_exitcode(status) if pid else None

    def _drive(self, workload: Workload) -> None:
        self._failure = "it ended with an internal error"
        try:
            workload.run(self._server)
            self._failure = None
        except WorkloadError as error:
            interrupted = self._server.interrupted.is_set()
            self._failure = "it was interrupted" if interrupted else str(error)

    def _relay_signals(self, to: list[int]) -> None:
        if not self._caught:
            return
        if any(number in STOP_SIGNALS for number in list(self._caught)):
            self._told_to_stop = True
            self._server.interrupted.set()
        delivered = self._witness.group_signals()
        while self._caught:
            if (number := self._caught.popleft()) not in delivered:
                send_signal(to, number)

    def _stop_after_workload(self) -> None:
        if not self._driver or self._driver.is_alive():
            return
        if self._kill_time is None:
            self._kill_time = time.monotonic() + _STOP_GRACE_SECONDS
            self._ask_to_stop()
        elif time.monotonic() > self._kill_time:
            send_signal(descendants(self._server.pid), signal.SIGKILL)

    def _ask_to_stop(self) -> None:
        if self._told_to_stop:
            return
        self._told_to_stop = True
        self._server.progress.say("stopping the server")
        # A shell does not pass a signal on, so it goes to the process that serves.
        listeners = find_listeners(self._server.pid)
        send_signal([listeners[0].pid if listeners else self._server.pid], signal.SIGTERM)
