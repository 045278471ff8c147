"""Keeps a growing trace within its size: the oldest events go, and their results stay."""

from collections.abc import Iterable
from itertools import pairwise

from .events import EventId, StoredRow, Stretch, Trimming, merged
from .schema import FOLLOWS_A_HOLE
from .writer import Store

_FULL = 0.85
"""The share of the limit at which trimming begins. The rest is for a batch and for the ending."""
_SLICE = 0.05
_LARGEST_SLICE = 16 << 20
_NEWEST_EVENTS = 500
"""They stay whatever their size."""

# Each of these takes the first kept event.
_KEPT_FOOTPRINTS = """SELECT footprint_id FROM events WHERE id < ?1 AND footprint_id NOT NULL
    UNION SELECT footprint_id FROM variations WHERE id < ?1 AND footprint_id NOT NULL
    UNION SELECT footprint_id FROM steps WHERE footprint_id NOT NULL"""
_UNUSED_FOOTPRINTS = f"working_footprints WHERE last_event < ?1 AND id NOT IN ({_KEPT_FOOTPRINTS})"
_UNUSED_BUFFERS = f"""working_buffers WHERE last_event < ?1 AND id NOT IN (
    WITH used (id) AS (
        SELECT buffer_id FROM events WHERE id < ?1 AND buffer_id NOT NULL
        UNION SELECT buffer_id FROM steps WHERE buffer_id NOT NULL
        UNION SELECT buffer_id FROM accesses WHERE footprint_id IN ({_KEPT_FOOTPRINTS}))
    SELECT id FROM used UNION SELECT allocation_id FROM buffers WHERE id IN used)"""
_DROP_UNUSED = (
    f"DELETE FROM accesses WHERE footprint_id IN (SELECT id FROM {_UNUSED_FOOTPRINTS})",
    f"DELETE FROM {_UNUSED_FOOTPRINTS}",
    f"DELETE FROM buffers WHERE id IN (SELECT id FROM {_UNUSED_BUFFERS})",
    f"DELETE FROM {_UNUSED_BUFFERS}",
    """DELETE FROM working_stretches AS s WHERE id + size < ?1
       AND NOT EXISTS (SELECT 1 FROM events WHERE id >= s.id AND id < s.id + s.size)""",
)
_FOLDED_EVENTS = "SELECT coalesce(sum(size - 1), 0) FROM folds WHERE id BETWEEN ? AND ?"
_LAST_FOLDS = """SELECT step_id, step_id + period - 1, max(id) FROM folds
    WHERE id BETWEEN ? AND ? GROUP BY step_id"""
_MARK_HOLES = f"""INSERT INTO holes SELECT NULL, NULL, id FROM events WHERE id BETWEEN 2 AND ?1
    AND {FOLLOWS_A_HOLE}"""


class Trimmer:
    def __init__(self, store: Store, limit: int) -> None:
        self._store = store
        self.limit = limit
        self._due_at = int(limit * _FULL)
        _, self._first_kept, self._dropped = store.trace.trimming or Trimming(0, 1, 0)
        self._last_folds: dict[Stretch, EventId] = {}
        """By their steps' rows, from the first kept event on."""

    def is_due(self) -> bool:
        return self._size() > self._due_at

    def update(self, results: Iterable[StoredRow], evidence: Iterable[Stretch]) -> None:
        """Stores the results of all the events so far, and trims if that is due.

        The evidence is not dropped, nor are the buffers and the footprints of its events.
        """
        store = self._store
        store.query("DELETE FROM results")
        store.insert("results", ((None, *row) for row in results))
        if self.is_due():
            self._trim(merged(evidence, slack=1))
        store.insert("summary", [(1, store.trace.last_event, self._first_kept, self._dropped)])
        store.trace.reload()

    def _size(self) -> int:
        one = self._store.one
        pages: int = one("PRAGMA page_count") - one("PRAGMA freelist_count")
        return pages * int(one("PRAGMA page_size"))

    def _trim(self, evidence: list[Stretch]) -> None:
        query, last_event = self._store.query, self._store.trace.last_event
        step = int(min(self.limit * _SLICE, _LARGEST_SLICE))
        target = int(self.limit * _FULL) - step
        newest = self._store.trace.folds.around(last_event - _NEWEST_EVENTS)[0]
        self._store.trims += 1
        while (size := self._size()) > target and self._first_kept < newest:
            excess = (last_event - self._first_kept) * max(size - target, step // 4) // size
            further = min(self._first_kept + max(excess, 1), newest)
            self._first_kept = self._store.one("SELECT min(id) FROM events WHERE id >= ?", further)
            self._drop_events(evidence)
            self._drop_unused_steps()
            for sql in _DROP_UNUSED:
                query(sql, (self._first_kept,))
        query("DELETE FROM holes WHERE process_id IS NULL")
        query(_MARK_HOLES, (self._first_kept,))
        # What cannot be dropped may itself be over the limit, and must not cost a trim each batch.
        self._due_at = max(target + step, size + int(size * _SLICE) if size > target else 0)

    def _drop_events(self, evidence: list[Stretch]) -> None:
        """A fold is kept or dropped whole."""
        around = self._store.trace.folds.around
        kept = [(around(first)[0], around(last)[1]) for first, last in evidence]
        for stretch in _between(kept, self._first_kept):
            self._dropped += self._store.one(_FOLDED_EVENTS, *stretch)
            self._dropped += self._drop("events", stretch)
            self._drop("folds", stretch)
            self._drop("variations", stretch)

    def _drop_unused_steps(self) -> None:
        """The folds can be most of the trace, so those that are kept are read only once."""
        query, first_kept = self._store.query, self._first_kept
        newest = max(self._last_folds.values(), default=0)
        for first, last, fold in query(_LAST_FOLDS, (newest + 1, self._store.trace.last_event)):
            self._last_folds[first, last] = fold
        self._last_folds = {
            step: fold for step, fold in self._last_folds.items() if fold >= first_kept
        }
        in_evidence = ((first, last) for first, last, _ in query(_LAST_FOLDS, (0, first_kept)))
        used = [*self._last_folds, *in_evidence]
        for stretch in _between(used, self._store.last_ids["steps"] + 1):
            self._drop("steps", stretch)

    def _drop(self, table: str, ids: Stretch) -> int:
        return self._store.query(f"DELETE FROM {table} WHERE id BETWEEN ? AND ?", ids).rowcount


def _between(kept: Iterable[Stretch], end: int) -> list[Stretch]:
    """The ids before `end` that are not kept."""
    bounds = pairwise([(0, 0), *merged(kept), (end, end)])
    gaps = ((last + 1, min(first, end) - 1) for (_, last), (first, _) in bounds)
    return [(first, last) for first, last in gaps if first <= last]
