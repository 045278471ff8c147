"""Saves a Story as a trace file, and has the stories that the viewer's tests share."""

import sqlite3
from contextlib import closing
from dataclasses import asdict, replace

from hazard_trace.tracer.trace.events import (
    Access,
    Buffer,
    Frame,
    Gap,
    GapKind,
    Memory,
    Mode,
    Operation,
    Run,
    Simulation,
)
from hazard_trace.tracer.trace.schema import TABLES
from hazard_trace.tracer.trace.writer import Store, state_row_counts
from support.story import DEVICE, GPU, OTHER_GPU, PINNED, Story, encode_rows, frames, read, write

HOSTILE = "\x1b[2J[bold]x[/]\n```|<b>&]]>{0}'; DROP TABLE events;--\u202e\uffff"
HOSTILE_SHOWN = "\\x1b[2J[bold]x[/]\\n```|<b>&]]>{0}';"
RUN = Run("0.1.0", "2026-01-01T00:00:00+00:00", "server -ngl 99", "", exit_status=0)


def save(story, path):
    with closing(sqlite3.connect(path)) as connection:
        saver = _Saver(Store(connection))
        saver.put("processes", **story.processes[1]._asdict())
        for event in story.log:
            saver.event(event, story.stack(event.stack))
        for gap in story.gaps:
            saver.writer.add_gap(gap)
        saver.writer.set_run(story.run)
        saver.writer.finish()
    return path


def alter(path, sql, *, recounted=True):
    """Edits a trace. Unless it is recounted, the reader will see that rows came or went."""
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.executescript(sql)
        if recounted:
            state_row_counts(connection)
    return path


class _Saver:
    def __init__(self, writer):
        self.writer = writer
        self._saved = {}

    def put(self, table, **values):
        """Columns that a story knows nothing of are left empty."""
        empty = {
            name: None if name == "id" or column.may_be_null else "" if column.type == "TEXT" else 0
            for name, column in TABLES[table].items()
        }
        row = empty | {"process_id": 1} | values
        self.writer.insert(table, [tuple(row[column] for column in TABLES[table])])

    def event(self, event, stack):
        self.put(
            "events",
            id=event.id,
            thread=100,
            time_ns=event.id * 25_000,
            operation_id=list(Operation).index(event.operation) + 1,
            queue_id=self._once(event.queue, self._queue),
            source_queue_id=self._once(event.source_queue, self._queue),
            buffer_id=self._once(event.buffer, self._buffer),
            gpu_event=event.gpu_event,
            footprint_id=self._once(event.footprint, self._footprint),
            stack_id=self._once(stack, self._stack),
            related_id=event.related,
            rows=event.rows,
        )

    def _once(self, thing, save):
        if thing and thing not in self._saved:
            self._saved[thing] = save(thing)
        return self._saved.get(thing)

    def _queue(self, queue):
        self.put("queues", **asdict(queue))
        return queue.id

    def _buffer(self, buffer):
        self.put("buffers", **asdict(buffer), allocation_id=buffer.id)
        return buffer.id

    def _footprint(self, footprint):
        number = self.writer.next_id("footprints")
        for access in footprint.accesses:
            buffer = self._once(access.buffer, self._buffer)
            tensor = self._once(access.tensor, lambda name: self.writer.add("tensors", name))
            ids = {"footprint_id": number, "buffer_id": buffer, "tensor_id": tensor}
            self.put("accesses", **access._asdict(), **ids)
        return number

    def _stack(self, stack):
        number = self.writer.next_id("stacks")
        for depth, frame in enumerate(stack):
            frame_id = self.writer.next_id("frames")
            self.put("frames", id=frame_id, **frame._asdict())
            self.put("stacks", stack_id=number, depth=depth, frame_id=frame_id)
        return number


def wait(story, queue):
    story.end_wait(story.add("synchronize", queue=queue, stack=frames("sample", "serve")))


def serving(rounds=3, fixed=False, source=None):
    """Each round overwrites `mask` under a graph. `hidden` crosses two GPUs and is always ordered.

    One round is events 1 to 9: set, launch, set, record, event wait, launch, download, wait, end.
    """
    story = Story()
    story.run = replace(RUN, simulation=Simulation("integrated", 2))
    setter = (Frame("libprogram.so", 0, "set_inputs", True, source, source and 3), *frames("serve"))
    compute = frames("compute", "serve")
    for _ in range(rounds):
        story.host("tensor_set", write(PINNED, 128, 192, "mask"), stack=setter)
        inputs = read(PINNED, 128, 224, "mask"), write(DEVICE, 0, 256, "hidden")
        story.launch(GPU, *inputs, stack=compute)
        if fixed:
            wait(story, GPU)
        story.host("tensor_set", write(PINNED, 128, 192, "mask"), stack=setter)
        story.add("event_record", queue=GPU, gpu_event=1, stack=compute)
        story.add("event_wait", queue=OTHER_GPU, gpu_event=1, stack=compute)
        story.launch(OTHER_GPU, read(DEVICE, 0, 256, "hidden"), stack=compute)
        download = read(DEVICE, 512, 768, "logits"), write(PINNED, 512, 768, "logits")
        story.add("tensor_get_async", *download, queue=OTHER_GPU, stack=frames("fetch", "serve"))
        wait(story, OTHER_GPU)
    return story


def with_more_findings(story):
    """Adds a certain read-after-write on GPU1, and a possible write-after-write on GPU0."""
    story.launch(OTHER_GPU, write(PINNED, 512, 768, "logits"), stack=frames("compute"))
    story.host("tensor_get", read(PINNED, 512, 768, "logits"), stack=frames("sample"))
    story.launch(GPU, write(DEVICE, 0, 512, "cache", exact=False), stack=frames("compute"))
    for _ in range(2):
        story.host("tensor_set", write(DEVICE, 0, 64, "cache"), stack=frames("restore"))
    wait(story, GPU)
    wait(story, OTHER_GPU)
    return story


def with_waits():
    """After one race, each round has a wait that is needed and one that is idle."""
    story = Story()
    story.launch(GPU, read(DEVICE, tensor="cache"), stack=frames("compute"))
    story.host("tensor_set", write(DEVICE, tensor="cache"), stack=frames("restore"))
    for _ in range(2):
        story.launch(GPU, read(PINNED, tensor="mask"), stack=frames("compute", "serve"))
        story.end_wait(story.add("synchronize", queue=GPU, stack=frames("finish", "serve")))
        story.host("tensor_set", write(PINNED, tensor="mask"), stack=frames("set_inputs", "serve"))
        story.end_wait(story.add("synchronize", queue=GPU, stack=frames("again", "serve")))
    return story


def strided():
    """A graph reads the first 16 bytes of each 256, and the host overwrites the first 600."""
    story = Story()
    story.launch(GPU, read(DEVICE, 0, 784, "view")._replace(width=16, stride=256))
    story.host("tensor_set", write(DEVICE, 0, 600, "view"))
    return story


def by_rows(*picked):
    """Graphs each write one row of a table, and the host sets its row 2 under each."""
    story = Story()
    table = write(DEVICE, 0, 1024, "table", False)._replace(width=64, stride=64, row_list=1)
    for row in picked:
        story.launch(GPU, table, rows=None if row is None else encode_rows([(1, row, 1, 0, 1)]))
        story.host("tensor_set", write(DEVICE, 128, 192, "table"))
        story.synchronize(GPU)
    return story


def freed():
    story = Story()
    heap = Buffer(9, "ordinary memory", "", "", Memory.HOST)
    queue = replace(GPU, backend="Metal")
    story.add("tensor_get_async", write(heap, 0x7000, 0x7100, "result"), queue=queue)
    story.add("host_free", Access(heap, 0x7000, 0x100, Mode.FREE), stack=frames("decode"))
    return story


def cut_short():
    story = serving(1, fixed=True)
    story.launch(GPU, read(DEVICE), stack=frames("compute"))
    story.add("synchronize", queue=GPU, stack=frames("sample"))
    story.run = replace(RUN, exit_status=-9)
    story.processes[1] = story.processes[1]._replace(finished=False)
    story.gaps = [Gap(GapKind.LOST, "events were lost")]
    return story


def hung(seconds=45):
    """GPU0 was two graphs deep once. At the end the host waits for it, and GPU1 has a copy."""
    story = Story()
    story.launch(GPU, read(DEVICE))
    story.launch(GPU, read(DEVICE))
    wait(story, GPU)
    story.launch(GPU, read(DEVICE))
    story.add("tensor_get_async", write(PINNED), queue=GPU)
    story.add("tensor_set_async", write(DEVICE, 512, 576), queue=OTHER_GPU)
    entry = story.add("synchronize", queue=GPU, stack=frames("sample", "serve"))
    story.run = replace(RUN, exit_status=-9)
    seen = entry.id * 25_000 + seconds * 10**9
    story.processes[1] = story.processes[1]._replace(finished=False, seen_ns=seen)
    return story


def hostile():
    """Every name that a trace can hold is hostile, in more findings than Markdown shows in full."""
    story = Story()
    story.run = replace(RUN, command=HOSTILE, version=HOSTILE, simulation=Simulation(HOSTILE))
    story.gaps = [Gap(GapKind.LOST, HOSTILE)]
    queue, buffer = replace(GPU, name=HOSTILE), replace(PINNED, name=HOSTILE)
    for number in range(5):
        stack = (Frame(HOSTILE, 0, f"{HOSTILE}{number}", True, HOSTILE + "\0", 1),)
        story.launch(queue, read(buffer, tensor=HOSTILE), stack=stack)
        story.host("tensor_set", write(buffer, tensor=HOSTILE), stack=stack)
        story.synchronize(queue)
    story.launch(queue, stack=stack)
    story.add("synchronize", queue=queue, stack=stack)
    story.processes[1] = story.processes[1]._replace(program=HOSTILE)
    return story
