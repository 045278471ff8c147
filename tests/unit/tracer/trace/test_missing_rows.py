"""A trace that has lost rows is refused, whichever they are."""

import shutil

import pytest

from hazard_trace.sanitizer.api import check
from hazard_trace.tracer.errors import TraceError
from hazard_trace.tracer.spool.manifest import Manifest
from hazard_trace.tracer.trace.events import Gap, GapKind
from hazard_trace.tracer.trace.schema import TABLES
from support.released import unpack_spool, unpack_trace
from support.spools import Spooler, collected, judged, make_spool
from support.story import DEVICE, GPU, encode_rows, read, table
from support.tool import assert_one_line_error, query, tool
from support.written import alter, serving, with_more_findings

PLACES = {
    "first": "id = (SELECT min(id) FROM {0})",
    "middle": "id = (SELECT id FROM {0} LIMIT 1 OFFSET (SELECT (count(*) - 1) / 2 FROM {0}))",
    "last": "id = (SELECT max(id) FROM {0})",
    "all": "1",
}


def without(original, folder, table, condition):
    sql = f"DELETE FROM {table} WHERE {condition.format(table)}"
    return alter(shutil.copy(original, folder / "shorter.db"), sql, recounted=False)


@pytest.fixture(scope="module")
def trimmed(tmp_path_factory):
    """With rows in the summary's tables, in `gaps`, in `holes` and in those of loops."""
    folder = tmp_path_factory.mktemp("trimmed")
    story = with_more_findings(serving(3000))
    for row in range(100):
        story.launch(GPU, table(read, 128), rows=encode_rows([(1, row, 1, 0, 1)]))
        story.synchronize(GPU)
    story.launch(GPU, read(DEVICE))
    story.add("synchronize", queue=GPU)
    spool = make_spool(folder / "spool")
    manifest = Manifest.load(spool)
    manifest.gaps.append(Gap(GapKind.GRAPHS, "a graph was not checked"))
    manifest.save(spool)
    Spooler(spool, story).write(flags=0)
    return collected(spool, folder / "trace.db", 200_000)


@pytest.mark.parametrize("table", sorted(TABLES.keys() - {"simulation", "calls", "conclusion"}))
def test_any_row_of_a_finished_trace(trimmed, tmp_path, table):
    assert query(trimmed, f"SELECT 1 FROM {table}")
    for condition in PLACES.values():
        with pytest.raises(TraceError, match=rf"is damaged \(.*({table}|was run|stack or access)"):
            judged(without(trimmed, tmp_path, table, condition))


def test_a_trace_that_has_lost_nothing_opens(trimmed, tmp_path):
    result = judged(without(trimmed, tmp_path, "events", "0"))

    assert (result.verdict, result.analysis.trimmed > 0) == ("hazards", True)


@pytest.mark.parametrize(
    ("name", "table", "places"),
    [
        ("cuda-race", "events", ["first", "middle", "all"]),
        ("cuda-race", "accesses", PLACES),
        ("cuda-race", "buffers", PLACES),
        ("cuda-race", "queues", PLACES),
        ("cuda-race", "calls", PLACES),
        ("cuda-race", "processes", PLACES),
        ("cuda-race", "frames", PLACES),
        ("cuda-race", "stacks", ["first", "middle", "all"]),
        ("ggml-clean", "tensors", PLACES),
        ("callback", "gaps", ["first", "middle"]),
        ("trimmed", "events", PLACES),
        ("trimmed", "holes", PLACES),
        ("trimmed", "summary", PLACES),
        ("trimmed", "summary_conflicts", ["first", "all"]),
        ("trimmed", "summary_queues", ["first", "all"]),
        ("trimmed", "summary_ends", PLACES),
    ],
)
def test_what_can_be_inferred_of_format_1(tmp_path, name, table, places):
    original = unpack_trace(name, tmp_path)

    assert check(original).events > 0
    for place in places:
        with pytest.raises(TraceError, match="is damaged"):
            check(without(original, tmp_path, table, PLACES[place]))


def test_format_1_cut_off_ahead_of_its_race(tmp_path):
    original = unpack_trace("hip-race", tmp_path)
    race = check(original).findings[0].earlier.event

    result = tool("check", without(original, tmp_path, "events", f"id >= {race}"))

    assert_one_line_error(result, "shorter.db is damaged (rows of events are missing)")


def test_collect_states_the_loss_when_a_live_trace_lacks_rows(tmp_path):
    spool = unpack_spool("killed", tmp_path)
    alter(spool / "live.db", "DELETE FROM events WHERE id = 4", recounted=False)

    report = check(collected(spool, tmp_path / "trace.db"))

    assert "lost" in report.blind
    assert len(report.findings) == 2, "the segments still hold both races"
