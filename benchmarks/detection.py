"""Takes each wait out of real llama.cpp builds in turn: python benchmarks/detection.py [NAME...]

For each removal it compares the verdict of an eager run, without and with --watch-reads, with
whether a hostile schedule changes the result, and with what `waits` says of that call site. Then it
takes out all that `waits` offers, together. Exits 1 if a removal that changes the result is flagged
by neither run or is offered, or if a run is flagged that is unmodified or lacks only offered waits.
"""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
from demo import free_port
from hazard_trace.sanitizer.api import check
from hazard_trace.sanitizer.waits.result import Audit, AuditedWait
from hazard_trace.tracer.spool.manifest import Limits
from hazard_trace.tracer.symbols.resolver import open_module
from hazard_trace.tracer.trace.events import Simulation
from hazard_trace.tracer.workloads.llama_server.exercise import Exercise
from hazard_trace.viewer.workflows.prove.outputs import RunOutput, changed_facts
from hazard_trace.viewer.workflows.prove.runner import ProgramRunner
from hazard_trace.viewer.workflows.sweep.models import write_model, write_mtp_model
from hazard_trace.viewer.workflows.waits import audit_program
from llama_builds import fetch_build

HOSTILE = [("late", 0), ("random", 1), ("random", 2)]
UNMODIFIED, TOGETHER = "", "all offered"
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
    status: str
    changes_result: bool
    findings: int
    findings_with_reads: int

    def __str__(self) -> str:
        changes = "yes" if self.changes_result else "no"
        cells = (
            self.setup,
            self.site,
            self.status,
            changes,
            self.findings,
            self.findings_with_reads,
        )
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
    assert runner.simulation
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


def wait_at(site: str, audit: Audit) -> AuditedWait:
    _, offset, module = site.split(" ", 2)
    place = Path(module).resolve().name, int(offset)
    return next(one for one in audit.waits if one.frame and one.frame[:2] == place)


def measure(name: str, folder: Path) -> Iterator[Row]:
    """In the first row and the last, which must be clean, even a possible finding counts."""
    runner = make_runner(SETUPS[name], folder)
    listing = folder / f"{name}.sites"
    with variable("WAIT_SITES", listing):
        usual = [runner.run()]
    usual.append(runner.run())
    audit = audit_program(runner)
    waits = {site: wait_at(site, audit) for site in sorted(set(listing.read_text().splitlines()))}
    offered = [site for site, wait in waits.items() if wait.can_go]
    if len(offered) != sum(wait.can_go for wait in audit.waits):
        sys.exit("a wait is offered that this benchmark cannot take out")

    def row(what: str, status: str, sites: list[str], *fail_on: str) -> Row:
        with variable("REMOVE_WAIT", "\n".join(sites)):
            counts = [count_findings(runner, reads, *fail_on) for reads in (False, True)]
            return Row(name, what, status, is_changed_by_a_schedule(runner, usual), *counts)

    yield row("none", UNMODIFIED, [], "possible")
    for site, wait in waits.items():
        yield row(describe_site(site), wait.status, [site])
    calls = sum(waits[site].count for site in offered)
    total = sum(wait.count for wait in audit.waits)
    yield row(f"{len(offered)} sites, with {calls} of {total} calls", TOGETHER, offered, "possible")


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


def summarize(rows: list[Row]) -> bool:
    """Returns whether all is well."""
    removals = [row for row in rows if row.status not in (UNMODIFIED, TOGETHER)]
    harmful = [row for row in removals if row.changes_result]
    flagged = sum(row.findings > 0 for row in harmful)
    with_reads = sum(row.findings_with_reads > 0 for row in harmful)
    usual, lean = ([row for row in rows if row.status == kind] for kind in (UNMODIFIED, TOGETHER))
    false_alarms = sum(row.findings + row.findings_with_reads for row in usual)
    broken = sum(
        bool(row.changes_result or row.findings or row.findings_with_reads) for row in lean
    )
    print(f"\n{len(removals)} removals, of which {len(harmful)} change the result.")
    print(f"Of those, {flagged} are flagged, and {with_reads} with --watch-reads.")
    print(f"False alarms on {len(usual)} unmodified runs: {false_alarms}.")
    for what, some in (("all", removals), ("those that change the result", harmful)):
        statuses = Counter(row.status for row in some)
        print(f"The audit of {what}: {', '.join(f'{n} {one}' for one, n in statuses.items())}.")
    print(f"Of {len(lean)} runs without all offered waits, {broken} change or are flagged.")
    is_misjudged = any(row.status in ("idle", "removable", "covered") for row in harmful)
    return with_reads == len(harmful) and not (false_alarms or broken or is_misjudged)


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        prepare(Path(folder))
        print("| Run | Wait removed | Audit | Result changes | Findings | With --watch-reads |")
        print("|---|---|---|---|---|---|")
        for name in sys.argv[1:] or SETUPS:
            for row in measure(name, Path(folder)):
                rows.append(row)
                print(row, flush=True)
    sys.exit(0 if summarize(rows) else 1)


if __name__ == "__main__":
    main()
