"""The model's rules, one short story each."""

from dataclasses import replace

import pytest

from hazard_trace.sanitizer.findings.advice import advice
from hazard_trace.tracer.trace.events import Frame, Gap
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

WAR = ("write-after-read", "certain")


@pytest.fixture
def story():
    return Story()


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (read, write, [WAR]),
        (write, read, [("read-after-write", "certain")]),
        (write, write, [("write-after-write", "certain")]),
        (read, read, []),
    ],
)
def test_kinds(story, first, second, expected):
    story.launch(GPU, first(PINNED))
    story.host("host_graph", second(PINNED))

    assert story.outcome() == expected


@pytest.mark.parametrize(("start", "expected"), [(63, [WAR]), (64, [])])
def test_ranges_must_share_a_byte(story, start, expected):
    story.launch(GPU, read(DEVICE, 0, 64))
    story.host("tensor_set", write(DEVICE, start, 128))

    assert story.outcome() == expected


@pytest.mark.parametrize(("launched_during_wait", "expected"), [(True, [WAR]), (False, [])])
def test_a_wait_covers_only_what_came_before_its_entry(story, launched_during_wait, expected):
    story.launch(GPU, read(DEVICE))
    entry = story.add("synchronize", queue=GPU)
    if launched_during_wait:
        story.launch(GPU, read(DEVICE))
    story.end_wait(entry)
    story.host("tensor_set", write(DEVICE))

    assert story.outcome() == expected


@pytest.mark.parametrize(("linked", "expected"), [(True, []), (False, [WAR])])
def test_order_passes_through_events(story, linked, expected):
    story.launch(GPU, read(DEVICE))
    story.add("event_record", queue=GPU, gpu_event=1)
    story.add("event_wait", queue=OTHER_GPU, gpu_event=1 if linked else 2)
    story.synchronize(OTHER_GPU)
    story.host("tensor_set", write(DEVICE))

    assert story.outcome() == expected


@pytest.mark.parametrize(
    ("queue", "buffer", "expected"),
    [
        (GPU, DEVICE, []),
        (OTHER_GPU, PINNED, []),
        (OTHER_GPU, DEVICE, [("use-after-free", "certain")]),
        (GPU, PAGEABLE, [("use-after-free", "certain")]),
        (NOVEL, NOVEL_MEMORY, [("use-after-free", "possible")]),
    ],
)
def test_what_a_free_waits_for(story, queue, buffer, expected):
    story.launch(queue, read(buffer))
    story.free(buffer)

    assert story.outcome() == expected


@pytest.mark.parametrize(("end", "certainty"), [(32, "possible"), (64, "certain")])
def test_an_upper_bound_is_certain_only_when_all_of_it_is_covered(story, end, certainty):
    story.launch(GPU, read(DEVICE, 0, 64, exact=False))
    story.host("tensor_set", write(DEVICE, 0, end))

    assert story.outcome() == [("write-after-read", certainty)]


def test_a_download_and_reuse_on_the_same_queue_are_ordered(story):
    story.add("tensor_get_async", read(DEVICE), write(PINNED), queue=GPU)
    story.launch(GPU, write(DEVICE))

    assert story.outcome() == []


def test_thousands_of_conflicts_are_one_finding(story):
    for _ in range(3000):
        story.launch(GPU, read(PINNED, tensor="mask"), stack=frames("compute"))
        story.host("tensor_set", write(PINNED, tensor="mask"), stack=frames("fill"))

    (finding,) = story.judge().findings
    assert finding.count == 3000 * 3001 // 2
    assert list(finding.tensors) == ["mask"]
    assert "wait for GPU0 (ggml_backend_synchronize) before the write in fill" in advice(finding)


def id_of(stack, queue=GPU, tensor="x", operation="tensor_set"):
    story = Story()
    story.launch(queue, read(PINNED, tensor=tensor), stack=frames("compute"))
    story.host(operation, write(PINNED), stack=stack)
    return story.judge().findings[0].id


def test_an_id_depends_on_the_cause_alone():
    usual = id_of(frames("fill", "main"))
    inner = (
        Frame("libggml-base.so.0", 1, "helper", exported=True),
        Frame("libprogram.so", 2, "a_static_function", exported=False),
        Frame("libprogram.so", 3, "std::vector<int>::~vector", exported=True),
    )

    assert id_of(frames("fill", "another_caller"), OTHER_GPU, "y") == usual
    assert id_of(inner + frames("fill")) == usual
    assert id_of(frames("refill", "main")) != usual
    assert id_of(frames("fill", "main"), operation="tensor_memset") != usual


@pytest.mark.parametrize(
    ("fail_on", "failing"),
    [
        ([], ["write-after-read"]),
        (["write-after-write"], []),
        (["write-after-read", "write-after-write"], ["write-after-read"]),
        (["possible"], ["write-after-read", "read-after-write"]),
        (["possible", "read-after-write"], ["read-after-write"]),
    ],
)
def test_fail_on(story, fail_on, failing):
    story.launch(GPU, read(DEVICE, 0, 8), write(DEVICE, 8, 64, exact=False))
    story.host("tensor_copy", write(DEVICE, 0, 8), read(DEVICE, 8, 16))

    result = story.judge(fail_on)
    assert [finding.kind for finding in result.failing] == failing
    assert result.verdict == ("hazards" if failing else "clean")


@pytest.mark.parametrize(
    ("run", "gaps", "verdict"),
    [
        ({}, [], "clean"),
        ({}, [Gap("unwatched", "weights")], "clean"),
        ({"exit_status": -15, "told_to_stop": True}, [], "clean"),
        ({"exit_status": -15}, [], "inconclusive"),
        ({"exit_status": 1}, [], "inconclusive"),
        ({"exit_status": None}, [], "inconclusive"),
        ({"workload_failure": "no answer"}, [], "inconclusive"),
        ({}, [Gap("lost", "disk full")], "inconclusive"),
    ],
)
def test_verdicts(story, run, gaps, verdict):
    story.run, story.gaps = replace(story.run, **run), gaps
    story.launch(GPU, read(DEVICE))

    assert story.judge().verdict == verdict


def test_waits_alone_are_no_asynchronous_work(story):
    story.synchronize(GPU)

    assert story.judge().verdict == "inconclusive"


def test_pending_work_says_whether_the_host_was_waiting(story):
    story.launch(GPU, read(DEVICE))
    story.synchronize(GPU)
    awaited = story.launch(GPU, read(DEVICE))
    ignored = story.launch(OTHER_GPU, read(DEVICE))
    story.add("synchronize", queue=GPU)

    pending = [one[:3] for one in story.judge().analysis.pending]

    assert pending == [(GPU, awaited, True), (OTHER_GPU, ignored, False)]
