"""Lets the program get each signal exactly once.

The program stays in our process group, so the terminal and job control treat it as they would
without us. A signal sent to the group then reaches it directly, and one sent to us alone has to
be passed on. A handler cannot tell which it got. So an idle witness process sits in the group with
these signals blocked: a signal that is pending there went to the group.
"""

import os
import shutil
import signal
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ..process_tree import pending_signals, send_signal

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_RELAYED_SIGNALS = (*STOP_SIGNALS, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)

# `timeout` and service managers signal us first and the others a moment later.
_SETTLE_SECONDS = 0.05


class SignalRelay:
    """Catches signals until it is closed. One that we were started to ignore stays ignored."""

    def __init__(self) -> None:
        self.caught: deque[int] = deque()
        self.was_told = False
        """Whether it has ever caught a stop signal."""
        self.group_was_told = False
        """Whether a stop signal has gone to the whole group."""
        self._witness, self._lifeline = _start_witness()
        self._handlers = {
            number: signal.signal(number, self._catch)
            for number in _RELAYED_SIGNALS
            if signal.getsignal(number) != signal.SIG_IGN
        }

    def pass_on(self, pids: list[int]) -> None:
        """Sends the caught signals that did not go to the whole group."""
        time.sleep(_SETTLE_SECONDS)
        successor = _start_witness()
        delivered = pending_signals(self._witness)
        self._end_witness()
        self._witness, self._lifeline = successor
        self.group_was_told |= not delivered.isdisjoint(STOP_SIGNALS)
        while self.caught:
            if (number := self.caught.popleft()) not in delivered:
                send_signal(pids, number)

    def close(self) -> None:
        self._end_witness()
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def _catch(self, number: int, _frame: object) -> None:
        self.was_told |= number in STOP_SIGNALS
        self.caught.append(number)

    def _end_witness(self) -> None:
        os.close(self._lifeline)
        os.kill(self._witness, signal.SIGKILL)
        os.waitpid(self._witness, 0)


def _start_witness() -> tuple[int, int]:
    """Returns its id, and our end of a pipe that it reads, so that it ends when we do."""
    reader, writer = os.pipe()
    pid = os.posix_spawn(
        shutil.which("cat", path=os.defpath) or shutil.which("cat") or "/bin/cat",
        ["cat"],
        {},
        file_actions=[
            (os.POSIX_SPAWN_DUP2, reader, 0),
            (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
            (os.POSIX_SPAWN_DUP2, 1, 2),
        ],
        setsigmask=_RELAYED_SIGNALS,
    )
    os.close(reader)
    return pid, writer


@contextmanager
def interrupted_when_told_to_stop() -> Iterator[None]:
    """Makes the signals that would end the process act as Ctrl-C, so that we clean up."""
    with ExitStack() as handlers:
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, signal.default_int_handler)
                handlers.callback(signal.signal, number, signal.SIG_DFL)
        yield
