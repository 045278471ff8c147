"""How long the command takes to answer --help."""

import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from harness import Result, paired


def milliseconds(*command: str | Path) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return (time.perf_counter() - start) * 1000


def measure(folder: Path) -> Iterator[Result]:
    tool = Path(sys.executable).with_name("hazard-trace")
    pairs = paired(
        lambda: milliseconds(sys.executable, "-c", ""), lambda: milliseconds(tool, "--help"), 15
    )
    note = f"Python alone starts in {pairs.baseline:.0f} ms"
    times = [measured for _, measured in pairs.pairs]
    yield Result("hazard-trace --help", times, at_most=150, unit="ms", note=note)
