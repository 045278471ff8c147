"""The first release, built from the git history, and the means to time it against this one."""

import compileall
import os
import resource
import subprocess
import sys
from functools import cache
from pathlib import Path

from harness import SCRATCH
from llama_builds import filled_once
from preloaded import Command
from programs import REPOSITORY

RELEASE = "6c52a5c"
CURRENT = Path(sys.executable).with_name("hazard-trace")
SIMULATED = ("--simulate", "cuda")


@cache
def released_tool() -> Path:
    folder = SCRATCH / f"release-{RELEASE}"
    with filled_once(folder) as is_new:
        if is_new:
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            source = f"git+{REPOSITORY.as_uri()}@{RELEASE}"
            subprocess.run([folder / "bin/pip", "install", "--quiet", source], check=True)
    # pip has compiled the release to bytecode, and does not do so for an editable install.
    for package in ("tracer", "sanitizer", "viewer"):
        compileall.compile_dir(REPOSITORY / package, quiet=1)
    return folder / "bin/hazard-trace"


def record_into(spool: Path, tool: Path, command: Command, *options: str) -> str:
    """Runs the command under that tool's recorder, with no launcher beside it, for its output."""
    lines = subprocess.check_output([tool, "env", *options, spool], text=True).splitlines()
    environment = os.environ | dict(line.split("=", 1) for line in lines)
    result = subprocess.run(command, env=environment, check=True, capture_output=True, text=True)
    return result.stdout


def processor_time(command: Command) -> float:
    """That of the command and its children, which must find nothing."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
