"""What the user is told when hazard-trace itself fails."""

import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from .plain import printable
from .terminal import tell


def report_failure(error: BaseException) -> None:
    """Prints an exception that nothing expected. Its notes say what has become of a recording."""
    if isinstance(error, MemoryError):
        traceback.clear_frames(error.__traceback__)  # They hold what filled the memory.
        tell("out of memory, so there is no verdict; free some, or raise the limit, and try again")
    else:
        _report_bug(error)
    for note in getattr(error, "__notes__", ()):
        tell(note)


def _report_bug(error: BaseException) -> None:
    import platform
    import sqlite3
    from importlib.metadata import version

    from ...tracer.privacy import scrub

    details = traceback.TracebackException.from_exception(error)
    details.__notes__ = None
    for line in "".join(details.format()).rstrip().split("\n"):
        print(printable(scrub(line)), file=sys.stderr)
    tell(
        f"version {version('hazard-trace')}, Python {platform.python_version()}, "
        f"SQLite {sqlite3.sqlite_version}, {platform.platform()}"
    )
    tell("this is a bug in hazard-trace, and no verdict on your program")
    tell("please report it with the lines above, your command, and the trace if there is one")


@contextmanager
def thread_failures() -> Iterator[list[BaseException]]:
    """Reports and lists the exceptions that end a thread. Python would only print them."""
    failures: list[BaseException] = []

    def note(ending: threading.ExceptHookArgs) -> None:
        failures.append(ending.exc_value or ending.exc_type())
        report_failure(failures[-1])

    previous, threading.excepthook = threading.excepthook, note
    try:
        yield failures
    finally:
        threading.excepthook = previous
