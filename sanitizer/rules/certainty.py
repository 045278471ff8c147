"""How far the rules behind a conflict can be trusted."""

from ...tracer.trace.events import NO_ACCESSES, Event, Operation, Queue, QueueKind
from ..core.conflict import ConflictSide
from .cuda_hip import on_return_of
from .cuda_hip_table import RULES, OnReturn
from .ggml import read_may_wait_for
from .ggml_table import BACKEND_RULES, CONTRACT, rules_of

_NOT_A_BACKEND_CALL = (
    Operation.GRAPH_LAUNCH,
    Operation.HOST_GRAPH,
    Operation.HOST_STORE,
    Operation.HOST_READ,
    Operation.HOST_FREE,
)


def is_pair_verified(earlier: Event, later: Event) -> bool:
    """Whether the rules are sure enough of both operations for a conflict to be certain."""
    may_have_waited = (
        earlier.operation is Operation.GRAPH_LAUNCH
        and earlier.queue is not None
        and read_may_wait_for(later, earlier.queue)
    )
    return _is_verified(earlier) and _is_verified(later) and not may_have_waited


def undocumented_behaviour(earlier: ConflictSide, later: ConflictSide) -> tuple[str, ...]:
    """What leaves these two unordered, as far as no vendor promises it."""
    queue = earlier.queue
    if queue is None or queue.kind is QueueKind.BACKEND:
        return ()
    rules = [_rule_of_event(earlier.event), _rule_of_event(later.event)]
    if later.queue:
        rules.append(_rule_between(queue, later.queue))
    if rules[:2] == ["capture", "capture"]:
        rules.append("graph-launch")
    behaviours = {rule: RULES[rule].of(queue.backend) for rule in rules if rule}
    return tuple(
        f"{queue.backend.upper()}: {behaviour.text} (rule {rule})"
        for rule, behaviour in behaviours.items()
        if not behaviour.documented and behaviour.on_return is not OnReturn.COMPLETE
    )


def _is_verified(event: Event) -> bool:
    """Whether it is known what the runtime or the backend that carried the call out orders."""
    if event.operation in _NOT_A_BACKEND_CALL:
        return True
    if event.call:
        # Without its code, what a kernel does with its arguments is a guess.
        if event.operation is Operation.KERNEL_LAUNCH:
            return any(access.exact for access in (event.footprint or NO_ACCESSES).accesses)
        rule = _rule_of_event(event)
        return not rule or RULES[rule].of(event.call.layer).settled
    if event.queue and event.queue.kind is not QueueKind.BACKEND:
        return True
    buffer = event.buffer
    if queue := event.queue or event.source_queue:
        rules = rules_of(queue)
    # A backend's pinned buffer is usually ggml's plain one, with only the free replaced.
    elif buffer and (
        not buffer.plain or (event.operation is Operation.BUFFER_FREE and buffer.backend)
    ):
        rules = BACKEND_RULES.get(buffer.backend, CONTRACT)
    else:
        return True
    return rules.verified and event.operation not in rules.unverified


def _rule_of_event(event: Event) -> str:
    return on_return_of(event.call, event.footprint or NO_ACCESSES)[0] if event.call else ""


def _rule_between(first: Queue, second: Queue) -> str:
    kinds = {first.kind, second.kind}
    if QueueKind.BRANCH in kinds:
        return "fork-join"
    if QueueKind.LEGACY in kinds:
        return "non-blocking-stream" if first.device == second.device else "several-devices"
    return "per-thread-stream" if QueueKind.PER_THREAD in kinds else ""
