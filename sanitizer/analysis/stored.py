"""An analysis as rows: what a run leaves in its trace, and what an index caches.

Each row is a JSON list. It names events, queues and buffers by their ids in the trace.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from ...tracer.errors import DamagedTraceError
from ...tracer.trace.events import Access, Event, Mode, Queue, StoredRow, Stretch, merged
from ...tracer.trace.reader import Trace
from ...tracer.trace.schema import LONGEST_NAME
from ..core.conflict import Conflict, ConflictSide
from ..core.ranges.overlaps import Overlap, overlaps_of
from ..findings.identity import described
from ..rules.detector import Depth
from .outstanding import OpenWait, Pending
from .result import Analysis, Coverage, conclude

_CONTEXT = 128
_LONGEST_EVIDENCE = 4096

_Reader = Callable[[Any], Any]


def analyzer_version() -> str:
    """A hash of the code that reads and analyses a trace: no one has to remember to raise it."""
    digest = hashlib.sha256()
    for package in ("tracer", "sanitizer"):
        for source in sorted((Path(__file__).parents[2] / package).rglob("*.py")):
            digest.update(source.read_bytes())
    return digest.hexdigest()


def to_rows(analysis: Analysis) -> Iterator[StoredRow]:
    """The analysis as rows. The totals come last, so a list that was cut short lacks them."""
    for key, conflict in enumerate(analysis.conflicts):
        (earlier, queue, _), (later, actor, _) = conflict.earlier, conflict.later
        sides = earlier.id, queue and queue.id, later.id, actor and actor.id
        yield _row("conflict", key, *sides, conflict.newest_ordered, conflict.count)
        if conflict.freed:
            yield _row("freed", key, conflict.freed.event.id)
        for _, *pair in conflict.overlaps:
            yield from (_row("access", key, access.buffer.id, *access[1:]) for access in pair)
    coverage = analysis.coverage
    depths = {one.queue: (one.graphs, one.event) for one in analysis.backlogs}
    for worker in sorted(coverage.queues, key=lambda one: one.id):
        yield _row("queue", worker.id, *depths.get(worker, (0, 0)))
    for one in analysis.pending:
        yield _row("pending", one.event.id, one.queue.id, one.host_waiting)
    for wait in analysis.open_waits:
        for awaited in wait.queues or [None]:
            yield _row("wait", wait.event.id, awaited and awaited.id)
    yield from (_row("last", call.event.id) for call in analysis.last_calls)
    totals = coverage.events, coverage.graph_launches, coverage.queued_operations
    yield _row("totals", *totals, " ".join(coverage.layers))


def from_rows(trace: Trace, rows: Iterable[StoredRow]) -> Analysis:
    """Raises DamagedTraceError for rows that `to_rows` cannot have made."""
    found = _read(trace, rows)
    if len(found["totals"]) != 1:
        raise DamagedTraceError("rows of results are missing")
    ((events, graph_launches, queued_operations, layers),) = found["totals"]
    depths = {queue: Depth(*depth) for queue, *depth in found["queue"]}
    accesses: dict[int, list[Access]] = defaultdict(list)
    for key, *access in found["access"]:
        accesses[key].append(Access(*access))
    conflicts, frees = [], {key: ConflictSide(event, None) for key, event in found["freed"]}
    for key, earlier, queue, later, actor, newest_ordered, count in found["conflict"]:
        sides = ConflictSide(earlier, queue), ConflictSide(later, actor)
        conflict = Conflict(*sides, _overlaps(accesses.pop(key, [])), newest_ordered, count)
        conflict.freed = frees.get(key)
        conflicts.append(described(conflict, trace.stack))
    waits: dict[Event, tuple[Queue, ...]] = defaultdict(tuple)
    for event, queue in found["wait"]:
        waits[event] += (queue,) if queue else ()
    return conclude(
        trace,
        Coverage(events, graph_launches, queued_operations, set(depths), layers=layers.split()),
        conflicts,
        [
            Pending(queue, event, host_waiting, trace.processes[event.process])
            for event, queue, host_waiting in found["pending"]
        ],
        [OpenWait.of(trace, *wait) for wait in waits.items()],
        depths,
        [event for (event,) in found["last"]],
    )


def evidence(analysis: Analysis, budget: int) -> Iterator[Stretch]:
    """The events that its rows name, and about so many more around its first conflicts."""
    for one in analysis.pending + analysis.open_waits + analysis.last_calls:
        yield one.event.id, one.event.id
    for conflict in analysis.conflicts:
        sides = conflict.earlier, conflict.later, conflict.freed
        yield from ((side.event.id, side.event.id) for side in sides if side)
        if budget > 0:
            stretches = merged(_around(conflict))
            budget -= sum(last - first + 1 for first, last in stretches)
            yield from stretches


def _around(conflict: Conflict) -> list[Stretch]:
    """From the last work that was waited for, to where the wait that comes too late should be."""
    earlier, later = conflict.earlier.event.id, conflict.later.event.id
    for first in (conflict.newest_ordered, earlier):
        if first and later - first <= _LONGEST_EVIDENCE:
            return [(first - _CONTEXT // 8, later + _CONTEXT)]
    return [(event - _CONTEXT, event + _CONTEXT) for event in (earlier, later)]


def _row(kind: str, *values: object) -> StoredRow:
    return StoredRow(kind, json.dumps(values, separators=(",", ":")))


def _read(trace: Trace, rows: Iterable[StoredRow]) -> dict[str, list[list[Any]]]:
    """The rows of each kind, checked, and with the trace's objects in place of their ids."""
    count, size, operand = _integer(0, 2**62), _integer(0, 2**128), _optional(_integer(-128, 127))
    event, queue, buffer = (
        _named_by_id(find, count)
        for find in (trace.event, trace.queues.__getitem__, trace.buffers.__getitem__)
    )
    readers: dict[str, tuple[_Reader, ...]] = {
        "conflict": (count, event, queue, event, _optional(queue), count, count),
        "access": (count, buffer, size, size, Mode, bool, _text, _text, operand, size, size, count),
        "freed": (count, event),
        "queue": (queue, count, count),
        "pending": (event, queue, bool),
        "wait": (event, _optional(queue)),
        "last": (event,),
        "totals": (count, count, count, _text),
    }
    found: dict[str, list[list[Any]]] = {kind: [] for kind in readers}
    try:
        for kind, data in rows:
            if kind not in readers or not isinstance(values := json.loads(data), list):
                raise ValueError(kind)
            found[kind].append([read(one) for read, one in zip(readers[kind], values, strict=True)])
    except (ValueError, RecursionError) as error:
        raise DamagedTraceError("a value in results has the wrong type or size") from error
    return found


def _integer(least: int, most: int) -> _Reader:
    def read(value: object) -> int:
        if type(value) is not int or not least <= value <= most:
            raise ValueError(value)
        return value

    return read


def _text(value: object) -> str:
    if not isinstance(value, str) or len(value.encode()) > 4 * LONGEST_NAME:
        raise ValueError(value)
    return value


def _optional(read: _Reader) -> _Reader:
    return lambda value: None if value is None else read(value)


def _named_by_id(find: _Reader, read_id: _Reader) -> _Reader:
    return lambda value: find(read_id(value))


def _overlaps(accesses: list[Access]) -> tuple[Overlap, ...]:
    """Takes a stored conflict's accesses, two by two."""
    pairs = list(zip(accesses[::2], accesses[1::2], strict=False))
    if not pairs or len(accesses) % 2 or not all(_can_conflict(*pair) for pair in pairs):
        raise DamagedTraceError("a stored conflict's accesses do not conflict")
    return overlaps_of(pairs)


def _can_conflict(first: Access, second: Access) -> bool:
    return (
        first.buffer is second.buffer
        and (first.mode is not second.mode or first.mode is Mode.WRITE)
        and max(first.offset, second.offset) < min(first.end, second.end)
    )
