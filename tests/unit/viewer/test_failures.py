"""When hazard-trace itself fails, it says so, loses nothing, and exits with neither 0 nor 1."""

import fcntl
import os
import resource
import sqlite3
import subprocess
import sys
from contextlib import closing

import pexpect
import pytest

from hazard_trace.sanitizer.analysis.analyser import Analyser
from hazard_trace.tracer.progress import SILENT
from hazard_trace.tracer.trace.writer import Store
from hazard_trace.viewer.reports.live import LiveReport
from support.spools import Spooler, collected, judged, live_run, make_spool
from support.tool import SUPPORT, TOOL, report_of, tool
from support.written import serving

FAULTY = SUPPORT / "faulty.py"
BUG = "this is a bug in hazard-trace"
RENDERING = "viewer.reports.text:render_text"


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    spool = make_spool(tmp_path_factory.mktemp("failures") / "spool")
    Spooler(spool, serving(2)).write()
    return collected(spool, spool.parent / "trace.db")


def with_fault(function, fault, *arguments, **options):
    return tool(FAULTY, function, fault, *arguments, executable=sys.executable, **options)


@pytest.mark.parametrize(
    ("fault", "status", "words"),
    [
        ("pass", 1, []),
        ("raise TypeError('\\x1b[2J')", 2, [BUG, "TypeError: \\x1b[2J", "check.py", "Python 3."]),
        ("raise EOFError", 2, [BUG, "EOFError"]),
        ("raise BrokenPipeError", 2, [BUG, "BrokenPipeError"]),
        ("import threading; t = threading.Thread(target=abs); t.start(); t.join()", 2, [BUG]),
        ("raise MemoryError", 2, ["out of memory"]),
        ("raise SystemExit(1)", 2, []),
        ("raise KeyboardInterrupt", 130, []),
    ],
)
def test_an_exception_is_no_verdict(trace, fault, status, words):
    result = with_fault(RENDERING, fault, "check", trace)

    assert result.returncode == status
    assert all(word in result.stderr for word in words), result.stderr
    assert (BUG in result.stderr) == (BUG in words)


@pytest.mark.parametrize(
    ("function", "keys"),
    [
        ("viewer.browser.app:Browser.compose", ""),
        ("viewer.browser.app:Browser.action_accept", "a"),
    ],
)
def test_a_bug_in_the_browser_is_no_verdict(trace, tmp_path, function, keys):
    arguments = [str(FAULTY), function, "raise NameError('ours')", "view", str(trace)]
    variables = os.environ | {"TERM": "xterm", "XDG_CACHE_HOME": str(tmp_path)}
    with pexpect.spawn(sys.executable, arguments, env=variables, timeout=120) as browser:
        if keys:
            browser.expect("write-after-read")
            browser.send(keys)
        screen = browser.read().decode()

    assert browser.exitstatus == 2
    assert "NameError: ours" in screen
    assert BUG in screen


def test_a_bug_in_the_live_analysis_costs_neither_the_program_nor_its_trace(
    tmp_path, compiled, build
):
    fault = "open('failed', 'w'); raise TypeError('ours')"
    script = 'until [ -e failed ]; do sleep 0.05; done; "$@"; echo finished'
    program = ["sh", "-c", script, "sh", compiled("scenarios.cpp", build), "set"]
    arguments = ["run", "-o", "trace.db", "--check", "--simulate", "discrete", *program]
    result = with_fault("viewer.reports.live:LiveReport.look", fault, *arguments, cwd=tmp_path)
    report = report_of(tmp_path / "trace.db")

    assert (result.returncode, result.stdout) == (2, "finished\n")
    for words in (BUG, "TypeError: ours", "the program goes on", "complete, in trace.db"):
        assert words in result.stderr
    assert (report["verdict"], report["reasons"]) == ("hazards", [])
    assert sorted(os.listdir(tmp_path)) == ["failed", "trace.db"]


@pytest.mark.parametrize(
    ("owner", "method", "error", "max_size"),
    [
        (Analyser, "feed", KeyError, None),
        (Analyser, "feed", MemoryError, None),
        (Analyser, "feed", sqlite3.ProgrammingError, None),
        (LiveReport, "conclude", ValueError, None),
        (Analyser, "feed", TypeError, 300_000),
    ],
)
def test_a_bug_at_the_end_hides_no_race(tmp_path, monkeypatch, owner, method, error, max_size):
    def fail(*arguments):
        raise error

    spool, trace = make_spool(tmp_path / "spool"), tmp_path / "trace.db"
    Spooler(spool, serving(4000 if max_size else 2, fixed=True), pid=99).write()
    with closing(live_run(spool, trace, max_size)) as live, monkeypatch.context() as patch:
        while live.step():
            pass
        Spooler(spool, serving(3)).write()
        patch.setattr(owner, method, fail)
        with pytest.raises(error) as caught:
            live.finish(SILENT)

    assert spool.exists() == bool(max_size) == (live.trace.recovery in caught.value.__notes__[0])
    if max_size:
        assert judged(trace).verdict == "inconclusive"
        collected(spool, trace, max_size)
    result = judged(trace)
    assert ([one.count for one in result.findings], result.doubts) == ([3], [])


def test_collect_blames_no_live_trace_for_a_bug(tmp_path, monkeypatch):
    def fail(*arguments):
        raise sqlite3.IntegrityError("ours")

    Spooler(make_spool(tmp_path / "spool"), serving()).write()
    monkeypatch.setattr(Store, "add_events", fail)

    with pytest.raises(sqlite3.IntegrityError, match="ours"):
        collected(tmp_path / "spool", tmp_path / "trace.db")


def write_to(output, *arguments, unbuffered="", **options):
    # A limit on the size of files would cut Python's cached bytecode short.
    variables = os.environ | {"PYTHONUNBUFFERED": unbuffered, "PYTHONDONTWRITEBYTECODE": "1"}
    options.setdefault("stderr", subprocess.PIPE)
    return subprocess.run([TOOL, *arguments], stdout=output, text=True, env=variables, **options)


@pytest.mark.parametrize(
    ("name", "unbuffered"),
    [*((name, "1") for name in ("text", "json", "markdown", "sarif", "junit")), ("json", "")],
)
def test_a_report_that_is_cut_short_fails(trace, tmp_path, name, unbuffered):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    with (tmp_path / "report").open("w") as file:
        arguments = ["report", trace, "--format", name]
        result = write_to(file, *arguments, unbuffered=unbuffered, preexec_fn=limit)

    assert (result.returncode, (tmp_path / "report").stat().st_size) == (2, 100)
    assert "cannot write to standard output: File too large" in result.stderr


@pytest.mark.parametrize("command", ["check trace.db", "env new", "completion bash", "--help"])
def test_any_output_to_a_full_disk_fails_and_to_a_closed_pipe_does_not(trace, command):
    reader, writer = os.pipe()
    os.close(reader)
    with open("/dev/full", "w") as full, open(writer) as closed:
        failed, cut = (write_to(one, *command.split(), cwd=trace.parent) for one in (full, closed))

    assert failed.returncode == 2
    assert "cannot write to standard output: No space left" in failed.stderr
    assert (cut.returncode, cut.stderr) == (1 if "check" in command else 0, "")


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("report trace.db >&-", 2),
        ("report trace.db 2>&-", 0),
        ("check absent.db 2>/dev/full", 2),
        ("view trace.db <&-", 2),
    ],
)
def test_streams_that_are_closed_or_full(trace, line, status):
    result = tool("-c", f'"$0" {line}', TOOL, executable="sh", cwd=trace.parent)

    assert result.returncode == status
    assert BUG not in result.stderr


def test_a_full_log_fails_a_run_and_keeps_its_trace(tmp_path):
    with open("/dev/full", "w") as full:
        result = write_to(None, "run", "-o", "trace.db", "true", stderr=full, cwd=tmp_path)

    assert result.returncode == 2
    assert judged(tmp_path / "trace.db").analysis.run.exit_status == 0


def test_a_small_pipe_that_does_not_block_gets_all_the_output():
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    filler = b"." * fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
    os.write(writer, filler)
    fault = "import os; os.write(2, b'about to write')"
    command = [sys.executable, FAULTY, "viewer.console.streams:select.select", fault, "--version"]
    with subprocess.Popen(command, stdout=writer, stderr=subprocess.PIPE) as process:
        os.close(writer)
        process.stderr.read(1)
        with open(reader, "rb") as pipe:
            assert pipe.read().startswith(filler + b"hazard-trace, version")

    assert process.returncode == 0
