"""What a trace holds, as plain values."""

import signal
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import Any, NamedTuple

EventId = int
StackId = int
Stretch = tuple[EventId, EventId]
"""The first and the last of some adjacent events."""


class Operation(StrEnum):
    """What an event records. Spools and traces number these in order, so add only at the end."""

    BUFFER_ALLOC = "buffer_alloc"
    BUFFER_FREE = "buffer_free"
    BUFFER_CLEAR = "buffer_clear"
    TENSOR_SET = "tensor_set"
    TENSOR_GET = "tensor_get"
    TENSOR_MEMSET = "tensor_memset"
    TENSOR_COPY = "tensor_copy"
    TENSOR_SET_ASYNC = "tensor_set_async"
    TENSOR_GET_ASYNC = "tensor_get_async"
    TENSOR_COPY_ASYNC = "tensor_copy_async"
    GRAPH_LAUNCH = "graph_launch"
    HOST_GRAPH = "host_graph"
    """A graph that the calling thread computes."""
    HOST_STORE = "host_store"
    SYNCHRONIZE = "synchronize"
    EVENT_SYNCHRONIZE = "event_synchronize"
    WAIT_END = "wait_end"
    EVENT_NEW = "event_new"
    EVENT_FREE = "event_free"
    EVENT_RECORD = "event_record"
    EVENT_WAIT = "event_wait"
    QUEUE_NEW = "queue_new"
    QUEUE_FREE = "queue_free"
    MEMCPY = "memcpy"
    MEMCPY_ASYNC = "memcpy_async"
    MEMCPY_PEER = "memcpy_peer"
    MEMCPY_PEER_ASYNC = "memcpy_peer_async"
    MEMSET = "memset"
    MEMSET_ASYNC = "memset_async"
    KERNEL_LAUNCH = "kernel_launch"
    HOST_FUNCTION = "host_function"
    ALL_REDUCE = "all_reduce"
    GRAPH_REPLAY = "graph_replay"
    GRAPH_REPLAY_END = "graph_replay_end"
    DEVICE_SYNCHRONIZE = "device_synchronize"
    WAIT_FAILED = "wait_failed"
    BUFFER_ALLOC_ASYNC = "buffer_alloc_async"
    BUFFER_FREE_ASYNC = "buffer_free_async"
    HOST_FREE = "host_free"
    """By free, realloc or munmap."""
    HOST_READ = "host_read"
    MEMCPY_BATCH_ASYNC = "memcpy_batch_async"
    MEMORY_GONE = "memory_gone"
    WAIT_IGNORED = "wait_ignored"
    """Under `run --without-wait` it stands for WAIT_END, and the next for EVENT_WAIT."""
    EVENT_WAIT_IGNORED = "event_wait_ignored"
    BLOCK_FREE = "block_free"
    """PyTorch's allocator has taken a block back. That is no access: only its next use is."""
    GRAPH_STEP = "graph_step"
    """A copy or a kernel inside a ggml graph on several streams. It conflicts only with others."""


QUEUED_WORK = frozenset(Operation) - {
    Operation.SYNCHRONIZE,
    Operation.EVENT_SYNCHRONIZE,
    Operation.DEVICE_SYNCHRONIZE,
    Operation.WAIT_END,
    Operation.WAIT_FAILED,
    Operation.WAIT_IGNORED,
    Operation.EVENT_WAIT_IGNORED,
    Operation.EVENT_NEW,
    Operation.EVENT_FREE,
    Operation.EVENT_RECORD,
    Operation.EVENT_WAIT,
    Operation.QUEUE_NEW,
    Operation.QUEUE_FREE,
    Operation.GRAPH_REPLAY_END,
}
"""The operations that give a queue work, if they name one. The others only order it."""


class Mode(StrEnum):
    READ = "read"
    WRITE = "write"
    FREE = "free"


class KernelUse(StrEnum):
    """The consumer of an access that was read from a kernel's code."""

    LOAD = "load"
    STORE = "store"
    ATOMIC = "atomic"

    @classmethod
    def of(cls, mode: Mode) -> "KernelUse":
        return cls.LOAD if mode is Mode.READ else cls.STORE


_KERNEL_USES = frozenset(KernelUse)


class Memory(StrEnum):
    DEVICE = "device"
    PINNED = "pinned"
    HOST = "host"
    MANAGED = "managed"


class Layer(StrEnum):
    CUDA = "cuda"
    HIP = "hip"


class QueueKind(StrEnum):
    BACKEND = "backend"
    """A ggml backend. The others are a runtime's streams."""
    LEGACY = "legacy"
    BLOCKING = "blocking"
    PER_THREAD = "per-thread"
    NON_BLOCKING = "non-blocking"
    BRANCH = "branch"
    """A forked branch of a captured graph."""


class Call(NamedTuple):
    """A function of a GPU runtime."""

    name: str
    layer: Layer
    operation: Operation
    """What it does there. Its event's operation may say instead what ggml meant by it."""


@dataclass(frozen=True, eq=False)
class Queue:
    id: int
    name: str
    backend: str
    device: str
    kind: QueueKind = QueueKind.BACKEND
    integrated: bool = False
    """For a ggml backend: whether ggml calls its device an integrated GPU."""
    version: str = ""
    """For a ggml backend: that of ggml, if it has one."""


@dataclass(frozen=True, eq=False)
class Buffer:
    id: int
    name: str
    backend: str
    device: str
    memory: Memory
    usage: str = "any"
    size: int | None = None
    """None for the stand-in buffer of pageable memory, whose offsets are addresses."""
    plain: bool = False
    """Whether ggml itself serves its transfers, with memcpy."""
    pooled: bool = False
    """Whether it was allocated in stream order."""


class Access(NamedTuple):
    buffer: Buffer
    offset: int
    length: int
    mode: Mode
    exact: bool = True
    """False when the range is only an upper bound."""
    tensor: str = ""
    consumer: str = ""
    """For a graph's read: the first operator that uses the tensor. Or else a `KernelUse`."""
    operand: int | None = None
    width: int = 0
    stride: int = 0
    """With a stride, it touches only the first `width` bytes of each stride of its range."""
    row_list: int = 0
    """Which of its event's `rows`, counted from 1, picks among those strides."""

    @property
    def end(self) -> int:
        return self.offset + self.length

    @property
    def is_from_kernel_code(self) -> bool:
        return self.consumer in _KERNEL_USES


_SMALL_FOOTPRINT = 8


class Footprint:
    """The accesses of one operation. Events that repeat them share the object."""

    __slots__ = ("__weakref__", "accesses", "outline")

    def __init__(self, accesses: tuple[Access, ...]) -> None:
        self.accesses = self.outline = accesses
        """The outline has at least one of the accesses for each buffer and mode."""
        if len(accesses) > _SMALL_FOOTPRINT:
            self.outline = tuple({(one.buffer, one.mode): one for one in accesses}.values())


NO_ACCESSES = Footprint(())


class Event(NamedTuple):
    """One recorded call, or part of one. Loops repeat its fields from `operation` to `thread`."""

    id: EventId
    operation: Operation
    queue: Queue | None = None
    footprint: Footprint | None = None
    source_queue: Queue | None = None
    buffer: Buffer | None = None
    gpu_event: int | None = None
    stack: StackId | None = None
    call: Call | None = None
    process: int = 1
    thread: int = 0
    time_ns: int = 0
    related: EventId | None = None
    """The entry of a wait that ends; for a store, an event that it came after; for a later part
    of work that runs on several queues, the first part."""
    rows: str | None = None
    """The rows that a graph's indices pick, as rows.py reads them."""


AccessRow = tuple[int, int, int, str, int, int, str, int, int, int, int]
"""An access's columns from `buffer_id` on. 0 or "" stands for a missing tensor or consumer."""
EventColumns = Sequence[Sequence[Any]]
"""Some events, one field after another, with ids in place of objects. After `thread` comes the
`form` of a transfer, which only the SQL views show."""


PYTHON_MODULE = "<python>"


class Frame(NamedTuple):
    module: str
    offset: int
    """In a Python frame, the number of lines from the start of its function."""
    function: str | None = None
    exported: bool = False
    file: str | None = None
    line: int | None = None
    place: str | None = None
    """Its symbol and its offset from that, which edits to other functions leave as they are."""

    @property
    def label(self) -> str:
        return self.function or f"{self.module}+{self.offset:#x}"

    @property
    def is_python(self) -> bool:
        return self.module == PYTHON_MODULE


Stack = tuple[Frame, ...]


class Effect(Enum):
    """What a gap does to the verdict."""

    BLIND = auto()
    """Something ran that could touch watched memory or order work, and is not accounted for."""
    NOTE = auto()


class GapKind(StrEnum):
    """Every kind of gap, with its effect. docs/limits.md says what each means."""

    effect: Effect

    def __new__(cls, name: str, effect: Effect = Effect.BLIND) -> "GapKind":
        kind = str.__new__(cls, name)
        kind._value_, kind.effect = name, effect
        return kind

    LOST = "lost", Effect.BLIND
    DIED = "died", Effect.BLIND
    LAYOUT = "layout", Effect.BLIND
    UNOBSERVED = "unobserved", Effect.BLIND
    SIMULATION = "simulation", Effect.BLIND
    EXPERIMENT = "experiment", Effect.BLIND
    UNRECORDED = "unrecorded", Effect.BLIND
    GRAPHS = "graphs", Effect.BLIND
    KERNELS = "kernels", Effect.BLIND
    POINTERS = "pointers", Effect.BLIND
    BLAS = "blas", Effect.BLIND
    CALLBACK = "callback", Effect.BLIND
    CONTEXTS = "contexts", Effect.BLIND
    MEMORY = "memory", Effect.BLIND
    FREES = "frees", Effect.BLIND
    STORES = "stores", Effect.BLIND
    UNGUARDED = "unguarded", Effect.BLIND

    INTERFACE = "interface", Effect.NOTE
    UNWATCHED = "unwatched", Effect.NOTE
    BOUNDS = "bounds", Effect.NOTE
    RULES = "rules", Effect.NOTE
    WORKLOAD = "workload", Effect.NOTE
    UNTESTED = "untested", Effect.NOTE
    INSERTED = "inserted", Effect.NOTE
    IGNORED = "ignored", Effect.NOTE
    TRIMMED = "trimmed", Effect.NOTE
    CUT = "cut", Effect.NOTE
    FLUSH = "flush", Effect.NOTE
    PYTHON = "python", Effect.NOTE
    TORCH = "torch", Effect.NOTE
    SYMBOLS = "symbols", Effect.NOTE


BLIND_KINDS = tuple(kind for kind in GapKind if kind.effect is Effect.BLIND)
_NOTES = frozenset(kind for kind in GapKind if kind.effect is Effect.NOTE)


class Gap(NamedTuple):
    kind: str
    """A `GapKind`, unless a later release wrote the trace."""
    detail: str

    @property
    def is_blind(self) -> bool:
        """Whether it rules out a clean verdict. A kind that is not known here does."""
        return self.kind not in _NOTES


class Process(NamedTuple):
    id: int
    pid: int
    program: str
    finished: bool
    """Whether the recorder saw it exit, and so looked for direct stores up to its end."""
    seen_ns: int = 0
    """When it was last known to be alive, on the clock of the events."""
    replaced: bool = False
    """It called exec, and goes on as a later process with the same pid."""


class Hole(NamedTuple):
    """Events are missing here, so nothing is known of the work that was pending."""

    next_event: EventId
    process: int | None
    """None for all of them."""


class Trimming(NamedTuple):
    """How far a trace has been trimmed."""

    last_event: EventId
    """The last that its stored results cover."""
    first_kept: EventId
    """From here on, no event has been dropped."""
    dropped: int


class StoredRow(NamedTuple):
    """A part of the results that a trimmed trace keeps in place of its dropped events."""

    kind: str
    data: str
    """Only the sanitizer knows what it means."""


@dataclass(frozen=True)
class Simulation:
    device: str
    devices: int = 1
    schedule: str = "eager"
    seed: int = 0


@dataclass(frozen=True)
class Run:
    """How the program was started and how it ended."""

    version: str
    started: str
    command: str
    environment: str
    simulation: Simulation | None = None
    workload: str | None = None
    exit_status: int | None = None
    """Negative for a signal. None if the end was not seen."""
    told_to_stop: bool = False
    workload_failure: str | None = None
    invalid_indices: int = 0

    @property
    def failed(self) -> bool:
        return bool(self.exit_status) and not self.told_to_stop


def merged(ranges: Iterable[tuple[int, int]], slack: int = 0) -> list[tuple[int, int]]:
    """In order. A range joins the one before if it starts at most `slack` after that one's end."""
    result: list[tuple[int, int]] = []
    for start, end in sorted(ranges):
        if result and start <= result[-1][1] + slack:
            result[-1] = result[-1][0], max(end, result[-1][1])
        else:
            result.append((start, end))
    return result


def describe_exit(status: int) -> str:
    """Completes a sentence about a process, from a status that is negative for a signal."""
    if status >= 0:
        return f"exited with status {status}"
    names = {member.value: member.name for member in signal.Signals}
    return f"was killed by {names.get(-status, f'signal {-status}')}"
