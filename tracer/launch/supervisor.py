"""Runs the program, and its workload if it has one, until the program ends."""

import math
import os
import signal
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple, Protocol

from ..errors import LaunchError, WorkloadError
from ..process_tree import descendants, find_listeners, mapped_files, send_signal
from ..progress import Progress
from ..spool.endings import Endings, segments_by_name
from ..trace.events import Gap
from ..workloads.workload import INTERRUPTED, OVERDUE, Server, Workload
from .setting import Setting, StandardStreams
from .signals import STOP_SIGNALS, SignalRelay

_POLL_SECONDS = 0.02
_NOTICE_SECONDS = 0.25
_STOP_GRACE_SECONDS = 30.0
_HUNG_GRACE_SECONDS = 5.0
_CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGILL, signal.SIGFPE)
# As the kernel reports them, and as a shell does.
_CRASH_STATUSES = {status for number in _CRASHES for status in (-number, 128 + number)}


class ProgramEnd(NamedTuple):
    exit_status: int
    """Negative for a signal."""
    told_to_stop: bool
    workload_failure: str | None
    gaps: list[Gap]
    ended_untold: list[int]
    """The start times of the processes that had ended when it was first told to stop."""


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
    endings: Endings,
) -> ProgramEnd:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # Ignored, it would discard the exit status.
    with closing(SignalRelay()) as relay:
        spool = Path(environment["HAZARD_TRACE_SPOOL"])
        server = Server(_spawn(path, command, environment, setting.streams), spool, progress)
        lookout.start(server.pid)
        end = _Supervisor(server, workload, relay, lookout).run(setting.time_limit, endings)
    setting.was_interrupted = relay.was_told
    return end


def _spawn(
    path: str,
    command: Sequence[str],
    environment: Mapping[str, str],
    streams: StandardStreams | None,
) -> int:
    # Python ignores these two, and a child would inherit that.
    restored = (signal.SIGPIPE, signal.SIGXFSZ)
    write = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
    actions = [
        (os.POSIX_SPAWN_OPEN, number, file, write if number else os.O_RDONLY, 0o600)
        for number, file in enumerate(streams or ())
    ]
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
        self, server: Server, workload: Workload | None, relay: SignalRelay, lookout: Lookout
    ) -> None:
        self._server = server
        self._workload = workload
        self._relay = relay
        self._lookout = lookout
        self._timeout = workload.timeout if workload else math.inf
        self._first_told = self._last_told = math.inf
        """When the program was told to stop."""
        self._kill_time = math.inf
        """When it will be killed if it outlives its workload."""
        self._terminated: list[int] = []
        self._hang: str | None = None
        self._failure: str | None = None

    @property
    def _was_told(self) -> bool:
        return self._first_told < math.inf

    def run(self, time_limit: float, endings: Endings) -> ProgramEnd:
        deadline = time.monotonic() + time_limit
        driver = threading.Thread(target=self._drive, daemon=True)
        if self._workload:
            driver.start()
        while (status := self._exit_status()) is None:
            self._relay_signals(to=[self._server.pid])
            if self._workload and not driver.is_alive():
                self._stop_after_workload()
            self._end_a_hang(deadline)
            endings.look_if_due()
            time.sleep(_POLL_SECONDS)
        self._server.ended.set()
        self._relay_signals(to=[])
        while driver.is_alive():
            endings.look_if_due()
            driver.join(_POLL_SECONDS)
            self._relay_signals(to=[])
        if self._was_told:
            self._stop_stragglers()
        # Whatever it was told, a program that crashes has failed.
        stopped = self._was_told and status not in _CRASH_STATUSES
        failure = self._hang or self._failure
        return ProgramEnd(
            status, stopped, failure, self._server.gaps, endings.before(self._first_told)
        )

    def _exit_status(self) -> int | None:
        pid, status = os.waitpid(self._server.pid, os.WNOHANG)
        return os.waitstatus_to_exitcode(status) if pid else None

    def _drive(self) -> None:
        assert self._workload
        self._failure = "it ended with an internal error"
        try:
            self._workload.run(self._server)
            self._failure = None
        except WorkloadError as error:
            # Ctrl-C also reaches the workload's own processes, which may end before we notice it.
            interrupted = self._server.interrupted.wait(_NOTICE_SECONDS)
            self._failure = INTERRUPTED if interrupted else str(error)

    def _relay_signals(self, to: list[int]) -> None:
        if not self._relay.caught:
            return
        if any(number in STOP_SIGNALS for number in list(self._relay.caught)):
            if not self._has_waited_since_told():
                self._last_told = time.monotonic()
            self._first_told = min(self._first_told, self._last_told)
            self._server.interrupted.set()
        self._relay.pass_on(to)

    def _ask_to_stop(self) -> None:
        if self._was_told:
            return
        self._first_told = self._last_told = time.monotonic()
        self._server.progress.say("stopping the server")
        # A shell does not pass a signal on, so it goes to the process that serves.
        listeners = find_listeners(self._server.pid)
        self._terminated = [listeners[0].pid if listeners else self._server.pid]
        send_signal(self._terminated, signal.SIGTERM)

    def _stop_after_workload(self) -> None:
        self._kill_time = min(self._kill_time, time.monotonic() + _STOP_GRACE_SECONDS)
        self._ask_to_stop()
        if time.monotonic() > self._kill_time:
            self._kill()

    def _end_a_hang(self, deadline: float) -> None:
        """Stops a program that waits too long for a GPU, and kills one that outlasts its time."""
        waited = self._lookout.longest_wait
        if waited > self._timeout and not self._was_told:
            self._hang = f"the program waited {waited:.0f} s for a GPU; --timeout allows it longer"
            self._server.interrupted.set()
            self._ask_to_stop()
        if time.monotonic() > deadline:
            self._hang = OVERDUE
            self._server.interrupted.set()
            self._kill()
        elif self._is_hung():
            self._kill()

    def _is_hung(self) -> bool:
        """Whether it is time to kill a program that was told to stop."""
        is_waiting = self._lookout.longest_wait > min(self._timeout, _STOP_GRACE_SECONDS)
        is_overdue = time.monotonic() > self._last_told + _HUNG_GRACE_SECONDS
        if not (is_waiting and is_overdue and self._has_waited_since_told()):
            return False
        self._last_told = time.monotonic()
        self._lookout.tell("the program was told to stop and still waits for a GPU: killing it")
        return True

    def _has_waited_since_told(self) -> bool:
        """Whether its open wait is as old as the stop signal. It may have survived that signal."""
        since_told = time.monotonic() - self._last_told
        return 0 <= since_told <= self._lookout.longest_wait + _HUNG_GRACE_SECONDS

    def _stop_stragglers(self) -> None:
        """Stops the processes that still record: a wrapper script may have died before them."""
        if not self._relay.group_was_told:
            untold = [pid for pid in self._recording() if pid not in self._terminated]
            send_signal(untold, signal.SIGTERM)
        if self._recording():
            self._server.progress.say("waiting for the program's other processes to end")
        deadline = time.monotonic() + _STOP_GRACE_SECONDS
        while self._recording() and time.monotonic() < deadline and not self._relay.caught:
            if self._is_hung():
                send_signal(self._recording(), signal.SIGKILL)
            time.sleep(_POLL_SECONDS)

    def _kill(self) -> None:
        send_signal([*descendants(self._server.pid), *self._recording()], signal.SIGKILL)

    def _recording(self) -> list[int]:
        """The live processes that write to the spool."""
        spool = self._server.spool.resolve()
        pids = {pid for pid, _ in segments_by_name(spool)}
        return [pid for pid in pids if any(x.startswith(f"{spool}/") for x in mapped_files(pid))]
