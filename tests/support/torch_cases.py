"""Runs tests/programs/torch_cases on the stand-in, and reads what became of each case."""

import ast
import json
import os
import sqlite3
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from .torch_builds import torch_python

FOLDER = Path(__file__).parents[1] / "programs/torch_cases"
GROUPS = [
    *("streams", "allocators", "host", "graphs", "callers", "compiled", "distributed"),
    *("models", "everyday"),
]

_TOOL = Path(sys.executable).with_name("hazard-trace")
_WORK = "SELECT DISTINCT pid FROM event_log WHERE operation IN ('kernel_launch', 'memcpy_async')"


class TorchCase(NamedTuple):
    name: str
    is_pair: bool
    racing_lines: list[str]
    """As a stack spells them."""

    @property
    def group(self) -> str:
        return self.name.partition(".")[0]


def cases_in(groups: Iterable[str]) -> Iterator[TorchCase]:
    """Reads the source, since the tests' own Python has no torch."""
    for group in groups:
        source = (FOLDER / f"{group}.py").read_text()
        marked = [n for n, line in enumerate(source.splitlines(), 1) if line.endswith("# race")]
        for node in ast.parse(source).body:
            if isinstance(node, ast.FunctionDef) and not node.name.startswith("_"):
                own = range(node.lineno, (node.end_lineno or 0) + 1)
                lines = [f"/{group}.py:{number})" for number in marked if number in own]
                yield TorchCase(f"{group}.{node.name}", bool(node.args.args), lines)


@dataclass
class CaseOutcome:
    error: str | None
    has_work: bool
    findings: list[dict[str, Any]]


@dataclass
class CasesRun:
    status: int
    report: dict[str, Any]
    outcomes: dict[str, CaseOutcome]

    def findings_of(self, case: TorchCase, certainty: str = "certain") -> list[dict[str, Any]]:
        """Those that name every racing line of the case."""
        return [
            finding
            for finding in self.report["findings"]
            if finding["certainty"] == certainty
            and all(line in _frames_of(finding) for line in case.racing_lines)
        ]


def run_cases(
    trace: Path, release: str, arguments: list[str], *options: str, env: Mapping[str, str] = {}
) -> CasesRun:
    tool = [str(_TOOL), "run", "-o", str(trace), "--check", "--simulate", "cuda", "--devices", "2"]
    command = [*tool, *options, "--", str(torch_python(release)), str(FOLDER), *arguments]
    # Triton's cache stays with PyTorch, and out of the user's.
    cache = {"TRITON_CACHE_DIR": str(torch_python(release).parents[1] / "triton-cache")}
    run = subprocess.run(
        command, env={**os.environ, **cache, **env}, capture_output=True, text=True
    )
    results = [json.loads(line) for line in run.stdout.splitlines()]
    assert results, run.stderr
    report = json.loads(subprocess.check_output([_TOOL, "report", trace, "--format", "json"]))
    with closing(sqlite3.connect(trace)) as connection:
        workers = {pid for (pid,) in connection.execute(_WORK)}
        pids = dict(connection.execute("SELECT event, pid FROM event_log"))
    outcomes = {
        result["case"]: CaseOutcome(
            result["error"],
            result["pid"] in workers,
            [one for one in report["findings"] if pids[one["later"]["event"]] == result["pid"]],
        )
        for result in results
    }
    return CasesRun(run.returncode, report, outcomes)


def _frames_of(finding: dict[str, Any]) -> str:
    return "\n".join(finding["earlier"]["stack"] + finding["later"]["stack"])
