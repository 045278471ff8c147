"""Writes a process's events by hand, and judges them without a trace file."""

from itertools import count
from types import SimpleNamespace

from hazard_trace.sanitizer.analysis.analyser import analyse
from hazard_trace.sanitizer.gate.verdict import Gate, judge
from hazard_trace.tracer.trace.events import (
    Access,
    Buffer,
    Event,
    Footprint,
    Frame,
    Memory,
    Mode,
    Operation,
    Process,
    Queue,
    Run,
)
from hazard_trace.tracer.trace.rows import template_of_rows

GPU = Queue(1, "GPU0", "CUDA", "GPU0")
OTHER_GPU = Queue(2, "GPU1", "CUDA", "GPU1")
NOVEL = Queue(3, "Novel0", "Novel", "Novel0")
DEVICE = Buffer(1, "GPU0", "CUDA", "GPU0", Memory.DEVICE, size=1024)
PINNED = Buffer(2, "GPU_Host", "CUDA", "GPU0", Memory.PINNED, size=1024, plain=True)
PAGEABLE = Buffer(3, "CPU", "", "", Memory.HOST, size=1024, plain=True)
NOVEL_MEMORY = Buffer(4, "Novel0", "Novel", "Novel0", Memory.DEVICE, size=1024)


def read(buffer, start=0, end=64, tensor="x", exact=True):
    return Access(buffer, start, end - start, Mode.READ, exact, tensor)


def write(buffer, start=0, end=64, tensor="x", exact=True):
    return Access(buffer, start, end - start, Mode.WRITE, exact, tensor)


def encode_rows(groups):
    return template_of_rows(len(groups)) % tuple(number for one in groups for number in one)


def frames(*functions, module="libprogram.so"):
    return tuple(Frame(module, 0, function, exported=True) for function in functions)


def table(mode, rows, stride=8, width=8, start=0, row_list=1):
    whole = mode(DEVICE, start, start + rows * stride, exact=False)
    return whole._replace(width=width, stride=stride, row_list=row_list)


class Story:
    """Has the parts of a Trace that the analysis reads."""

    holes, trimming, concluded_by, is_live, generation = (), None, None, False, 0
    folds = SimpleNamespace(next_loop=lambda *stretch: None)

    def __init__(self):
        self.run = Run("0", "", "program", "", exit_status=0)
        self.gaps = []
        self.processes = {1: Process(1, 100, "program", finished=True)}
        self.log = []
        self._ids = count(1)
        self._footprints = {}
        self._stacks = {(): None}

    @property
    def last_event(self):
        return len(self.log)

    def events(self, first=1, last=None, most=-1):
        chosen = self.log[max(first, 1) - 1 : last]
        return iter(chosen if most < 0 else chosen[:most])

    def process_of(self, queue):
        return self.processes[1]

    def stack(self, number):
        return next(stack for stack, known in self._stacks.items() if known == number)

    def add(self, operation, *accesses, stack=(), **fields):
        footprint = self._footprints.setdefault(accesses, Footprint(accesses)) if accesses else None
        number = self._stacks.setdefault(stack, len(self._stacks))
        at = next(self._ids)
        fields |= {"footprint": footprint, "stack": number, "thread": 100, "time_ns": at * 25_000}
        event = Event(at, Operation(operation), **fields)
        self.log.append(event)
        return event

    def launch(self, queue, *accesses, **fields):
        return self.add("graph_launch", *accesses, queue=queue, **fields)

    def host(self, operation, *accesses, **fields):
        return self.add(operation, *accesses, buffer=accesses[0].buffer, **fields)

    def free(self, buffer, **fields):
        return self.host("buffer_free", Access(buffer, 0, buffer.size, Mode.FREE), **fields)

    def end_wait(self, entry):
        self.add("wait_end", related=entry.id)

    def synchronize(self, queue):
        self.end_wait(self.add("synchronize", queue=queue))

    def judge(self, fail_on=(), suppressions=()):
        return judge(analyse(self), Gate(tuple(fail_on), tuple(suppressions)))

    def outcome(self):
        """Each finding's kind and certainty, from a story in which a queue did some work."""
        result = self.judge()
        assert result.analysis.coverage.queued_operations
        return [(finding.kind, finding.certainty) for finding in result.findings]
