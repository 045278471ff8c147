"""How the analysis grows with ten times the streams and the buffers."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from harness import Result, cpu_seconds, paired
from hazard_trace.sanitizer.analysis.analyser import Analyser
from hazard_trace.tracer.trace.reader import open_trace
from preloaded import Command
from programs import compiled

STREAMS, BUFFERS = 30, 700


def record(folder: Path, scale: int) -> Path:
    trace = folder / f"{scale}.db"
    program: Command = [compiled("many_streams"), str(scale * STREAMS), str(scale * BUFFERS)]
    run = [sys.executable, "-m", "hazard_trace.viewer", "run", "--simulate", "cuda", "--check"]
    subprocess.run([*run, "-o", trace, "--", *program], check=True, capture_output=True)
    return trace


def analyse(path: Path) -> None:
    """`check` would only read the results that the run has left."""
    with open_trace(path) as trace:
        Analyser(trace).catch_up()


def measure(folder: Path) -> Iterator[Result]:
    small, large = record(folder, 1), record(folder, 10)
    times = paired(
        lambda: cpu_seconds(lambda: analyse(small)), lambda: cpu_seconds(lambda: analyse(large))
    )
    note = f"{times.baseline:.3f} s for {STREAMS} and {BUFFERS}, then {times.measured:.3f} s"
    yield Result("Time for ten times the streams and buffers", times.ratios, at_most=15, note=note)
