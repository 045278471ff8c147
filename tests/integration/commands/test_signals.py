"""The program gets each signal exactly once."""

import os
import signal
import subprocess
import sys
import time

import pexpect
import pytest

from support.ask import ask
from support.builds import NEWEST
from support.tool import TOOL, free_port, report_of, restore_interrupt, tool

# The wake-up pipe gets one byte for each delivery, however close together they come.
COUNTER = """
import os, signal, sys, time
reader, writer = os.pipe()
os.set_blocking(writer, False)
signal.set_wakeup_fd(writer)
signal.signal(int(sys.argv[1]), lambda *_: None)
print("ready", flush=True)
first = os.read(reader, 1)
time.sleep(0.6)
os.write(writer, first)
print("received", len(os.read(reader, 100)), flush=True)
"""


def as_timeout_does(pid, number):
    os.kill(pid, number)
    os.killpg(pid, number)


@pytest.mark.parametrize("send", [os.kill, os.killpg, as_timeout_does])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
def test_each_signal_arrives_once(tmp_path, send, number):
    command = [TOOL, "run", "--", sys.executable, "-c", COUNTER, str(int(number))]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=restore_interrupt,
    ) as launcher:
        assert launcher.stdout.readline() == "ready\n"
        send(launcher.pid, number)

        assert launcher.stdout.read() == "received 1\n"
    assert launcher.returncode == 0


def on_terminal(*arguments):
    return pexpect.spawn(
        str(TOOL),
        list(map(str, arguments)),
        encoding="utf-8",
        codec_errors="replace",
        timeout=120,
        env={**os.environ, "TERM": "xterm", "NO_COLOR": "1"},
        preexec_fn=restore_interrupt,
    )


@pytest.mark.parametrize("build", [9222, NEWEST], indirect=True)
def test_ctrl_c_on_a_terminal_stops_the_server_cleanly(build, model, tmp_path):
    port, trace = free_port(), tmp_path / "trace.db"
    server = build.server(model, "-ngl", 99, "-ub", 16, port=port)
    with on_terminal("run", "-o", trace, "--simulate", "integrated", "--", *server) as terminal:
        terminal.expect("listening on")
        time.sleep(0.5)
        ask(port, [70])
        terminal.sendintr()
        screen = terminal.read()

    assert terminal.exitstatus == 0
    assert "cleaning up before exit" in screen
    assert "second interrupt" not in screen
    assert "Verdict: hazards" in screen
    assert screen.endswith(f"Trace: {trace}\r\n")
    assert report_of(trace)["reasons"] == []


def test_a_terminal_sees_progress(build, model, tmp_path):
    options = ["-o", tmp_path / "trace.db", "--simulate", "discrete", "--exercise"]
    with on_terminal(
        "run", *options, "--", *build.server(model, "-ngl", 99, "-ub", 16)
    ) as terminal:
        screen = terminal.read()

    assert terminal.exitstatus == 0
    assert "hazard-trace: waiting until the server" in screen
    assert "hazard-trace: round 4 of 4" in screen
    assert "Finding source lines" in screen
    with on_terminal("check", tmp_path / "trace.db") as terminal:
        assert "Analysing" in terminal.read()


def test_ctrl_c_during_a_workload_is_inconclusive(build, model, tmp_path):
    port = free_port()
    workload = ["--ready", f"http://127.0.0.1:{port}/health", "--drive", "echo driving; sleep 100"]
    options = ["-o", tmp_path / "trace.db", "--check", "--suppressions", "llama.cpp", *workload]
    server = build.server(model, "-ngl", 99, port=port)
    with on_terminal("run", *options, "--simulate", "discrete", "--", *server) as terminal:
        terminal.expect("driving\r\n")
        terminal.sendintr()
        screen = terminal.read()

    assert terminal.exitstatus == 3
    assert "the workload failed: it was interrupted" in screen
    assert "second interrupt" not in screen


def test_a_stop_signal_reaches_a_server_behind_a_wrapper(run, build, model):
    port = free_port()
    wrapper = [
        "sh",
        "-c",
        '"$@"; echo unreached',
        "sh",
        *build.server(model, "-ngl", 99, port=port),
    ]
    workload = [
        "--ready",
        f"http://127.0.0.1:{port}/health",
        "--drive",
        "kill -TERM $PPID; sleep 9",
    ]
    recording = run(wrapper, "--simulate", "discrete", *workload)

    assert "cleaning up before exit" in recording.stderr
    assert recording.query("SELECT program, finished FROM processes") == [("llama-server", 1)]


def test_a_stray_file_in_the_spool_does_not_break_a_stop(run):
    script = 'touch "$HAZARD_TRACE_SPOOL/copy.segment"; kill -TERM $PPID; exec sleep 9'

    run(["sh", "-c", script]).assert_inconclusive("events were lost")


def test_an_ignored_sigchld_does_not_lose_the_status(tmp_path):
    def ignore():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    assert tool("run", "sh", "-c", "exit 5", cwd=tmp_path, preexec_fn=ignore).returncode == 5
