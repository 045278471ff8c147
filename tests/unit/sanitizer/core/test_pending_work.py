"""The detector's shortcuts cost no conflict, and what it forgets was of no more use."""

import random
import weakref
from dataclasses import replace
from itertools import cycle

import pytest

from hazard_trace.sanitizer.core import order, pending, repeats
from hazard_trace.sanitizer.core.order import Observer
from hazard_trace.sanitizer.core.state import Comparisons
from hazard_trace.sanitizer.rules.detector import Detector
from hazard_trace.tracer.trace import reader
from hazard_trace.tracer.trace.events import Access, Call, Layer, Mode, Operation, Queue, QueueKind
from support.brute_force import brute_force_conflicts, detected_conflicts
from support.brute_force.backend_programs import BackendProgram
from support.brute_force.runtime_programs import RuntimeProgram
from support.counting import count_calls
from support.story import DEVICE, GPU, OTHER_GPU, PINNED, Story, read, write
from support.written import save


def random_programs(count):
    for seed in range(count):
        yield BackendProgram(seed).play()
        yield RuntimeProgram(seed, Layer.HIP).play()


def test_the_index_finds_what_a_search_finds(monkeypatch):
    searched = [(log, detected_conflicts(log)) for log in random_programs(200)]
    monkeypatch.setattr(pending, "SEARCH_ALLOWANCE", 0)

    assert sum(bool(conflicts) for _, conflicts in searched) > 200
    assert all(detected_conflicts(log) == conflicts for log, conflicts in searched)


@pytest.mark.parametrize("allowance", [0, 1, pending.SEARCH_ALLOWANCE])
def test_long_lines_of_ranges_of_all_sizes(monkeypatch, allowance):
    monkeypatch.setattr(pending, "SEARCH_ALLOWANCE", allowance)
    chance, story = random.Random(allowance), Story()

    def access():
        start = chance.randrange(3000)
        return chance.choice([read, write])(DEVICE, start, start + 2 ** chance.randrange(7))

    for step in range(130):
        accesses = [access() for _ in range(chance.choice([1, 1, 1, 2, 20]))]
        story.launch(chance.choice([GPU, OTHER_GPU]), *accesses)
        if step % 30 == 0:
            story.add("event_record", queue=GPU, gpu_event=step + 1)
        if step % 60 == 59:
            story.end_wait(story.add("event_synchronize", gpu_event=step - 28))
    expected = brute_force_conflicts(story.log)

    assert len(expected) > 100
    assert detected_conflicts(story.log) == expected


def scattered_launches(seed):
    """Few operations meet on a buffer, so its newest uses often tell all that can conflict."""
    chance, story = random.Random(seed), Story()
    queues = [replace(GPU, id=number) for number in range(3)]
    buffers = [replace(DEVICE, id=number) for number in range(chance.choice([5, 20, 60]))]
    for _ in range(60):
        chosen = chance.choices(buffers, k=chance.randint(1, 3))
        accesses = [chance.choice([read, read, write])(buffer, 0, 8) for buffer in chosen]
        if chance.random() < 0.1:
            story.host("tensor_set", *accesses)
        else:
            story.launch(chance.choice(queues), *accesses)
        if chance.random() < 0.4:
            story.add("event_record", queue=chance.choice(queues), gpu_event=1)
            story.add("event_wait", queue=chance.choice(queues), gpu_event=1)
        if chance.random() < 0.08:
            story.end_wait(story.add("event_synchronize", gpu_event=1))
    return story.log


@pytest.mark.parametrize("allowance", [0, 1, pending.SEARCH_ALLOWANCE])
def test_scattered_launches_against_brute_force(monkeypatch, allowance):
    monkeypatch.setattr(pending, "SEARCH_ALLOWANCE", allowance)
    monkeypatch.setattr(pending, "_SWEEP_INTERVAL", 0)
    direct = count_calls(monkeypatch, pending.PendingOperations, "only")
    sweeps = count_calls(monkeypatch, pending.PendingWork, "_forget_idle_buffers")
    for seed in range(60):
        log = scattered_launches(seed)

        assert detected_conflicts(log) == brute_force_conflicts(log), seed
    assert len(direct) > 100
    assert len(sweeps) > 30


def test_the_compared_buffers_are_those_with_unordered_work_of_a_conflicting_mode():
    """All accesses to a buffer have the same bytes here, so each such buffer has a conflict."""
    for seed in range(20):
        log, detector, compared = scattered_launches(seed), Detector(Observer()), set()
        for event in log:
            detector.note_comparisons(comparisons := Comparisons())
            detector.feed(event)
            compared |= {(event.id, buffer) for buffer in comparisons.buffers}

        assert compared == {(one[1], one[3].buffer) for one in brute_force_conflicts(log)}


def test_queues_that_keep_to_their_own_buffers_are_never_searched(monkeypatch):
    searches = count_calls(monkeypatch, pending.PendingOperations, "near")
    story = Story()
    for _ in range(100):
        story.launch(GPU, read(DEVICE), write(DEVICE))
        story.launch(OTHER_GPU, write(PINNED))

    assert detected_conflicts(story.log) == set()
    assert searches == []


def test_queues_that_only_read_the_same_buffer_soon_stop_searching(monkeypatch):
    searches = count_calls(monkeypatch, pending.PendingOperations, "_search")
    indexed = count_calls(monkeypatch, repeats.RepeatIndex, "add")
    story = Story()
    for _ in range(1000):
        story.launch(GPU, read(DEVICE))
        story.launch(OTHER_GPU, read(DEVICE))

    assert detected_conflicts(story.log) == set()
    assert len(searches) < 30
    assert indexed == []


def test_starting_after_a_hole_finds_exactly_the_conflicts_that_lie_after_it():
    chance, seen = random.Random(0), 0
    for log in random_programs(200):
        cut = chance.randrange(len(log) + 1)
        after = {one for one in detected_conflicts(log) if one[0] > cut}
        seen += bool(after)

        assert detected_conflicts(log[cut:]) == after
    assert seen > 100


def test_a_hole_hides_no_conflict_after_it_on_cuda():
    """It can add some: what a wait for a blocking stream covers depends on when that was made."""
    chance, seen = random.Random(0), 0
    for seed in range(200):
        log = RuntimeProgram(seed, Layer.CUDA).play()
        cut = chance.randrange(len(log) + 1)
        after = {one for one in detected_conflicts(log) if one[0] > cut}
        seen += bool(after)

        assert detected_conflicts(log[cut:]) >= after
    assert seen > 50


def test_the_later_parts_of_an_all_reduce_meet_though_the_first_is_lost():
    story, third = Story(), replace(GPU, id=9)
    first = story.add("all_reduce", queue=third)
    story.launch(GPU, write(DEVICE))
    for queue in (GPU, OTHER_GPU):
        story.add("all_reduce", queue=queue, related=first.id)
    story.launch(OTHER_GPU, read(DEVICE))

    assert detected_conflicts(story.log[1:]) == set()
    assert len(detected_conflicts([story.log[1], story.log[-1]])) == 1


def test_a_program_that_never_waits_costs_a_few_comparisons_for_each_operation(monkeypatch):
    compared = count_calls(monkeypatch, repeats.Repeats, "first_after")
    story = Story()
    for slot in range(0, 4000, 2):
        story.launch(GPU, read(PINNED, slot, slot + 1))
        story.host("tensor_set", write(PINNED, slot + 1, slot + 2))
    story.host("tensor_set", write(PINNED, 0, 1))

    assert [finding.count for finding in story.judge().findings] == [1]
    assert len(compared) < 2 * len(story.log)


def test_the_reader_keeps_a_pending_footprint_as_one_object_and_drops_the_rest(
    monkeypatch, tmp_path
):
    monkeypatch.setattr(reader, "_CACHED_ACCESSES", 10)
    story = Story()
    for slot in range(50):
        story.launch(GPU, read(DEVICE))
        story.host("tensor_set", write(PINNED, slot, slot + 1))
    graphs, writes = [], []

    with reader.open_trace(save(story, tmp_path / "trace.db")) as trace:
        for event in trace.events():
            if event.queue:
                graphs.append(event.footprint)
            else:
                writes.append(weakref.ref(event.footprint))

        assert trace.generation > 10
        assert (len(graphs), len(set(graphs))) == (50, 1)
        assert sum(one() is not None for one in writes) < 5


def test_destroyed_streams_are_forgotten_once_their_work_is_done():
    def call(operation, *accesses, **fields):
        name = Call(operation, Layer.CUDA, Operation(operation))
        return story.add(operation, *accesses, call=name, **fields)

    story = Story()
    lasting, abandoned, *brief = (
        Queue(number, "stream", "cuda", "GPU0", QueueKind.NON_BLOCKING) for number in range(300)
    )
    left_pending = call("memset_async", write(DEVICE, 100, 101), queue=abandoned)
    call("queue_free", queue=abandoned)
    for stream in brief:
        call("memset_async", write(DEVICE), queue=stream)
        call("event_record", queue=stream, gpu_event=1)
        call("queue_free", queue=stream)
        call("event_wait", queue=lasting, gpu_event=1)
        story.end_wait(call("synchronize", queue=lasting))
    racing = call("memset_async", write(DEVICE, 0, 101), queue=lasting)
    edges, observer = [], Observer()
    observer.edge = edges.append
    detector = Detector(observer)
    for event in story.log:
        detector.feed(event)

    assert max(len(edge.token.clock) for edge in edges) < 30
    assert [one[:2] for one in detected_conflicts(story.log)] == [(left_pending.id, racing.id)]


@pytest.mark.parametrize("last_wait", ["synchronize", "device_synchronize", None])
def test_a_wait_costs_what_it_changes(monkeypatch, last_wait):
    """Work is chained across many streams, and a device that is not theirs stays busy."""

    def call(operation, *accesses, **fields):
        name = Call(operation, Layer.CUDA, Operation(operation))
        return story.add(operation, *accesses, call=name, **fields)

    story = Story()
    streams = [Queue(n, "stream", "cuda", "GPU0", QueueKind.NON_BLOCKING) for n in range(50)]
    buffers = [replace(DEVICE, id=number) for number in range(500)]
    call("memset_async", write(PINNED), queue=replace(streams[0], device="GPU1"))
    for buffer, stream in zip(buffers, cycle(streams)):
        call("event_wait", queue=stream, gpu_event=1)
        call("memset_async", write(buffer), queue=stream)
        call("event_record", queue=stream, gpu_event=1)
    for stream in streams if last_wait else ():
        story.end_wait(call(last_wait, queue=stream))
    for buffer in buffers:
        call(
            "buffer_free", Access(buffer, 0, 64, Mode.FREE), buffer=buffer, source_queue=streams[0]
        )
    joins = count_calls(monkeypatch, order, "join")

    assert detected_conflicts(story.log) == set()
    assert 0 < len(joins) <= 2 * len(streams)
