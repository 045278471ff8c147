"""One recorded call, stack included, against a bare timestamped append to a mapped file."""

from collections.abc import Iterator
from pathlib import Path

from harness import Pairs, Result
from programs import on_empty_runtime, output_of

CALLS = [
    ("a kernel launch", 1),
    ("an event record", 1),
    ("a memset, with its footprint", 1),
    ("a wait, which is two records: against two appends", 2),
]


def measure(folder: Path) -> Iterator[Result]:
    output = output_of([on_empty_runtime("call_cost"), folder / "appended"], None, folder, True)
    rounds = [[float(time) for time in line.split()] for line in output.splitlines()]
    for column, (what, records) in enumerate(CALLS, start=1):
        pairs = Pairs([(records * times[0], times[column]) for times in rounds])
        note = f"{pairs.measured:.0f} ns against {pairs.baseline:.0f} ns"
        yield Result(f"One recorded call: {what}", pairs.ratios, at_most=4, note=note)
