"""Turns affine addresses into a few ranges of bytes, with or without gaps."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise, product
from math import gcd, prod
from typing import NamedTuple

from ..trace.events import merged
from .boxes import Box, range_in
from .values import Affine

MOST_PIECES = 32
_MOST_STRIDES = 4
"""Only the pieces of so many strides are united, as each stride takes a pass over all runs."""
_FAR = 1 << 30
"""An unknown offset that may reach further back is taken to start at its pointer."""
_ENDLESS = 1 << 56

Interval = tuple[int, int]
"""A start and an end."""


class Piece(NamedTuple):
    """`rows` runs of `width` bytes, `stride` apart. One of a single row has no stride."""

    start: int
    width: int
    stride: int = 0
    rows: int = 1

    @property
    def end(self) -> int:
        return self.start + (self.rows - 1) * self.stride + self.width


FROM_POINTER = Piece(0, _ENDLESS)


class Bytes(NamedTuple):
    sure: list[Piece]
    others: list[Piece]
    """With the sure ones, they hold all the bytes."""


def _piece(start: int, width: int, stride: int, rows: int) -> Piece:
    if rows == 1 or width >= stride:
        return Piece(start, (rows - 1) * stride + width)
    return Piece(start, width, stride, rows)


def bytes_at(offset: Affine, size: int, box: Box) -> Bytes:
    low, high = range_in(offset, box)
    indices = {one: weight for one, weight in offset.terms.items() if one.axis is not None}
    is_affine = len(indices) == len(offset.terms)
    if max(-low, high) >= _ENDLESS or (not is_affine and low < -_FAR):
        known_low = range_in(Affine(offset.constant, indices), box)[0]
        return Bytes([], [Piece(known_low if -_FAR < known_low < 0 else 0, _ENDLESS)])
    width, steps = _steps(offset, size, box)
    if prod(rows for _, rows in steps[:-1]) <= MOST_PIECES:
        pieces = list(_lattice(low, width, steps, len(steps) - 1))
    elif prod(rows for _, rows in steps[1:]) <= MOST_PIECES:
        pieces = list(_lattice(low, width, steps, 0))
    else:
        stride = gcd(*(stride for stride, _ in steps))
        around = _piece(low, width, stride, (high + size - width - low) // stride + 1)
        edges = [Piece(low, width, *step) for step in steps] + [Piece(around.end - width, width)]
        return Bytes(edges if is_affine and not box.doubts else [], [around])
    return Bytes(pieces, []) if is_affine and not box.doubts else Bytes([], pieces)


def _steps(offset: Affine, width: int, box: Box) -> tuple[int, list[tuple[int, int]]]:
    """The width of a run, and the stride and count of each way in which runs repeat."""
    spans = (
        (abs(weight), *range_in(Affine(0, {variable: 1}), box))
        for variable, weight in offset.terms.items()
    )
    steps: list[tuple[int, int]] = []
    for stride, rows in sorted(
        (weight, high - low + 1) for weight, low, high in spans if low < high
    ):
        last, count = steps[-1] if steps else (0, 0)
        if not steps and stride <= width:
            width += stride * (rows - 1)
        elif steps and not stride % last and stride <= last * count:
            steps[-1] = last, count + stride // last * (rows - 1)
        else:
            steps.append((stride, rows))
    return width, steps


def _lattice(start: int, width: int, steps: list[tuple[int, int]], kept: int) -> Iterator[Piece]:
    """Pieces that each have one of the steps as their stride."""
    others = [step for place, step in enumerate(steps) if place != kept]
    for offsets in product(*(range(0, stride * rows, stride) for stride, rows in others)):
        yield _piece(start + sum(offsets), width, *(steps[kept] if steps else (0, 1)))


def union(pieces: Iterable[Piece]) -> list[Piece]:
    """The same bytes in few pieces."""
    by_stride: dict[int, list[Piece]] = defaultdict(list)
    for piece in set(pieces):
        by_stride[piece.stride].append(piece)
    runs, strided = by_stride.pop(0, []), []
    for place, (stride, alike) in enumerate(sorted(by_stride.items(), reverse=True)):
        if place < _MOST_STRIDES:
            alike = list(_union_in_rows(alike + runs, stride))
            runs = [piece for piece in alike if not piece.stride]
        strided += [piece for piece in alike if piece.stride]
    intervals = merged((piece.start, piece.end) for piece in runs)
    runs = [Piece(start, end - start) for start, end in intervals]
    return sorted(_evenly_spaced(runs) + [one for one in strided if not is_covered(one, runs)])


def _union_in_rows(pieces: list[Piece], stride: int) -> Iterator[Piece]:
    """Lays memory out in rows of that length, where each piece is a few rectangles."""
    origin = min(piece.start for piece in pieces if piece.stride)
    rectangles = [one for piece in pieces for one in _rectangles(piece, origin, stride)]
    bands: list[tuple[int, int, list[Interval]]] = []
    for top, bottom in pairwise(sorted({row for rows, _ in rectangles for row in rows})):
        columns = merged(across for (start, end), across in rectangles if start <= top < end)
        if bands and bands[-1][2] == columns:
            top = bands.pop()[0]
        bands.append((top, bottom, columns))
    for top, bottom, columns in bands:
        for left, right in columns:
            yield _piece(origin + top * stride + left, right - left, stride, bottom - top)


def _rectangles(piece: Piece, origin: int, stride: int) -> Iterator[tuple[Interval, Interval]]:
    """Their rows and their columns."""
    top, left = divmod(piece.start - origin, stride)
    lower, right = divmod(left + piece.width, stride)
    yield (top, top + piece.rows), (left, stride if lower else right)
    if lower > 1:
        yield (top + 1, top + lower), (0, stride)
    if lower and right:
        yield (top + lower, top + lower + piece.rows), (0, right)


def _evenly_spaced(runs: list[Piece]) -> list[Piece]:
    """Makes one piece of runs that are alike. They are in order, and apart."""
    pieces: list[Piece] = []
    for run in runs:
        last = pieces[-1] if pieces else Piece(0, 0)
        stride = last.stride or run.start - last.start
        if last.width == run.width and run.start == last.start + last.rows * stride:
            pieces[-1] = Piece(last.start, run.width, stride, last.rows + 1)
        else:
            pieces.append(run)
    return pieces


def is_covered(piece: Piece, others: Iterable[Piece]) -> bool:
    """By one of them. It may miss that."""
    for other in others:
        if other.start <= piece.start and piece.end <= other.end:
            if not other.stride:
                return True
            into = (piece.start - other.start) % other.stride
            if not piece.stride % other.stride and into + piece.width <= other.width:
                return True
    return False


def around(pieces: list[Piece]) -> Piece:
    start = min(piece.start for piece in pieces)
    return Piece(start, max(piece.end for piece in pieces) - start)


def limited(found: Bytes, covering: Bytes) -> Bytes:
    """In at most a few pieces, and without what the covering ones make needless."""
    sure = [piece for piece in union(found.sure) if not is_covered(piece, covering.sure)]
    others = list(found.others)
    if len(sure) > MOST_PIECES:
        others.append(around(sure))
        sure = sure[: MOST_PIECES // 2] + sure[-MOST_PIECES // 2 :]
    known = sure + covering.sure + covering.others
    others = union(piece for piece in set(others) if not is_covered(piece, known))
    others = [piece for piece in others if not is_covered(piece, known)]
    return Bytes(sure, [around(others)] if len(others) > MOST_PIECES else others)
