"""While the program runs: findings, warnings, and a trace that can be read."""

import os
import signal
import subprocess
from contextlib import closing, contextmanager
from dataclasses import replace

import pytest

from hazard_trace.sanitizer.analysis.analyser import Analyser
from hazard_trace.sanitizer.gate.verdict import Gate, judge
from hazard_trace.tracer.progress import SILENT
from hazard_trace.tracer.trace.reader import open_trace
from hazard_trace.viewer.reports.live import LiveReport
from support.spools import Spooler, judged, live_run, make_spool
from support.story import DEVICE, GPU, OTHER_GPU, Story, frames, read
from support.tool import TOOL, query, report_of
from support.written import serving, with_more_findings

HANG = {"HAZARD_TRACE_SIMULATE_HANG": "0:1"}


class Session:
    """The launcher's side of a run, stepped by the test."""

    def __init__(self, folder):
        self.spool, self.trace = make_spool(folder / "spool", exit_status=None), folder / "trace.db"
        self.report = LiveReport(Gate())
        self.live = live_run(self.spool, self.trace, report=self.report)
        self.manifest = self.live.trace.manifest

    def catch_up(self):
        while self.live.step():
            pass

    def finish(self):
        self.manifest.run = replace(self.manifest.run, exit_status=0)
        self.live.finish(SILENT)
        return self.report.result


@pytest.fixture
def session(tmp_path):
    started = Session(tmp_path)
    with closing(started.live):
        yield started


def test_each_finding_is_printed_once_as_it_happens(session, capsys):
    spooler, printed = Spooler(session.spool, with_more_findings(serving(3))), []
    for up_to in (2, 3, 27, None):
        spooler.write(up_to, flags=0)
        session.catch_up()
        printed.append(capsys.readouterr().err.count("new finding"))

    assert printed == [0, 1, 0, 2]


def test_a_finding_is_in_the_trace_by_the_time_that_it_is_printed(session, monkeypatch):
    in_trace = []
    monkeypatch.setattr(
        "hazard_trace.viewer.reports.live.show",
        lambda text, err: in_trace.extend(one.id in text for one in judged(session.trace).findings),
    )
    Spooler(session.spool, serving(1)).write(flags=0)
    session.catch_up()

    assert in_trace == [True]


def test_a_running_trace_is_never_clean_and_a_finished_one_is_one_file(session, tmp_path):
    spooler = Spooler(session.spool, serving(3, fixed=True)).write(11, flags=0)
    session.catch_up()
    running = judged(session.trace)
    spooler.write()

    assert running.doubts == ["the program is still running"]
    assert running.analysis.coverage.events == 11
    assert session.finish().verdict == judged(session.trace).verdict == "clean"
    assert os.listdir(tmp_path) == ["trace.db"]
    assert not session.trace.is_symlink()
    assert query(session.trace, "PRAGMA journal_mode") == [("delete",)]


def test_a_reader_follows_to_the_end_and_does_not_hold_up_the_writer(session):
    spooler = Spooler(session.spool, serving(5)).write(11, flags=0)
    session.catch_up()
    with open_trace(session.trace) as trace:
        analyser = Analyser(trace)
        analyser.catch_up()
        spooler.write()
        session.finish()
        assert (trace.is_live, trace.last_event) == (True, 11)
        trace.refresh()
        analyser.catch_up()
        followed = judge(analyser.analysis(), Gate())

    assert [(one.count, followed.doubts) for one in followed.findings] == [(5, [])]
    assert judged(session.trace).findings[0].count == 5
    assert query(session.trace, "PRAGMA journal_mode") == [("delete",)]


def test_processes_that_alternate_keep_their_own_order(session):
    stories = {1: serving(4, fixed=True), 2: serving(5)}
    spoolers = [Spooler(session.spool, story, pid, 10) for pid, story in stories.items()]
    for up_to in range(1, 46):
        for spooler in spoolers:
            spooler.write(up_to)
        session.catch_up()
    results = session.finish(), judged(session.trace)

    for result in results:
        assert [one.count for one in result.findings] == [5]
        assert result.analysis.pending == result.analysis.open_waits == []
    assert query(session.trace, "SELECT process_id FROM events LIMIT 3") == [(1,), (2,), (1,)]


def test_an_earlier_trace_stays_until_there_is_something_to_show(session):
    session.trace.write_text("some words")
    session.catch_up()
    assert session.trace.read_text() == "some words"
    Spooler(session.spool, serving(1)).write(flags=0)
    session.catch_up()

    assert len(judged(session.trace).findings) == 1
    assert (session.spool / "replaced.db").read_text() == "some words"


def hung_story():
    story = Story()
    for queue in (GPU, GPU, GPU, OTHER_GPU):
        story.launch(queue, read(DEVICE))
    return story, story.add("synchronize", queue=GPU, stack=frames("sample"))


def test_a_wait_of_thirty_seconds_is_warned_of_once(session, capsys):
    story, entry = hung_story()
    spooler, printed = Spooler(session.spool, story), []
    for seconds in (29, 30, 45):
        spooler.write(flags=0, alive_for=seconds)
        session.catch_up()
        printed.append(capsys.readouterr().err)
    analysis = judged(session.trace).analysis
    story.end_wait(entry)
    spooler.write(flags=0, alive_for=46)
    session.catch_up()

    assert printed[0] == printed[2] == ""
    assert "thread 100 of program100 has waited 30 s for GPU0 (wait #5" in printed[1]
    assert capsys.readouterr().err == "hazard-trace: wait #5 has returned\n"
    assert [(one.thread, one.seconds) for one in analysis.open_waits] == [(100, 45)]
    assert [(one.queue.name, one.graphs) for one in analysis.backlogs] == [("GPU0", 3), ("GPU1", 1)]


def test_exiting_with_a_thread_in_a_wait_is_not_clean():
    story, entry = hung_story()
    assert story.judge().doubts == ["program ended in a wait for GPU0 that never returned"]
    story.end_wait(entry)
    assert story.judge().verdict == "clean"


@contextmanager
def started(trace, command, **environment):
    options = ["-o", trace, "--check", "--simulate", "discrete"]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [TOOL, "run", *options, "--", *command], env=os.environ | environment, **pipes
    ) as launcher:
        yield launcher


def read_until(launcher, words):
    return next(line for line in launcher.stderr if words in line)


def test_a_real_finding_is_printed_and_can_be_reported_before_the_end(tmp_path, compiled, build):
    command = ["sh", "-c", '"$@"; read line', "sh", compiled("scenarios.cpp", build), "set"]
    with started(tmp_path / "trace.db", command) as launcher:
        line = read_until(launcher, "new finding")
        report = report_of(tmp_path / "trace.db")
        summary = launcher.communicate("\n")[1]

    (finding,) = report["findings"]
    assert report["reasons"] == ["the program is still running"]
    assert finding["id"] in line
    assert finding["id"] in summary
    assert launcher.returncode == 1


@pytest.mark.slow
def test_a_hung_program_that_ignores_being_told_to_stop_is_killed(tmp_path, compiled, build):
    program = [compiled("scenarios.cpp", build), "set", "fixed"]
    command = ["sh", "-c", 'trap "" TERM; exec "$@"', "sh", *program]
    with started(tmp_path / "trace.db", command, **HANG) as launcher:
        assert "has waited 3" in read_until(launcher, "warning")
        launcher.send_signal(signal.SIGTERM)
        assert "killing it" in launcher.communicate()[1]

    assert launcher.returncode == 3
    (wait,) = judged(tmp_path / "trace.db").analysis.open_waits
    assert wait.seconds > 34


@pytest.mark.slow
def test_a_hang_under_a_workload_ends_after_the_timeout(drive):
    recording = drive("discrete", [40], "--timeout", 5, env={"HAZARD_TRACE_SIMULATE_HANG": "0:3"})

    recording.assert_inconclusive("s for a GPU; --timeout allows it longer")
    assert any(one["host_waiting"] for one in recording.report["pending"])
