"""Reads the records that the recorder writes. layout.py describes their bytes."""

import re
import struct
from array import array
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, TypeVar

from ..trace.events import Gap, Mode
from ..trace.rows import encode_rows
from . import layout
from .layout import (
    RecordType,
    SpooledAccess,
    SpooledBuffer,
    SpooledCall,
    SpooledModule,
    SpooledProcess,
    SpooledQueue,
)

_Layout = TypeVar("_Layout", bound=tuple[Any, ...])

RECORD_HEADER = struct.Struct(layout.struct_of(layout.RecordHeader, slice(-1)).format + "4x")
"""Its type and size, without the check."""
EVENT_DETAILS = layout.struct_of(layout.EventRecord, slice(3, -1))
"""The part of an event that often repeats: its fields from `thread` to `call`."""
EVENT = struct.Struct(f"<{RECORD_HEADER.size}xQQ8x{EVENT_DETAILS.size}s4x")
"""A whole record: its number, the related one's, and the details, left packed."""
_TIME_OFFSET = RECORD_HEADER.size + layout.struct_of(layout.EventRecord, slice(2)).size
_EVENT_START = RECORD_HEADER.pack(RecordType.EVENT, EVENT.size - RECORD_HEADER.size)[:-4]
_EVENTS = re.compile(
    b"(?:%s.{%d})++" % (re.escape(_EVENT_START), EVENT.size - len(_EVENT_START)), re.DOTALL
)
_CHECK_MODULUS = 0xFFFFFFFF
_PIECE = 4096
_ACCESS = layout.struct_of(SpooledAccess, slice(-1))  # It ends with the length of `tensor`.
_TEXT_LENGTH = layout.struct_of(SpooledAccess, slice(-1, None))
_ID = layout.struct_of(layout.IdRecord)
_ROW_GROUPS = layout.struct_of(layout.RowGroupsRecord)
_MODES = layout.members_of(Mode)


class DamagedSegmentError(Exception):
    """A segment ends in the middle of a record, or holds one that makes no sense."""


class Address(NamedTuple):
    module: str
    offset: int


class PythonLine(NamedTuple):
    file: str
    function: str
    first_line: int
    """The function's first line."""
    line: int
    """0 if it has none."""


SpooledFrame = Address | PythonLine


class SpooledStack(NamedTuple):
    id: int
    frames: tuple[SpooledFrame, ...]


class SpooledRows(NamedTuple):
    """The rows that the next event's indices pick, as trace/rows.py reads them."""

    text: str


class SpooledFootprint(NamedTuple):
    id: int
    packed: bytes

    def accesses(self) -> list[tuple[Any, ...]]:
        """The fields of each `SpooledAccess`. A graph has thousands, so no cursor is used."""
        packed, position, accesses = self.packed, 0, []
        try:
            while position < len(packed):
                buffer, offset, length, mode, *details, size = _ACCESS.unpack_from(packed, position)
                middle = position + _ACCESS.size + size
                position = middle + _TEXT_LENGTH.size + _TEXT_LENGTH.unpack_from(packed, middle)[0]
                tensor = packed[middle - size : middle].decode(errors="backslashreplace")
                consumer = packed[middle + _TEXT_LENGTH.size : position].decode(
                    errors="backslashreplace"
                )
                accesses.append((buffer, offset, length, _MODES[mode], *details, tensor, consumer))
        except (struct.error, LookupError) as error:
            raise DamagedSegmentError from error
        if position > len(packed):
            raise DamagedSegmentError
        return accesses


Record = (
    SpooledProcess
    | SpooledModule
    | SpooledCall
    | SpooledQueue
    | SpooledBuffer
    | SpooledStack
    | SpooledFootprint
    | SpooledRows
    | Gap
)


class _Cursor:
    """Takes one record's bytes apart. Raises struct.error or LookupError if they do not fit."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._position = 0

    def rest(self) -> bytes:
        return self._data[self._position :]

    def has_more(self) -> bool:
        return self._position < len(self._data)

    def read(self, record: type[_Layout]) -> _Layout:
        """The next fields. The data may end ahead of those that have a default."""
        data, position, values = self._data, self._position, []
        for number, is_text, decode, is_optional in _steps_for(record):
            if is_optional and position == len(data):
                break
            (value,) = number.unpack_from(data, position)
            position += number.size
            if is_text:
                position += value
                value = data[position - value : position]
            values.append(decode(value))
        if position > len(data):
            raise struct.error("a text is longer than its record")
        self._position = position
        return record(*values)


@cache
def _steps_for(record: Any) -> list[tuple[struct.Struct, bool, Callable[[Any], Any], bool]]:
    """How to read each field, and whether the data may end ahead of it."""
    first_optional = next(iter(record._field_defaults), None)
    return [
        (struct.Struct(f"<{field.code}"), field.is_text, field.decode, name == first_optional)
        for name, field in layout.encodings_of(record).items()
    ]


def _read_frame(cursor: _Cursor) -> SpooledFrame:
    offset, path = cursor.read(layout.FrameRecord)
    if offset < layout.PYTHON_FRAME:
        return Address(path, offset)
    lines = divmod(offset - layout.PYTHON_FRAME, 1 << 32)
    return PythonLine(path, cursor.read(layout.FunctionRecord).name, *lines)


def _read_stack(cursor: _Cursor) -> SpooledStack:
    number = cursor.read(layout.IdRecord).id
    frames = []
    while cursor.has_more():
        frames.append(_read_frame(cursor))
    return SpooledStack(number, tuple(frames))


def _read_footprint(cursor: _Cursor) -> SpooledFootprint:
    data = cursor.rest()
    return SpooledFootprint(_ID.unpack_from(data)[0], data[_ID.size :])


_DEFINITIONS: dict[int, Callable[[_Cursor], Record]] = {
    RecordType.PROCESS: lambda cursor: cursor.read(SpooledProcess),
    RecordType.QUEUE: lambda cursor: cursor.read(SpooledQueue),
    RecordType.BUFFER: lambda cursor: cursor.read(SpooledBuffer),
    RecordType.STACK: _read_stack,
    RecordType.FOOTPRINT: _read_footprint,
    RecordType.GAP: lambda cursor: Gap(*cursor.read(layout.GapRecord)),
    RecordType.CALL: lambda cursor: cursor.read(SpooledCall),
    RecordType.MODULE: lambda cursor: cursor.read(SpooledModule),
    RecordType.ROWS: lambda cursor: SpooledRows(
        encode_rows(_ROW_GROUPS.iter_unpack(cursor.rest()))
    ),
}


def read_stack(data: bytes) -> SpooledStack:
    """Reads a stack's payload, which the recorder also sends alone to ask about a call site."""
    return _read_stack(_Cursor(data))


class Batch(NamedTuple):
    events: bytes
    """Whole event records, left packed: most of a spool is these."""
    others: list[tuple[int, Record]]
    """Each with the number of events that come before it."""
    size: int
    is_damaged: bool
    """Whether the record that follows the batch is damaged."""


def read_batch(data: bytes) -> Batch:
    """The whole records at the start of `data`, up to the first that is damaged."""
    runs: list[bytes] = []
    others: list[tuple[int, Record]] = []
    position = count = 0
    is_damaged = False
    while position + RECORD_HEADER.size <= len(data):
        kind, size = RECORD_HEADER.unpack_from(data, position)
        start, end = position + RECORD_HEADER.size, position + RECORD_HEADER.size + size
        if end > len(data):
            break
        if events := _EVENTS.match(data, position):
            runs.append(events[0])
            end = events.end()
            count += (end - position) // EVENT.size
        else:
            try:
                others.append((count, _DEFINITIONS[kind](_Cursor(data[start:end]))))
            except (struct.error, LookupError):
                is_damaged = True
                break
        position = end
    if _is_intact(data[:position]):
        return Batch(b"".join(runs), others, position, is_damaged)
    return read_batch(data[: _first_damage(data)])._replace(is_damaged=True)


def times_of(events: bytes) -> "array[int]":
    """The time in each of these whole event records. It lies across two of their 32-bit words."""
    words, halves = array("I", events), array("I", bytes(8 * (len(events) // EVENT.size)))
    for half in range(2):
        halves[half::2] = words[_TIME_OFFSET // 4 + half :: EVENT.size // 4]
    return array("q", halves.tobytes())


def _is_intact(records: bytes) -> bool:
    """Whether the checks hold. Each makes a record, and so any run, a multiple of the modulus."""
    # Adding up its pieces leaves the remainder as it is, and is faster than one long division.
    pieces = (records[at : at + _PIECE] for at in range(0, len(records), _PIECE))
    return sum(int.from_bytes(piece, "little") for piece in pieces) % _CHECK_MODULUS == 0


def _first_damage(data: bytes) -> int:
    position = 0
    while True:
        end = position + RECORD_HEADER.size + RECORD_HEADER.unpack_from(data, position)[1]
        if not _is_intact(data[position:end]):
            return position
        position = end
