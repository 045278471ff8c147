"""One call from Python with the recorder, Python stack included, against the same without."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import Pairs, Result
from preloaded import Command, output_of
from programs import SOURCES, empty_runtime

ROUNDS = 11


def measure(folder: Path) -> Iterator[Result]:
    command: Command = [sys.executable, SOURCES / "python_cost.py", empty_runtime()]
    times = partial(output_of, command, None, folder)
    rounds = [(times(False).split(), times(True).split()) for _ in range(ROUNDS)]
    for column, depth in enumerate((5, 50)):
        pairs = Pairs([(float(bare[column]), float(recorded[column])) for bare, recorded in rounds])
        note = f"{pairs.measured:,.0f} ns against {pairs.baseline:,.0f} ns"
        yield Result(f"A call through ctypes under {depth} Python frames", pairs.ratios, note=note)
