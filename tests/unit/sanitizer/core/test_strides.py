"""Strided and row-indexed accesses, against their bytes spelled out."""

import random
from collections import Counter

import pytest

from hazard_trace.sanitizer.core.ranges.strides import share_bytes
from hazard_trace.tracer.errors import DamagedTraceError
from hazard_trace.tracer.trace.rows import RowGroups, decode_rows
from support.story import DEVICE, GPU, OTHER_GPU, Story, encode_rows, read, table, write


def spelled_out(access, rows=None):
    """Its bytes, and whether it surely touches them all."""
    span = range(access.offset, access.end)
    if not access.stride:
        return set(span), access.exact
    bytes_ = {at for at in span if (at - access.offset) % access.stride < access.width}
    if not (access.row_list and rows):
        return bytes_, access.exact
    picked = {
        groups.first + repeat * groups.step + row
        for groups in rows
        for repeat in range(groups.repeats)
        for row in range(groups.size)
    }
    return {at for at in bytes_ if (at - access.offset) // access.stride in picked}, True


def random_access(chance, mode):
    start = chance.randrange(20)
    stride = chance.choice([0, *range(2, 9)])
    if not stride:
        return mode(DEVICE, start, start + chance.choice([1, 2, 5, 90])), None
    width = chance.randint(1, stride)
    access = mode(DEVICE, start, start + chance.randrange(12) * stride + width)
    access = access._replace(width=width, stride=stride)
    if chance.random() < 0.5:
        return access, None
    rows = [
        RowGroups(1, *(chance.randint(low, high) for low, high in ((0, 9), (1, 3), (2, 5), (1, 3))))
        for _ in range(chance.randrange(3))
    ]
    return access._replace(exact=False, row_list=1), rows


def test_a_conflict_is_a_shared_byte():
    seen = Counter()
    for seed in range(1500):
        chance = random.Random(seed)
        sides = [random_access(chance, read), random_access(chance, write)]
        story = Story()
        for queue, (access, rows) in zip((GPU, OTHER_GPU), sides, strict=True):
            story.launch(queue, access, rows=encode_rows(rows) if rows else None)
        (first, first_is_exact), (second, second_is_exact) = (spelled_out(*one) for one in sides)
        if not (first and second):  # Every index is past the end of its table.
            continue

        found = [certainty for _, certainty in story.outcome()]

        assert bool(found) == bool(first & second), seed
        if found and first_is_exact and second_is_exact:
            assert found == ["certain"], seed
        elif found == ["certain"]:
            assert (first_is_exact and second <= first) or (second_is_exact and first <= second)
        seen.update(found or ["none"])
    assert min(seen[word] for word in ("none", "possible", "certain")) > 30


def test_each_repeat_of_a_graph_has_its_own_rows():
    story = Story()
    for row in (1, 2, 2, 3, 2):
        story.launch(GPU, table(write, 8), rows=encode_rows([RowGroups(1, row, 1)]))
    story.host("tensor_get", read(DEVICE, 16, 24))

    (finding,) = story.judge().findings

    assert (finding.certainty, finding.count) == ("certain", 3)
    assert (finding.overlaps[0].start, finding.overlaps[0].end) == (16, 24)


def test_strides_that_take_too_long_to_compare_are_left_open():
    far = read(DEVICE, 0, 2**60)._replace(width=1, stride=2 * 1_000_003)
    near = write(DEVICE, 1, 2**60)._replace(width=1, stride=2 * 999_983)

    assert share_bytes(far, near) is None
    assert share_bytes(far, near._replace(stride=far.stride)) is False


@pytest.mark.parametrize("text", ["{", "[[1,2]]", "[[1,2,3,4,-5]]", "[" * 100_000, '[["a"]]'])
def test_rows_that_make_no_sense_are_an_error(text):
    with pytest.raises(DamagedTraceError, match="rows"):
        decode_rows(text)
