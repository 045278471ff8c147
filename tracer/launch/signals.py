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
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..process_tree import pending_signals

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
RELAYED_SIGNALS = (*STOP_SIGNALS, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)

# `timeout` and service managers signal us first and the others a moment later.
_SETTLE_SECONDS = 0.05


@contextmanager
def catching_signals(caught: Callable[[int], None]) -> Iterator[None]:
    """A signal that we were started to ignore stays ignored, for the program too."""
    previous = {
        number: signal.signal(number, lambda received, _: caught(received))
        for number in RELAYED_SIGNALS
        if signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


class Witness:
    def __init__(self) -> None:
        self._pid, self._lifeline = self._start()

    @staticmethod
    def _start() -> tuple[int, int]:
        """The witness reads a pipe that nobody writes, so it ends when we do."""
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
            setsigmask=RELAYED_SIGNALS,
        )
        os.close(reader)
        return pid, writer

    def group_signals(self) -> set[int]:
        """The signals that went to the whole group since the last call."""
        time.sleep(_SETTLE_SECONDS)
        successor = self._start()
        pending = pending_signals(self._pid)
        self.close()
        self._pid, self._lifeline = successor
        return pending

    def close(self) -> None:
        os.close(self._lifeline)
        os.kill(self._pid, signal.SIGKILL)
        os.waitpid(self._pid, 0)
