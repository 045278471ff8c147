"""Where two rules of CUDA or HIP meet. Each story has a control."""

from itertools import permutations

import pytest

from hazard_trace.tracer.trace.events import (
    Access,
    Buffer,
    Call,
    Layer,
    Memory,
    Mode,
    Operation,
    Queue,
    QueueKind,
)
from support.story import Story, read, write

RACE = [("write-after-write", "certain")]


class RuntimeStory(Story):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer
        self.legacy = {name: Queue(0, name, layer, name, QueueKind.LEGACY) for name in "ABC"}
        self.memory = {name: Buffer(0, name, layer, name, Memory.DEVICE, size=64) for name in "ABC"}

    def call(self, operation, *accesses, **fields):
        call = Call(operation, self.layer, Operation(operation))
        return self.add(operation, *accesses, call=call, **fields)

    def create(self, device, kind=QueueKind.NON_BLOCKING):
        return self.call("queue_new", queue=Queue(0, kind, self.layer, device, kind)).queue

    def fill(self, stream, device, start=0, end=64):
        self.call("memset_async", write(self.memory[device], start, end), queue=stream)

    def copy_to_peer(self, source, target, start=0, end=64):
        ends = read(self.memory[source], start, end), write(self.memory[target], start, end)
        self.call("memcpy_peer", *ends, queue=self.legacy[source])


@pytest.mark.parametrize("devices", ["".join(order) for order in permutations("ABC")])
@pytest.mark.parametrize("is_foreign", [True, False])
def test_an_all_reduce_orders_what_follows_it_but_not_its_own_parts(devices, is_foreign):
    story, first = RuntimeStory(Layer.CUDA), None
    story.fill(story.legacy["A"], "B" if is_foreign else "A", 0 if is_foreign else 32)
    for device in devices:
        own = write(story.memory[device], 0, 32)
        part = story.call("all_reduce", own, queue=story.legacy[device], related=first)
        first = first or part.id
    story.fill(story.legacy["C"], "A", 32)

    assert story.outcome() == (RACE if is_foreign else [])


@pytest.mark.parametrize(
    ("kind", "outcome"), [(QueueKind.NON_BLOCKING, RACE), (QueueKind.BLOCKING, [])]
)
def test_a_wait_for_an_idle_non_blocking_stream_is_no_wait_for_a_peer_copy(kind, outcome):
    story = RuntimeStory(Layer.CUDA)
    idle = story.create("B", kind)
    story.copy_to_peer("A", "B")
    story.end_wait(story.call("synchronize", queue=idle))
    story.fill(story.legacy["C"], "B")

    assert story.outcome() == outcome


@pytest.mark.parametrize(
    ("kind", "outcome"), [(QueueKind.NON_BLOCKING, RACE), (QueueKind.BLOCKING, [])]
)
def test_a_device_of_hip_follows_the_peer_copies_of_all_the_others(kind, outcome):
    story = RuntimeStory(Layer.HIP)
    stream = story.create("C", kind)
    story.copy_to_peer("A", "C", 0, 32)
    story.copy_to_peer("B", "C", 32, 64)
    story.fill(stream, "C", 0, 32)

    assert story.outcome() == outcome


@pytest.mark.parametrize(
    ("kind", "outcome"), [(QueueKind.NON_BLOCKING, RACE), (QueueKind.BLOCKING, [])]
)
def test_the_legacy_stream_follows_the_wait_of_a_destroyed_stream(kind, outcome):
    story = RuntimeStory(Layer.CUDA)
    producer, destroyed = story.create("A"), story.create("A", kind)
    story.fill(producer, "A")
    story.call("event_record", queue=producer, gpu_event=1)
    story.call("event_wait", queue=destroyed, gpu_event=1)
    story.call("queue_free", queue=destroyed)
    story.fill(story.legacy["A"], "A")

    assert story.outcome() == outcome


@pytest.mark.parametrize(("layer", "outcome"), [(Layer.HIP, RACE), (Layer.CUDA, [])])
def test_an_ordinary_free_of_hip_takes_no_place_in_the_stream_that_it_names(layer, outcome):
    story = RuntimeStory(layer)
    first, second = (story.create("A", QueueKind.BLOCKING) for _ in range(2))
    freed = story.memory["B"]
    story.fill(first, "A")
    whole = Access(freed, 0, freed.size, Mode.FREE)
    story.call("buffer_free_async", whole, queue=story.legacy["A"], buffer=freed)
    story.fill(second, "A")

    assert story.outcome() == outcome
