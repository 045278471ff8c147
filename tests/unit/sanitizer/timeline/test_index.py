"""The cached analysis is right, disposable, and never believed by the gate."""

import sqlite3
from contextlib import closing

import pytest

from hazard_trace.sanitizer.analysis import stored
from hazard_trace.sanitizer.analysis.analyser import analyse
from hazard_trace.sanitizer.gate.verdict import judge, load_gate
from hazard_trace.sanitizer.timeline import cache
from hazard_trace.sanitizer.timeline.cache import open_index
from hazard_trace.sanitizer.timeline.tables import DamagedIndexError
from hazard_trace.tracer.trace.reader import open_trace
from hazard_trace.viewer.reports.json import render_json
from support import written
from support.story import GPU, PINNED, read, write
from support.tool import REPOSITORY, tool
from support.written import cut_short, save, serving


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "WORTH_KEEPING", 0)
    return tmp_path / "cache/hazard-trace"


@pytest.fixture
def trace(tmp_path):
    return save(serving(), tmp_path / "trace.db")


class Watcher:
    analysed = False

    def advance(self, step, done, total):
        self.analysed = True


def opening_analyses(trace, conflicts=3):
    watcher = Watcher()
    with open_index(trace, watcher) as index:
        assert sum(site.count for site in index.analysis.conflicts) == conflicts
    return watcher.analysed


def alter(path, sql, *parameters):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(sql, parameters)


@pytest.mark.parametrize("suppressions", [[], ["llama.cpp"]])
def test_an_index_gives_the_report_that_the_events_give(suppressions):
    example, gate = REPOSITORY / "examples/llama-server.db", load_gate((), suppressions, None)
    with open_trace(example) as trace:
        expected = render_json(judge(analyse(trace), gate))

    for _ in ("made", "loaded"):
        with open_index(example) as index:
            result = judge(index.analysis, gate)
            assert render_json(result) == expected
            for finding in result.findings:
                shapes = index.shapes(result.conflicts[finding.fingerprint])
                assert index.conflicts_up_to(shapes, index.last_event) == finding.count


def test_spans_end_where_the_host_has_waited_even_through_another_queue(trace, tmp_path):
    with open_index(trace) as index:
        assert [(span.event, span.until) for span in index.spans(1, 5, 12, 9)] == [(2, 9), (11, 18)]
        assert [wait[:4] for wait in index.waits(1, 9)] == [(5, 2, 1, 4), (9, 0, 2, 8)]
        assert [event.id for event in index.lookup.events(26, 99)] == [26, 27]
    with open_index(save(cut_short(), tmp_path / "cut.db")) as index:
        assert index.span(12).until is None


def test_conflicts_that_differ_only_in_their_bytes_are_stored_once(tmp_path):
    story = serving(0)
    for start in range(50):
        story.launch(GPU, read(PINNED, start, 64))
        story.host("tensor_set", write(PINNED))
        story.synchronize(GPU)

    with open_index(save(story, tmp_path / "trace.db")) as index:
        assert [site.count for site in index.analysis.conflicts] == [50]


def test_it_is_made_again_when_the_trace_or_the_analyzer_changes(trace, monkeypatch):
    before = trace.read_bytes()
    assert [opening_analyses(trace), opening_analyses(trace)] == [True, False]
    assert trace.read_bytes() == before

    written.alter(trace, "DELETE FROM events WHERE id > 9")
    assert [opening_analyses(trace, 1), opening_analyses(trace, 1)] == [True, False]

    monkeypatch.setattr(cache, "analyzer_version", lambda: "next")
    assert opening_analyses(trace, 1)


@pytest.mark.parametrize("source", ["sanitizer/rules/ggml.py", "tracer/harmless_calls.py"])
def test_the_analyzers_version_follows_its_source(tmp_path, monkeypatch, source):
    assert (REPOSITORY / source).exists()
    rules = tmp_path / source
    rules.parent.mkdir(parents=True)
    monkeypatch.setattr(stored, "__file__", str(tmp_path / "sanitizer/analysis/stored.py"))
    versions = set()
    for text in ("free_waits = True", "free_waits = False"):
        rules.write_text(text)
        versions.add(stored.analyzer_version())

    assert len(versions) == 2


def test_a_damaged_index_is_replaced(trace, folder):
    opening_analyses(trace)
    (index,) = folder.iterdir()
    for damage in ("UPDATE results SET data = '[1]'", "UPDATE about SET data = '[[], [], 0, []]'"):
        alter(index, damage)
        assert opening_analyses(trace)

    index.write_text("some words")
    assert opening_analyses(trace)

    alter(index, "DROP TABLE edges")
    with pytest.raises(DamagedIndexError), open_index(trace) as opened:
        opened.waits(1, 9)
    assert opening_analyses(trace)


def test_the_gate_does_not_read_it(trace, folder):
    opening_analyses(trace)
    (index,) = folder.iterdir()
    alter(index, "DELETE FROM results WHERE kind = 'conflict'")
    alter(index, "UPDATE about SET data = '[[], [], 0, []]'")

    assert not opening_analyses(trace, conflicts=0)
    assert tool("check", trace).returncode == 1


def test_a_cache_that_cannot_be_written_costs_only_time(trace, tmp_path):
    (tmp_path / "cache").write_text("a file where the folder should be")

    assert [opening_analyses(trace), opening_analyses(trace)] == [True, True]


def test_an_interrupted_analysis_leaves_nothing(trace, folder):
    class Interrupter:
        def advance(self, step, done, total):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), open_index(trace, Interrupter()):
        pass

    assert list(folder.glob("*")) == []


def test_what_is_of_no_more_use_is_removed(trace, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_MOST_KEPT", 1)
    opening_analyses(trace)
    (old,) = folder.iterdir()
    (folder / "killed-draft.index").touch()
    opening_analyses(trace.rename(tmp_path / "moved.db"))

    (new,) = folder.iterdir()
    assert new != old
