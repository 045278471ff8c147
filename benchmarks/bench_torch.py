"""One PyTorch operator with the recorder, against the same under PyTorch's own sanitizer."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import FOLDER, Pairs, Result
from preloaded import Command, output_of
from programs import SOURCES

ROUNDS = 3


def measure(folder: Path) -> Iterator[Result]:
    install = [sys.executable, str(FOLDER.parent / "tests/support/torch_builds.py")]
    newest = subprocess.check_output(install, text=True).splitlines()[0]
    command: Command = [newest, SOURCES / "torch_cost.py"]
    time = partial(output_of, command, "cuda", folder)
    peer = {"TORCH_CUDA_SANITIZER": "1"}
    pairs = Pairs([(float(time(False, peer)), float(time(True))) for _ in range(ROUNDS)])
    bare = float(time(False))
    note = f"{pairs.measured:,.0f} ns against {pairs.baseline:,.0f} ns; {bare:,.0f} ns with neither"
    yield Result("An operator, against TORCH_CUDA_SANITIZER=1", pairs.ratios, 0.25, note=note)
