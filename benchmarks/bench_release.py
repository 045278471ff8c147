"""Recording and analysis against the first release, which it builds from the git history."""

import compileall
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from harness import SCRATCH, Result, paired
from llama_builds import filled_once
from preloaded import Command
from programs import REPOSITORY, cuda_bench, on_empty_runtime, soak_program

RELEASE = "6c52a5c"
CURRENT = Path(sys.executable).with_name("hazard-trace")
LIMIT = 1.1
SIMULATED = ("--simulate", "cuda")
CALLS = ("kernel launch", "event record", "memset", "wait")


def build_release() -> Path:
    """Returns its `hazard-trace` command."""
    folder = SCRATCH / f"release-{RELEASE}"
    with filled_once(folder) as is_new:
        if is_new:
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            source = f"git+{REPOSITORY.as_uri()}@{RELEASE}"
            subprocess.run([folder / "bin/pip", "install", "--quiet", source], check=True)
    return folder / "bin/hazard-trace"


def recorded_output(tool: Path, folder: Path, command: Command, *options: str) -> str:
    """Runs the command under that tool's recorder, with no launcher beside it."""
    spool = folder / "spool"
    lines = subprocess.check_output([tool, "env", *options, spool], text=True).splitlines()
    variables = dict(line.split("=", 1) for line in lines)
    output = subprocess.run(
        command, env=os.environ | variables, check=True, capture_output=True, text=True
    )
    shutil.rmtree(spool)
    return output.stdout


def call_time(folder: Path, column: int, tool: Path) -> float:
    rounds = recorded_output(tool, folder, [on_empty_runtime("call_cost")]).splitlines()
    return statistics.median(float(line.split()[column]) for line in rounds)


def token_time(folder: Path, tool: Path) -> float:
    command = cuda_bench("-p", 0, "-n", 32, "-r", 400, "-o", "json")
    (test,) = json.loads(recorded_output(tool, folder, command, *SIMULATED))
    return float(min(test["samples_ns"]))


def processor_time(command: Command) -> float:
    """That of the command and its children, which must find nothing."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def trace_of(folder: Path, tool: Path) -> Path:
    return folder / ("current.db" if tool == CURRENT else "release.db")


def run_time(folder: Path, program: Command, tool: Path) -> float:
    run: Command = [tool, "run", "--check", "--suppressions", "llama.cpp", *SIMULATED]
    return processor_time([*run, "-o", trace_of(folder, tool), "--", *program])


def check_time(folder: Path, tool: Path) -> float:
    return processor_time([tool, "check", "--suppressions", "llama.cpp", trace_of(folder, tool)])


def measure(folder: Path) -> Iterator[Result]:
    release = build_release()
    # pip has compiled the release to bytecode, and does not do so for an editable install.
    for package in ("tracer", "sanitizer", "viewer"):
        compileall.compile_dir(REPOSITORY / package, quiet=1)

    def compare(what: str, cost: Callable[[Path], float], rounds: int = 7) -> Result:
        pairs = paired(partial(cost, release), partial(cost, CURRENT), rounds)
        return Result(f"{what}, against {RELEASE}", pairs.ratios, at_most=LIMIT)

    for column, call in enumerate(CALLS):
        yield compare(f"One recorded {call}", partial(call_time, folder, column))
    yield compare("Host time per decoded token", partial(token_time, folder))
    programs: dict[str, Command] = {
        "llama-bench": cuda_bench("-p", 0, "-n", 32, "-r", 200),
        "a program that never repeats": [soak_program(), "200000"],
    }
    for name, program in programs.items():
        yield compare(f"`run --check` of {name}", partial(run_time, folder, program), 3)
        yield compare(f"`check` of {name}", partial(check_time, folder), 5)
