"""Records program.py without its wait and with it, and tells what happens."""

import inspect
import os
import shlex
import sys
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path

import click

from ...sanitizer.analysis.analyser import analyse_file
from ...sanitizer.gate.verdict import Gate, Verdict, judge
from ...tracer.errors import HazardTraceError
from ...tracer.launch.setting import Setting, StandardStreams
from ...tracer.trace.events import Simulation
from ..console.plain import printable
from ..console.terminal import show
from ..reports import wording
from ..reports.text import finding_lines, headline, render_text
from ..workflows.record import record
from . import program

_FOLDER = "hazard-trace-demo"
_WAIT = "StreamSynchronize"
_SIMULATION = Simulation("cuda", schedule="late")
_RUN = "hazard-trace run --simulate cuda --schedule late"


def give_tour() -> None:
    folder = _new_folder()
    racy, fixed = folder / "racy.py", folder / "fixed.py"
    lines = inspect.getsource(program).splitlines(keepends=True)
    racy.write_text("".join(line for line in lines if _WAIT not in line))
    fixed.write_text("".join(lines))

    _heading("1. This CUDA program refills a buffer while the GPU may still be copying it.")
    _show_upload(with_wait=False)
    _heading("2. Record it on a simulated GPU that runs its work as late as it may.")
    _run(racy, Verdict.HAZARDS)
    _heading("3. Add the wait, and record it again.")
    _show_upload(with_wait=True)
    show("")
    _run(fixed, Verdict.CLEAN)
    _heading("4. Browse the race (2 shows the timeline, q quits), or check a llama.cpp build.")
    show(f"$ hazard-trace view {_quoted(racy.with_suffix('.db'))}")
    show("$ hazard-trace sweep llama.cpp/build/bin")


def _new_folder() -> Path:
    """In the current folder, or else in the temporary one. It is never one that exists."""
    for number in count(1):
        folder = Path(f"{_FOLDER}-{number}" if number > 1 else _FOLDER)
        try:
            with suppress(FileExistsError):
                folder.mkdir()
                return folder
        except OSError:
            break
    return Path(tempfile.mkdtemp(prefix=f"{_FOLDER}-"))


def _heading(text: str) -> None:
    show(f"\n{click.style(text, bold=True)}\n")


def _quoted(path: Path) -> str:
    return printable(shlex.quote(str(path)))


def _show_upload(with_wait: bool) -> None:
    lines, first = inspect.getsourcelines(program.upload)
    for number, line in enumerate(map(str.rstrip, lines[1:]), first + 1):
        if _WAIT not in line:
            show(f"  {number} {line[4:]}")
        elif with_wait:
            show(click.style(f"+ {number} {line[4:]}", fg="green"))


def _run(script: Path, expected: Verdict) -> None:
    path, *outputs = (script.with_suffix(suffix) for suffix in (".db", ".out", ".err"))
    show(f"$ {_RUN} \\\n    -o {_quoted(path)} -- python3 {_quoted(script)}")
    setting = Setting(streams=StandardStreams(Path(os.devnull), *outputs))
    record([sys.executable, "-I", str(script)], path, _SIMULATION, setting=setting)
    for output in outputs:
        for line in output.read_text(errors="replace").splitlines():
            show(printable(line))
        output.unlink()
    result = judge(analyse_file(path), Gate())
    if result.verdict is not expected:
        show(render_text(result))
        raise HazardTraceError(
            f"the verdict should have been {expected}; please report this, with the lines above"
        )
    for finding in result.findings:
        show("\n".join(["", headline(finding, result.gate), *finding_lines(finding, False), ""]))
    show(f"Verdict: {result.verdict} ({wording.describe_verdict(result)})")
