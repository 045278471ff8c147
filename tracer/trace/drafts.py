"""Replaces a file whole or not at all, even in a power cut."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(output: Path) -> Iterator[Path]:
    """An empty, private file. It replaces `output` if the block ends without an error."""
    descriptor, draft = tempfile.mkstemp(prefix=".hazard-trace-", dir=output.parent)
    try:
        yield Path(draft)
        os.fsync(descriptor)
        os.replace(draft, output)
        sync_folder(output.parent)
    finally:
        os.close(descriptor)
        for suffix in ("", "-wal", "-shm"):
            Path(draft + suffix).unlink(missing_ok=True)


def sync_folder(folder: Path) -> None:
    """Makes new names last through a power cut, where the file system can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
