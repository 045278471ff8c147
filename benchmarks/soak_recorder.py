"""The recorded process's memory over 100 million events, with no consumer beside it."""

import os
from collections.abc import Iterator
from pathlib import Path

from harness import Result
from preloaded import output_of
from programs import soak_program

EVENTS = int(os.environ.get("SOAK_EVENTS", "100_000_000"))
MAX_SIZE = 256 << 20


def measure(folder: Path) -> Iterator[Result]:
    command = [str(soak_program()), str(EVENTS)]
    output = output_of(command, "cuda", folder, True, {"HAZARD_TRACE_MAX_SIZE": str(MAX_SIZE)})
    *heap, peak = (int(line.split()[1]) / 1024 for line in output.splitlines())
    note = (
        f"heap at each tenth, in MiB: {' '.join(f'{size:.1f}' for size in heap)}; "
        f"peak resident size, with the mapped segment: {peak:.0f} MiB"
    )
    growth = max(heap[5:]) / max(heap[:5])
    what = f"Heap of a recorded process over {EVENTS:,} events: second half against first"
    yield Result(what, [growth], at_most=1.1, note=note)
