"""Seeded random programs: the detector and a reachability search must find the same conflicts."""

import random
from collections import Counter

import pytest

from hazard_trace.tracer.events import Buffer, Memory, Queue
from support.brute_force import brute_force_conflicts, detected_conflicts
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
BUFFERS = [DEVICE, PINNED, PAGEABLE, NOVEL_MEMORY, PRIVATE]
PROGRAMS_PER_TEST = 400


class RandomProgram:
    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.story = Story()
        self.queues = self.chance.sample(QUEUES, self.chance.randint(1, 5))
        self.open_waits = []
        # Few footprints, so that they repeat while pending.
        self.footprints = [
            [
                self.access(self.chance.choice([read, write]))
                for _ in range(self.chance.randint(1, 4))
            ]
            for _ in range(5)
        ]
        steps = [self.launch, self.transfer, self.copy, self.host_work, self.free]
        steps += [self.enter_wait, self.end_wait, self.use_event]
        weights = [self.chance.randint(1, 6) for _ in steps]
        for step in self.chance.choices(steps, weights, k=self.chance.randint(5, 70)):
            step()

    def access(self, mode, buffers=BUFFERS):
        start = self.chance.randrange(12)
        end = start + self.chance.randrange(7)
        return mode(self.chance.choice(buffers), start, end, exact=self.chance.random() < 0.7)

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

    def host_work(self):
        operation = self.chance.choice(["host_graph", "tensor_set", "host_store"])
        self.story.host(operation, *self.chance.choice(self.footprints))

    def free(self):
        if self.chance.random() < 0.3:
            self.story.free(self.chance.choice(BUFFERS))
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
            self.story.end_wait(self.open_waits.pop(self.chance.randrange(len(self.open_waits))))

    def use_event(self):
        operation = self.chance.choice(["event_record", "event_wait"])
        self.story.add(operation, queue=self.queue(), gpu_event=self.chance.randint(1, 3))


@pytest.mark.parametrize("block", range(5))
def test_the_same_conflicts_none_more_none_fewer(block):
    seen = Counter()
    for seed in range(block * PROGRAMS_PER_TEST, (block + 1) * PROGRAMS_PER_TEST):
        story = RandomProgram(seed).story
        expected = brute_force_conflicts(story.log)

        assert detected_conflicts(story.log) == expected, f"seed {seed}"
        seen.update({(kind, certain) for _, _, kind, _, _, certain in expected} or {"clean"})

    # A free covers every access to its buffer, so no use after free is merely possible.
    assert len(seen) == 8, "each kind, certain and possible, and clean programs too"
