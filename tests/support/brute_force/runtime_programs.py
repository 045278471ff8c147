"""Seeded random programs on CUDA or HIP, as events of the shapes that the recorder writes."""

import random
from dataclasses import dataclass, field
from itertools import count

from hazard_trace.tracer.trace.events import (
    Access,
    Buffer,
    Call,
    Memory,
    Mode,
    Operation,
    Queue,
    QueueKind,
)
from support.story import PAGEABLE, Story, read, write

SIZE = 16
CREATED = [QueueKind.BLOCKING, QueueKind.NON_BLOCKING]


@dataclass
class Executable:
    id: int
    nodes: list = field(default_factory=list)
    """Each is (lane, operation, accesses, event). Lane 0 is the stream of the launch."""
    branches: dict = field(default_factory=dict)


class RuntimeProgram:
    """Each program favours a few kinds of call, since too many waits would hide every rule."""

    def __init__(self, seed, layer):
        self.chance, self.layer, self.story = random.Random(seed), layer, Story()
        self.ids = count(10)
        self.devices = ["A", "B", "C"][: self.chance.choice([1, 1, 2, 2, 3])]
        self.legacy = {one: self.new_queue(one, QueueKind.LEGACY) for one in self.devices}
        self.streams = [*self.legacy.values(), self.new_queue("A", QueueKind.PER_THREAD)]
        self.on_devices = [self.new_buffer(device, Memory.DEVICE) for device in self.devices]
        self.pinned = self.new_buffer(self.chance.choice(self.devices), Memory.PINNED)
        self.managed = self.new_buffer(self.chance.choice(self.devices), Memory.MANAGED)
        self.open_waits, self.callbacks, self.executables = [], [], []
        for _ in range(self.chance.randint(1, 3)):
            self.create_stream()

    def play(self, length=None):
        work = [self.copy, self.memset, self.batch, self.peer_copy, self.replay, self.all_reduce]
        work += [self.ggml_graph, self.allocate, self.free, self.free_async, self.call_back]
        work += [self.gather]
        order = [self.create_stream, self.destroy_stream, self.use_event, self.use_event]
        order += [self.wait, self.wait, self.wait_for_event]
        steps = [self.kernel, self.store, self.end_wait]
        steps += self.chance.sample(work, 3) + self.chance.sample(order, 3)
        weights = [self.chance.randint(1, 6) for _ in steps]
        for step in self.chance.choices(steps, weights, k=length or self.chance.randint(8, 35)):
            step()
        return self.story.log

    def new_queue(self, device, kind):
        number = next(self.ids)
        return Queue(number, f"{device}:{kind}{number}", self.layer, device, kind)

    def new_buffer(self, device, memory, pooled=False):
        return Buffer(next(self.ids), memory, self.layer, device, memory, size=SIZE, pooled=pooled)

    def call(self, operation, *accesses, behaves_as=None, **fields):
        call = Call(operation, self.layer, Operation(behaves_as or operation))
        return self.story.add(operation, *accesses, call=call, **fields)

    def sometimes(self, probability=0.25):
        return self.chance.random() < probability

    def stream(self):
        return self.chance.choice(self.streams)

    def default_stream(self):
        kinds = (QueueKind.LEGACY, QueueKind.PER_THREAD)
        return self.chance.choice([one for one in self.streams if one.kind in kinds])

    def known_memory(self):
        return [*self.on_devices, self.pinned, self.managed]

    def access(self, mode, buffers=None, exact=True):
        start = self.chance.choice([0, 0, 2, 4, 6])
        buffer = self.chance.choice(buffers or [*self.known_memory(), PAGEABLE])
        return mode(buffer, start, start + self.chance.randint(2, 8), exact=exact)

    def operands(self, exact=True):
        modes = self.chance.choices([read, write], k=self.chance.randint(1, 3))
        return [self.access(mode, self.known_memory(), exact) for mode in modes]

    def store(self):
        buffers = [self.pinned, self.managed, PAGEABLE]
        self.story.add("host_store", self.access(write, buffers, exact=False))

    def kernel(self):
        """The operands of a library's call are exact, and a kernel's arguments are not."""
        self.call("kernel_launch", *self.operands(self.sometimes()), queue=self.stream())

    def copy(self):
        source, target = self.access(read), self.access(write)
        blocks = self.sometimes(0.5)
        operation = behaviour = "memcpy" if blocks else "memcpy_async"
        if self.sometimes():
            operation = "tensor_copy" if blocks else "tensor_copy_async"
        on_device = source.buffer in self.on_devices and target.buffer in self.on_devices
        if self.layer == "hip" and on_device and self.sometimes():  # A 2D copy.
            behaviour = "memcpy_async"
        stream = self.default_stream() if blocks else self.stream()
        self.call(operation, source, target, behaves_as=behaviour, queue=stream)

    def memset(self):
        target = self.access(write, self.known_memory())
        if self.sometimes():
            self.call("memset_async", target, queue=self.stream())
        else:
            operation = self.chance.choice(["memset", "buffer_clear"])
            self.call(operation, target, behaves_as="memset", queue=self.default_stream())

    def batch(self):
        """A copy that races with another of its batch is recorded on a branch."""
        stream, fork, join = self.stream(), next(self.ids), next(self.ids)
        name, races = "memcpy_batch_async", self.sometimes()
        source, target = self.access(read), self.access(write)
        order = self.chance.choice(["stream", "during call", "any"])
        if races:
            self.call("event_record", behaves_as=name, queue=stream, gpu_event=fork)
        if order != "stream":
            self.call(name, source)
        self.call(name, *([] if order == "during call" else [source]), target, queue=stream)
        if races:
            branch = self.new_queue(stream.device, QueueKind.BRANCH)
            self.call("event_wait", behaves_as=name, queue=branch, gpu_event=fork)
            self.call(name, self.access(write, [target.buffer]), queue=branch)
            self.call("event_record", behaves_as=name, queue=branch, gpu_event=join)
            self.call("event_wait", behaves_as=name, queue=stream, gpu_event=join)

    def peer_copy(self):
        ends = self.access(read, self.on_devices), self.access(write, self.on_devices)
        if self.sometimes():
            self.call("memcpy_peer_async", *ends, queue=self.stream())
        elif self.layer == "cuda":
            self.call("memcpy_peer", *ends, queue=self.default_stream())
        else:  # HIP has no per-thread variant of it.
            self.call("memcpy_peer", *ends, queue=self.legacy[self.chance.choice(self.devices)])

    def gather(self):
        """Each device copies to the same one."""
        target = self.chance.choice(self.on_devices)
        for stream in self.chance.sample(list(self.legacy.values()), len(self.legacy)):
            ends = self.access(read, self.on_devices), self.access(write, [target])
            self.call("memcpy_peer", *ends, queue=stream)

    def allocate(self):
        stream = self.stream()
        buffer = self.new_buffer(stream.device, Memory.DEVICE, pooled=True)
        self.on_devices.append(buffer)
        self.call("buffer_alloc_async", write(buffer, 0, SIZE), queue=stream, buffer=buffer)

    def free(self):
        """The memory stays in use, as it does when the next allocation gets its address."""
        current = self.legacy[self.chance.choice(self.devices)]
        buffer = self.chance.choice([*self.known_memory(), None])
        accesses = [Access(buffer, 0, SIZE, Mode.FREE)] if buffer else []
        self.call("buffer_free", *accesses, buffer=buffer, source_queue=current)

    def free_async(self):
        buffer = self.chance.choice(self.on_devices)
        whole = Access(buffer, 0, SIZE, Mode.FREE)
        self.call("buffer_free_async", whole, queue=self.stream(), buffer=buffer)

    def create_stream(self):
        stream = self.new_queue(self.chance.choice(self.devices), self.chance.choice(CREATED))
        self.streams.append(stream)
        self.call("queue_new", queue=stream)

    def destroy_stream(self):
        if created := [stream for stream in self.streams if stream.kind in CREATED]:
            stream = self.chance.choice(created)
            self.streams.remove(stream)
            self.call("queue_free", queue=stream)
        self.create_stream()

    def use_event(self):
        gpu_event = self.chance.randint(1, 2)
        if self.sometimes(0.05):
            self.call("event_free", gpu_event=gpu_event)
        for operation in ("event_record", "event_wait"):
            if self.sometimes(0.7):
                self.call(operation, queue=self.stream(), gpu_event=gpu_event)

    def enter_wait(self, operation, **fields):
        """Other threads may go on until it ends, if it ever does."""
        self.open_waits.append(self.call(operation, **fields))
        if self.sometimes(0.7):
            self.story.end_wait(self.open_waits.pop())

    def wait(self):
        stream = self.stream()
        if self.sometimes(0.15):
            self.enter_wait("device_synchronize", queue=self.legacy[stream.device])
        elif self.layer == "hip" and stream.kind is QueueKind.LEGACY and self.sometimes(0.5):
            self.enter_wait("synchronize", behaves_as="event_synchronize", queue=stream)
        else:
            self.enter_wait("synchronize", queue=stream)

    def wait_for_event(self):
        self.use_event()
        self.enter_wait("event_synchronize", gpu_event=self.chance.randint(1, 2))

    def end_wait(self):
        if self.open_waits:
            entry = self.open_waits.pop(self.chance.randrange(len(self.open_waits)))
            self.story.add("wait_failed" if self.sometimes() else "wait_end", related=entry.id)
        elif self.callbacks:
            reached = self.callbacks.pop(0)
            self.story.end_wait(self.call("event_synchronize", gpu_event=reached))
            self.call("event_free", behaves_as="event_synchronize", gpu_event=reached)

    def call_back(self, stream=None, behaves_as=None):
        self.callbacks.append(reached := next(self.ids))
        stream = stream or self.stream()
        self.call("host_function", behaves_as=behaves_as, queue=stream, gpu_event=reached)

    def all_reduce(self):
        """The parts of NCCL's have a call, and those of ggml's own have none."""
        first, add = None, self.chance.choice([self.call, self.story.add])
        for device in self.chance.sample(self.devices, len(self.devices)):
            stream = self.chance.choice([one for one in self.streams if one.device == device])
            own = [one for one in self.on_devices if one.device == device]
            sources = self.on_devices if self.sometimes() else own
            ends = self.access(read, sources), self.access(write, own)
            part = add("all_reduce", *ends, queue=stream, related=first)
            first = first or part.id

    def ggml_graph(self):
        """Its whole footprint lands on each stream that it uses, and again after a wait."""
        first, accesses = None, self.operands()
        for _ in range(self.chance.randint(1, 3)):
            fields = {"queue": self.stream(), "related": first, "behaves_as": "kernel_launch"}
            part = self.call("graph_launch", *accesses, **fields)
            first = first or part.id
            if self.sometimes():
                self.chance.choice([self.use_event, self.wait, self.free])()

    def captured_node(self, lane):
        match self.chance.choice(["copy", "copy", "kernel", "kernel", "memset", "other"]):
            case "copy":
                return lane, "memcpy_async", [self.access(read), self.access(write)], None
            case "kernel":
                return lane, "kernel_launch", self.operands(exact=False), None
            case "memset":
                return lane, "memset_async", [self.access(write, self.known_memory())], None
        operation = self.chance.choice(["host_function", "event_record", "event_wait"])
        return lane, operation, [], self.chance.randint(1, 2)

    def capture(self):
        def edge(leader, follower):
            event = next(self.ids)
            return [(leader, "event_record", [], event), (follower, "event_wait", [], event)]

        nodes, lanes = [self.captured_node(0)], range(self.chance.choice([1, 1, 2, 3]))
        for lane in lanes[1:]:
            nodes += edge(self.chance.randrange(lane), lane)
        nodes += [self.captured_node(lane) for lane in self.chance.sample(lanes, len(lanes))]
        for lane in lanes[1:]:
            nodes += edge(lane, 0)
        return Executable(next(self.ids), nodes)

    def replay(self):
        if not self.executables or self.sometimes(0.2):
            self.executables.append(self.capture())
        self.launch(self.chance.choice(self.executables), self.stream())

    def launch(self, executable, stream):
        self.call("graph_replay", queue=stream, gpu_event=executable.id)
        for lane, operation, accesses, gpu_event in executable.nodes:
            if lane and lane not in executable.branches:
                executable.branches[lane] = self.new_queue(stream.device, QueueKind.BRANCH)
            queue = executable.branches[lane] if lane else stream
            if operation == "host_function":
                self.call_back(queue, "graph_replay")
            else:
                fields = {"queue": queue, "gpu_event": gpu_event, "behaves_as": "graph_replay"}
                self.call(operation, *accesses, **fields)
        fields = {"queue": stream, "gpu_event": executable.id, "behaves_as": "graph_replay"}
        self.call("graph_replay_end", **fields)
