"""Seeded random programs that repeat a step many times, and rarely deviate from it."""

import random

from hazard_trace.tracer.trace.events import Call, Layer, Operation
from support.brute_force.backend_programs import BackendProgram, IntegratedProgram
from support.brute_force.backends import BackendGraph
from support.brute_force.runtime_programs import RuntimeProgram
from support.brute_force.runtimes import RuntimeGraph
from support.story import PAGEABLE, Story, encode_rows

KINDS = {
    "ggml": (BackendProgram, BackendGraph),
    "integrated": (IntegratedProgram, BackendGraph),
    "cuda": (lambda seed: RuntimeProgram(seed, Layer.CUDA), RuntimeGraph),
    "hip": (lambda seed: RuntimeProgram(seed, Layer.HIP), RuntimeGraph),
}
_WAITS = {layer: Call("wait", layer, Operation.SYNCHRONIZE) for layer in Layer}
_KEPT = ("queue", "source_queue", "buffer", "gpu_event", "call")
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
    moving = chance.choice([PAGEABLE, *(one.buffer for event in step for one in _accesses(event))])
    slots, deviations = chance.choice([1, 1, 2, 3, steps]), chance.sample(range(steps), 3)
    for number in range(steps):
        deviation = deviations.index(number) if number in deviations else None
        left_out = chance.choice(program).id if deviation == 0 else None
        ids = {}
        for event in step:
            is_odd = deviation == 1 and chance.random() < 0.5
            shift = 4 * (number % slots) + 8 * is_odd if event.id % 2 else 0
            if not _is_lost(event, left_out, ids):
                accesses = [_moved(one, shift * (one.buffer is moving)) for one in _accesses(event)]
                ids[event.id] = _again(story, event, accesses, ids, deviation == 2).id
        for queue in waits:
            story.end_wait(story.add("synchronize", queue=queue, call=_WAITS.get(queue.backend)))
    return story


def _accesses(event):
    return event.footprint.accesses if event.footprint else ()


def _moved(access, shift):
    return access._replace(offset=access.offset and access.offset + shift)


def _is_lost(event, left_out, ids):
    is_whole_call = event.operation is not Operation.ALL_REDUCE and not event.gpu_event
    is_orphan = event.operation is Operation.WAIT_END and event.related not in ids
    return is_orphan or (event.id == left_out and is_whole_call)


def _again(story, event, accesses, ids, picks_other_rows):
    fields = {name: getattr(event, name) for name in _KEPT}
    rows = event.rows and (encode_rows([(1, 0, 2, 0, 1)]) if picks_other_rows else event.rows)
    return story.add(
        event.operation, *accesses, related=ids.get(event.related), rows=rows, **fields
    )
