"""Two operations that overlap in more ways than can be listed still get their true findings."""

import random

import pytest

from hazard_trace.sanitizer.api import check
from hazard_trace.sanitizer.core.ranges import overlaps
from hazard_trace.sanitizer.core.ranges.overlaps import find_overlaps
from hazard_trace.sanitizer.gate.suppressions import tensor_of
from hazard_trace.tracer.errors import HazardTraceError
from hazard_trace.tracer.trace.events import Access, Footprint, Mode
from support.counting import count_calls
from support.spools import Spooler, collected, judged, make_spool
from support.story import DEVICE, GPU, OTHER_GPU, PINNED, Story, encode_rows, read, table, write
from support.written import save, wait

SIDE = 1100
"""Accesses, so that there are 1.21 million pairs."""


def two_graphs(earlier, later, ordered=False, **fields):
    story = Story()
    story.launch(GPU, *earlier, **fields)
    if ordered:
        wait(story, GPU)
    story.launch(OTHER_GPU, *later)
    wait(story, GPU)
    wait(story, OTHER_GPU)
    return story


def nested(mode, prefix, count=SIDE, exact=True):
    return [mode(DEVICE, one, 10**6 - one, f"{prefix}{one}", exact) for one in range(count)]


def columns(mode, first):
    """Every second column of a matrix, each as a view of its own."""
    whole = mode(DEVICE, 0, 100 * 2 * SIDE)._replace(width=1, stride=2 * SIDE)
    return [whole._replace(offset=one, tensor=f"c{one}") for one in range(first, 2 * SIDE, 2)]


def test_over_a_million_conflicting_pairs(tmp_path):
    sides = nested(read, "r"), nested(write, "w")

    racy = check(save(two_graphs(*sides), tmp_path / "racy.db"))
    fixed = check(save(two_graphs(*sides, ordered=True), tmp_path / "fixed.db"))

    (finding,) = racy.findings
    assert (racy.verdict, finding.kind, finding.count) == ("hazards", "write-after-read", 1)
    assert set(finding.tensors) == {one.tensor for side in sides for one in side}
    assert (fixed.verdict, fixed.graph_launches) == ("clean", 2)


def test_one_certain_pair_among_a_million_possible_ones():
    bounds = nested(read, "r", exact=False), nested(write, "w", exact=False)
    covering = write(DEVICE, SIDE - 1, 10**6 - SIDE + 1, "whole")
    short = covering._replace(length=covering.length - 1)

    for extra, certainty in (covering, "certain"), (short, "possible"):
        story = two_graphs(bounds[0], [*bounds[1], extra])
        assert story.outcome() == [("write-after-read", certainty)]


def test_views_that_interleave_are_not_compared_pair_by_pair(monkeypatch):
    compared = count_calls(monkeypatch, overlaps, "share_bytes")
    even, odd = columns(read, 0), columns(write, 1)

    assert two_graphs(even, odd).outcome() == []
    assert len(compared) < 50 * SIDE
    (finding,) = two_graphs(even, [*odd, even[700]._replace(mode=Mode.WRITE)]).judge().findings
    assert (finding.certain, list(finding.tensors)) == (True, ["c1400"])


def test_picked_rows_still_decide_among_so_many():
    shared = [one._replace(buffer=PINNED) for one in nested(read, "r", 400)]
    sides = [table(read, 128), *shared], [*shared, write(DEVICE, 16, 24)]

    for row, found in (2, [("write-after-read", "certain")]), (3, []):
        rows = encode_rows([(1, row, 1, 0, 1)])
        assert two_graphs(*sides, rows=rows).outcome() == found


def test_a_trimmed_trace_keeps_a_conflict_that_is_larger_than_any_event(tmp_path, monkeypatch):
    monkeypatch.setattr("hazard_trace.tracer.trace.reader.LARGEST_FOOTPRINT", 100)
    story = two_graphs(nested(read, "r", 20), nested(write, "w", 20))
    for _ in range(1500):
        wait(story, GPU)
    Spooler(make_spool(tmp_path / "spool"), story).write()

    result = judged(collected(tmp_path / "spool", tmp_path / "trace.db", 150_000))

    assert (result.analysis.trimmed > 0, len(result.findings[0].overlaps)) == (True, 400)


def test_what_cannot_be_compared_in_time_gets_no_verdict_and_no_blame(tmp_path, monkeypatch):
    monkeypatch.setattr(overlaps, "_MOST_EFFORT", 10_000)
    tables = [one._replace(width=8, stride=8, row_list=1) for one in nested(read, "r", exact=False)]

    with pytest.raises(HazardTraceError, match=r"^two events have too many .* no verdict"):
        check(save(two_graphs(tables, nested(write, "w")), tmp_path / "trace.db"))


@pytest.mark.slow
def test_billions_of_pairs_take_a_few_comparisons_for_each_access(monkeypatch):
    compared = count_calls(monkeypatch, overlaps, "_overlap")
    story = two_graphs(nested(read, "r", 50_000), nested(write, "w", 50_000))

    (finding,) = story.judge().findings

    assert (finding.certain, len(finding.tensors)) == (True, 100_000)
    assert len(compared) <= 200_000


def random_footprint(chance, prefix):
    accesses = []
    for number in range(chance.randint(1, 25)):
        stride = chance.choice([0, 0, 8, 8, 16, 12])
        width = stride and chance.randint(1, stride // 2)
        place = chance.choice([DEVICE, PINNED]), chance.randrange(150), chance.randint(1, 60)
        nature = chance.choice(list(Mode)), chance.random() < 0.6
        name = f"{prefix}{number}" * (chance.random() < 0.7)
        accesses.append(Access(*place, *nature, name, width=width, stride=stride))
    return Footprint(tuple(accesses))


def what_a_gate_sees(found):
    return (
        {(one.kind, tensor_of(one)) for one in found},
        {(one.kind, tensor_of(one)) for one in found if one.is_certain},
        {(one.kind, side.tensor) for one in found for side in (one.earlier, one.later)},
    )


def test_the_chosen_pairs_tell_what_all_pairs_do(monkeypatch):
    chance = random.Random(0)
    cases = [(random_footprint(chance, "e"), random_footprint(chance, "l")) for _ in range(600)]
    listed = [find_overlaps(*case) for case in cases]
    monkeypatch.setattr(overlaps, "MOST_LISTED", 0)
    chosen = [find_overlaps(*case) for case in cases]

    assert 0 < sum(map(len, chosen)) < sum(map(len, listed))
    for some, every in zip(chosen, listed, strict=True):
        assert set(some) <= set(every)
        assert what_a_gate_sees(some) == what_a_gate_sees(every)
