"""Turns one process's records into events that refer to things by their ids in the trace."""

from collections.abc import Iterator

from ..spool.layout import SpooledBuffer, members_of
from ..spool.records import (
    EVENT,
    EVENT_DETAILS,
    Batch,
    DamagedSegmentError,
    times_of,
)
from ..trace.events import Operation
from ..trace.schema import LONGEST_ROWS
from ..trace.writer import OPERATION_IDS, Store
from .definitions import Definitions
from .loops import Events, LoopFinder, Part, Shape

_OPERATIONS = members_of(Operation)
_FORMS = {1: "2d", 2: "n"}
_LARGEST_NUMBER = 2**62
_MOST_SHAPES = 1 << 15

_ShapeKey = bytes | tuple[bytes, int]
"""An event's packed details, with the distance back to its related event if it has one."""


class Decoder:
    """Decodes one process's batches, in turn with other decoders. After damage, make a new one."""

    def __init__(
        self, store: Store, definitions: Definitions, time_origin: int, number: int
    ) -> None:
        self._store = store
        self.definitions = definitions
        self._time_origin = time_origin
        self.number = number
        """The recorder's own number of the last event that was decoded."""
        self._rows: dict[int, str] = {}
        """Those of the next batch's first event, if the last one ended with them."""
        self._shapes: dict[_ShapeKey, Shape] = {}
        """They hold while the recorder's numbers keep their meaning."""
        self._forget_loops()

    def begin_segment(self) -> None:
        self._rows = {}
        self._shapes.clear()
        self.definitions.begin_segment()

    def decode(self, batch: Batch) -> Iterator[Part]:
        """Yields the events in parts. Raises DamagedSegmentError after the last sound one.

        Definitions are taken ahead of the events, unless one gives a number a new meaning.
        """
        if self._trims != self._store.trims or self._loops.is_full:
            self._forget_loops()
        elif len(self._shapes) > _MOST_SHAPES:
            self._shapes.clear()
        rows, done = self._take_rows(batch), 0
        for before in self.definitions.take(batch.others):
            yield from self._parts(batch, range(done, before), rows)
            self._shapes.clear()
            done = before
        yield from self._parts(batch, range(done, len(batch.events) // EVENT.size), rows)
        if batch.is_damaged:
            raise DamagedSegmentError

    def recall(self, batch: Batch) -> None:
        """Takes the definitions from records that an earlier decoder has been through."""
        self._take_rows(batch)
        for _, record in batch.others:
            if not isinstance(record, SpooledBuffer) or record.variable:
                self.definitions.add(record)
        if batch.is_damaged:
            raise DamagedSegmentError

    def _take_rows(self, batch: Batch) -> dict[int, str]:
        """By the event's place. Without its rows, an event may touch any row of its tables."""
        known = self._rows | batch.rows
        rows = {place: text for place, text in known.items() if len(text) <= LONGEST_ROWS}
        end = len(batch.events) // EVENT.size
        self._rows = {0: rows.pop(end)} if end in rows else {}
        return rows

    def _forget_loops(self) -> None:
        self._loops, self._trims = LoopFinder(self._store), self._store.trims
        self._shapes.clear()
        self._longest_distance = 0

    def _parts(self, batch: Batch, places: range, rows: dict[int, str]) -> Iterator[Part]:
        """Takes some of its events, whose numbers must follow one another."""
        if not places:
            return
        packed = batch.events[places.start * EVENT.size : places.stop * EVENT.size]
        first, size = EVENT.unpack_from(packed)[0], len(places)
        last = EVENT.unpack_from(packed, len(packed) - EVENT.size)[0]
        if not self.number < first < _LARGEST_NUMBER or last != first + size - 1:
            raise DamagedSegmentError
        if follows_hole := first != self.number + 1:
            self._forget_loops()
        times = times_of(packed)
        try:
            shapes = self._shapes_of(packed)
        except LookupError as error:
            raise DamagedSegmentError from error
        if len(packed) < len(batch.events):
            rows = {place - places.start: rows[place] for place in filter(rows.get, places)}
        events = Events(self.definitions.next_event, shapes, times, self._time_origin, rows)
        self.definitions.add_events(first, size, follows_hole)
        self.number = last
        yield from self._loops.divide(events)

    def _shapes_of(self, packed: bytes) -> list[Shape]:
        """The loop that runs for each event."""
        known, add = self._shapes.get, self._add_shape
        shapes = [
            known(key := (details, number - related) if related else details) or add(key)
            for number, related, details in EVENT.iter_unpack(packed)
        ]
        # Between two batches lie the ids of other processes, and the numbers of lost events.
        first_id, reach = self.definitions.next_event, self._longest_distance
        for place, (number, related, details) in zip(
            range(reach), EVENT.iter_unpack(packed), strict=False
        ):
            if related and number - related > place:
                earlier = self.definitions.earlier_event(related)
                key = (details, first_id + place - earlier) if earlier else details
                shapes[place] = known(key) or add(key)
        return shapes

    def _add_shape(self, key: _ShapeKey) -> Shape:
        packed, distance = key if isinstance(key, tuple) else (key, None)
        if distance is not None:
            if distance < 1:
                raise DamagedSegmentError
            self._longest_distance = max(self._longest_distance, distance)
        thread, stack, number, queue, source, buffer, gpu_event, operation, form, call = (
            EVENT_DETAILS.unpack(packed)
        )
        defined = self.definitions
        footprint, likeness = defined.footprint(number)
        kind, on_queue = OPERATION_IDS[_OPERATIONS[operation]], defined.queues[queue] or None
        rest = (
            defined.queues[source] or None,
            defined.buffers.ids[buffer] if buffer else None,
            gpu_event or None,
            defined.stacks[stack] or None,
            defined.calls[call] or None,
            defined.process,
            thread,
            _FORMS.get(form),
            distance,
        )
        symbol = self._loops.symbol((kind, on_queue, likeness, rest))
        shape = self._shapes[key] = kind, on_queue, footprint or None, *rest, symbol
        return shape
