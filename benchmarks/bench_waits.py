"""What auditing waits costs, against analysing each event, for few call sites and for many."""

import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from harness import Result, cpu_seconds, paired
from hazard_trace.sanitizer.analysis.analyser import Analyser
from hazard_trace.sanitizer.waits.audit import audit_waits
from hazard_trace.tracer.hot_loops import without_cycle_collection
from hazard_trace.tracer.trace.reader import open_trace
from preloaded import Command
from programs import compiled, cuda_bench

SHAPES = ("needed", "removable", "covered", "unproven", "streams")
STEPS = 30_000


def compare(what: str, program: Command, folder: Path) -> Result:
    trace = folder / "trace.db"
    run = [sys.executable, "-m", "hazard_trace.viewer", "run", "--simulate", "cuda", "--check"]
    subprocess.run([*run, "-o", trace, "--", *program], check=True, capture_output=True)
    statuses: dict[str, int] = {}

    def audit() -> None:
        with open_trace(trace) as opened:
            statuses.update(Counter(wait.status for wait in audit_waits(opened).waits))

    def analyse_each_event() -> None:
        with open_trace(trace) as opened, without_cycle_collection():
            Analyser(opened).feed(opened.events())

    times = paired(lambda: cpu_seconds(analyse_each_event), lambda: cpu_seconds(audit), 3)
    found = ", ".join(f"{count:,} {status}" for status, count in statuses.items())
    note = f"{times.measured:.2f} s against {times.baseline:.2f} s; {found}"
    return Result(what, times.ratios, at_most=3, note=note)


def measure(folder: Path) -> Iterator[Result]:
    yield compare("CUDA llama-bench", cuda_bench("-p", 0, "-n", 512, "-r", 6), folder)
    for shape in SHAPES:
        for sites in (10, 1000):
            program: Command = [compiled("many_waits"), shape, str(sites), str(STEPS)]
            yield compare(f"Little but waits: {shape}, at {sites:,} call sites", program, folder)
