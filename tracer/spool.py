"""Reads the segments that the recorder writes. native/recorder/records.h defines the format."""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from stat import S_ISUID
from typing import Any, NamedTuple

from .events import Gap, Layer, Memory, Mode, QueueKind
from .rows import encode_rows

MAGIC = b"HZSPOOL\0"
VERSION = 1
EVENTS_LOST = 1
PROCESS_EXITED = 2
USAGES = {0: "any", 1: "weights", 2: "compute"}
MODES = tuple(Mode)
MEMORIES = tuple(Memory)
LAYERS = tuple(Layer)
QUEUE_KINDS = tuple(QueueKind)

_SEGMENT_HEADER = struct.Struct("<8sIIIIQQ16x")
_RECORD_HEADER = struct.Struct("<II4x")
_CHECK_MODULUS = 0xFFFFFFFF
_EVENT = struct.Struct("<QQQIIIIIIIHHI4x")
_BUFFER = struct.Struct("<IIQQB??B")
_QUEUE = struct.Struct("<IB")
_CALL = struct.Struct("<IBH")
_ACCESS = struct.Struct("<IQQB?bQQH")
_ROW_GROUPS = struct.Struct("<QQQQQ")
_ID = struct.Struct("<I")
_OFFSET = struct.Struct("<Q")
_TEXT_LENGTH = struct.Struct("<H")


class DamagedSegmentError(Exception):
    """A segment ends in the middle of a record, or holds one that makes no sense."""


class SpooledEvent(NamedTuple):
    number: int
    related: int
    time: int
    thread: int
    stack: int
    footprint: int
    queue: int
    source_queue: int
    buffer: int
    gpu_event: int
    operation: int
    form: int
    call: int


class SpooledProcess(NamedTuple):
    path: str


class SpooledModule(NamedTuple):
    path: str


class SpooledCall(NamedTuple):
    id: int
    name: str
    layer: Layer
    operation: int


class SpooledQueue(NamedTuple):
    id: int
    name: str
    backend: str
    device: str
    kind: QueueKind


class SpooledBuffer(NamedTuple):
    id: int
    allocation: int
    allocation_offset: int
    size: int
    memory: Memory
    plain: bool
    pooled: bool
    usage: str
    name: str
    backend: str
    device: str


class Address(NamedTuple):
    module: str
    offset: int


class SpooledStack(NamedTuple):
    id: int
    frames: tuple[Address, ...]


class SpooledAccess(NamedTuple):
    allocation: int
    offset: int
    length: int
    mode: Mode
    exact: bool
    operand: int
    width: int
    stride: int
    row_list: int
    tensor: str
    consumer: str


class SpooledRows(NamedTuple):
    """They belong to the next event."""

    text: str


class SpooledFootprint(NamedTuple):
    id: int
    packed: bytes

    def accesses(self) -> list[SpooledAccess]:
        fields = _Fields(self.packed)
        accesses = []
        try:
            while fields.remain():
                accesses.append(_read_access(fields))
        except (struct.error, LookupError) as error:
            raise DamagedSegmentError from error
        return accesses


Record = (
    SpooledEvent
    | SpooledProcess
    | SpooledModule
    | SpooledCall
    | SpooledQueue
    | SpooledBuffer
    | SpooledStack
    | SpooledFootprint
    | SpooledRows
    | Gap
)


class _Fields:
    """A cursor over one record's bytes."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._position = 0

    def remain(self) -> bool:
        return self._position < len(self._data)

    def numbers(self, layout: struct.Struct) -> tuple[Any, ...]:
        values = layout.unpack_from(self._data, self._position)
        self._position += layout.size
        return values

    def text(self, errors: str = "backslashreplace") -> str:
        (length,) = self.numbers(_TEXT_LENGTH)
        self._position += length
        return self._data[self._position - length : self._position].decode(errors=errors)

    def rest(self) -> bytes:
        return self._data[self._position :]

    def path(self) -> str:
        return self.text(errors="surrogateescape")


def _read_queue(fields: _Fields) -> SpooledQueue:
    number, kind = fields.numbers(_QUEUE)
    return SpooledQueue(number, fields.text(), fields.text(), fields.text(), QUEUE_KINDS[kind])


def _read_call(fields: _Fields) -> SpooledCall:
    number, layer, operation = fields.numbers(_CALL)
    return SpooledCall(number, fields.text(), LAYERS[layer], operation)


def _read_buffer(fields: _Fields) -> SpooledBuffer:
    number, allocation, offset, size, memory, plain, pooled, usage = fields.numbers(_BUFFER)
    nature = MEMORIES[memory], plain, pooled, USAGES.get(usage, "any")
    names = fields.text(), fields.text(), fields.text()
    return SpooledBuffer(number, allocation, offset, size, *nature, *names)


def _read_stack(fields: _Fields) -> SpooledStack:
    (number,) = fields.numbers(_ID)
    frames = []
    while fields.remain():
        (offset,) = fields.numbers(_OFFSET)
        frames.append(Address(fields.path(), offset))
    return SpooledStack(number, tuple(frames))


def _read_access(fields: _Fields) -> SpooledAccess:
    allocation, offset, length, mode, *details = fields.numbers(_ACCESS)
    names = fields.text(), fields.text()
    return SpooledAccess._make((allocation, offset, length, MODES[mode], *details, *names))


_EVENT_TYPE = 1
_DEFINITIONS: dict[int, Callable[[_Fields], Record]] = {
    2: lambda fields: SpooledProcess(fields.path()),
    3: _read_queue,
    4: _read_buffer,
    5: _read_stack,
    6: lambda fields: SpooledFootprint(fields.numbers(_ID)[0], fields.rest()),
    7: lambda fields: Gap(fields.text(), fields.text()),
    8: _read_call,
    9: lambda fields: SpooledModule(fields.path()),
    10: lambda fields: SpooledRows(encode_rows(_ROW_GROUPS.iter_unpack(fields.rest()))),
}


def read_stack(data: bytes) -> SpooledStack:
    """The recorder also sends this record, alone, to ask about a call site."""
    return _read_stack(_Fields(data))


@dataclass(frozen=True, order=True)
class Segment:
    start_time: int
    pid: int
    sequence: int
    flags: int
    used: int
    path: Path

    @classmethod
    def open(cls, path: Path) -> "Segment":
        with path.open("rb") as file:
            header = file.read(_SEGMENT_HEADER.size)
        if len(header) < _SEGMENT_HEADER.size:
            raise DamagedSegmentError
        magic, version, flags, pid, sequence, start_time, used = _SEGMENT_HEADER.unpack(header)
        if magic != MAGIC or version != VERSION:
            raise DamagedSegmentError
        return cls(start_time, pid, sequence, flags, used, path)

    def records(self) -> Iterator[Record]:
        """Yields every whole record, and then raises if the segment is damaged."""
        data = self.path.read_bytes()[: self.used]
        position = _SEGMENT_HEADER.size
        try:
            while position < self.used:
                first = position
                kind, size = _RECORD_HEADER.unpack_from(data, position)
                start = position + _RECORD_HEADER.size
                position = start + size
                number = int.from_bytes(data[first:position], "little")
                if position > len(data) or number % _CHECK_MODULUS:
                    raise DamagedSegmentError
                if kind == _EVENT_TYPE:
                    yield SpooledEvent._make(_EVENT.unpack_from(data, start))
                else:
                    yield _DEFINITIONS[kind](_Fields(data[start:position]))
        except (struct.error, LookupError) as error:
            raise DamagedSegmentError from error


class SpoolContents(NamedTuple):
    processes: list[list[Segment]]
    """Each process's segments in order, the processes by their start."""
    unreadable: int


def list_segments(directory: Path) -> SpoolContents:
    segments = []
    unreadable = len(list(directory.glob("*.lost"))) + bool(directory.stat().st_mode & S_ISUID)
    for path in directory.glob("*.segment"):
        try:
            segments.append(Segment.open(path))
        except DamagedSegmentError:
            unreadable += 1
    processes: dict[tuple[int, int], list[Segment]] = {}
    for segment in sorted(segments):
        processes.setdefault((segment.start_time, segment.pid), []).append(segment)
    return SpoolContents(list(processes.values()), unreadable)
