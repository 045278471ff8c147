"""Runs the installed command, as a user would."""

import json
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from .in_process import invoke

REPOSITORY = Path(__file__).parents[2]
SUPPORT = REPOSITORY / "tests/support"
TOOL = Path(sys.executable).with_name("hazard-trace")


def tool(*arguments, env=None, executable=TOOL, **options):
    return subprocess.run(
        [executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        errors="replace",
        env={**os.environ, "COLUMNS": "110", **(env or {})},
        **options,
    )


def restore_interrupt():
    """A shell's background job, which the test run may be, starts with SIGINT ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def ready_url():
    """An address that answers 200, and is not the recorded program's."""
    with ThreadingHTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def report_of(trace, *gate):
    result = invoke("report", trace, "--format", "json", *gate)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def query(trace, sql, *parameters):
    with closing(sqlite3.connect(trace)) as connection:
        return connection.execute(sql, parameters).fetchall()


@dataclass
class Recording:
    trace: Path
    status: int
    stdout: str
    stderr: str
    report: dict

    @property
    def findings(self):
        return self.report["findings"]

    @property
    def ids(self):
        return {finding["id"] for finding in self.findings}

    @property
    def tensors(self):
        return {name for finding in self.findings for name in finding["tensors"]}

    @property
    def shapes(self):
        """Each finding as (kind, earlier operation, later operation, certainty)."""
        return {
            (one["kind"], one["earlier"]["operation"], one["later"]["operation"], one["certainty"])
            for one in self.findings
        }

    def query(self, sql, *parameters):
        return query(self.trace, sql, *parameters)

    def gaps(self, kind):
        return [detail for (detail,) in self.query("SELECT detail FROM gaps WHERE kind = ?", kind)]

    def assert_clean(self):
        """No finding of any certainty, in a run where queued work was seen."""
        assert (self.status, self.report["verdict"], self.findings) == (0, "clean", []), self.stderr
        assert self.report["coverage"]["queues"] > 0

    def assert_inconclusive(self, reason):
        assert (self.status, self.report["verdict"]) == (3, "inconclusive"), self.stderr
        assert any(reason in one for one in self.report["reasons"]), self.report["reasons"]
        assert reason in " ".join(self.stderr.split())


def record(trace, command, *options, gate=(), **settings):
    result = tool("run", "-o", trace, "--check", *gate, *options, "--", *command, **settings)
    assert "Traceback" not in result.stderr, result.stderr
    assert trace.exists(), result.stderr
    return Recording(
        trace, result.returncode, result.stdout, result.stderr, report_of(trace, *gate)
    )


def assert_one_line_error(result, *words):
    assert result.returncode == 2, result.stderr
    assert result.stdout == ""
    (line,) = result.stderr.splitlines()
    assert all(word in line for word in words), line
