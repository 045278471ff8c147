"""Turns one process's records into events that refer to things by their ids in the trace."""

from collections.abc import Iterator
from functools import partial

from ..hot_loops import LazyMap
from ..spool.layout import SpooledBuffer, members_of
from ..spool.records import EVENT, EVENT_DETAILS, Batch, DamagedSegmentError, SpooledRows
from ..trace.events import DecodedEvent, EventDetails, EventId, Operation
from ..trace.schema import LONGEST_ROWS
from ..trace.writer import OPERATION_IDS
from .definitions import Definitions

_OPERATIONS = members_of(Operation)
_FORMS = {1: "2d", 2: "n"}
_LARGEST_NUMBER = 2**62
_LONGEST_TIME = 2**63 - 1


class Decoder:
    """Decodes one process's batches, in turn with other decoders. After damage, make a new one."""

    def __init__(self, definitions: Definitions, time_origin: int, number: int) -> None:
        self.definitions = definitions
        self._time_origin = time_origin
        self.number = number
        """The recorder's own number of the last event that was decoded."""
        self._rows: dict[int, str] = {}
        """By the event's place among those that are yet to be decoded."""

    def begin_segment(self) -> None:
        self._rows = {}
        self.definitions.begin_segment()

    def decode(self, batch: Batch) -> Iterator[list[DecodedEvent]]:
        """Yields the events in runs. Raises DamagedSegmentError after the last sound one.

        Definitions are taken ahead of the events, unless one gives a number a new meaning.
        """
        done = 0
        for before, record in batch.others:
            if before > done and self.definitions.is_replaced_by(record):
                yield self._events(batch.events[done * EVENT.size : before * EVENT.size])
                done = before
            if isinstance(record, SpooledRows):
                self._note_rows(record, before - done)
            else:
                self.definitions.add(record)
        if rest := batch.events[done * EVENT.size :]:
            yield self._events(rest)
        if batch.is_damaged:
            raise DamagedSegmentError

    def recall(self, batch: Batch) -> None:
        """Takes the definitions from records that an earlier decoder has been through."""
        self._rows = {}
        for before, record in batch.others:
            if isinstance(record, SpooledRows):
                if before * EVENT.size == len(batch.events):
                    self._note_rows(record, 0)
            elif not isinstance(record, SpooledBuffer):
                self.definitions.add(record)
        if batch.is_damaged:
            raise DamagedSegmentError

    def _note_rows(self, rows: SpooledRows, place: int) -> None:
        """Without its rows, an event may touch any row of its tables."""
        if len(rows.text) <= LONGEST_ROWS:
            self._rows[place] = rows.text

    def _events(self, packed: bytes) -> list[DecodedEvent]:
        """Takes whole event records, whose numbers must follow one another."""
        first, size = EVENT.unpack_from(packed)[0], len(packed) // EVENT.size
        last = EVENT.unpack_from(packed, len(packed) - EVENT.size)[0]
        if not self.number < first < _LARGEST_NUMBER or last != first + size - 1:
            raise DamagedSegmentError
        try:
            events = self._unpack(packed, first, self.definitions.next_event)
        except LookupError as error:
            raise DamagedSegmentError from error
        for place, rows in self._rows.items():
            if place < size:
                events[place] = (*events[place][:-1], rows)
        self._rows = {0: self._rows[size]} if size in self._rows else {}
        self.definitions.add_events(first, size, follows_hole=first != self.number + 1)
        self.number = last
        return events

    def _unpack(self, packed: bytes, first: int, first_id: EventId) -> list[DecodedEvent]:
        """The loop that runs for each event. What events repeat is looked up once in a run."""
        footprints = LazyMap(self.definitions.footprint, {0: 0})
        details = LazyMap(partial(self._details, footprints))
        shift, origin, events = first_id - first, self._time_origin, []
        earliest, latest = origin - _LONGEST_TIME, origin + _LONGEST_TIME
        for event, (_, related, time, repeating) in enumerate(EVENT.iter_unpack(packed), first_id):
            if related:
                if related >= event - shift:
                    raise DamagedSegmentError
                is_near = related >= first
                related = related + shift if is_near else self.definitions.earlier_event(related)
            if not earliest <= time <= latest:
                raise DamagedSegmentError
            events.append((event, details[repeating], time - origin, related, ""))
        return events

    def _details(self, footprints: dict[int, int], packed: bytes) -> EventDetails:
        thread, stack, footprint, queue, source, buffer, gpu_event, operation, form, call = (
            EVENT_DETAILS.unpack(packed)
        )
        defined = self.definitions
        return (
            OPERATION_IDS[_OPERATIONS[operation]],
            defined.queues[queue],
            footprints[footprint],
            defined.queues[source],
            buffer and defined.buffers[buffer],
            gpu_event,
            defined.stacks[stack],
            defined.calls[call],
            defined.process,
            thread,
            _FORMS.get(form, 0),
        )
