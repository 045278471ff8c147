"""How long the command takes to answer --help."""

import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from harness import Result

ROUNDS = 15


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def milliseconds(*command: str | Path) -> tuple[float, float]:
    """Elapsed, and on the processor. The second does not count waiting for a busy machine."""
    start, used = time.perf_counter(), children_seconds()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return (time.perf_counter() - start) * 1000, (children_seconds() - used) * 1000


def measure(folder: Path) -> Iterator[Result]:
    tool = Path(sys.executable).with_name("hazard-trace")
    elapsed, used = zip(*(milliseconds(tool, "--help") for _ in range(ROUNDS)), strict=True)
    floor = [milliseconds(sys.executable, "-c", "import click")[1] for _ in range(ROUNDS)]
    note = f"starting Python and importing click takes {statistics.median(floor):.0f} ms of it"
    yield Result("hazard-trace --help", elapsed, at_most=150, unit="ms")
    yield Result("The same, processor time", used, at_most=150, unit="ms", note=note)
