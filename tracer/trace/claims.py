"""Keeps two commands from writing the same trace at once.

A claim is the kernel's lock on a hidden file beside the trace. So it holds for every spelling of
the path, and ends with its process: the file that a kill leaves behind claims nothing.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from ..errors import TraceError

_LONGEST_NAME = 240
_claims: ContextVar[dict[Path, int]] = ContextVar("claims")
"""The descriptor of each locked file."""


class ClaimedError(TraceError):
    def __init__(self, output: Path) -> None:
        super().__init__(
            f"another hazard-trace is writing {output}; wait for it to end, or choose another -o"
        )


@contextmanager
def holding_claims() -> Iterator[None]:
    """Claims last until the outermost such block ends, so a command reads the trace it wrote."""
    if _claims.get(None) is not None:
        yield
        return
    token = _claims.set({})
    try:
        yield
    finally:
        for path, descriptor in _claims.get().items():
            with suppress(OSError):
                if _is_at(path, descriptor):
                    path.unlink()
            os.close(descriptor)
        _claims.reset(token)


def claim(output: Path) -> None:
    """Call it within `holding_claims`. Raises ClaimedError, or OSError for a folder's faults."""
    # A name can be as long as the file system allows. Two that end alike then share a claim.
    name = os.fsdecode(os.fsencode(output.name)[-_LONGEST_NAME:])
    claims, path = _claims.get(), output.parent.resolve() / f".{name}.claim"
    while path not in claims:
        descriptor = _open(path, output)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            raise ClaimedError(output) from None
        except OSError:
            pass  # Some network file systems have no locks, and a trace is still wanted there.
        if _is_at(path, descriptor):
            claims[path] = descriptor
        else:  # Its last holder has deleted it meanwhile.
            os.close(descriptor)


def is_held(path: Path) -> bool:
    """Whether it is locked. A living recorder locks its newest segment, and a `run` its spool."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    finally:
        os.close(descriptor)
    return False


def _open(path: Path, output: Path) -> int:
    if path.exists() and not os.access(path, os.W_OK):
        raise TraceError(
            f"another user has claimed {output}; choose another -o, or delete {path} if their "
            "hazard-trace has ended"
        )
    return os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)


def _is_at(path: Path, descriptor: int) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(descriptor))
    except FileNotFoundError:
        return False
