"""What ggml-vulkan orders on an integrated GPU, beyond what it does on a discrete one."""

from dataclasses import replace

import pytest

from hazard_trace.tracer.trace.events import Buffer, Memory, Queue
from support.story import PAGEABLE, Story, read, write

INTEGRATED = Queue(1, "Vulkan0", "Vulkan", "Vulkan0", integrated=True, version="1.0.0")
DISCRETE = replace(INTEGRATED, integrated=False)
DEVICE = Buffer(1, "Vulkan0", "Vulkan", "Vulkan0", Memory.DEVICE, size=1 << 20)
OTHER_DEVICE = Buffer(2, "Vulkan1", "Vulkan", "Vulkan1", Memory.DEVICE, size=1 << 20)
PINNED = Buffer(4, "Vulkan_Host", "Vulkan", "Vulkan0", Memory.PINNED, size=1 << 20, plain=True)
LIMIT = 128 * 1024
OVERWRITTEN = [("write-after-read", "certain")]


def of_version(version):
    return replace(INTEGRATED, version=version)


@pytest.mark.parametrize(
    ("queue", "buffer", "outcome"),
    [
        (INTEGRATED, DEVICE, []),
        (of_version("0.15.0"), DEVICE, []),
        (of_version("0.14.9"), DEVICE, OVERWRITTEN),
        (of_version("0.9.11"), DEVICE, OVERWRITTEN),
        (of_version(""), DEVICE, OVERWRITTEN),
        (DISCRETE, DEVICE, OVERWRITTEN),
        (INTEGRATED, OTHER_DEVICE, OVERWRITTEN),
        (INTEGRATED, PINNED, OVERWRITTEN),
    ],
)
def test_a_blocking_read_of_device_memory_waits_for_the_graphs(queue, buffer, outcome):
    story = Story()
    story.launch(queue, read(DEVICE))
    story.host("tensor_get", read(buffer, 100, 200), write(PAGEABLE))
    story.host("tensor_set", write(DEVICE))

    assert story.outcome() == outcome


@pytest.mark.parametrize(("queue", "certainty"), [(INTEGRATED, "possible"), (DISCRETE, "certain")])
def test_the_read_itself_is_checked_since_it_may_not_wait(queue, certainty):
    story = Story()
    story.launch(queue, write(DEVICE))
    story.host("tensor_get", read(DEVICE), write(PAGEABLE))

    assert story.outcome() == [("read-after-write", certainty)]


def test_the_read_does_not_wait_for_an_upload_behind_the_last_graph():
    story = Story()
    story.launch(INTEGRATED, read(DEVICE, 200, 300))
    story.add("tensor_set_async", write(DEVICE), read(PINNED), queue=INTEGRATED)
    story.host("tensor_get", read(DEVICE, 100, 200), write(PAGEABLE))
    story.host("tensor_set", write(PINNED))

    assert story.outcome() == OVERWRITTEN


def after_one_graph(queue):
    story = Story()
    story.launch(queue, read(DEVICE))
    story.synchronize(queue)
    return story


def copy_and_overwrite_source(story, queue, length=64):
    story.add("tensor_copy_async", read(PINNED, 0, length), write(DEVICE, 0, length), queue=queue)
    story.host("tensor_set", write(PINNED))
    return story.outcome()


@pytest.mark.parametrize(
    ("queue", "length", "outcome"),
    [
        (INTEGRATED, LIMIT, []),
        (INTEGRATED, LIMIT + 1, OVERWRITTEN),
        (of_version("0.99.0"), LIMIT, OVERWRITTEN),
        (DISCRETE, LIMIT, OVERWRITTEN),
    ],
)
def test_a_small_copy_from_pinned_memory_is_done_at_once(queue, length, outcome):
    assert copy_and_overwrite_source(after_one_graph(queue), queue, length) == outcome


@pytest.mark.parametrize("use", ["graph_launch", "event_record", "event_wait"])
@pytest.mark.parametrize(
    ("wait", "outcome"),
    [
        ("none", OVERWRITTEN),
        ("entered earlier", OVERWRITTEN),
        ("for an event", OVERWRITTEN),
        ("for the queue", []),
        ("pageable upload", []),
    ],
)
def test_only_an_idle_queue_leaves_the_copy_to_the_host(use, wait, outcome):
    story = after_one_graph(INTEGRATED)
    entry = story.add("synchronize", queue=INTEGRATED) if wait == "entered earlier" else None
    story.add(use, queue=INTEGRATED, gpu_event=1)
    match wait:
        case "entered earlier":
            story.end_wait(entry)
        case "for an event":
            story.end_wait(story.add("event_synchronize", gpu_event=1))
        case "for the queue":
            story.synchronize(INTEGRATED)
        case "pageable upload":
            story.add("tensor_set_async", write(DEVICE), read(PAGEABLE), queue=INTEGRATED)

    assert copy_and_overwrite_source(story, INTEGRATED) == outcome
