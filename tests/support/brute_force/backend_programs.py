"""Seeded random programs on ggml's backends."""

import random

from hazard_trace.tracer.trace.events import Buffer, Memory, Mode, Queue
from support.brute_force.backends import SMALL_COPY
from support.story import (
    DEVICE,
    GPU,
    NOVEL,
    NOVEL_MEMORY,
    OTHER_GPU,
    PAGEABLE,
    PINNED,
    Story,
    frames,
    read,
    write,
)

QUEUES = [
    GPU,
    OTHER_GPU,
    NOVEL,
    Queue(4, "GPU0", "CUDA", "GPU0"),
    *(Queue(number, "Vulkan0", "Vulkan", "Vulkan0") for number in (5, 6)),
    *(Queue(number, "MTL", "SIM-Metal", f"MTL{number // 9}") for number in (7, 8, 9)),
]
PRIVATE = Buffer(5, "MTL0_Private", "SIM-Metal", "MTL0", Memory.DEVICE, size=1024)
ON_VULKAN = Buffer(6, "Vulkan0", "Vulkan", "Vulkan0", Memory.DEVICE, size=1024)
ON_OTHER_VULKAN = Buffer(7, "Vulkan1", "Vulkan", "Vulkan1", Memory.DEVICE, size=1024)
LARGE_PINNED = Buffer(8, "Vulkan_Host", "Vulkan", "Vulkan0", Memory.PINNED, size=1 << 20)
VERSIONS = ["", "0.9.11", "0.14.9", "0.15.0", "0.99.0", "1.0.0", "1.0.0", "1.0.0", "1.2.0", "10.0"]


class BackendProgram:
    buffers = (DEVICE, PINNED, PAGEABLE, NOVEL_MEMORY, PRIVATE)

    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.story = Story()
        self.queues = self.choose_queues()
        self.open_waits = []
        # Few footprints, so that they repeat while pending.
        self.footprints = [
            [
                self.access(self.chance.choice([read, write]))
                for _ in range(self.chance.randint(1, 4))
            ]
            for _ in range(5)
        ]

    def choose_queues(self):
        return self.chance.sample(QUEUES, self.chance.randint(1, 5))

    def steps(self):
        work = [self.launch, self.transfer, self.copy, self.host_work, self.all_reduce]
        return [*work, self.free, self.enter_wait, self.end_wait, self.use_event]

    def play(self):
        steps = self.steps()
        weights = [self.chance.randint(1, 6) for _ in steps]
        for step in self.chance.choices(steps, weights, k=self.chance.randint(5, 70)):
            step()
        return self.story.log

    def access(self, mode, buffers=None):
        start = self.chance.randrange(12)
        end = start + self.chance.randrange(7)
        buffer = self.chance.choice(buffers or self.buffers)
        return mode(buffer, start, end, exact=self.chance.random() < 0.7)

    def queue(self):
        return self.chance.choice(self.queues)

    def launch(self):
        stack = frames(self.chance.choice("ab"))
        self.story.launch(self.queue(), *self.chance.choice(self.footprints), stack=stack)

    def transfer(self):
        operation, on_host, on_device = self.chance.choice(
            [("tensor_set_async", read, write), ("tensor_get_async", write, read)]
        )
        host = self.access(on_host, [PINNED, PAGEABLE])
        device = self.access(on_device, [DEVICE, NOVEL_MEMORY])
        self.story.add(operation, device, host, queue=self.queue())

    def copy(self):
        accesses = self.access(read), self.access(write)
        self.story.add(
            "tensor_copy_async", *accesses, queue=self.queue(), source_queue=self.queue()
        )

    def all_reduce(self):
        """With one part on each device. Metal and Vulkan have none."""
        able = {one.device: one for one in self.queues if one.backend in ("CUDA", "Novel")}
        first = None
        for queue in self.chance.sample(list(able.values()), len(able)):
            part = self.story.add("all_reduce", *self.in_place(queue), queue=queue, related=first)
            first = first or part.id

    def in_place(self, queue):
        source = self.access(
            read, [{"GPU0": DEVICE, "GPU1": PINNED}.get(queue.device, NOVEL_MEMORY)]
        )
        return source, source._replace(mode=Mode.WRITE)

    def host_work(self):
        operation = self.chance.choice(["host_graph", "tensor_set", "host_store"])
        self.story.host(operation, *self.chance.choice(self.footprints))

    def free(self):
        if self.chance.random() < 0.3:
            self.story.free(self.chance.choice(self.buffers))
        elif self.chance.random() < 0.2:
            self.story.add("queue_free", queue=self.queue())

    def enter_wait(self):
        """Other threads go on until it ends, if it ever does."""
        if self.chance.random() < 0.5:
            entry = self.story.add("synchronize", queue=self.queue())
        else:
            entry = self.story.add("event_synchronize", gpu_event=self.chance.randint(1, 3))
        self.open_waits.append(entry)

    def end_wait(self):
        if self.open_waits:
            entry = self.open_waits.pop(self.chance.randrange(len(self.open_waits)))
            operation = "wait_failed" if self.chance.random() < 0.1 else "wait_end"
            self.story.add(operation, related=entry.id)

    def use_event(self):
        operation = self.chance.choice(["event_record", "event_wait"])
        self.story.add(operation, queue=self.queue(), gpu_event=self.chance.randint(1, 3))


class IntegratedProgram(BackendProgram):
    """On Vulkan, with versions and sizes on either side of an integrated GPU's rules."""

    buffers = (ON_VULKAN, ON_VULKAN, ON_OTHER_VULKAN, LARGE_PINNED, PAGEABLE)

    def choose_queues(self):
        integrated, version = self.chance.random() < 0.85, self.chance.choice(VERSIONS)
        devices = ["Vulkan0", "Vulkan0", "Vulkan1"][: self.chance.randint(1, 3)]
        return [
            Queue(number, device, "Vulkan", device, integrated=integrated, version=version)
            for number, device in enumerate(devices)
        ]

    def steps(self):
        return [*super().steps(), self.copy_input, self.copy_input, self.get, self.synchronize]

    def copy_input(self):
        queue, length = self.queue(), self.chance.choice([8, 8, SMALL_COPY, SMALL_COPY + 1])
        source_queue = self.chance.choice([None, None, queue, self.queue()])
        accesses = read(LARGE_PINNED, 0, length), self.access(write, [ON_VULKAN])
        self.story.add("tensor_copy_async", *accesses, queue=queue, source_queue=source_queue)

    def get(self):
        self.story.host("tensor_get", self.access(read), self.access(write, [PAGEABLE]))

    def synchronize(self):
        self.story.synchronize(self.queue())


class RpcProgram(BackendProgram):
    """On two servers with two devices each, and a local GPU."""

    buffers = (
        *(Buffer(9 + n, f"RPC{n % 2}", "RPC", f"RPC{n}", Memory.DEVICE, size=1024) for n in (1, 2)),
        PINNED,
        PAGEABLE,
    )

    def choose_queues(self):
        remote = [Queue(10 + n, f"RPC{n % 2}", "RPC", f"RPC{n}") for n in range(4)]
        return self.chance.sample([GPU, *remote], self.chance.randint(1, 5))

    def steps(self):
        """RPC has no asynchronous copy."""
        return [step for step in super().steps() if step != self.copy]
