"""Standard output and error that lose no byte unnoticed.

Python's own streams drop the rest of a short write when they are unbuffered, and otherwise raise
wherever the buffer happens to fill.
"""

import io
import os
import select
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

_CLOSED = -1


class _Output(io.RawIOBase):
    """A descriptor whose failed writes are noted, not raised: a full log must not end a run."""

    def __init__(self, descriptor: int, title: str, failures: dict[str, OSError]) -> None:
        self._descriptor, self._title, self._failures = descriptor, title, failures

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._descriptor

    def isatty(self) -> bool:
        return os.isatty(self._descriptor)

    def write(self, data: Any) -> int:
        while True:
            try:
                return os.write(self._descriptor, data)
            except BlockingIOError:
                select.select([], [self._descriptor], [])
            except BrokenPipeError:  # A reader that has had enough, as `head` does, is no failure.
                return len(data)
            except OSError as error:
                self._failures.setdefault(self._title, error)
                return len(data)

    def close(self) -> None:
        """Closes a copy of the descriptor: only then does NFS report a full disk."""
        if not self.closed and self._descriptor != _CLOSED:
            try:
                os.close(os.dup(self._descriptor))
            except OSError as error:
                self._failures.setdefault(self._title, error)
        super().close()


def _checked(stream: TextIO | None, title: str, failures: dict[str, OSError]) -> TextIO:
    """Wraps a standard stream, which is None if it was closed when Python started."""
    return io.TextIOWrapper(
        io.BufferedWriter(_Output(stream.fileno() if stream else _CLOSED, title, failures)),
        encoding=stream.encoding if stream else None,
        errors="backslashreplace",  # A name that the locale cannot encode must not cost the report.
        line_buffering=True,
    )


@contextmanager
def checked_streams() -> Iterator[dict[str, OSError]]:
    """Gives the first failed write of each stream, by its title. That is complete at the end.

    A stream that a caller has redirected is left as it is.
    """
    failures: dict[str, OSError] = {}
    sys.stdin = sys.stdin or io.StringIO()
    with ExitStack() as stack:
        if sys.stdout is sys.__stdout__:
            output = _checked(sys.stdout, "standard output", failures)
            stack.enter_context(redirect_stdout(stack.enter_context(output)))
        if sys.stderr is sys.__stderr__:
            # To close standard error is a way to ask for silence.
            errors = _checked(sys.stderr, "standard error", failures if sys.stderr else {})
            stack.enter_context(redirect_stderr(stack.enter_context(errors)))
        yield failures
