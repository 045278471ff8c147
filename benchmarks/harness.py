"""Runs the benchmarks: python benchmarks/harness.py bench|soak [NAME...]

Each file `bench_NAME.py` or `soak_NAME.py` has a function `measure(folder)` that yields results.
A result is a ratio of two measurements that are taken in turn, so the machine's speed and most of
its noise cancel. The exit status is 1 if a median misses its limit.
"""

import importlib
import os
import platform
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

FOLDER = Path(__file__).parent
# The temporary folder may be in memory, and a spool belongs on a disk.
SCRATCH = FOLDER.parent / "build"


@dataclass(frozen=True)
class Result:
    what: str
    values: Sequence[float]
    at_most: float | None = None
    at_least: float | None = None
    unit: str = "x"
    note: str = ""

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    @property
    def is_met(self) -> bool:
        too_high = self.at_most is not None and self.median > self.at_most
        too_low = self.at_least is not None and self.median < self.at_least
        return not too_high and not too_low

    def describe(self) -> str:
        figure = self._amount(self.median)
        if len(self.values) > 1:
            low, _, high = statistics.quantiles(self.values, n=4, method="inclusive")
            figure += f" (quartiles {_number(low)}-{_number(high)}, n={len(self.values)})"
        limits = {"at most": self.at_most, "at least": self.at_least}
        for word, limit in limits.items():
            if limit is not None:
                figure += f"; {word} {self._amount(limit)}: {'met' if self.is_met else 'MISSED'}"
        return "\n    ".join(filter(None, [self.what, figure, self.note]))

    def _amount(self, value: float) -> str:
        return _number(value) + (self.unit if self.unit == "x" else f" {self.unit.strip()}")


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


@dataclass(frozen=True)
class Pairs:
    pairs: Sequence[tuple[float, float]]

    @property
    def ratios(self) -> list[float]:
        return [measured / baseline for baseline, measured in self.pairs]

    @property
    def baseline(self) -> float:
        return statistics.median(baseline for baseline, _ in self.pairs)

    @property
    def measured(self) -> float:
        return statistics.median(measured for _, measured in self.pairs)


def paired(baseline: Callable[[], float], measured: Callable[[], float], rounds: int = 7) -> Pairs:
    """Which of the two goes first alternates, so that a drift favours neither."""
    pairs = []
    for number in range(rounds):
        if number % 2 == 0:
            pairs.append((baseline(), measured()))
        else:
            later = measured()
            pairs.append((baseline(), later))
    return Pairs(pairs)


def cpu_seconds(function: Callable[[], object]) -> float:
    """The processor time that it takes, in this process."""
    start = time.process_time()
    function()
    return time.process_time() - start


def describe_machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return (
        f"{next(models, platform.machine())}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}"
        f", Linux {platform.release().partition('-')[0]}, {' '.join(platform.libc_ver())}"
        f", Python {platform.python_version()}"
    )


def results_of(module: str) -> Iterator[Result]:
    SCRATCH.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f"{module}-", dir=SCRATCH) as folder:
        yield from importlib.import_module(module).measure(Path(folder))


def main(kind: str = "bench", *wanted: str) -> int:
    known = sorted(path.stem.removeprefix(f"{kind}_") for path in FOLDER.glob(f"{kind}_*.py"))
    if unknown := [name for name in wanted if name not in known]:
        print(f"there is no {kind} {unknown[0]}; choose from: {' '.join(known)}", file=sys.stderr)
        return 2
    sys.path.append(str(FOLDER.parent / "examples"))
    print(describe_machine())
    missed = 0
    for name in wanted or known:
        print(f"\n[{name}]", flush=True)
        for result in results_of(f"{kind}_{name}"):
            print(result.describe(), flush=True)
            missed += not result.is_met
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
