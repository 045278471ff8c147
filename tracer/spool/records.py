"""Reads the records that the recorder writes. layout.py describes their bytes."""

import re
import struct
from array import array
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from typing import Any, NamedTuple, TypeVar

from ..hot_loops import new_tuple
from ..trace.events import Gap, Mode
from ..trace.rows import template_of_rows
from ..trace.schema import LARGEST_INTEGER, LONGEST_NAME
from . import layout
from .layout import (
    RecordType,
    SpooledAccess,
    SpooledBuffer,
    SpooledCall,
    SpooledKernel,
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
LATEST_TIME = 2**62
_CHECK_MODULUS = 0xFFFFFFFF
_PIECE = 16384
_RANGE = layout.struct_of(SpooledAccess, slice(3))
_TRAITS = layout.struct_of(SpooledAccess, slice(3, -1))  # It ends with the length of `tensor`.
_OFFSET = layout.struct_of(SpooledAccess, slice(1, 2))
_OFFSET_START = layout.struct_of(SpooledAccess, slice(1)).size
_TEXT_LENGTH = layout.struct_of(SpooledAccess, slice(-1, None))
_ACCESS = struct.Struct(f"{_RANGE.format}{_TRAITS.size - _TEXT_LENGTH.size}x{layout.TEXT.code}")
"""Its range, and the length of `tensor`."""
_ID = layout.struct_of(layout.IdRecord)
_ROW_GROUPS = layout.struct_of(layout.RowGroupsRecord)
_ROWS, _FOOTPRINT = int(RecordType.ROWS), int(RecordType.FOOTPRINT)
_MODES = layout.members_of(Mode)
_MODE_NUMBERS = {mode: number for number, mode in _MODES.items()}
_SIZES = struct.Struct("<6I")
_POSITION = struct.Struct("<H")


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


class SpooledFootprint(NamedTuple):
    id: int
    packed: bytes

    @classmethod
    def of(cls, number: int, accesses: Iterable[SpooledAccess]) -> "SpooledFootprint":
        parts: list[bytes] = []
        for allocation, offset, length, mode, *numbers, tensor, consumer in accesses:
            first, second = tensor[:LONGEST_NAME].encode(), consumer[:LONGEST_NAME].encode()
            parts += (
                _RANGE.pack(allocation, offset, length),
                _TRAITS.pack(_MODE_NUMBERS[mode], *numbers, len(first)),
            )
            parts += first, _TEXT_LENGTH.pack(len(second)), second
        return cls(number, b"".join(parts))

    def accesses(self) -> tuple[list[tuple[int, int, int, bytes]], bytes]:
        """Each one's allocation, offset, length and traits; and the bytes with offsets of 0 or 1.

        The traits are the other fields of a `SpooledAccess`. They repeat, so they are left packed.
        """
        packed, end, accesses, unplaced = self.packed, 0, [], bytearray(self.packed)
        try:
            while (start := end) < len(packed):
                allocation, offset, length, tensor_size = _ACCESS.unpack_from(packed, start)
                _OFFSET.pack_into(unplaced, start + _OFFSET_START, offset > 0)
                end += _ACCESS.size + tensor_size
                end += _TEXT_LENGTH.size + _TEXT_LENGTH.unpack_from(packed, end)[0]
                accesses.append((allocation, offset, length, packed[start + _RANGE.size : end]))
        except struct.error as error:
            raise DamagedSegmentError from error
        if end > len(packed):
            raise DamagedSegmentError
        return accesses, bytes(unplaced)


def read_traits(traits: bytes) -> SpooledAccess:
    """An access that has these traits, and an empty range. Raises LookupError for a wrong mode."""
    mode, exact, operand, width, stride, row_list, size = _TRAITS.unpack_from(traits)
    text, end = layout.TEXT.decode, _TRAITS.size + size
    names = text(traits[_TRAITS.size : end]), text(traits[end + _TEXT_LENGTH.size :])
    return SpooledAccess(0, 0, 0, _MODES[mode], exact, operand, width, stride, row_list, *names)


class DefinedKernel(NamedTuple):
    id: int
    kernel: SpooledKernel


class SpooledLaunch(NamedTuple):
    id: int
    """Among the footprints."""
    kernel: int
    is_graph_step: bool
    device: str
    sizes: tuple[int, ...]
    arguments: bytes
    guesses: dict[int, SpooledAccess]
    """By the place of each pointer in `arguments`."""
    unwatched: tuple[int, ...]


Record = (
    SpooledProcess
    | SpooledModule
    | SpooledCall
    | SpooledQueue
    | SpooledBuffer
    | SpooledStack
    | SpooledFootprint
    | DefinedKernel
    | SpooledLaunch
    | Gap
)


class _Cursor:
    """Takes one record's bytes apart. Raises struct.error or LookupError if they do not fit."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._position = 0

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


def read_stack(data: bytes) -> SpooledStack:
    """Reads a stack's payload, which the recorder also sends alone to ask about a call site."""
    cursor = _Cursor(data)
    number = cursor.read(layout.IdRecord).id
    frames = []
    while cursor.has_more():
        frames.append(_read_frame(cursor))
    return SpooledStack(number, tuple(frames))


def _read_kernel(data: bytes) -> DefinedKernel:
    cursor = _Cursor(data)
    return DefinedKernel(cursor.read(layout.IdRecord).id, cursor.read(SpooledKernel))


def _read_launch(data: bytes) -> SpooledLaunch:
    cursor = _Cursor(data)
    number = cursor.read(layout.IdRecord).id
    kernel, is_step, device, sizes, arguments, pointers, unwatched = cursor.read(
        layout.LaunchRecord
    )
    guesses = {place: cursor.read(SpooledAccess) for place in _places_in(pointers)}
    if any(place % 8 or place + 8 > len(arguments) for place in guesses):
        raise struct.error("a pointer is not among the arguments")
    if any(guess.offset + guess.length > LARGEST_INTEGER for guess in guesses.values()):
        raise struct.error("a pointer reaches further than any memory")
    given = _SIZES.unpack(sizes), arguments, guesses, _places_in(unwatched)
    return SpooledLaunch(number, kernel, is_step, device, *given)


def _places_in(packed: bytes) -> tuple[int, ...]:
    return tuple(place for (place,) in _POSITION.iter_unpack(packed))


@lru_cache(maxsize=64)
def _rows_of_size(size: int) -> tuple[struct.Struct, str]:
    """How to read a record of rows, and the text to put its numbers in."""
    groups, rest = divmod(size, _ROW_GROUPS.size)
    if rest:
        raise struct.error("the record ends within a group of rows")
    return struct.Struct(f"<{size // 8}Q"), template_of_rows(groups)


_DEFINITIONS: dict[int, Callable[[bytes], Record]] = {
    RecordType.PROCESS: lambda data: _Cursor(data).read(SpooledProcess),
    RecordType.QUEUE: lambda data: _Cursor(data).read(SpooledQueue),
    RecordType.BUFFER: lambda data: _Cursor(data).read(SpooledBuffer),
    RecordType.STACK: read_stack,
    RecordType.KERNEL: _read_kernel,
    RecordType.LAUNCH: _read_launch,
    RecordType.GAP: lambda data: Gap(*_Cursor(data).read(layout.GapRecord)),
    RecordType.CALL: lambda data: _Cursor(data).read(SpooledCall),
    RecordType.MODULE: lambda data: _Cursor(data).read(SpooledModule),
}


class Batch(NamedTuple):
    events: bytes
    """Whole event records, left packed: most of a spool is these."""
    others: list[tuple[int, Record]]
    """Each with the number of events that come before it."""
    rows: dict[int, str]
    """What an event's indices pick, by that number. The last may be of the next batch's first."""
    size: int
    is_damaged: bool
    """Whether the record that follows the batch is damaged."""


def read_batch(data: bytes) -> Batch:
    """The whole records at the start of `data`, up to the first that is damaged."""
    runs: list[bytes] = []
    others: list[tuple[int, Record]] = []
    rows: dict[int, str] = {}
    position = count = 0
    is_damaged, limit = False, len(data)
    while True:
        if events := _EVENTS.match(data, position):
            runs.append(events[0])
            count += (events.end() - position) // EVENT.size
            position = events.end()
        if (start := position + RECORD_HEADER.size) > limit:
            break
        kind, size = RECORD_HEADER.unpack_from(data, position)
        if (end := start + size) > limit:
            break
        try:
            if kind == _FOOTPRINT and size >= _ID.size:
                fields = _ID.unpack_from(data, start)[0], data[start + _ID.size : end]
                others.append((count, new_tuple(SpooledFootprint, fields)))
            elif kind == _ROWS:
                numbers, template = _rows_of_size(size)
                rows[count] = template % numbers.unpack_from(data, start)
            else:
                others.append((count, _DEFINITIONS[kind](data[start:end])))
        except (struct.error, LookupError):
            is_damaged = True
            break
        position = end
    if _is_intact(data[:position]):
        return Batch(b"".join(runs), others, rows, position, is_damaged)
    return read_batch(data[: _first_damage(data)])._replace(is_damaged=True)


def payload_of(record: bytes, kind: RecordType) -> bytes:
    """Of a record that fills a file. Raises struct.error if it is damaged."""
    expected = kind, len(record) - RECORD_HEADER.size
    if RECORD_HEADER.unpack_from(record)[:2] != expected or not _is_intact(record):
        raise struct.error("the record is not whole")
    return record[RECORD_HEADER.size :]


def times_of(events: bytes) -> "array[int]":
    """The time in each of these whole event records. It lies across two of their 32-bit words."""
    if max(set(events[_TIME_OFFSET + 7 :: EVENT.size])) >= LATEST_TIME >> 56:
        raise DamagedSegmentError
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
