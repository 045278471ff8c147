"""`demo` really records its race and its fix, and its commands work as printed."""

import errno
import re
import shlex
import sys
from pathlib import Path

import pytest

from hazard_trace.viewer.demo import tour
from support.in_process import invoke
from support.tool import report_of, tool


def test_it_shows_the_wrong_result_the_finding_and_the_fix(tmp_path):
    mine = tmp_path / "hazard-trace-demo/racy.py"
    mine.parent.mkdir()
    mine.write_text("mine")
    result = tool("demo", cwd=tmp_path, env={"PATH": ""})
    racy, fixed = (report_of(tmp_path / f"hazard-trace-demo-2/{x}.db") for x in ("racy", "fixed"))
    (finding,) = racy["findings"]
    (line,) = re.findall(r"^ +(\d+) +ctypes.memset", result.stdout, re.M)[:1]

    assert (result.returncode, result.stderr) == (0, "")
    assert re.findall(r"GPU got (.*)", result.stdout) == ["3 3 3", "1 2 3"]
    assert re.findall(r"Verdict: (\w+)", result.stdout) == ["hazards", "clean"]
    assert f"write-after-read  {finding['id']}  certain" in result.stdout
    assert f"upload (racy.py:{line})" in result.stdout
    assert fixed["verdict"] == "clean" and fixed["coverage"]["queues"]
    assert "hazard-trace view hazard-trace-demo-2/racy.db" in result.stdout
    assert mine.read_text() == "mine"


@pytest.mark.slow
def test_its_commands_work_as_printed(tmp_path):
    shown = tool("demo", cwd=tmp_path).stdout.replace("\\\n", "")
    commands = re.findall(r"^\$ hazard-trace (run .*)", shown, re.M)
    path = {"PATH": str(Path(sys.executable).parent)}

    assert len(commands) == 2
    for command in commands:
        result = tool(*shlex.split(command), cwd=tmp_path, env=path)
        assert result.returncode == 0 and result.stdout in shown
        assert re.search(r"^Verdict: .*", result.stderr, re.M)[0] in shown


def test_a_read_only_folder_gives_way_to_a_temporary_one(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(Path, "mkdir", refuse)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    folder = tour._new_folder()

    assert folder.is_dir() and folder.parent == tmp_path


@pytest.mark.slow
def test_a_run_that_goes_otherwise_is_an_error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.executable", "/bin/false")
    result = invoke("demo")

    assert result.returncode == 2 and "should have been hazards" in result.stderr
    assert "Verdict: inconclusive" in result.stdout
