"""From spool to verdict, against the first release. Each records the program for itself."""

import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pexpect  # type: ignore[import-untyped]
import psutil
from release import CURRENT, RELEASE, SIMULATED, processor_time, record_into, released_tool

from harness import Result, paired
from hazard_trace.sanitizer import api
from preloaded import Command
from programs import compiled, cuda_bench

TOKENS_PER_ROUND, ROUNDS = 512, 500
"""That makes 10 million events."""
RANDOM_EVENTS = 1_000_000
CALLS_PER_SECOND, SECONDS, EVENTS_PER_CALL = 500_000, 20, 32 / 19


def file_of(folder: Path, tool: Path, suffix: str) -> Path:
    return folder / f"{'current' if tool == CURRENT else 'release'}.{suffix}"


def check_time(folder: Path, tool: Path) -> float:
    return processor_time([tool, "check", file_of(folder, tool, "db")])


def verdict_time(folder: Path, tool: Path) -> float:
    collect: Command = [tool, "collect", file_of(folder, tool, "spool")]
    return processor_time([*collect, "-o", file_of(folder, tool, "db")]) + check_time(folder, tool)


def launcher_time(folder: Path, program: Command, tool: Path) -> float:
    """The processor time of `run --check` itself, without its program's."""
    run: Command = [tool, "run", "--check", *SIMULATED, "-o", file_of(folder, tool, "db"), "--"]
    quiet = subprocess.DEVNULL
    with subprocess.Popen([*run, *program], stdout=quiet, stderr=quiet) as launcher:
        os.waitid(os.P_PID, launcher.pid, os.WEXITED | os.WNOWAIT)
        times = psutil.Process(launcher.pid).cpu_times()
    if launcher.returncode:
        raise RuntimeError(f"{program[0]} is not clean: status {launcher.returncode}")
    return times.user + times.system


def first_view_time(folder: Path, tool: Path) -> float:
    """Until the verdict is on the screen, with no index in the cache."""
    shutil.rmtree(folder / "cache", ignore_errors=True)
    variables = os.environ | {"XDG_CACHE_HOME": str(folder / "cache"), "TERM": "xterm-256color"}
    start, arguments = time.perf_counter(), ["view", str(file_of(folder, tool, "db"))]
    with pexpect.spawn(str(tool), arguments, env=variables, timeout=3600) as browser:
        browser.expect("(?i)clean")
        return time.perf_counter() - start


def speed_up(what: str, cost: Callable[[Path], float], at_least: float | None) -> Result:
    pairs = paired(partial(cost, CURRENT), partial(cost, released_tool()), rounds=3)
    note = f"{pairs.baseline:.2f} s, and {pairs.measured:.2f} s in {RELEASE}"
    return Result(f"{what}: times as fast", pairs.ratios, at_least=at_least, note=note)


def record_with_both(folder: Path, program: Command) -> None:
    folder.mkdir()
    for tool in (CURRENT, released_tool()):
        record_into(file_of(folder, tool, "spool"), tool, program, *SIMULATED)


def decoding(folder: Path) -> Iterator[Result]:
    tokens, trace = TOKENS_PER_ROUND * ROUNDS, file_of(folder, CURRENT, "db")
    program = cuda_bench("-p", 0, "-n", TOKENS_PER_ROUND, "-r", ROUNDS)
    record_with_both(folder, program)
    yield speed_up("Decode, `collect` and `check`", partial(verdict_time, folder), 5)
    report = api.check(trace)
    if report.graph_launches < tokens:
        raise RuntimeError(f"this is not a trace of {tokens} tokens: {report}")
    size, note = trace.stat().st_size / tokens, f"{report.events:,} events"
    yield Result("Trace per decoded token", [size], at_most=400, unit="bytes", note=note)
    yield speed_up("Its `check`", partial(check_time, folder), 10)
    yield speed_up("Its first `view`", partial(first_view_time, folder), 10)
    yield speed_up("Decode, `run --check`", partial(launcher_time, folder, program), 5)


def never_repeating(folder: Path) -> Iterator[Result]:
    program: Command = [compiled("wandering"), str(RANDOM_EVENTS)]
    record_with_both(folder, program)
    yield speed_up("Random calls, `collect` and `check`", partial(verdict_time, folder), 1.5)
    yield speed_up("Random calls, `run --check`", partial(launcher_time, folder, program), 1.5)
    yield speed_up("`check` after that run", partial(check_time, folder), 3)


def delay_of_verdict(folder: Path) -> float:
    events = int(CALLS_PER_SECOND * SECONDS * EVENTS_PER_CALL)
    program: Command = [compiled("serving"), str(events), str(CALLS_PER_SECOND)]
    run: Command = [CURRENT, "run", "--check", *SIMULATED, "-o", folder / "served.db", "--"]
    result = subprocess.run([*run, *program], capture_output=True, text=True)
    delay, report = time.monotonic() - float(result.stdout), api.check(folder / "served.db")
    if [one.count for one in report.findings] != [1] or report.reasons or report.events < events:
        raise RuntimeError(f"its one race is not all that was found: {report}")
    return delay


def measure(folder: Path) -> Iterator[Result]:
    yield from decoding(folder / "decoding")
    yield from never_repeating(folder / "random")
    what = f"From the end of {SECONDS} s at {CALLS_PER_SECOND:,} calls a second to the verdict"
    yield Result(what, [delay_of_verdict(folder) for _ in range(3)], at_most=2, unit="s")
