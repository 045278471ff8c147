"""What a caller can change about how a program is run."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..trace.events import Gap


class StandardStreams(NamedTuple):
    """Files in place of the standard streams."""

    stdin: Path
    stdout: Path
    stderr: Path


@dataclass
class Setting:
    environment: dict[str, str] = field(default_factory=dict)
    streams: StandardStreams | None = None
    time_limit: float = math.inf
    """After so many seconds the program is killed."""
    gaps: list[Gap] = field(default_factory=list)
    """What the trace must say about it. They are read when the program has ended."""
    was_interrupted: bool = False
    """Is set once the program has ended, if a signal told us to stop while it ran."""
