"""What counts as a changed result, in output that is never quite the same twice."""

import pytest

from hazard_trace.viewer.workflows.prove.outputs import (
    OutputLine,
    RunOutput,
    changed_facts,
    describe_changes,
)


def printed(text):
    return RunOutput(
        lines=[OutputLine("out", line) for line in text.replace("|", "\n").splitlines(True)]
    )


def changes(usual, tried):
    usual, tried = list(map(printed, usual)), list(map(printed, tried))
    found = describe_changes(usual[0], tried[0], changed_facts(usual, tried))
    return [(change.before, change.after) for change in found]


@pytest.mark.parametrize(
    ("usual", "tried"),
    [
        (["took 0.01 s|x 1"] * 3, ["took 0.02 s|x 1"] * 2),
        (["[12:00:01] x 1"] * 3, ["[12:00:02] x 1"] * 2),
        (["41.5 t/s"] * 3, ["40.1 t/s"] * 2),
        (["pid 1", "pid 2", "pid 1"], ["pid 3"] * 2),
        (["load 7"] * 3, ["load 8", "load 9"]),
        (["a 1|b 2"] * 3, ["b 2|a 1"] * 2),
        (["[1]5,[2]6,|done"] * 3, ["[1]5,"] * 2),
        (["[1]5,"] * 3, ["[1]5,[2]6,|done"] * 2),
        (["x 1", "x 1", "x 1|rate 7"], ["x 1|rate 8"] * 2),
    ],
)
def test_noise_is_no_change(usual, tried):
    assert changes(usual, tried) == []


@pytest.mark.parametrize(
    ("usual", "tried"),
    [
        (["x 1 in 3 ms", "x 1 in 4 ms"], ["x 2 in 5 ms", "x 2 in 3 ms"]),
        (["[1]5,[2]6,", "[1]5,"], ["[1]7,[2]8,", "[1]7,"]),
        (["ppl 13.7"] * 2, ["ppl nan"] * 2),
        (["ok"] * 2, ["MISMATCH"] * 2),
        (['{"id":"a1","text":"yes"}', '{"id":"b2","text":"yes"}'], ['{"id":"c3","text":"no"}'] * 2),
    ],
)
def test_a_result_among_noise_is(usual, tried):
    assert changes(usual, tried) == [(usual[0], tried[0])]


@pytest.mark.parametrize(
    ("usual", "tried", "shown"),
    [
        ("answer: Paris|", "answer: |", [("answer: Paris", "answer:")]),
        ("done|", "ERROR|done|", [("(no line)", "ERROR")]),
        ("1: Rome|2: Oslo|", "1: Oslo|2: Rome|", [("1: Rome", "1: Oslo"), ("2: Oslo", "2: Rome")]),
    ],
)
def test_words_that_vanish_appear_or_change_places(usual, tried, shown):
    assert changes([usual] * 3, [tried] * 2) == shown
