"""Keeps a growing trace within its size: the oldest events go, and what they showed stays."""

import time
from collections.abc import Iterable, Iterator

from ..trace.events import EventId
from ..trace.summary import Analyst, KeptConflicts, Summary
from ..trace.writer import TraceWriter

Stretch = tuple[EventId, EventId]

_FULL = 0.85
"""The share of the limit at which trimming begins. The rest is for a batch and for the ending."""
_SLICE = 0.05
_LARGEST_SLICE = 16 << 20
_NEWEST_EVENTS = 500
"""They stay whatever their size."""
_CONTEXT = 128
_LONGEST_EVIDENCE = 4096
_LIMIT_PER_EVIDENCE_EVENT = 200
"""Bytes. An event takes about 40, so the events around conflicts get a fifth of the limit."""
_SUMMARY_TIME_SHARE = 0.05


class Trimmer:
    def __init__(self, trace: TraceWriter, limit: int) -> None:
        self._trace = trace
        self._limit = limit
        self._due_at = int(limit * _FULL)
        self._first_kept: EventId = trace.one("SELECT first_kept FROM summary") or 0
        self._dropped: int = trace.one("SELECT dropped FROM summary") or 0
        self._stored: int = trace.one("SELECT count(*) FROM summary_conflicts")
        self._stale_at = 0.0

    @property
    def has_trimmed(self) -> bool:
        return self._first_kept > 0

    def update(self, analyst: Analyst, is_last: bool = False) -> None:
        """The stored summary may lag behind the events in its counts, and never in its findings."""
        is_due = self._size() > self._due_at
        if not is_due and not self.has_trimmed:
            return
        analyst.catch_up()
        has_news = analyst.kinds_of_conflict > self._stored
        if is_due or is_last or has_news or time.monotonic() > self._stale_at:
            start = time.monotonic()
            summary = analyst.summary()
            self._store(summary)
            self._stale_at = start + (time.monotonic() - start) / _SUMMARY_TIME_SHARE
            if is_due:
                self._trim(summary)
            self._store_totals(summary)

    def _size(self) -> int:
        one = self._trace.one
        pages: int = one("PRAGMA page_count") - one("PRAGMA freelist_count")
        return pages * int(one("PRAGMA page_size"))

    def _trim(self, summary: Summary) -> None:
        step = int(min(self._limit * _SLICE, _LARGEST_SLICE))
        target = int(self._limit * _FULL) - step
        evidence = _merged(self._evidence(summary))
        newest = summary.last_event - _NEWEST_EVENTS
        self._first_kept = self._first_kept or 1
        while (size := self._size()) > target and self._first_kept < newest:
            kept = summary.last_event - self._first_kept
            self._first_kept += max(kept * max(size - target, step // 4) // size, 1)
            self._first_kept = min(self._first_kept, newest)
            self._drop_events(evidence)
            self._drop_unused()
        self._mark_holes()
        self._trace.first_kept = self._first_kept
        # What cannot be dropped may itself be over the limit, and must not cost a trim each batch.
        self._due_at = max(target + step, size + int(size * _SLICE) if size > target else 0)

    def _evidence(self, summary: Summary) -> Iterator[Stretch]:
        yield from ((event, event) for event in summary.unfinished())
        yield from ((event.id, event.id) for event in summary.last_events.values())
        budget = self._limit // _LIMIT_PER_EVIDENCE_EVENT
        for conflicts in summary.conflicts:
            earlier, later = conflicts.earlier.id, conflicts.later.id
            yield from ((earlier, earlier), (later, later))
            if budget > 0:
                stretches = _merged(_around(conflicts))
                budget -= sum(last - first + 1 for first, last in stretches)
                yield from stretches

    def _drop_events(self, evidence: list[Stretch]) -> None:
        firsts = [0, *(last + 1 for _, last in evidence)]
        ends = [*(first for first, _ in evidence), self._first_kept]
        deleted = self._trace.connection.executemany(
            "DELETE FROM events WHERE id >= ? AND id < ?",
            [
                (first, min(end, self._first_kept))
                for first, end in zip(firsts, ends, strict=True)
                if first < self._first_kept
            ],
        )
        self._dropped += deleted.rowcount

    def _drop_unused(self) -> None:
        """All that only dropped events had a use for."""
        kept_footprints = """SELECT footprint_id FROM events WHERE id < ?1 AND footprint_id NOT NULL
                             UNION SELECT footprint_id FROM summary_conflicts"""
        footprints = f"working_footprints WHERE last_event < ?1 AND id NOT IN ({kept_footprints})"
        buffers = f"""working_buffers WHERE last_event < ?1 AND id NOT IN (
            WITH used (id) AS (
                SELECT buffer_id FROM events WHERE id < ?1 AND buffer_id NOT NULL
                UNION SELECT buffer_id FROM accesses WHERE footprint_id IN ({kept_footprints}))
            SELECT id FROM used UNION SELECT allocation_id FROM buffers WHERE id IN used)"""
        for sql in (
            f"DELETE FROM accesses WHERE footprint_id IN (SELECT id FROM {footprints})",
            f"DELETE FROM {footprints}",
            f"DELETE FROM buffers WHERE id IN (SELECT id FROM {buffers})",
            f"DELETE FROM {buffers}",
            """DELETE FROM working_stretches AS s WHERE id + size < ?1
               AND NOT EXISTS (SELECT 1 FROM events WHERE id >= s.id AND id < s.id + s.size)""",
        ):
            self._trace.query(sql, (self._first_kept,))

    def _mark_holes(self) -> None:
        query = self._trace.query
        query("DELETE FROM holes WHERE process_id IS NULL")
        query(
            """INSERT INTO holes SELECT NULL, NULL, id FROM events e WHERE id BETWEEN 2 AND ?
               AND NOT EXISTS (SELECT 1 FROM events WHERE id = e.id - 1)""",
            (self._first_kept,),
        )

    def _store(self, summary: Summary) -> None:
        trace = self._trace
        for number, one in enumerate(summary.conflicts[self._stored :], start=self._stored + 1):
            accesses = (access for pair in one.pairs for access in pair)
            footprint = trace.add_footprint((access.buffer.id, access) for access in accesses)
            queues = one.queue.id, one.later_queue and one.later_queue.id
            row = (number, one.earlier.id, one.later.id, *queues, footprint, one.newest_ordered, 0)
            trace.insert("summary_conflicts", [row])
        self._stored = len(summary.conflicts)
        trace.write_accesses()
        trace.connection.executemany(
            "UPDATE summary_conflicts SET count = ?2 WHERE id = ?1 AND count != ?2",
            enumerate((one.count for one in summary.conflicts), start=1),
        )
        tables: dict[str, Iterable[tuple[int | None, ...]]] = {
            "summary_queues": ((queue.id, *depth) for queue, depth in summary.queues.items()),
            "summary_pending": (
                (event.id, queue.id, waiting) for queue, event, waiting in summary.pending
            ),
            "summary_ends": ((one, event.id) for one, event in summary.last_events.items()),
            "summary_waits": (
                (event.id, queue.id if queue else None)
                for event, queues in summary.waits
                for queue in queues or [None]
            ),
        }
        for table, rows in tables.items():
            trace.query(f"DELETE FROM {table}")
            trace.insert(table, ((None, *row) for row in rows))

    def _store_totals(self, summary: Summary) -> None:
        extent = summary.last_event, self._first_kept, self._dropped
        totals = summary.events, summary.graph_launches, summary.queued_operations
        self._trace.insert("summary", [(1, *extent, *totals, " ".join(summary.layers))])


def _around(conflicts: KeptConflicts) -> list[Stretch]:
    """From the last work that was waited for, to where the wait that comes too late should be."""
    earlier, later = conflicts.earlier.id, conflicts.later.id
    for first in (conflicts.newest_ordered, earlier):
        if first and later - first <= _LONGEST_EVIDENCE:
            return [(first - _CONTEXT // 8, later + _CONTEXT)]
    return [(event - _CONTEXT, event + _CONTEXT) for event in (earlier, later)]


def _merged(stretches: Iterable[Stretch]) -> list[Stretch]:
    merged: list[Stretch] = []
    for first, last in sorted(stretches):
        if merged and first <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(last, merged[-1][1])
        else:
            merged.append((first, last))
    return merged
