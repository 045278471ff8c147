"""Runs the program, and its workload if it has one, until the program ends."""

import math
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ..errors import LaunchError, WorkloadError
from ..process_tree import descendants, find_listeners, send_signal, still_recording
from ..progress import Progress
from ..trace.events import Gap
from ..workloads.workload import INTERRUPTED, OVERDUE, Server, Workload
from .setting import Setting, Streams
from .signals import STOP_SIGNALS, Witness, catching_signals

_POLL_SECONDS = 0.02
_NOTICE_SECONDS = 0.25
_STOP_GRACE_SECONDS = 30.0
_HUNG_GRACE_SECONDS = 5.0
_CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGILL, signal.SIGFPE)
# As the kernel reports them, and as a shell does.
_CRASH_STATUSES = {status for number in _CRASHES for status in (-number, 128 + number)}


@dataclass
class Outcome:
    pid: int
    exit_status: int
    """Negative for a signal."""
    told_to_stop: bool
    workload_failure: str | None
    gaps: list[Gap]
    told_at: float
    """When it was first told to stop, on the monotonic clock."""


class Lookout(Protocol):
    """Knows what the program is doing."""

    @property
    def longest_wait(self) -> float:
        """How many seconds its longest wait for a GPU has lasted so far."""

    def start(self, pid: int) -> None: ...

    def tell(self, message: str) -> None: ...


def supervise(
    path: str,
    command: Sequence[str],
    environment: Mapping[str, str],
    workload: Workload | None,
    progress: Progress,
    setting: Setting,
    lookout: Lookout,
) -> Outcome:
    caught: deque[int] = deque()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # Ignored, it would discard the exit status.
    with catching_signals(caught.append), closing(Witness()) as witness:
        spool = Path(environment["HAZARD_TRACE_SPOOL"])
        server = Server(_spawn(path, command, environment, setting.streams), spool, progress)
        lookout.start(server.pid)
        return _Supervisor(server, workload, witness, caught, lookout).run(setting.time_limit)


def _spawn(
    path: str, command: Sequence[str], environment: Mapping[str, str], streams: Streams | None
) -> int:
    # Python ignores these two, and a child would inherit that.
    restored = (signal.SIGPIPE, signal.SIGXFSZ)
    actions = streams.file_actions() if streams else []
    try:
        return os.posix_spawn(
            path, list(command), environment, file_actions=actions, setsigdef=restored
        )
    except OSError as error:
        raise LaunchError(
            f"cannot start {command[0]}: {error.strerror}; check that it runs by itself"
        ) from error


class _Supervisor:
    def __init__(
        self,
        server: Server,
        workload: Workload | None,
        witness: Witness,
        caught: deque[int],
        lookout: Lookout,
    ) -> None:
        self._lookout = lookout
        self._timeout = getattr(workload, "timeout", math.inf)
        self._hang: str | None = None
        self._stop_time = self._told_at = math.inf
        self._server = server
        self._witness = witness
        self._caught = caught
        self._told_to_stop = False
        self._group_was_told = False
        self._told: list[int] = []
        self._kill_time: float | None = None
        self._failure: str | None = None
        self._driver = workload and threading.Thread(
            target=self._drive, args=[workload], daemon=True
        )

    def run(self, time_limit: float) -> Outcome:
        deadline = time.monotonic() + time_limit
        if self._driver:
            self._driver.start()
        while (status := self._exit_status()) is None:
            self._relay_signals(to=[self._server.pid])
            self._stop_after_workload()
            self._end_a_hang()
            if time.monotonic() > deadline:
                self._hang = OVERDUE
                self._server.interrupted.set()
                self._kill()
            time.sleep(_POLL_SECONDS)
        self._server.ended.set()
        self._relay_signals(to=[])
        while self._driver and self._driver.is_alive():
            self._driver.join(_POLL_SECONDS)
            self._relay_signals(to=[])
        if self._told_to_stop:
            self._stop_stragglers()
        # Whatever it was told, a program that crashes has failed.
        stopped = self._told_to_stop and status not in _CRASH_STATUSES
        failure = self._hang or self._failure
        return Outcome(self._server.pid, status, stopped, failure, self._server.gaps, self._told_at)

    def _stop_stragglers(self) -> None:
        """A wrapper script dies of a signal without passing it on, or without waiting."""
        spool = self._server.spool
        if not self._group_was_told:
            send_signal(
                [pid for pid in still_recording(spool) if pid not in self._told], signal.SIGTERM
            )
        if still_recording(spool):
            self._server.progress.say("waiting for the program's other processes to end")
        deadline = time.monotonic() + _STOP_GRACE_SECONDS
        while still_recording(spool) and time.monotonic() < deadline and not self._caught:
            if self._is_hung():
                send_signal(still_recording(spool), signal.SIGKILL)
            time.sleep(_POLL_SECONDS)

    def _exit_status(self) -> int | None:
        pid, status = os.waitpid(self._server.pid, os.WNOHANG)
        return os.waitstatus_to_exitcode(status) if pid else None

    def _drive(self, workload: Workload) -> None:
        self._failure = "it ended with an internal error"
        try:
            workload.run(self._server)
            self._failure = None
        except WorkloadError as error:
            # Ctrl-C also reaches the workload's own processes, which may end before we notice it.
            interrupted = self._server.interrupted.wait(_NOTICE_SECONDS)
            self._failure = INTERRUPTED if interrupted else str(error)

    def _relay_signals(self, to: list[int]) -> None:
        if not self._caught:
            return
        if any(number in STOP_SIGNALS for number in list(self._caught)):
            self._told_to_stop = True
            if not self._has_waited_since_told():
                self._stop_time = time.monotonic()
            self._told_at = min(self._told_at, self._stop_time)
            self._server.interrupted.set()
        delivered = self._witness.group_signals()
        self._group_was_told |= not delivered.isdisjoint(STOP_SIGNALS)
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
            self._kill()

    def _end_a_hang(self) -> None:
        """A thread that waits for a hung GPU holds up the workload, and the program's own exit."""
        waited = self._lookout.longest_wait
        if waited > self._timeout and not self._told_to_stop:
            self._hang = f"the program waited {waited:.0f} s for a GPU; --timeout allows it longer"
            self._server.interrupted.set()
            self._ask_to_stop()
        if self._is_hung():
            self._kill()

    def _is_hung(self) -> bool:
        """Whether it is time to kill a program that was told to stop."""
        is_waiting = self._lookout.longest_wait > min(self._timeout, _STOP_GRACE_SECONDS)
        is_overdue = time.monotonic() > self._stop_time + _HUNG_GRACE_SECONDS
        if not (is_waiting and is_overdue and self._has_waited_since_told()):
            return False
        self._stop_time = time.monotonic()
        self._lookout.tell("the program was told to stop and still waits for a GPU: killing it")
        return True

    def _has_waited_since_told(self) -> bool:
        """A program may take Ctrl-C for something else, and go on to wait long another time."""
        since_told = time.monotonic() - self._stop_time
        return 0 <= since_told <= self._lookout.longest_wait + _HUNG_GRACE_SECONDS

    def _kill(self) -> None:
        recording = still_recording(self._server.spool)
        send_signal([*descendants(self._server.pid), *recording], signal.SIGKILL)

    def _ask_to_stop(self) -> None:
        if self._told_to_stop:
            return
        self._told_to_stop = True
        self._stop_time = self._told_at = time.monotonic()
        self._server.progress.say("stopping the server")
        # A shell does not pass a signal on, so it goes to the process that serves.
        listeners = find_listeners(self._server.pid)
        self._told = [listeners[0].pid if listeners else self._server.pid]
        send_signal(self._told, signal.SIGTERM)
