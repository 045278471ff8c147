"""Takes each wait out of real llama.cpp builds in turn: python benchmarks/detection.py [NAME...]

For each removal it compares the verdict of an eager run, without and with --watch-reads, with
whether a hostile schedule changes the result. Exits 1 if such a removal is flagged by neither, or
if an unmodified run is flagged.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
from demo import free_port
from hazard_trace.sanitizer.api import check
from hazard_trace.tracer.spool.manifest import Limits
from hazard_trace.tracer.symbols.resolver import open_module
from hazard_trace.tracer.trace.events import Simulation
from hazard_trace.tracer.workloads.llama_server.exercise import Exercise
from hazard_trace.viewer.workflows.prove.outputs import RunOutput, changed_facts
from hazard_trace.viewer.workflows.prove.runner import ProgramRunner
from hazard_trace.viewer.workflows.sweep.models import write_model, write_mtp_model
from llama_builds import fetch_build

HOSTILE = [("late", 0), ("random", 1), ("random", 2)]
SERVER = "llama-server -c 512 -np 2 -ub 16"
PERPLEXITY = "llama-perplexity -f text.txt -c 128 -b 128 -ub 16 --chunks 2 --no-warmup"
# As with a real model, a row of logits then fills whole pages.
VOCABULARY = 4096
MTP = "--spec-type draft-mtp --spec-draft-n-max 3"


class Setup(NamedTuple):
    """One that has no known bug."""

    build: int
    device: str
    devices: int
    model: str
    command: str


SETUPS = {
    "server": Setup(9222, "discrete", 1, "tiny", SERVER),
    "partial offload": Setup(9222, "discrete", 1, "tiny", f"{SERVER} -ngl 2"),
    "MTP": Setup(9222, "discrete", 1, "mtp", f"{SERVER} {MTP}"),
    "two devices": Setup(9222, "discrete", 2, "tiny", PERPLEXITY),
    "Vulkan": Setup(9222, "vulkan", 1, "tiny", SERVER),
    "Metal": Setup(7880, "metal", 1, "tiny", f"{SERVER} -nkvo"),
    "old server": Setup(6441, "discrete", 1, "tiny", SERVER),
}


@dataclass
class Row:
    setup: str
    site: str
    changes_result: bool
    findings: int
    findings_with_reads: int

    def __str__(self) -> str:
        changes = "yes" if self.changes_result else "no"
        cells = (self.setup, self.site, changes, self.findings, self.findings_with_reads)
        return f"| {' | '.join(map(str, cells))} |"


@contextmanager
def variable(name: str, value: object) -> Iterator[None]:
    os.environ[name] = str(value)
    try:
        yield
    finally:
        del os.environ[name]


def make_runner(setup: Setup, folder: Path) -> ProgramRunner:
    tool, *shape = setup.command.split()
    program = fetch_build(setup.build) / "bin" / tool
    command = [str(program), "-m", f"{setup.model}.gguf", "-ngl", "99", "-t", "1", *shape]
    if is_server := tool == "llama-server":
        command += ["--port", str(free_port())]
    workload = Exercise(timeout=120) if is_server else None
    return ProgramRunner(tuple(command), Simulation(setup.device, setup.devices), workload, folder)


def count_findings(runner: ProgramRunner, watch_reads: bool, *fail_on: str) -> int:
    replace(runner, limits=Limits(watch_reads=watch_reads)).run()
    report = check(runner.trace, suppressions="llama.cpp", fail_on=fail_on)
    if report.verdict == "inconclusive":
        sys.exit(f"a run was inconclusive: {report.reasons}")
    return sum(finding.fails for finding in report.findings)


def is_changed_by_a_schedule(runner: ProgramRunner, usual: list[RunOutput]) -> bool:
    for schedule, seed in HOSTILE:
        simulation = replace(runner.simulation, schedule=schedule, seed=seed)
        outcome = replace(runner, simulation=simulation).run()
        if outcome.failure or changed_facts(usual, [outcome]):
            return True
    return False


def describe_site(site: str) -> str:
    wait, offset, module = site.split(" ", 2)
    frame = open_module(module).frame(int(offset))
    return f"`{wait}` in `{frame.function or frame.module}` ({int(offset):#x})"


def measure(name: str, folder: Path) -> Iterator[Row]:
    """The first row is the unmodified program's, where even a possible finding counts."""
    runner = make_runner(SETUPS[name], folder)
    sites = folder / f"{name}.sites"
    with variable("WAIT_SITES", sites):
        usual = [runner.run()]
    usual.append(runner.run())

    def row(site: str, *fail_on: str) -> Row:
        counts = (count_findings(runner, watch_reads, *fail_on) for watch_reads in (False, True))
        return Row(name, site, is_changed_by_a_schedule(runner, usual), *counts)

    yield row("none", "possible")
    for site in sorted(set(sites.read_text().splitlines())):
        with variable("REMOVE_WAIT", site):
            yield row(describe_site(site))


def prepare(folder: Path) -> None:
    shim = folder / "remove_wait.so"
    source = Path(__file__).with_name("remove_wait.cpp").resolve()
    compiler = [os.environ.get("CXX", "c++"), "-std=c++17", "-O1", "-Wall", "-Wextra", "-Werror"]
    subprocess.run([*compiler, "-shared", "-fPIC", str(source), "-o", str(shim)], check=True)
    write_model(folder / "tiny.gguf", vocabulary=VOCABULARY)
    write_mtp_model(folder / "mtp.gguf")
    (folder / "text.txt").write_text("a quick brown fox jumps over the lazy dog " * 30)
    os.environ["LD_PRELOAD"] = str(shim)
    os.chdir(folder)


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        prepare(Path(folder))
        print("| Run | Wait removed | Result changes | Findings | With --watch-reads |")
        print("|---|---|---|---|---|")
        for name in sys.argv[1:] or SETUPS:
            for row in measure(name, Path(folder)):
                rows.append(row)
                print(row, flush=True)
    removals = [row for row in rows if row.site != "none"]
    harmful = [row for row in removals if row.changes_result]
    flagged = sum(row.findings > 0 for row in harmful)
    with_reads = sum(row.findings_with_reads > 0 for row in harmful)
    false_alarms = sum(row.findings + row.findings_with_reads for row in rows if row.site == "none")
    print(f"\n{len(removals)} removals, of which {len(harmful)} change the result.")
    print(f"Of those, {flagged} are flagged, and {with_reads} with --watch-reads.")
    print(f"False alarms on {len(rows) - len(removals)} unmodified runs: {false_alarms}.")
    sys.exit(1 if with_reads < len(harmful) or false_alarms else 0)


if __name__ == "__main__":
    main()
