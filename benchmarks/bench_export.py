"""The time, memory and size of an export, with ten times the events."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from bench_scaling import Case, many_events

from harness import Result

EVENTS = 200_000
EXPORT = """
import sys, time
from hazard_trace.viewer.cli import cli
start = time.process_time()
cli.main(["export", sys.argv[1], "-o", sys.argv[2]], standalone_mode=False)
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(time.process_time() - start, peak.split()[1])
"""


def measure(folder: Path) -> Iterator[Result]:
    trace, output, peaks = folder / "trace.db", folder / "trace.json", []
    for events in (EVENTS, 10 * EVENTS):
        analysis = Case(trace, many_events, events).seconds()
        command = [sys.executable, "-c", EXPORT, str(trace), str(output)]
        seconds, kibibytes = map(float, subprocess.check_output(command).split())
        peaks.append(kibibytes * 1024 / 1e6)
        note = f"{seconds:.1f} s, {output.stat().st_size / events:.0f} bytes for each event"
        yield Result(f"Time for {events:,} events, against check", [seconds / analysis], note=note)
    note = f"{peaks[0]:.0f} MB and {peaks[1]:.0f} MB"
    yield Result("Peak memory for ten times the events", [peaks[1] / peaks[0]], 1.2, note=note)
