"""One recorded call, stack included, against a bare timestamped append to a mapped file."""

import statistics
from collections.abc import Iterator
from pathlib import Path

from harness import Pairs, Result
from preloaded import Command, output_of
from programs import on_empty_runtime

ROUNDS = 11
CALLS = [
    ("a kernel launch", 1),
    ("an event record", 1),
    ("a memset, with its footprint", 1),
    ("a wait, which is two records: against two appends", 2),
]


def median_times(command: Command, folder: Path, recorded: bool) -> list[float]:
    rounds = map(str.split, output_of(command, None, folder, recorded).splitlines())
    return [statistics.median(map(float, column)) for column in zip(*rounds, strict=True)]


def measure(folder: Path) -> Iterator[Result]:
    """The appends have a process of their own, so that the recorder's flushing cannot slow them."""
    program = on_empty_runtime("call_cost")
    rounds = [
        (
            median_times([program, folder / "bare"], folder, False),
            median_times([program], folder, True),
        )
        for _ in range(ROUNDS)
    ]
    for column, (what, records) in enumerate(CALLS):
        pairs = Pairs([(records * append, calls[column]) for (append,), calls in rounds])
        note = f"{pairs.measured:.0f} ns against {pairs.baseline:.0f} ns"
        yield Result(f"One recorded call: {what}", pairs.ratios, at_most=4, note=note)
