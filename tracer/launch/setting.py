"""What a caller can change about how a program is run."""

import math
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..trace.events import Gap

_WRITE = os.O_WRONLY | os.O_CREAT | os.O_TRUNC


class Streams(NamedTuple):
    """Files in place of the standard streams."""

    stdin: Path
    stdout: Path
    stderr: Path

    def file_actions(self) -> list[tuple[int, int, Path, int, int]]:
        flags = (os.O_RDONLY, _WRITE, _WRITE)
        return [
            (os.POSIX_SPAWN_OPEN, number, path, flags[number], 0o600)
            for number, path in enumerate(self)
        ]


@dataclass
class Setting:
    environment: dict[str, str] = field(default_factory=dict)
    streams: Streams | None = None
    time_limit: float = math.inf
    """After so many seconds the program is killed."""
    gaps: list[Gap] = field(default_factory=list)
    """What the trace must say about it. They are read when the program has ended."""
