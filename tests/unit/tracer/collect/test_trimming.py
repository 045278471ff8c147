"""A trace that --max-size has trimmed tells what the whole one does."""

import json
import os

import click
import pytest

from hazard_trace.sanitizer.gate.verdict import load_gate
from hazard_trace.tracer.spool import manifest
from hazard_trace.viewer.commands.recording import DEFAULT_MAX_SIZE, parse_size
from hazard_trace.viewer.reports.json import render_json
from support.spools import Spooler, collected, judged, make_spool
from support.story import DEVICE, GPU, NOVEL, NOVEL_MEMORY, PINNED, Story, frames, read, write
from support.tool import query, tool
from support.written import serving, wait, with_more_findings

LIMIT = 400_000


def long_story():
    """Findings at the start, one that goes on, work that is pending throughout, ever new ranges."""
    story = with_more_findings(serving(2))
    story.launch(NOVEL, read(NOVEL_MEMORY, tensor="old"), stack=frames("forgotten"))
    for number in range(2500):
        start = 4096 + 8 * number
        story.launch(GPU, read(PINNED, tensor="mask"), write(DEVICE, start, start + 8))
        if number % 7 == 0:
            story.host("tensor_set", write(PINNED, tensor="mask"), stack=frames("recurring"))
        wait(story, GPU)
    story.host("tensor_set", write(NOVEL_MEMORY, tensor="old"), stack=frames("late"))
    story.add("synchronize", queue=NOVEL)
    return story


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trimming")
    spool = make_spool(folder / "spool")
    Spooler(spool, long_story(), events_per_segment=1000).write(alive_for=2)
    return collected(spool, folder / "whole.db"), collected(spool, folder / "trimmed.db", LIMIT)


def without_the_trimming_gap(trace, gate):
    report = json.loads(render_json(judged(trace, gate)))
    gaps = report["coverage"].pop("gaps")
    return report, [gap for gap in gaps if "--max-size dropped" not in gap]


def test_it_stays_within_its_size_and_keeps_the_newest_events(traces):
    whole, trimmed = traces
    ((first_kept, dropped),) = query(trimmed, "SELECT first_kept, dropped FROM summary")
    newest = "SELECT * FROM access_log WHERE event >= ?"
    (total,), (kept,) = (query(one, "SELECT count(*) FROM event_log")[0] for one in traces)

    assert trimmed.stat().st_size <= LIMIT < whole.stat().st_size
    assert total - dropped == kept < total / 2
    assert query(trimmed, newest, first_kept) == query(whole, newest, first_kept) != []
    assert query(trimmed, "PRAGMA foreign_key_check") == []
    assert query(whole, "SELECT * FROM summary") == []


@pytest.mark.parametrize(
    ("fail_on", "entry"),
    [
        ([], ""),
        (["possible"], 'tensor = "logits"'),
        (["read-after-write"], 'later.stack = ["recurring*"]'),
        (["use-after-free"], 'kind = "write-after-read"'),
    ],
)
def test_every_gate_gives_the_same_report(traces, tmp_path, fail_on, entry):
    accepted = tmp_path / "accepted.toml"
    accepted.write_text(f'[[suppress]]\nreason = "known"\n{entry}')
    gate = load_gate(fail_on, [str(accepted)] if entry else [], None)
    whole, trimmed = (without_the_trimming_gap(one, gate) for one in traces)

    assert trimmed == whole
    assert len(whole[0]["findings"]) >= 2
    assert bool(whole[0]["suppressed"]) == bool(entry)
    assert [one["actor"] for one in whole[0]["pending"]] == ["Novel0"]


def test_a_finding_from_the_dropped_part_is_still_explained(traces):
    (finding,) = [one for one in judged(traces[1]).findings if "logits" in one.tensors]
    whole, trimmed = (tool("explain", one, finding.id).stdout for one in traces)

    assert "MISSING" in whole
    assert trimmed == whole


def test_the_holes_make_up_no_conflict(tmp_path):
    story = Story()
    story.launch(NOVEL, read(NOVEL_MEMORY))
    for _ in range(16_000):
        story.launch(GPU, read(PINNED))
        wait(story, GPU)
        story.host("tensor_set", write(PINNED))
    spool = make_spool(tmp_path / "spool")
    Spooler(spool, story).write()
    trace = collected(spool, tmp_path / "trace.db", LIMIT)
    result = judged(trace)

    assert (result.verdict, result.analysis.coverage.graph_launches) == ("clean", 16_001)
    assert result.analysis.trimmed > 16_000
    assert "--max-size dropped" in tool("check", trace).stdout
    assert "UNORDERED" not in tool("explain", trace, "x").stdout.upper()


@pytest.mark.slow
def test_a_real_run(scenario):
    racy = scenario("long_run", options=["--max-size", "1MB"])
    fixed = scenario("long_run", "fixed", options=["--max-size", "1MB"])

    assert (racy.status, racy.tensors, racy.report["reasons"]) == (1, {"input"}, [])
    fixed.assert_clean()
    assert racy.report["coverage"]["events"] > 150_000
    assert os.path.getsize(racy.trace) <= 10**6


@pytest.mark.parametrize("size", ["", "0", "999kB", "-1GB", "2 parsecs", "1e9", "nan"])
def test_a_bad_size(size):
    with pytest.raises(click.BadParameter, match=r"too small|not a size"):
        parse_size(size)


def test_sizes():
    sizes = [parse_size(one) for one in ("2GB", "1.5g", "4 MiB", "1000000")]

    assert parse_size(DEFAULT_MAX_SIZE) == manifest.DEFAULT_MAX_SIZE
    assert sizes == [2 * 10**9, 15 * 10**8, 4 << 20, 10**6]
