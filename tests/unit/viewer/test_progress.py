"""Long work says how far it is, in a log and on a terminal."""

import os
import queue
import re
import sys
from contextlib import closing

import pexpect
import pytest

from hazard_trace.tracer.progress import BYTES, Progress
from hazard_trace.viewer.console import progress
from hazard_trace.viewer.console.progress import ProgressLog, StepProgress
from hazard_trace.viewer.workflows.pipeline import collect
from support.spools import Spooler, collected, live_run, make_spool
from support.tool import SUPPORT
from support.written import serving

FAULTY = SUPPORT / "faulty.py"


@pytest.mark.parametrize(
    ("done", "total", "unit", "text"),
    [
        (2000, 9000, "", "2,000 of 9,000 (22%), about 1 min 10 s left"),
        (1000, 9000, "", "1,000 of 9,000 (11%), 10 s so far"),
        (8_000_000, 10_000_000, BYTES, "8.0 of 10.0 MB (80%), about 3 s left"),
        (0, 0, "", "10 s so far"),
    ],
)
def test_the_time_left_follows_the_pace_since_the_start(done, total, unit, text):
    assert (
        StepProgress("Analysing", done, total, unit, started=5, done_at_start=1000).describe(15)
        == text
    )


def test_a_log_gets_lines_only_once_work_has_lasted(monkeypatch):
    lines, now = queue.Queue(), 0
    monkeypatch.setattr(progress, "time", type("Clock", (), {"monotonic": lambda: now}))
    with closing(ProgressLog(lines.put)) as log:
        now = 3600
        log.advance("Short", 1, 2)
        log._write_if_due()
        log.end()
        log.say("finding 1 of 2")
        now += 5
        assert lines.get(timeout=60) == "finding 1 of 2"
        log.advance("Analysing", 0, 100)
        log.advance("Analysing", 25, 100)
        for left in (15, 30):
            now += 5
            assert lines.get(timeout=60) == f"Analysing: 25 of 100 (25%), about {left} s left"

    assert lines.empty()


class Steps(Progress):
    def __init__(self):
        self.sizes = []

    def advance(self, step, done, total, unit=""):
        if unit == BYTES:
            self.sizes.append((done, total))


def test_the_end_of_a_run_and_collect_count_only_what_is_left(tmp_path):
    spool = make_spool(tmp_path / "spool")
    spooler = Spooler(spool, serving(50), events_per_segment=100).write(250, flags=0)
    ending, collecting = Steps(), Steps()
    with closing(live_run(spool, tmp_path / "trace.db")) as live:
        while live.step():
            pass
        spooler.write()
        live.finish(ending)
    Spooler(make_spool(spool), serving(50), events_per_segment=100).write()
    collect(spool, tmp_path / "other.db", collecting)

    for first, *between, last in (ending.sizes, collecting.sizes):
        assert between
        assert (first[0], last[0]) == (0, last[1])
    assert ending.sizes[0][1] < collecting.sizes[0][1]


@pytest.mark.parametrize("terminal", ["xterm", "dumb"])
@pytest.mark.parametrize(
    ("command", "stalled", "state"),
    [
        ("run -o new.db true", "Analyser.resume", r"Analysing the rest.* s so far"),
        ("check trace.db", "Analyser.feed", r"Analysing.*0 of \d+ \(0%\)"),
    ],
)
def test_an_analysis_that_stalls_is_not_silent(tmp_path, terminal, command, stalled, state):
    Spooler(make_spool(tmp_path / "spool"), serving(2)).write()
    collected(tmp_path / "spool", tmp_path / "trace.db")
    stall = "import hazard_trace.viewer.console.progress as p; p.LINE_SECONDS = 0"
    script = f"{stall}; import runpy; runpy.run_path({str(FAULTY)!r})"
    fault = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.05)"
    arguments = ["-c", script, f"sanitizer.analysis.analyser:{stalled}", fault, *command.split()]
    variables = os.environ | {"TERM": terminal, "COLUMNS": "100"}
    with pexpect.spawn(sys.executable, arguments, cwd=tmp_path, env=variables, timeout=120) as one:
        one.expect(re.compile(state.encode()))
        assert (b"\x1b[" in one.before + one.after) == (terminal != "dumb")
        (tmp_path / "go").touch()
        one.expect("Verdict")
        one.expect(pexpect.EOF)
