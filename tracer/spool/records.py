"""Reads the records that the recorder writes. Its spool/records.h defines the format."""

import re
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

from ..trace.events import Gap, Layer, Memory, Mode, QueueKind
from ..trace.rows import encode_rows

USAGES = {0: "any", 1: "weights", 2: "compute"}
MODES = tuple(Mode)
MEMORIES = tuple(Memory)
LAYERS = tuple(Layer)
QUEUE_KINDS = tuple(QueueKind)

EVENT = struct.Struct("<12xQQq36s4x")
"""A whole record: its number, the related one's, the time, and the part that often repeats."""
EVENT_DETAILS = struct.Struct("<IIIIIIIHHI")
"""That part: thread, stack, footprint, queue, source queue, buffer, GPU event, operation, form and
call."""
RECORD_HEADER = struct.Struct("<II4x")
_EVENT_TYPE = 1
_EVENT_START = struct.pack("<II", _EVENT_TYPE, EVENT.size - RECORD_HEADER.size)
_EVENTS = re.compile(
    b"(?:%s.{%d})++" % (re.escape(_EVENT_START), EVENT.size - len(_EVENT_START)), re.DOTALL
)
_CHECK_MODULUS = 0xFFFFFFFF
_PIECE = 4096
_BUFFER = struct.Struct("<IIQQB??B")
_QUEUE = struct.Struct("<IB")
_CALL = struct.Struct("<IBH")
_ACCESS = struct.Struct("<IQQB?bQQHH")  # It ends with the length of the tensor's name.
_ROW_GROUPS = struct.Struct("<QQQQQ")
_FLAG = struct.Struct("<?")
_ID = struct.Struct("<I")
_OFFSET = struct.Struct("<Q")
_PYTHON_FRAME = 1 << 63
"""In a frame's offset. The rest of it is then two lines, and a file and a function follow."""
_TEXT_LENGTH = struct.Struct("<H")


class DamagedSegmentError(Exception):
    """A segment ends in the middle of a record, or holds one that makes no sense."""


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
    integrated: bool = False
    version: str = ""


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


class PythonLine(NamedTuple):
    file: str
    function: str
    first_line: int
    """That of the function."""
    line: int
    """0 if it has none."""


SpooledFrame = Address | PythonLine


class SpooledStack(NamedTuple):
    id: int
    frames: tuple[SpooledFrame, ...]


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
        packed, position, accesses = self.packed, 0, []
        try:
            while position < len(packed):
                allocation, offset, length, mode, *details, size = _ACCESS.unpack_from(
                    packed, position
                )
                middle = position + _ACCESS.size + size
                position = middle + _TEXT_LENGTH.size + _TEXT_LENGTH.unpack_from(packed, middle)[0]
                tensor = packed[middle - size : middle].decode(errors="backslashreplace")
                consumer = packed[middle + _TEXT_LENGTH.size : position].decode(
                    errors="backslashreplace"
                )
                fields = allocation, offset, length, MODES[mode], *details, tensor, consumer
                accesses.append(tuple.__new__(SpooledAccess, fields))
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
        if self._position > len(self._data):
            raise struct.error("the text is longer than its record")
        return self._data[self._position - length : self._position].decode(errors=errors)

    def rest(self) -> bytes:
        return self._data[self._position :]

    def path(self) -> str:
        return self.text(errors="surrogateescape")


def _read_queue(fields: _Fields) -> SpooledQueue:
    number, kind = fields.numbers(_QUEUE)
    queue = SpooledQueue(number, fields.text(), fields.text(), fields.text(), QUEUE_KINDS[kind])
    if not fields.remain():  # The first release's record ends here.
        return queue
    return queue._replace(integrated=fields.numbers(_FLAG)[0], version=fields.text())


def _read_call(fields: _Fields) -> SpooledCall:
    number, layer, operation = fields.numbers(_CALL)
    return SpooledCall(number, fields.text(), LAYERS[layer], operation)


def _read_buffer(fields: _Fields) -> SpooledBuffer:
    number, allocation, offset, size, memory, plain, pooled, usage = fields.numbers(_BUFFER)
    nature = MEMORIES[memory], plain, pooled, USAGES.get(usage, "any")
    names = fields.text(), fields.text(), fields.text()
    return SpooledBuffer(number, allocation, offset, size, *nature, *names)


def _read_frame(fields: _Fields) -> SpooledFrame:
    (offset,) = fields.numbers(_OFFSET)
    if offset < _PYTHON_FRAME:
        return Address(fields.path(), offset)
    return PythonLine(fields.path(), fields.text(), *divmod(offset - _PYTHON_FRAME, 1 << 32))


def _read_stack(fields: _Fields) -> SpooledStack:
    (number,) = fields.numbers(_ID)
    frames = []
    while fields.remain():
        frames.append(_read_frame(fields))
    return SpooledStack(number, tuple(frames))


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


class Batch(NamedTuple):
    events: bytes
    """Whole event records, left packed: most of a spool is these."""
    others: list[tuple[int, Record]]
    """Each with the number of events that come before it."""
    size: int
    is_damaged: bool
    """Whether what follows it is."""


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
        if kind == _EVENT_TYPE and (events := _EVENTS.match(data, position)):
            runs.append(events[0])
            end = events.end()
            count += (end - position) // EVENT.size
        else:
            try:
                others.append((count, _DEFINITIONS[kind](_Fields(data[start:end]))))
            except (struct.error, LookupError):
                is_damaged = True
                break
        position = end
    if _is_intact(data[:position]):
        return Batch(b"".join(runs), others, position, is_damaged)
    return read_batch(data[: _first_damage(data)])._replace(is_damaged=True)


def _is_intact(records: bytes) -> bool:
    """The check word makes each record, and so each run of them, a multiple of the modulus."""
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
