"""Two commands never write the same trace at once."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime
from threading import Barrier
from types import SimpleNamespace

import pytest

from hazard_trace.tracer.launch import record
from hazard_trace.tracer.trace.claims import ClaimedError, claim, holding_claims
from support.spools import Spooler, judged, make_spool
from support.tool import TOOL, assert_one_line_error, tool
from support.written import serving


@contextmanager
def waiting_run(folder):
    """Its program has started and recorded nothing, and ends with the block."""
    command = [TOOL, "run", "-o", "trace.db", "sh", "-c", "echo; read line; exit 7"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=folder, **pipes) as launcher:
        launcher.stdout.readline()
        yield launcher


def test_a_second_command_is_refused_before_it_starts_anything(tmp_path):
    Spooler(make_spool(tmp_path / "spool"), serving(2)).write()
    (tmp_path / "here").symlink_to(".")
    with waiting_run(tmp_path):
        (live,) = tmp_path.glob("*.spool/live.db")
        for command in (
            ["run", "-o", "trace.db", "touch", "ran"],
            ["run", "-o", tmp_path / "here/spool/../trace.db", "touch", "ran"],
            ["run", "-o", live, "touch", "ran"],
            ["prove", "-o", "trace.db", "--simulate", "discrete", "touch", "ran"],
            ["collect", "spool", "-o", "trace.db"],
        ):
            assert_one_line_error(tool(*command, cwd=tmp_path), "another hazard-trace is writing")
        assert tool("collect", "spool", "-o", "other.db", cwd=tmp_path).returncode == 0

    assert judged(tmp_path / "trace.db").analysis.run.exit_status == 7
    assert sorted(os.listdir(tmp_path)) == ["here", "other.db", "spool", "trace.db"]


def test_a_killed_run_claims_nothing_though_its_program_lives(tmp_path):
    with waiting_run(tmp_path) as launcher:
        launcher.kill()
        launcher.wait()

        assert tool("run", "-o", "trace.db", "true", cwd=tmp_path).returncode == 0
    assert not list(tmp_path.glob(".*"))


def at_the_same_instant(attempt, threads=6):
    """Each thread keeps its claims until all have tried."""
    barrier = Barrier(threads)

    def take_part(_):
        with holding_claims():
            barrier.wait()
            try:
                return attempt()
            except ClaimedError:
                return None
            finally:
                barrier.wait()

    with ThreadPoolExecutor(threads) as pool:
        return list(filter(None, pool.map(take_part, range(threads))))


def test_of_claims_at_the_same_instant_exactly_one_succeeds(tmp_path):
    for _ in range(20):
        assert at_the_same_instant(lambda: claim(tmp_path / "trace.db") or "won") == ["won"]
    assert os.listdir(tmp_path) == []


def test_default_names_of_one_second_differ_and_are_claimed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(record, "datetime", SimpleNamespace(now=lambda: datetime(2026, 1, 2)))
    with holding_claims():
        claim(tmp_path / "server-20260102-000000.db")
        names = at_the_same_instant(lambda: record._make_spool(None, "server")[0].name)

    assert sorted(names) == [f"server-20260102-000000-{number}.db" for number in range(2, 8)]


def test_a_claim_lasts_until_the_outermost_block_ends(tmp_path):
    """`prove` records within it, and goes on for long afterwards."""

    def rival():
        return at_the_same_instant(lambda: claim(tmp_path / "trace.db") or "won", threads=1)

    with holding_claims():
        for _ in range(2):
            with holding_claims():
                claim(tmp_path / "trace.db")
        assert rival() == []
    assert rival() == ["won"]


@pytest.mark.parametrize("command", [["run", "true"], ["collect", "spool"]])
def test_a_link_in_the_place_of_the_claim_is_not_followed(tmp_path, command):
    make_spool(tmp_path / "spool")
    (tmp_path / ".trace.db.claim").symlink_to("elsewhere")

    result = tool(command[0], "-o", "trace.db", command[1], cwd=tmp_path)

    assert_one_line_error(result, "cannot write", "-o")
    assert not (tmp_path / "elsewhere").exists()
