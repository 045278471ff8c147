"""Whether `run` stays flat in memory and on disk: the launcher, with the analysis inside it.

On the stand-in a program can make events faster than they can be analysed, so it is paused while
the spool has a backlog, as a real GPU would hold it up. SOAK_EVENTS changes the length.
"""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from harness import Result
from preloaded import Command
from programs import compiled, cuda_bench, soak_program

EVENTS = int(os.environ.get("SOAK_EVENTS", "100_000_000"))
EVENTS_PER_TOKEN, TOKENS_PER_ROUND = 39, 512
MOST_SEGMENTS = 4
TOOL = Path(sys.executable).with_name("hazard-trace")


class Sample(NamedTuple):
    memory: int
    trace: int
    rest_of_spool: int


def sample(launcher: int, spool: Path) -> Sample:
    status = Path(f"/proc/{launcher}/status").read_text()
    memory = int(status.partition("VmRSS:")[2].split()[0]) * 1024
    sizes = {path.name: path.stat().st_size for path in spool.iterdir()}
    return Sample(memory, sizes.pop("live.db"), sum(sizes.values()))


def pace(spool: Path) -> None:
    if segments := list(spool.glob("*.segment")):
        pause = len(segments) > MOST_SEGMENTS
        os.kill(
            int(segments[0].name.partition("-")[0]), signal.SIGSTOP if pause else signal.SIGCONT
        )


def soak(folder: Path, what: str, command: Command, size: int, verdict: str) -> Iterator[Result]:
    trace, samples = folder / "trace.db", []
    run = [TOOL, "run", "-o", trace, "--max-size", str(size), "--simulate", "cuda", "--", *command]
    with subprocess.Popen(run, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as launcher:
        while launcher.poll() is None:
            time.sleep(0.2)
            with suppress(OSError, LookupError):  # Files come and go, and so do the processes.
                for spool in folder.glob("*.spool"):
                    pace(spool)
                    samples.append(sample(launcher.pid, spool))
    report = json.loads(subprocess.check_output([TOOL, "report", trace, "--format", "json"]))
    if report["verdict"] != verdict or report["reasons"]:
        raise RuntimeError(f"the verdict is {report['verdict']}: {report['reasons']}")
    memory = [one.memory / 1e6 for one in samples]
    tenth = len(memory) // 10
    peaks = [max(memory[n * tenth : (n + 1) * tenth]) for n in range(10)]
    note = (
        f"{report['coverage']['events']:,} events, {verdict}; peak MB in each tenth: "
        + " ".join(f"{peak:.0f}" for peak in peaks)
    )
    growth = [peaks[-1] / peaks[4]]
    yield Result(f"{what}: memory in the last tenth, to that halfway", growth, 1.1, note=note)
    yield Result("Its peak", [max(memory)], at_most=300, unit="MB")
    largest = max(trace.stat().st_size, *(one.trace for one in samples))
    note = (
        f"the rest of the spool: at most {max(one.rest_of_spool for one in samples) / 1e6:.0f} MB"
    )
    yield Result("The trace at its largest", [largest / 1e6], size / 1e6, unit="MB", note=note)
    trace.unlink()


def measure(folder: Path) -> Iterator[Result]:
    serving: Command = [compiled("serving"), str(EVENTS)]
    yield from soak(folder, "A steady server", serving, 20 * EVENTS, "hazards")
    # These two cost much more for each event, so they are shorter, with a limit to match.
    short, size = EVENTS // 25, EVENTS // 2
    churning: Command = [soak_program(), str(short), "racy"]
    yield from soak(folder, "Ever new buffers, streams and ranges", churning, size, "hazards")
    rounds = short // EVENTS_PER_TOKEN // TOKENS_PER_ROUND + 1
    decoding = cuda_bench("-p", 0, "-n", TOKENS_PER_ROUND, "-r", rounds)
    yield from soak(folder, "The CUDA llama-bench", decoding, size, "clean")
