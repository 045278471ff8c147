"""Folding a loop, and leaving its steps out of the analysis, changes no result."""

import random
from contextlib import closing

import pytest

from hazard_trace.sanitizer.analysis.analyser import analyse
from hazard_trace.sanitizer.analysis.stored import to_rows
from hazard_trace.sanitizer.gate.verdict import Gate
from hazard_trace.sanitizer.rules.detector import Detector
from hazard_trace.sanitizer.timeline.cache import open_index
from hazard_trace.tracer.progress import SILENT
from hazard_trace.tracer.trace.connection import connect
from hazard_trace.tracer.trace.events import Buffer, Memory
from hazard_trace.tracer.trace.reader import LAST_ID, Trace, open_trace
from hazard_trace.viewer.reports.json import render_json
from hazard_trace.viewer.reports.live import LiveReport
from support.brute_force import brute_force_conflicts
from support.brute_force.looping_programs import KINDS, looping_story
from support.counting import count_calls
from support.spools import Spooler, collected, judged, live_run, make_spool, without_folding
from support.story import (
    DEVICE,
    GPU,
    OTHER_GPU,
    PINNED,
    Story,
    encode_rows,
    frames,
    read,
    table,
    write,
)
from support.tool import query

SEEDS = 10
HEAP = Buffer(0, "ordinary memory", "", "", Memory.HOST, plain=True)


def folded_and_not(story, folder):
    folder.mkdir(exist_ok=True)
    Spooler(make_spool(folder / "spool"), story).write()
    with without_folding():
        plain = collected(folder / "spool", folder / "plain.db")
    return collected(folder / "spool", folder / "folded.db"), plain


def results_of(trace):
    with open_trace(trace) as opened:
        return list(to_rows(analyse(opened)))


def timeline_of(trace, probes):
    with open_index(trace) as index:
        shapes = index.shapes(index.analysis.conflicts)
        return {
            "spans": [index.spans(lane, 0, LAST_ID, 10**9) for lane in index.queue_lanes],
            "waits": index.waits(0, LAST_ID),
            "occurrences": index.occurrences(shapes, 0, LAST_ID),
            "at": [
                (
                    index.span(event),
                    index.conflicts_up_to(shapes, event),
                    [index.step(shapes, event, forward) for forward in (True, False)],
                )
                for event in probes
            ],
        }


@pytest.mark.parametrize("kind", KINDS)
def test_random_loops_give_what_analysing_each_event_gives(kind, tmp_path, monkeypatch):
    shortened = 0
    for seed in range(SEEDS):
        story = looping_story(kind, seed)
        folded, plain = folded_and_not(story, tmp_path / str(seed))
        probes = random.Random(seed).sample(range(1, len(story.log)), 8)
        with monkeypatch.context() as patch:
            analysed = count_calls(patch, Detector, "feed")
            results = results_of(folded)
        shortened += len(analysed) < 0.8 * len(story.log)

        assert results == results_of(plain), f"seed {seed}"
        assert timeline_of(folded, probes) == timeline_of(plain, probes), f"seed {seed}"
        for view in ("event_log", "access_log", "stack_log"):
            assert query(folded, f"SELECT * FROM {view}") == query(plain, f"SELECT * FROM {view}")
    assert shortened > SEEDS / 4


@pytest.mark.parametrize("kind", ["ggml", "cuda", "hip"])
def test_random_loops_have_the_conflicts_that_brute_force_finds(kind, tmp_path):
    counts = []
    for seed in range(SEEDS):
        story = looping_story(kind, seed, steps=24)
        Spooler(make_spool(tmp_path / f"{seed}"), story).write()
        pairs = {found[:2] for found in brute_force_conflicts(story.log, KINDS[kind][1])}
        with open_index(collected(tmp_path / f"{seed}", tmp_path / f"{seed}.db")) as index:
            found = index.occurrences(index.shapes(index.analysis.conflicts), 0, LAST_ID)

        assert {(one.earlier, one.later) for one in found} <= pairs, f"seed {seed}"
        assert {one.later for one in found} == {later for _, later in pairs}, f"seed {seed}"
        counts.append((sum(one.conflicts for one in found), len(pairs)))
    assert all(found >= pairs for found, pairs in counts)
    assert any(found == pairs > 0 for found, pairs in counts)


def decoding(steps, deviation=None, at=None):
    """Uploads from ever new addresses, and writes a new row of a cache, as llama.cpp does.

    The host also reads the cache's last row, and fills the heap beside a pending download.
    """
    story, cache = Story(), table(write, 128)
    for number in range(steps):
        odd = deviation if number == at else None
        story.host("tensor_set", write(PINNED), read(HEAP, 64 * number + 4096, 64 * number + 4160))
        row = encode_rows([(1, 127 if odd == "row" else number % 100, 1, 0, 1)])
        launch = story.launch(GPU, read(PINNED), cache, write(HEAP, 64, 128), rows=row)
        if deviation == "row":
            story.host("tensor_get", read(DEVICE, 1016, 1024), stack=frames("peek"))
        if deviation == "address":
            start = 64 if odd else 128
            story.add("host_store", write(HEAP, start, start + 64), stack=frames("fill"))
        if odd != "wait":
            story.synchronize(GPU)
        if odd:
            story.racing = launch.id
    return story


@pytest.mark.parametrize("deviation", ["wait", "row", "address"])
def test_a_race_in_one_step_of_thousands(deviation, tmp_path):
    story = decoding(2000, deviation, at=1234)
    folded, plain = folded_and_not(story, tmp_path / "racy")
    control = judged(folded_and_not(decoding(2000, deviation), tmp_path / "fixed")[0])
    (finding,) = judged(folded).findings

    assert (finding.count, finding.example.earlier.event.id) == (1, story.racing)
    assert results_of(folded) == results_of(plain)
    assert (control.verdict, control.analysis.coverage.graph_launches) == ("clean", 2000)


def test_a_loop_is_stored_and_analysed_about_once(tmp_path, monkeypatch):
    story = decoding(3000)
    folded, _ = folded_and_not(story, tmp_path)
    analysed = count_calls(monkeypatch, Detector, "feed")

    assert judged(folded).analysis.coverage.events == len(story.log)
    assert len(analysed) < 200
    assert query(folded, "SELECT count(*) FROM events")[0][0] < 200


def double_buffered(steps, racy):
    """The host fills one half while the GPU reads the other, so work is always pending."""
    story = Story()
    for number in range(steps):
        half = number % 2
        story.end_wait(story.add("event_synchronize", gpu_event=1 + half))
        start = 64 + 64 * (1 - half if racy else half)
        story.host("tensor_set", write(PINNED, start, start + 64))
        story.launch(GPU, read(PINNED, 64 + 64 * half, 128 + 64 * half))
        story.add("event_record", queue=GPU, gpu_event=1 + half)
    return story


@pytest.mark.parametrize("racy", [False, True])
def test_so_is_one_that_is_never_idle(racy, tmp_path, monkeypatch):
    folded, plain = folded_and_not(double_buffered(2000, racy), tmp_path)
    expected = results_of(plain)
    analysed = count_calls(monkeypatch, Detector, "feed")

    assert results_of(folded) == expected
    assert len(analysed) < 300
    assert [finding.count for finding in judged(folded).findings] == [1999] * racy


@pytest.mark.parametrize("max_size", [None, 250_000])
def test_processes_that_loop_in_turns_during_a_run(tmp_path, max_size):
    stories = [decoding(1500, "wait", 400), double_buffered(1500, racy=True), decoding(1500)]
    spool, report, chance = make_spool(tmp_path / "spool"), LiveReport(Gate()), random.Random(1)
    spoolers = [Spooler(spool, story, 100 + at, 1000) for at, story in enumerate(stories)]
    with closing(live_run(spool, tmp_path / "trace.db", max_size, report)) as live:
        for up_to in sorted(chance.sample(range(1, 5000), 30)):
            for spooler in spoolers:
                spooler.write(up_to, flags=0)
            while live.step():
                pass
        for spooler in spoolers:
            spooler.write()
        live.finish(SILENT)
    with open_trace(tmp_path / "trace.db") as trace:
        kept = len(list(trace.events()))

    assert [finding.count for finding in report.result.findings] == [1 + 1499]
    assert render_json(report.result) == render_json(judged(tmp_path / "trace.db"))
    assert query(tmp_path / "trace.db", "SELECT sum(size) FROM folds")[0][0] > 1000
    total = sum(len(story.log) for story in stories)
    assert (kept + report.result.analysis.trimmed, kept < total) == (total, bool(max_size))
    assert query(tmp_path / "trace.db", "SELECT count(*) FROM event_log") == [(kept,)]


@pytest.mark.parametrize("lead", [1, 0])
def test_a_ring_whose_slots_differ_only_in_their_offsets(lead, tmp_path, monkeypatch):
    """The host fills a slot while the GPU reads one: the slot before, or by mistake the same."""
    story = Story()
    for number in range(2000):
        read_at, write_at = (64 + 64 * (slot % 5) for slot in (number, number + lead))
        story.launch(GPU, read(PINNED, read_at, read_at + 64))
        story.host("tensor_set", write(PINNED, write_at, write_at + 64))
        story.synchronize(GPU)
    folded, _ = folded_and_not(story, tmp_path)
    analysed = count_calls(monkeypatch, Detector, "feed")
    result = judged(folded)

    assert [finding.count for finding in result.findings] == ([] if lead else [2000])
    assert (result.analysis.coverage.graph_launches, len(analysed) < 400) == (2000, True)


def test_parts_of_one_graph_that_differ_in_one_step_conflict_there(tmp_path):
    """They differ only in bytes that both read, which no other comparison looks at."""
    story = Story()
    for number in range(500):
        first = story.launch(GPU, read(PINNED, 8, 16), write(DEVICE))
        start = 32 if number == 300 else 8
        story.launch(OTHER_GPU, read(PINNED, start, start + 8), write(DEVICE), related=first.id)
        story.synchronize(GPU)
        story.synchronize(OTHER_GPU)
    folded, plain = folded_and_not(story, tmp_path)

    assert [finding.count for finding in judged(folded).findings] == [1]
    assert results_of(folded) == results_of(plain)


def test_a_long_loop_that_is_tried_every_few_steps_is_followed_to_its_end_once(tmp_path):
    story = Story()
    for number in range(8000):
        start = 64 + 128 * (number // 16)
        story.launch(GPU, read(PINNED, start, start + 64))
        story.host("tensor_set", write(PINNED, start + 64, start + 128))
        story.synchronize(GPU)
    Spooler(make_spool(tmp_path / "spool"), story).write()
    trace, rows = collected(tmp_path / "spool", tmp_path / "trace.db"), []
    with closing(connect(trace)) as connection:
        connection.row_factory = lambda _, row: rows.append(1) or row
        analysis = analyse(Trace(connection))

    assert analysis.coverage.events == len(story.log)
    assert len(rows) < 3 * len(story.log)
