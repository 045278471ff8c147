"""The bytes of a spool, described once. tools/generate_headers.py makes the recorder's C++ from it.

A segment is a `SegmentHeader` and then records, each a `RecordHeader` and a payload. A class here
lists fields in their stored order: little-endian, with no padding. Ids count from 1 within a
process, and 0 means none. Old spools must stay readable, so only add, and only at the end.
"""

import struct
from collections.abc import Callable
from enum import Enum, IntEnum, auto
from functools import cache
from typing import Annotated, Any, NamedTuple, get_type_hints

from ..trace.events import Layer, Memory, Mode, Operation, QueueKind

MAGIC = b"HZSPOOL\0"
VERSION = 1

EVENTS_LOST = 1
PROCESS_EXITED = 2
HAS_EXIT_STATUS = 4
"""These three are a segment's flags. The status is in their second byte."""

PYTHON_FRAME = 1 << 63
"""Marks the offset of a `FrameRecord`."""

UNHOOKED_CALL = "unhooked"
"""A kind of gap whose detail names a function that ran. The collector knows if that is harmless."""


class RecordType(IntEnum):
    EVENT = 1
    PROCESS = auto()
    QUEUE = auto()
    BUFFER = auto()
    STACK = auto()
    """An `IdRecord`, and a `FrameRecord` for each frame, innermost first."""
    FOOTPRINT = auto()
    """An `IdRecord`, and a `SpooledAccess` for each access."""
    GAP = auto()
    CALL = auto()
    MODULE = auto()
    ROWS = auto()
    """Any number of `RowGroupsRecord`s, which belong to the event that follows."""
    KERNEL = auto()
    """An `IdRecord`, and a `SpooledKernel`."""
    LAUNCH = auto()
    """A footprint with a `LaunchRecord` behind its id, from which the collector refines it."""
    PTX = auto()
    """A `PtxHeader`, and an image's PTX as the image holds it. Each is a file of its own."""


class Compression(Enum):
    NONE = auto()
    LZ4 = auto()
    ZLIB = auto()
    ZSTD = auto()


class Form(Enum):
    """Whether a transfer is of one range, of rows with a stride, or of many ranges."""

    SINGLE = auto()
    STRIDED = auto()
    BATCH = auto()


class Numbering(NamedTuple):
    """How an enum is stored: as the place of its member, counted from `first`."""

    code: str
    first: int = 0


ENUMS: dict[type[Enum], Numbering] = {
    RecordType: Numbering("I", first=1),
    Operation: Numbering("H", first=1),
    Form: Numbering("H"),
    Compression: Numbering("B"),
    Mode: Numbering("B"),
    Memory: Numbering("B"),
    Layer: Numbering("B"),
    QueueKind: Numbering("B"),
}


class Encoding(NamedTuple):
    """How one field is stored. A text is its length and then its bytes."""

    code: str
    """In the `struct` module's notation. For a text, that of its length."""
    cpp_type: str
    decode: Callable[[Any], Any] = int

    @property
    def is_text(self) -> bool:
        return self.cpp_type == TEXT.cpp_type


def _usage_name(number: int) -> str:
    return {1: "weights", 2: "compute"}.get(number, "any")


TEXT = Encoding("H", "std::string_view", lambda data: data.decode(errors="backslashreplace"))
PathText = Annotated[str, TEXT._replace(decode=lambda data: data.decode(errors="surrogateescape"))]
Blob = Annotated[bytes, TEXT._replace(decode=bytes)]
Flag = Annotated[bool, Encoding("?", "bool", bool)]
Int8 = Annotated[int, Encoding("b", "std::int8_t")]
UInt16 = Annotated[int, Encoding("H", "std::uint16_t")]
UInt32 = Annotated[int, Encoding("I", "std::uint32_t")]
UInt64 = Annotated[int, Encoding("Q", "std::uint64_t")]
OperationNumber = Annotated[int, Encoding(ENUMS[Operation].code, "Operation")]


class SegmentHeader(NamedTuple):
    magic: Annotated[bytes, Encoding("8s", "std::array<char, 8>", bytes)]
    version: UInt32
    flags: UInt32
    process: UInt32
    sequence: UInt32
    start_time: UInt64
    used: UInt64
    """The bytes that hold whole records, this header included."""
    wall_time: UInt64
    """The date at `start_time`, whose own clock restarts with the machine."""
    alive_at: UInt64
    """When the process was last seen, with events coming or a wait open."""
    birth: UInt64
    """The same after exec, and another where a pid is reused. 0 if it is not known."""


class RecordHeader(NamedTuple):
    type: RecordType
    size: UInt32
    check: UInt32
    """Makes the record, read as one number, a multiple of 2^32 - 1. A power cut can leave any page
    of a segment unwritten."""


class EventRecord(NamedTuple):
    number: UInt64
    related: UInt64
    time: Annotated[int, Encoding("q", "std::uint64_t")]
    thread: UInt32
    stack: UInt32
    footprint: UInt32
    queue: UInt32
    source_queue: UInt32
    buffer: UInt32
    gpu_event: UInt32
    operation: Operation
    form: Form
    call: UInt32
    unused: UInt32


class SpooledProcess(NamedTuple):
    path: PathText


class SpooledModule(NamedTuple):
    path: PathText


class SpooledCall(NamedTuple):
    id: UInt32
    layer: Layer
    operation: OperationNumber
    name: str


class SpooledQueue(NamedTuple):
    id: UInt32
    kind: QueueKind
    name: str
    backend: str
    device: str
    integrated: Flag = False
    """The first release's record ends ahead of this field."""
    version: str = ""


class SpooledBuffer(NamedTuple):
    id: UInt32
    allocation: UInt32
    allocation_offset: UInt64
    size: UInt64
    memory: Memory
    plain: Flag
    pooled: Flag
    usage: Annotated[str, Encoding("B", "std::uint8_t", _usage_name)]
    name: str
    backend: str
    device: str
    variable: str = ""
    """For a variable of device code: the number of its image, a space, and its symbol."""


class SpooledKernel(NamedTuple):
    image: UInt32
    """Each load of an image has a number of its own, as it has variables of its own."""
    ptx_file: str
    symbol: str
    name: str


class PtxHeader(NamedTuple):
    compression: Compression
    unpacked_size: UInt64
    has_newer_code: Flag
    """Whether the image has machine code for a later generation of GPUs than its PTX is for."""


class LaunchRecord(NamedTuple):
    kernel: UInt32
    is_graph_step: Flag
    device: str
    sizes: Blob
    """Six of 32 bits: the grid's, and a block's."""
    arguments: Blob
    """Each is padded to a multiple of 8 bytes."""
    pointers: Blob
    """For each of the footprint's accesses, its pointer's place in `arguments`, in 16 bits."""
    unwatched: Blob
    """Those of the places that point to pinned memory in which the host's stores go unseen."""


class SpooledAccess(NamedTuple):
    allocation: UInt32
    """0 for memory that no buffer holds. The offset is then an address."""
    offset: UInt64
    length: UInt64
    mode: Mode
    exact: Flag
    operand: Int8
    width: UInt64
    stride: UInt64
    row_list: UInt16
    tensor: str
    consumer: str


class GapRecord(NamedTuple):
    kind: str
    detail: str


class IdRecord(NamedTuple):
    id: UInt32


class FrameRecord(NamedTuple):
    offset: UInt64
    """With `PYTHON_FRAME`, its halves are the function's first line and the frame's line, and a
    `FunctionRecord` follows."""
    path: PathText


class FunctionRecord(NamedTuple):
    name: str


class RowGroupsRecord(NamedTuple):
    """`count` groups of `size` adjacent rows. Each starts `step` rows after the one before."""

    list: UInt64
    first: UInt64
    size: UInt64
    step: UInt64
    count: UInt64  # type: ignore[assignment]


LAYOUTS = (
    SegmentHeader, RecordHeader, EventRecord, SpooledProcess, SpooledModule, SpooledCall,
    SpooledQueue, SpooledBuffer, SpooledAccess, GapRecord, IdRecord, FrameRecord, FunctionRecord,
    RowGroupsRecord, SpooledKernel, PtxHeader, LaunchRecord,
)  # fmt: skip


def members_of(enum: type[Enum]) -> dict[int, Any]:
    """An enum's members, by the numbers that stand for them."""
    return dict(enumerate(enum, ENUMS[enum].first))


@cache
def encodings_of(layout: type) -> dict[str, Encoding]:
    """A layout's fields, by name."""
    fields = {}
    for name, kind in get_type_hints(layout, include_extras=True).items():
        if kind in ENUMS:
            fields[name] = Encoding(ENUMS[kind].code, kind.__name__, members_of(kind).__getitem__)
        else:
            fields[name] = TEXT if kind is str else kind.__metadata__[0]
    return fields


def struct_of(layout: type, part: slice = slice(None)) -> struct.Struct:
    """The struct of some adjacent fields, which may end with the length of a text."""
    codes = [encoding.code for encoding in encodings_of(layout).values()]
    return struct.Struct("<" + "".join(codes[part]))
