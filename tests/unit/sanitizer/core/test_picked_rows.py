"""Many pending repeats of a graph, each with its own rows: the same conflicts, at little cost."""

import random

import pytest

from hazard_trace.sanitizer.core import pending, repeats
from hazard_trace.sanitizer.core.ranges import row_index
from hazard_trace.tracer.trace.rows import RowGroups
from support.brute_force import detected_conflicts
from support.counting import count_calls
from support.story import DEVICE, GPU, OTHER_GPU, PINNED, Story, encode_rows, read, table, write


def random_rows(chance):
    def groups():
        step, times = chance.choice([(0, 1), (0, 1), (2, 3), (7, 3), (11, 18), (22, 17)])
        return RowGroups(
            chance.randint(1, 2), chance.randrange(60), chance.randint(1, 3), step, times
        )

    return encode_rows([groups() for _ in range(chance.randint(1, 4))])


def random_host_access(chance):
    start = chance.randrange(500)
    stride, count = chance.choice([(0, 0), (0, 0), (24, 3), (44, 20), (88, 20), (40, 30)])
    access = read(DEVICE, start, start + stride * count + chance.choice([1, 9, 20]))
    return (
        access._replace(width=access.length - stride * count, stride=stride) if stride else access
    )


def random_program(seed):
    chance, story = random.Random(seed), Story()
    graph = table(write, 400), table(write, 400, 4, 3, start=chance.randrange(9), row_list=2)
    rows = None
    for step in range(40):
        rows = chance.choice([rows, random_rows(chance), random_rows(chance)])
        story.launch(GPU, *graph, read(PINNED), rows=rows)
        if step == 17:
            story.add("event_record", queue=GPU, gpu_event=1)
        elif step == 27 and seed % 2:
            story.end_wait(story.add("event_synchronize", gpu_event=1))
        elif step == 27:
            story.add("event_wait", queue=OTHER_GPU, gpu_event=1)
        elif step % 5 == 0:
            story.launch(OTHER_GPU, table(read, 400), rows=random_rows(chance))
        elif step % 3 == 0:
            inputs = [write(PINNED)] * chance.randrange(2)
            story.host("tensor_get", random_host_access(chance), *inputs)
    return story.log


@pytest.mark.parametrize("allowance", [0, pending.SEARCH_ALLOWANCE])
def test_the_index_finds_what_comparing_each_finds(monkeypatch, allowance):
    monkeypatch.setattr(pending, "SEARCH_ALLOWANCE", allowance)
    for seed in range(25):
        log = random_program(seed)
        monkeypatch.setattr(repeats, "COMPARED_SINGLY", len(log))
        expected = detected_conflicts(log)
        monkeypatch.setattr(repeats, "COMPARED_SINGLY", 0)

        assert len(expected) > 100
        assert detected_conflicts(log) == expected, seed


@pytest.mark.parametrize(("width", "size", "count"), [(8, 0, 1), (0, 1, 21)])
@pytest.mark.parametrize("place", [0, 5])
def test_empty_rows_do_not_decide_for_their_neighbours(width, size, count, place):
    """A group of no rows touches nothing. A table whose rows have no width may all be touched."""
    picked = [RowGroups(1, 50 + row, 1) for row in range(19)] + [RowGroups(1, 5, 1)]
    picked.insert(place, RowGroups(1, 0, size, 10, 2))
    story = Story()
    for groups in picked:
        story.launch(GPU, table(write, 100, width=width), rows=encode_rows([groups]))
    story.host("tensor_get", read(DEVICE, 40, 48))

    assert [finding.count for finding in story.judge().findings] == [count]


@pytest.mark.parametrize("columns", [1, 64], ids=["plain", "transposed"])
@pytest.mark.parametrize("races", [False, True], ids=["clean", "racing"])
def test_a_program_that_never_waits_costs_a_few_comparisons_for_each_graph(
    monkeypatch, columns, races
):
    compared = count_calls(monkeypatch, repeats, "narrow_to_rows")
    indexed = count_calls(monkeypatch, row_index._RowList, "add")
    graphs, story = 1000, Story()
    step = 2 * graphs

    def launch(queue, mode, row):
        rows = encode_rows([RowGroups(1, row, 1, step, columns)])
        story.launch(queue, table(mode, step * columns), rows=rows)

    for row in range(0, step, 2):
        launch(GPU, write, row)
        launch(OTHER_GPU, read, row if races else row + 1)
    result = story.judge()

    assert result.analysis.coverage.graph_launches == 2 * graphs
    assert [finding.count for finding in result.findings] == ([graphs] if races else [])
    assert 0 < len(compared) < 4 * len(story.log)
    assert 0 < len(indexed) < 4 * len(story.log)
