"""Seeded random programs that repeat a step many times, and rarely deviate from it."""

import random

from hazard_trace.tracer.trace.events import Buffer, Call, Layer, Memory, Operation
from hazard_trace.tracer.trace.rows import encode_rows
from support.brute_force.backend_programs import BackendProgram, IntegratedProgram
from support.brute_force.backends import BackendGraph
from support.brute_force.runtime_programs import RuntimeProgram
from support.brute_force.runtimes import RuntimeGraph
from support.story import PAGEABLE, Story

HEAP = Buffer(0, "ordinary memory", "", "", Memory.HOST, plain=True)
KINDS = {
    "ggml": (BackendProgram, BackendGraph),
    "integrated": (IntegratedProgram, BackendGraph),
    "cuda": (lambda seed: RuntimeProgram(seed, Layer.CUDA), RuntimeGraph),
    "hip": (lambda seed: RuntimeProgram(seed, Layer.HIP), RuntimeGraph),
}
_WAITS = {layer: Call("wait", layer, Operation.SYNCHRONIZE) for layer in Layer}
_ENDS = (Operation.QUEUE_FREE, Operation.QUEUE_NEW)


def looping_story(kind, seed, steps=50):
    """A random program is the step. A deviation leaves events out, or changes a parameter."""
    chance, story = random.Random(seed), Story()
    program = KINDS[kind][0](seed).play()
    step = [event for event in program if event.operation not in _ENDS]
    queues = dict.fromkeys(
        one for event in step for one in (event.queue, event.source_queue) if one
    )
    waits = [queue for queue in queues if chance.random() < 0.8]
    entries = {event.id for event in step if "synchronize" in event.operation}
    never_end = entries - {event.related for event in step}
    step = [event for event in step if event.id not in never_end]
    always_moves, deviations = chance.random() < 0.3, chance.sample(range(steps), 3)
    for number in range(steps):
        deviation = deviations.index(number) if number in deviations else None
        address = 4096 * number if always_moves else 8 * (deviation == 1)
        left_out = chance.choice(program).id if deviation == 0 else None
        ids = {}
        for event in step:
            if not _is_lost(event, left_out, ids):
                new = _again(story, event, ids.get(event.related), address, deviation == 2)
                ids[event.id] = new.id
        for queue in waits:
            story.end_wait(story.add("synchronize", queue=queue, call=_WAITS.get(queue.backend)))
    return story


def _is_lost(event, left_out, ids):
    is_whole_call = event.operation is not Operation.ALL_REDUCE and not event.gpu_event
    is_orphan = event.operation is Operation.WAIT_END and event.related not in ids
    return is_orphan or (event.id == left_out and is_whole_call)


def _again(story, event, related, address, picks_other_rows):
    accesses = [
        one._replace(buffer=HEAP, offset=one.offset + address) if one.buffer is PAGEABLE else one
        for one in (event.footprint.accesses if event.footprint else ())
    ]
    rows = event.rows and (encode_rows([(1, 0, 2, 0, 1)]) if picks_other_rows else event.rows)
    fields = {name: getattr(event, name) for name in ("queue", "source_queue", "gpu_event", "call")}
    buffer = HEAP if event.buffer is PAGEABLE else event.buffer
    return story.add(
        event.operation, *accesses, buffer=buffer, related=related, rows=rows, **fields
    )
