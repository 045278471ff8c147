"""The order and the conflicts of docs/model.md, without any backend's or runtime's rules."""

from collections import defaultdict
from itertools import combinations

HOST = "host"


def accesses_of(event):
    return event.footprint.accesses if event.footprint else ()


def bytes_of(access):
    """The set of its bytes, as the bits of a number."""
    return ((1 << access.length) - 1) << access.offset


def kind_of(first, second):
    if "free" in (first.mode, second.mode):
        return "use-after-free" if first.mode != second.mode else None
    if "write" in (first.mode, second.mode):
        return f"{second.mode}-after-{first.mode}"
    return None


def is_certain(first, second):
    both = bytes_of(first) & bytes_of(second)
    return (first.exact and (second.exact or both == bytes_of(second))) or (
        second.exact and both == bytes_of(first)
    )


class OrderGraph:
    """The steps of the host and of each queue. A subclass draws the edges of each kind of call.

    A step is the set of itself and all steps with a path to it, as the bits of a number.
    """

    def __init__(self, events, broken=None):
        """`broken` names a rule to turn into its opposite, to see whether it matters."""
        self.broken = broken
        self.consulted = set()
        self.steps = 0
        self.last = defaultdict(int)
        self.touches = defaultdict(list)
        self.recorded = defaultdict(int)
        self.awaited = {}
        self.arrivals = defaultdict(list)
        for event in events:
            self.add(event)

    def add(self, event):
        match event.operation:
            case "synchronize" | "device_synchronize" | "event_synchronize":
                self.awaited[event.id] = self.enter_wait(event)
            case "wait_end":
                self.end_wait(event.related)
            case "event_record":
                self.recorded[event.gpu_event] = self.record(event)
            case "event_wait":
                self.wait_for_event(event, self.recorded[event.gpu_event])
            case "event_free":
                self.recorded[event.gpu_event] = 0
            case "queue_free":
                self.close(event.queue)
            case "wait_failed" | "queue_new":
                pass
            case _:
                self.add_operation(event)

    def end_wait(self, entry):
        self.step(HOST, *self.awaited[entry])

    def rule(self, name, holds=True):
        self.consulted.add(name)
        return holds != (name == self.broken)

    def step(self, actor, *after):
        """Adds a step to the end of an actor's chain. It follows all that the host has done."""
        step = 1 << self.steps
        self.steps += 1
        for earlier in (self.last[actor], self.last[HOST], *after):
            step |= earlier
        self.last[actor] = step
        return step

    def queues(self):
        return [actor for actor in self.last if actor != HOST]

    def touch(self, step, event, accesses):
        for access in accesses:
            self.touches[access.buffer].append((step, event, access))

    def run_on_host(self, event, accesses, *after):
        self.touch(self.step(HOST, *after), event, accesses)

    def meet(self, part, arrival):
        """A part of an all-reduce may start once it is reached, and ends once all of them are."""
        others = self.arrivals[part.related or part.id]
        if others and self.rule("all-reduce"):
            for queue, other in others:
                self.step(queue, arrival)
                self.step(part.queue, other)
        others.append((part.queue, arrival))

    def are_one_graph(self, first, second):
        return (
            first.operation == second.operation == "graph_launch"
            and second.related == (first.related or first.id)
            and self.rule("parts-of-a-graph")
        )

    def conflicts(self):
        """A set of (earlier event, later event, kind, earlier access, later access, certain)."""
        found = set()
        for touches in self.touches.values():
            for (step, event, first), (later_step, later, second) in combinations(touches, 2):
                is_ordered = step & later_step == step
                if is_ordered or not (kind := kind_of(first, second)):
                    continue
                if bytes_of(first) & bytes_of(second) and not self.are_one_graph(event, later):
                    found.add((event.id, later.id, kind, first, second, is_certain(first, second)))
        return found
