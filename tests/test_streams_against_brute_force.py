"""Seeded random programs on a runtime's streams, against the same reachability search."""

import random
from collections import Counter

import pytest

from hazard_trace.tracer.events import Buffer, Call, Layer, Memory, Operation, Queue, QueueKind
from support.brute_force import OrderGraph, brute_force_conflicts, detected_conflicts
from support.story import PAGEABLE, Story, read, write

KINDS = [QueueKind.LEGACY, QueueKind.BLOCKING, QueueKind.PER_THREAD, QueueKind.NON_BLOCKING]
STREAMS = [Queue(0, kind, "cuda", device, kind) for device in "AB" for kind in KINDS]
ON_DEVICE = [Buffer(0, "device", "cuda", device, Memory.DEVICE, size=64) for device in "AB"]
PINNED = Buffer(0, "pinned", "cuda", "A", Memory.PINNED, size=64)


class StreamGraph(OrderGraph):
    """CUDA's rules, drawn as edges."""

    def ends(self, device, kinds):
        return [self.last.get(one) for one in STREAMS if one.device == device and one.kind in kinds]

    def enqueue(self, event, call, *after):
        stream = event.queue
        waits_for = {"legacy": KINDS[1:3], "non-blocking": []}.get(stream.kind, ["legacy"])
        return self.step(stream, event.id, call, *after, *self.ends(stream.device, waits_for))

    def add(self, event):
        call, stream = self.step("host", event.id), event.queue
        match event.operation:
            case "synchronize":
                kinds = KINDS[:3] if stream.kind == "legacy" else [stream.kind]
                self.awaited[event.id] = self.ends(stream.device, kinds)
            case "device_synchronize":
                self.awaited[event.id] = self.ends(stream.device, KINDS)
            case "event_synchronize":
                self.awaited[event.id] = [self.recorded.get(event.gpu_event)]
            case "wait_end":
                self.step("host", (event.id, "woken"), *self.awaited[event.related])
            case "event_record":
                self.recorded[event.gpu_event] = self.enqueue(event, call)
            case "event_wait":
                self.enqueue(event, call, self.recorded.get(event.gpu_event))
            case "host_store":
                self.operations.append((call, event, event.footprint.accesses))
            case _:
                self.add_copy(event, call, *event.footprint.accesses)

    def add_copy(self, event, call, source, target):
        blocks = event.operation == "memcpy"
        from_device, to_device = (one.buffer.memory == "device" for one in (source, target))
        if source.buffer is PAGEABLE and to_device:
            if blocks:
                earlier = self.enqueue(event._replace(id=(event.id, "start")), call)
                call = self.step("host", (event.id, "drained"), earlier)
            self.operations.append((call, event, [source]))
            self.operations.append((self.enqueue(event, call), event, [target]))
            return
        node = self.enqueue(event, call)
        self.operations.append((node, event, [source, target]))
        within_host = not (from_device or to_device)
        if within_host or target.buffer is PAGEABLE or (blocks and not (from_device and to_device)):
            self.step("host", (event.id, "done"), node)


def random_program(seed):
    chance, story, open_waits = random.Random(seed), Story(), []
    streams = chance.sample(STREAMS, chance.randint(2, 5))

    def access(mode):
        start = chance.randrange(8)
        return mode(
            chance.choice([*ON_DEVICE, PINNED, PAGEABLE]), start, start + chance.randint(1, 6)
        )

    def call(name, *accesses, **fields):
        return story.add(name, *accesses, call=Call(name, Layer.CUDA, Operation(name)), **fields)

    for _ in range(chance.randint(5, 50)):
        stream, gpu_event = chance.choice(streams), chance.randint(1, 2)
        match chance.choices(["copy", "store", "event", "wait", "end"], [8, 2, 3, 2, 2])[0]:
            case "copy":
                name = chance.choice(["memcpy", "memcpy_async", "memcpy_async"])
                call(name, access(read), access(write), queue=stream)
            case "store":
                story.add("host_store", access(write))
            case "event":
                call(
                    chance.choice(["event_record", "event_wait"]), queue=stream, gpu_event=gpu_event
                )
            case "wait":
                name = chance.choice(["synchronize", "device_synchronize", "event_synchronize"])
                target = {"gpu_event": gpu_event} if name.startswith("event") else {"queue": stream}
                open_waits.append(call(name, **target))
            case "end" if open_waits:
                story.end_wait(open_waits.pop(0))
    return story.log


@pytest.mark.parametrize("block", range(3))
def test_the_same_conflicts_none_more_none_fewer(block):
    outcomes = Counter()
    for seed in range(400 * block, 400 * (block + 1)):
        events = random_program(seed)
        expected = brute_force_conflicts(events, StreamGraph())

        assert detected_conflicts(events) == expected, f"seed {seed}"
        outcomes[bool(expected)] += 1

    assert min(outcomes[True], outcomes[False]) > 20
