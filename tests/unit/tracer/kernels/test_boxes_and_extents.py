"""Boxes of indices and pieces of bytes, against plain sets."""

from itertools import product
from random import Random

import pytest

from hazard_trace.tracer.collect.launches import _placed
from hazard_trace.tracer.kernels.boxes import MOST_BOXES, Box, divide, range_of, united, without
from hazard_trace.tracer.kernels.extents import MOST_PIECES, Bytes, Piece, bytes_at, limited, union
from hazard_trace.tracer.kernels.kernel import TouchedBytes
from hazard_trace.tracer.kernels.values import Affine, AtLeastZero, Both, Not, Variable
from hazard_trace.tracer.spool.layout import SpooledAccess
from hazard_trace.tracer.trace.events import KernelUse, Mode
from support.random_ptx import bytes_of

AXES = [Variable(axis=axis) for axis in range(3)]


@pytest.fixture
def random():
    return Random(1)


def random_boxes(random, count, longest=5):
    lows = ([random.randint(0, 4) for _ in AXES] for _ in range(count))
    return [Box(tuple((low, low + random.randint(0, longest)) for low in one)) for one in lows]


def random_value(random, weights=(-16, -3, -1, 1, 2, 5, 8)):
    axes = random.sample(AXES, random.randint(0, 3))
    return Affine(random.randint(-30, 30), {axis: random.choice(weights) for axis in axes})


def random_piece(random):
    start, width = random.randint(-60, 200), random.randint(1, 7)
    strided = Piece(start, width, random.choice([8, 8, 9, 12, 16, 20, 24]), random.randint(2, 9))
    return random.choice([strided, Piece(start, width * random.choice([1, 1, 5]))])


def points(boxes):
    axes = ([range(low, high + 1) for low, high in box.ranges] for box in boxes)
    return {point for ranges in axes for point in product(*ranges)}


def sure_points(boxes):
    return points(box for box in boxes if not box.doubts)


def at(value, point):
    return value.constant + sum(weight * point[one.axis] for one, weight in value.terms.items())


def all_bytes(pieces):
    return set().union(*map(bytes_of, pieces))


def test_a_condition_divides_boxes(random):
    for _ in range(300):
        boxes, first, second = random_boxes(random, 2), random_value(random), random_value(random)
        every = points(boxes)
        true = {point for point in every if at(first, point) >= 0 > at(second, point)}

        holding, failing, _ = divide(boxes, Both(AtLeastZero(first), Not(AtLeastZero(second))))

        assert sure_points(holding) <= true <= points(holding)
        assert sure_points(failing) <= every - true <= points(failing)


def test_a_guard_on_a_threads_index_leaves_no_doubt():
    index = Affine(0, {AXES[0]: 256, AXES[1]: 1})

    _, below, is_exact = divide([Box(((0, 9), (0, 255)))], AtLeastZero(index - 1000))

    assert is_exact
    assert {at(index, point) for point in sure_points(below)} == set(range(1000))


def test_a_range_has_the_lowest_and_the_highest_value(random):
    for _ in range(100):
        boxes, value = random_boxes(random, 3), random_value(random)
        values = [at(value, point) for point in points(boxes)]

        assert range_of(value, boxes) == (min(values), max(values))


def test_united_boxes_are_the_same_set_or_a_doubtful_one_around_it(random):
    for _ in range(100):
        boxes = random_boxes(random, random.randint(1, 50), longest=1)

        result = united(boxes)

        assert sure_points(result) <= points(boxes) <= points(result)
        assert len(result) <= MOST_BOXES
        assert len(boxes) > MOST_BOXES or sure_points(result) == points(boxes)


def test_a_doubt_ends_only_where_both_of_its_answers_meet():
    box = Box(((0, 9),))

    assert united([box.doubting(("a", True)), box.doubting(("a", False))]) == [box]
    assert not sure_points(united([box.doubting(("a", True)), box.doubting(("b", False))]))


def test_without_is_the_difference(random):
    for _ in range(100):
        boxes, holes = random_boxes(random, 2), random_boxes(random, 3)

        assert points(without(boxes, holes)) == points(boxes) - points(holes)


def test_the_bytes_at_an_affine_address(random):
    for _ in range(150):
        (box,), size = random_boxes(random, 1, longest=9), random.choice([1, 4])
        offset = random_value(random, (-100, -4, 1, 4, 8, 12, 36, 128, 1001))
        touched = {at(offset, point) + byte for point in points([box]) for byte in range(size)}

        sure, others = bytes_at(offset, size, box)

        assert set() < all_bytes(sure) <= touched <= all_bytes(sure + others)
        assert bytes_at(offset, size, box.doubting(("a", True))).sure == []


def test_a_union_has_the_same_bytes(random):
    for _ in range(300):
        pieces = [random_piece(random) for _ in range(random.randint(1, 12))]

        result = union(pieces)

        assert all_bytes(result) == all_bytes(pieces)
        assert all(
            piece.rows > 1 and piece.stride > piece.width for piece in result if piece.stride
        )


def test_limited_pieces_gain_no_sure_byte_and_lose_none_of_the_bound(random):
    for _ in range(60):
        counts = random.choice([1, 4, 90]), random.choice([0, 4, 90]), 1, 1
        lists = [[random_piece(random) for _ in range(count)] for count in counts]
        lists[0] = [one._replace(start=one.start * len(lists[0])) for one in lists[0]]

        sure, others = limited(Bytes(*lists[:2]), Bytes(*lists[2:]))

        assert all_bytes(sure) <= all_bytes(lists[0])
        assert all_bytes(lists[0] + lists[1]) <= all_bytes(sure + others + lists[2] + lists[3])
        assert max(len(sure), len(others)) <= MOST_PIECES


def test_a_placed_piece_is_exactly_its_part_within_the_allocation(random):
    for _ in range(500):
        piece, offset, length = random_piece(random), random.randint(0, 30), random.randint(1, 150)
        reach = SpooledAccess(1, offset, length, Mode.WRITE, False, 0, 0, 0, 0, "", "")
        extent = TouchedBytes(0, Mode.READ, KernelUse.LOAD, piece, random.random() < 0.5)

        placed = {
            part.offset + byte
            for part in _placed(extent, reach)
            for byte in range(part.length)
            if not part.stride or byte % part.stride < part.width
        }

        assert placed == {offset + byte for byte in bytes_of(piece)} & set(range(offset + length))
