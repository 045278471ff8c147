"""The GPU or stand-in that a step runs on. Each has a folder, which is the step's current one."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path

TARGET_FILE = "target.json"
_MAX_PROCESSES = 8


@dataclass(frozen=True)
class Target:
    runtime: str
    standin: str | None = None
    driver_version: str = ""
    compute_capability: int = 86
    """On CUDA. The default is the stand-in's."""
    is_shared: bool = True

    @property
    def simulation(self) -> list[str]:
        """The options of hazard-trace that choose it."""
        return ["--simulate", self.standin] if self.standin else []

    @property
    def processes(self) -> int:
        """How many may use it at a time."""
        return min(len(os.sched_getaffinity(0)), _MAX_PROCESSES) if self.is_shared else 1

    def save(self) -> None:
        Path(self.runtime).mkdir()
        Path(self.runtime, TARGET_FILE).write_text(json.dumps(asdict(self)))

    @staticmethod
    def load() -> "Target":
        return Target(**json.loads(Path(TARGET_FILE).read_text()))
