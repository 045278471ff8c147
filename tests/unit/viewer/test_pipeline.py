"""A run analyses its events as they are decoded, and concludes what `check` does from its trace."""

import random
import shutil
from contextlib import closing
from dataclasses import replace

import pytest

from hazard_trace.sanitizer.analysis import analyser
from hazard_trace.sanitizer.analysis.analyser import Analyser
from hazard_trace.sanitizer.gate.verdict import Gate
from hazard_trace.tracer.progress import SILENT
from hazard_trace.tracer.trace import reader
from hazard_trace.tracer.trace.events import Buffer, Footprint, Layer, Memory, Queue
from hazard_trace.tracer.trace.reader import Trace, open_trace
from hazard_trace.viewer.reports.json import render_json
from hazard_trace.viewer.reports.live import LiveReport
from hazard_trace.viewer.workflows import pipeline
from support.brute_force.runtime_programs import RuntimeProgram
from support.counting import count_calls
from support.spools import Spooler, collected, judged, live_run, make_spool
from support.story import DEVICE, GPU, PINNED, Story, read, write
from support.tool import tool
from support.written import alter, by_rows, hung, serving, strided, wait, with_more_findings


def run(folder, stories, max_size=None, seed=0, lost=None):
    """The stories' processes take turns of random length. Returns the result and the trace."""
    spool, report, chance = make_spool(folder / "spool"), LiveReport(Gate()), random.Random(seed)
    spoolers = [Spooler(spool, story, 100 + number, 50) for number, story in enumerate(stories)]
    longest = max(len(story.log) for story in stories)
    with closing(live_run(spool, folder / "trace.db", max_size, report)) as live:
        for up_to in sorted(chance.sample(range(1, longest), min(longest - 1, 5))):
            for spooler in spoolers:
                spooler.write(up_to, flags=0)
            for segment in spool.glob(lost) if lost else ():
                segment.unlink()
            while live.step():
                pass
        for spooler in spoolers:
            spooler.write(alive_for=3)
        live.finish(SILENT)
    return report.result, folder / "trace.db"


def random_story(seed, layer):
    program = RuntimeProgram(seed, layer)
    program.play(150)
    return program.story


def plain(value):
    """Without the objects that are equal only to themselves."""
    if isinstance(value, Footprint):
        return plain(value.accesses)
    if isinstance(value, Buffer | Queue):
        return vars(value)
    return tuple(map(plain, value)) if isinstance(value, tuple) else value


@pytest.mark.parametrize("seed", range(6))
def test_the_analysis_gets_the_events_that_are_stored_and_reads_none_back(
    tmp_path, monkeypatch, seed
):
    stories = [*(random_story(seed, layer) for layer in Layer), by_rows(1, 2, None), strided()]
    stories += [with_more_findings(serving(9)), hung()]
    fed, feed = [], Analyser.feed

    def noting_feed(self, events):
        fed.extend(events := list(events))
        feed(self, events)

    with monkeypatch.context() as patch:
        patch.setattr(Analyser, "feed", noting_feed)
        reads = count_calls(patch, Trace, "events")
        result, trace = run(tmp_path, stories, seed=seed, lost="104-0-1.*" if seed % 2 else None)

    with open_trace(trace) as opened:
        assert list(map(plain, fed)) == list(map(plain, opened.events()))
    assert (len(fed) > 400, reads) == (True, [])
    assert render_json(result) == render_json(judged(trace))
    assert result.findings and result.analysis.open_waits


def test_a_run_that_is_trimmed(tmp_path):
    result, trace = run(tmp_path, [with_more_findings(serving(200)), hung()], max_size=200_000)

    assert result.analysis.trimmed and result.analysis.open_waits
    assert render_json(result) == render_json(judged(trace))


def test_a_buffer_that_turns_out_to_be_other_memory_leaves_the_verdict_to_the_trace(tmp_path):
    """An upload from pageable memory is staged. From pinned memory it races."""
    story, pageable = Story(), replace(PINNED, memory=Memory.HOST)
    story.add("tensor_set_async", read(pageable), write(DEVICE), queue=GPU)
    story.host("tensor_set", write(pageable))
    story.host("tensor_get", read(PINNED))
    story.synchronize(GPU)
    Spooler(make_spool(tmp_path / "whole"), story).write(alive_for=3)
    expected = judged(collected(tmp_path / "whole", tmp_path / "whole.db"))

    result, trace = run(tmp_path, [story])

    assert (result, len(expected.findings)) == (None, 1)
    assert render_json(judged(trace)) == render_json(expected)


def test_so_does_one_that_the_analysis_has_long_let_go(tmp_path, monkeypatch):
    story, pageable = Story(), replace(PINNED, memory=Memory.HOST)
    story.add("tensor_set_async", read(pageable), write(DEVICE), queue=GPU)
    story.host("tensor_set", write(pageable))
    story.synchronize(GPU)
    for start in range(4):
        story.host("tensor_set", write(DEVICE, start, start + 1))
    story.host("tensor_get", read(PINNED))
    spool, report = make_spool(tmp_path / "spool"), LiveReport(Gate())
    spooler = Spooler(spool, story)
    monkeypatch.setattr(reader, "_CACHED_ACCESSES", 0)

    with closing(live_run(spool, tmp_path / "trace.db", report=report)) as live:
        for up_to in range(1, len(story.log) + 1):
            spooler.write(up_to, flags=0)
            live.step()
        spooler.write()
        live.finish(SILENT)

    assert (report.result, len(judged(tmp_path / "trace.db").findings)) == (None, 1)


def test_a_real_run(scenario):
    recording = scenario("set")
    checked = tool("check", recording.trace)

    assert (recording.status, checked.returncode) == (1, 1)
    assert checked.stdout.strip() in recording.stderr


@pytest.fixture
def concluded(tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "WORTH_CONCLUDING", 0)
    return run(tmp_path, [with_more_findings(serving(100)), hung()])


def test_check_does_not_analyse_again_what_the_run_has(concluded, tmp_path, monkeypatch):
    result, trace = concluded
    fed = count_calls(monkeypatch, Analyser, "feed")

    assert render_json(judged(shutil.copy(trace, tmp_path / "copy.db"))) == render_json(result)
    assert result.findings and not fed


def test_unless_the_trace_has_been_edited(concluded):
    result, trace = concluded
    alter(trace, "UPDATE accesses SET mode = 'read'", recounted=False)

    assert (len(result.findings), judged(trace).findings) == (3, [])


def test_or_another_release_reads_it(concluded, monkeypatch):
    result, trace = concluded
    monkeypatch.setattr(analyser, "analyzer_version", lambda: "next")
    fed = count_calls(monkeypatch, Analyser, "feed")

    assert render_json(judged(trace)) == render_json(result)
    assert fed


@pytest.fixture
def long_spool(tmp_path, monkeypatch):
    """One process's calls never repeat, and take several batches."""
    monkeypatch.setattr(pipeline, "WORTH_CONCLUDING", 100)
    monkeypatch.setattr(pipeline, "BATCH_BYTES", 4096)
    story = serving(2)
    for size in range(1, 1000):
        story.launch(GPU, write(DEVICE, 0, size))
        wait(story, GPU)
    spool = make_spool(tmp_path / "spool \udcff")
    Spooler(spool, story).write()
    return spool


def test_collect_concludes_a_trace_that_is_slow_to_read(long_spool, monkeypatch):
    trace = collected(long_spool, long_spool / "trace.db")
    fed = count_calls(monkeypatch, Analyser, "feed")
    stored = judged(trace)
    assert stored.findings and not fed

    alter(trace, "DELETE FROM conclusion")
    assert render_json(judged(trace)) == render_json(stored)
    assert fed


def test_but_not_one_of_loops(tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "WORTH_CONCLUDING", 100)
    Spooler(spool := make_spool(tmp_path / "spool"), serving(500)).write()
    fed = count_calls(monkeypatch, Analyser, "feed")
    collected(spool, tmp_path / "trace.db")

    assert not fed


def test_a_bug_in_the_analysis_does_not_stop_collect(long_spool, tmp_path, monkeypatch):
    whole = judged(collected(long_spool, tmp_path / "whole.db"))
    with monkeypatch.context() as patch:
        patch.setattr(Analyser, "feed", lambda *given: 1 / 0)
        trace = collected(long_spool, tmp_path / "trace.db")

    assert render_json(judged(trace)) == render_json(whole)
