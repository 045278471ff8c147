"""Folded events read back as they were recorded, and folds that make no sense are refused."""

import shutil

import pytest

from hazard_trace.tracer.collect import loops
from hazard_trace.tracer.errors import TraceError
from hazard_trace.tracer.trace import trimming
from hazard_trace.tracer.trace.reader import open_trace
from support import spools
from support.spools import Spooler, collected, judged, make_spool, without_folding
from support.tool import query
from support.written import alter, by_rows, serving

DAMAGE = {
    "too few times": "UPDATE folds SET times = x'00'",
    "text for times": "UPDATE folds SET times = hex(times)",
    "no period": "UPDATE folds SET period = 0",
    "a step that is too long": "UPDATE folds SET period = period + 1",
    "a phase past the step": "UPDATE folds SET phase = period",
    "a size in the billions": "UPDATE folds SET size = 4000000000",
    "a time that overflows": "UPDATE folds SET base_ns = 9223372036854775807",
    "no first event": "DELETE FROM events WHERE id IN (SELECT id FROM folds)",
    "a fold over other events": "UPDATE folds SET id = 1 WHERE id = (SELECT min(id) FROM folds)",
    "a gap in the step": "DELETE FROM steps WHERE id = 2",
    "a related event in the future": "UPDATE steps SET distance = -1",
    "a stack that is not there": "UPDATE steps SET stack_id = 99",
    "a queue that is not there": "UPDATE steps SET queue_id = 99",
    "a process that is not there": "UPDATE steps SET process_id = 99",
    "a footprint that is not there": "UPDATE variations SET footprint_id = 99",
    "rows that are not JSON": "UPDATE variations SET rows = '[[1,'",
}


def recorded(story, folder, max_size=None):
    Spooler(make_spool(folder / "spool"), story).write()
    with without_folding():
        plain = collected(folder / "spool", folder / "plain.db")
    return collected(folder / "spool", folder / "folded.db", max_size), plain


@pytest.fixture(scope="module")
def folded(tmp_path_factory):
    return recorded(by_rows(*range(200)), tmp_path_factory.mktemp("folded"))[0]


@pytest.mark.parametrize("sql", DAMAGE.values(), ids=DAMAGE)
def test_damage_is_refused(folded, tmp_path, sql):
    assert judged(folded).verdict == "hazards"
    with pytest.raises(TraceError, match="is damaged"):
        judged(alter(shutil.copy(folded, tmp_path / "damaged.db"), sql))


@pytest.mark.parametrize("spacing_ns", [0, 25_000, 30_000_007, 5_000_000_011])
def test_times_are_exact_however_slow_the_program(tmp_path, monkeypatch, spacing_ns):
    monkeypatch.setattr(spools, "EVENT_SPACING_NS", spacing_ns)
    folded, plain = recorded(serving(100), tmp_path)
    expected = query(plain, "SELECT * FROM events")
    with open_trace(folded) as trace:
        times = [event.time_ns for event in trace.events()]
        parts = [[event.id for event in trace.events(first, 700, 3)] for first in (450, 699)]

    assert query(folded, "SELECT sum(size) FROM folds")[0][0] > 700
    assert query(folded, "SELECT * FROM all_events") == expected
    assert times == [number * spacing_ns for number in range(1, 901)]
    assert parts == [[450, 451, 452], [699, 700]]


def test_trimming_keeps_whole_folds_and_drops_what_only_others_used(tmp_path):
    story = by_rows(2, *(3 + number % 9 for number in range(6000)))
    trimmed, plain = recorded(story, tmp_path, max_size=250_000)
    ((first_kept, dropped),) = query(trimmed, "SELECT first_kept, dropped FROM summary")
    newest = "SELECT * FROM access_log WHERE event >= ?"

    assert trimmed.stat().st_size <= 250_000 and dropped > 10_000
    assert query(trimmed, "SELECT count(*) FROM event_log") == [(len(story.log) - dropped,)]
    assert query(trimmed, newest, first_kept) == query(plain, newest, first_kept) != []
    assert query(trimmed, "SELECT count(*) < max(id) FROM steps") == [(1,)]
    assert [finding.count for finding in judged(trimmed).findings] == [1]


def test_a_trim_does_not_read_all_the_kept_folds_again(tmp_path, monkeypatch):
    """Counts SQLite's instructions. Short folds make many rows of few events."""
    monkeypatch.setattr(loops, "LARGEST_FOLD", 2)
    monkeypatch.setattr(trimming, "_LARGEST_SLICE", 16_000)
    costs, drop = [], trimming.Trimmer._drop_unused_steps

    def measured(trimmer):
        instructions, connection = [], trimmer._store.connection
        connection.set_progress_handler(lambda: instructions.append(1), 100)
        drop(trimmer)
        connection.set_progress_handler(None, 0)
        costs.append(len(instructions))

    monkeypatch.setattr(trimming.Trimmer, "_drop_unused_steps", measured)
    Spooler(make_spool(tmp_path / "spool"), serving(6000)).write()
    trace = collected(tmp_path / "spool", tmp_path / "trace.db", 1_500_000)

    assert judged(trace).analysis.trimmed > 0
    assert len(costs) > 3 and max(costs[1:]) < costs[0] / 4
