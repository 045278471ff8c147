"""A trace or a spool of an earlier format reads as one of the current format."""

import os
import sqlite3
from contextlib import closing

import pytest

from hazard_trace.sanitizer.api import check
from hazard_trace.tracer.errors import TraceError
from hazard_trace.tracer.trace import migrations
from hazard_trace.tracer.trace.connection import connect
from hazard_trace.tracer.trace.events import Operation
from hazard_trace.tracer.trace.migrations import STEPS, Step
from hazard_trace.tracer.trace.reader import open_trace
from hazard_trace.tracer.trace.schema import FORMAT_VERSION
from support.released import unpack_spool, unpack_trace
from support.spools import Spooler, collected, judged, make_spool
from support.tool import query
from support.written import alter, save, serving

# Every gap that the first release filed under these two kinds, in its words.
RELEASED_GAPS = {
    "interface": {
        "the program ran a graph plan, whose accesses are not recorded": "graphs",
        "a graph that was not made by stream capture was launched; its accesses are not "
        "checked": "graphs",
        "the program edits kernel nodes, so the arguments of its captured kernels are not "
        "checked": "graphs",
        "a graph that is launched inside a capture is not checked": "graphs",
        "the allocations and frees inside a captured graph are not checked": "graphs",
        "ncclSend was called, and is not recorded": "unrecorded",
        "cuMemPrefetchAsync was called, and is not recorded": "interface",
        "an all-reduce between processes is not recorded": "unrecorded",
        "copies to and from arrays are not checked": "unrecorded",
        "several contexts on one device are taken for one, so a wait in one can hide a finding in "
        "another": "contexts",
        "a captured graph has a host callback, so what it reads is not watched for direct "
        "stores": "callback",
        "no thread could be started to flush the recording, so a power cut can lose more than its "
        "last second": "flush",
        "program can call functions that are not recorded: cudaMemcpyToSymbol": "interface",
        "GPU0 has an interface function that the recorder does not know; calls to it are not "
        "recorded": "interface",
        "GPU0 buffers have an interface function that the recorder does not know; calls to it are "
        "not recorded": "interface",
    },
    "unwatched": {
        "write-combined memory is not watched for direct stores": "stores",
        "host memory that pending work reads was unmapped or could not be read, so it was not "
        "watched for direct stores": "stores",
        "pending work read too many ranges of host memory to watch them all": "stores",
        "host memory that is read after a pending host callback, which may fill it, is not "
        "watched for direct stores": "callback",
        "weights in host memory are not watched for direct stores": "unwatched",
        "host memory that queued work has written is not watched for direct stores until the host "
        "explicitly waits for that work": "unwatched",
        "the host's direct accesses to managed memory are not watched; --watch-reads watches "
        "them": "unwatched",
        "--watch-reads does not guard all the host memory that queued work uses, only up to 256 "
        "ranges in whole pages of a buffer": "unwatched",
    },
}
FILED = [(kind, detail) for kind, details in RELEASED_GAPS.items() for detail in details]
NOW = [(kind, detail) for details in RELEASED_GAPS.values() for detail, kind in details.items()]


def with_gaps(trace, gaps):
    with closing(sqlite3.connect(trace)) as connection, connection:
        connection.execute("DELETE FROM gaps")
        connection.executemany("INSERT INTO gaps VALUES (NULL, ?, ?)", gaps)
    return trace


def gaps_of(trace):
    with open_trace(trace) as opened:
        return opened.gaps


def spooled(folder, gaps):
    story = serving(1, fixed=True)
    story.gaps = gaps
    Spooler(make_spool(folder / "spool"), story).write()
    return collected(folder / "spool", folder / "trace.db")


def test_each_format_has_its_step():
    assert list(STEPS) == list(range(2, FORMAT_VERSION + 1))


def test_a_new_trace_has_the_current_format_and_a_later_one_is_refused(tmp_path):
    trace = save(serving(), tmp_path / "trace.db")

    assert query(trace, "PRAGMA user_version") == [(3,)]
    with pytest.raises(TraceError, match=r"has trace format 4 .* up to 3; upgrade"):
        check(alter(trace, "PRAGMA user_version = 4"))


def test_the_gaps_of_format_1_get_their_kinds(tmp_path):
    assert gaps_of(with_gaps(unpack_trace("cuda-clean", tmp_path), FILED)) == NOW


def test_the_gaps_of_a_released_spool_get_their_kinds(tmp_path):
    assert gaps_of(spooled(tmp_path, FILED))[: len(NOW)] == NOW


def test_the_notes_of_format_1_leave_it_clean(tmp_path):
    notes = [old for old, (kind, _) in zip(FILED, NOW, strict=True) if kind in (old[0], "flush")]
    report = check(with_gaps(unpack_trace("cuda-clean", tmp_path), notes))

    assert (report.verdict, len(report.gaps), report.events > 0) == ("clean", 9, True)


def test_a_call_that_the_spools_recorder_missed_is_a_gap_though_it_has_a_hook_now(tmp_path):
    calls = [("unhooked", "cudaMemcpyAsync"), ("unhooked", "cudaGetDeviceCount")]

    assert judged(spooled(tmp_path, calls)).doubts == [
        "cudaMemcpyAsync was called, and is not recorded"
    ]


def test_reading_format_1_needs_no_right_to_write_and_changes_nothing(tmp_path):
    trace = unpack_trace("graph-plan", tmp_path)
    before = trace.read_bytes()
    trace.chmod(0o400)
    tmp_path.chmod(0o500)
    try:
        with open_trace(trace) as opened:
            assert [gap.kind for gap in opened.gaps] == ["graphs"]
            assert os.listdir(tmp_path) == [trace.name]
    finally:
        tmp_path.chmod(0o700)
    assert trace.read_bytes() == before


def test_collect_takes_a_released_live_trace_on_to_the_current_format(tmp_path):
    spool = unpack_spool("killed", tmp_path)
    before = check(spool / "live.db")
    trace = collected(spool, tmp_path / "trace.db")
    schema = """
        SELECT m.name, iif(m.type = 'view', m.sql, m.tbl_name), c.*, k."table", k."to", i.name
        FROM sqlite_master m LEFT JOIN pragma_table_info(m.name) c
        LEFT JOIN pragma_foreign_key_list(m.name) k ON k."from" = c.name
        LEFT JOIN pragma_index_info(m.name) i ORDER BY m.name, c.cid"""

    assert (before.blind, len(before.findings)) == (("contexts",), 1)
    assert query(trace, "PRAGMA user_version") == [(FORMAT_VERSION,)]
    assert query(trace, schema) == query(save(serving(), tmp_path / "new.db"), schema)
    assert query(trace, "SELECT id, name FROM operations") == list(enumerate(Operation, start=1))
    assert {"contexts", "stores"} <= {kind for (kind,) in query(trace, "SELECT kind FROM gaps")}
    assert query(spool / "live.db", "PRAGMA user_version") == [(1,)]


def test_steps_build_on_each_other(tmp_path, monkeypatch):
    later = Step({"gaps": "SELECT id, upper(kind) AS kind, detail FROM {gaps}"}, {})
    monkeypatch.setitem(STEPS, FORMAT_VERSION + 1, later)
    monkeypatch.setattr(migrations, "FORMAT_VERSION", FORMAT_VERSION + 1)

    with closing(connect(unpack_trace("graph-plan", tmp_path))) as connection:
        assert connection.execute("SELECT kind FROM gaps").fetchall() == [("GRAPHS",)]
