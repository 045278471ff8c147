"""What the recorder costs its host, against the first release."""

import json
import shutil
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from release import CURRENT, RELEASE, SIMULATED, record_into, released_tool

from harness import Result, paired
from preloaded import Command
from programs import cuda_bench, on_empty_runtime

LIMIT = 1.1
CALLS = ("kernel launch", "event record", "memset", "wait")


def recorded_output(tool: Path, folder: Path, command: Command, *options: str) -> str:
    output = record_into(folder / "spool", tool, command, *options)
    shutil.rmtree(folder / "spool")
    return output


def call_time(folder: Path, column: int, tool: Path) -> float:
    rounds = recorded_output(tool, folder, [on_empty_runtime("call_cost")]).splitlines()
    return statistics.median(float(line.split()[column]) for line in rounds)


def token_time(folder: Path, tool: Path) -> float:
    command = cuda_bench("-p", 0, "-n", 32, "-r", 400, "-o", "json")
    (test,) = json.loads(recorded_output(tool, folder, command, *SIMULATED))
    return float(min(test["samples_ns"]))


def measure(folder: Path) -> Iterator[Result]:
    def compare(what: str, cost: Callable[[Path], float]) -> Result:
        pairs = paired(partial(cost, released_tool()), partial(cost, CURRENT))
        return Result(f"{what}, against {RELEASE}", pairs.ratios, at_most=LIMIT)

    for column, call in enumerate(CALLS):
        yield compare(f"One recorded {call}", partial(call_time, folder, column))
    yield compare("Host time per decoded token", partial(token_time, folder))
