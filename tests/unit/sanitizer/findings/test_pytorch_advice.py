"""Reuse by a caching allocator, and advice in PyTorch's terms."""

import pytest

from hazard_trace.sanitizer.findings.advice import advice, summary
from hazard_trace.tracer.trace.events import Access, Call, Layer, Mode, Operation, Queue, QueueKind
from support.story import DEVICE, PINNED, Story, frames, read, write

MAIN = Queue(1, "GPU0:legacy", "cuda", "GPU0", QueueKind.LEGACY)
SIDE = Queue(2, "GPU0:stream1", "cuda", "GPU0", QueueKind.NON_BLOCKING)


def operator(story, name, queue, access, operation=Operation.KERNEL_LAUNCH):
    call, stack = Call(name, Layer.CUDA, operation), frames(name, module="libtorch_cpu.so")
    story.add(operation, access, queue=queue, call=call, stack=stack)


def free(story, start=0, end=64, buffer=DEVICE):
    block = Access(buffer, start, end - start, Mode.FREE)
    operator(story, "c10::Allocator", None, block, Operation.BLOCK_FREE)


def only_finding(story):
    (finding,) = story.judge().findings
    assert finding.certain
    return finding


def test_a_conflict_across_a_free_is_a_reuse_and_keeps_its_id():
    findings = []
    for frees in (True, False):
        operator(story := Story(), "aten::sum", SIDE, read(DEVICE))
        if frees:
            free(story)
        operator(story, "aten::zeros", MAIN, write(DEVICE, 16, 32))
        findings.append(only_finding(story))

    assert ["record_stream" in advice(one) for one in findings] == [True, False]
    assert ["allocator" in summary(one) for one in findings] == [True, False]
    assert "wait_stream" in advice(findings[1])
    assert findings[0].id == findings[1].id


def test_a_free_under_pending_work_is_no_finding_by_itself():
    operator(story := Story(), "aten::sum", SIDE, read(DEVICE))
    free(story)

    assert story.outcome() == []


@pytest.mark.parametrize("is_neighbour", [True, False], ids=["another block", "before both"])
def test_a_free_elsewhere_is_not_blamed(is_neighbour):
    operator(story := Story(), "aten::ones", SIDE, write(DEVICE, 512, 520))
    free(story)
    operator(story, "aten::sum", SIDE, read(DEVICE))
    if is_neighbour:
        free(story, 64, 128)
    operator(story, "aten::zeros", MAIN, write(DEVICE))

    assert "record_stream" not in advice(only_finding(story))


@pytest.mark.parametrize(("frees", "words"), [(False, "synchronize()"), (True, "pinned tensor")])
def test_the_host_is_told_to_wait_or_to_keep_its_tensor(frees, words):
    operator(story := Story(), "aten::copy_", SIDE, read(PINNED))
    if frees:
        free(story, buffer=PINNED)
    operator(story, "aten::fill_", None, write(PINNED), Operation.HOST_STORE)

    assert words in advice(only_finding(story))
