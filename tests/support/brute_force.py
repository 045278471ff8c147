"""A second, slow opinion on which operations conflict.

It shares no logic with the analyzer: it draws every ordering edge in a graph, searches that for
paths, and compares accesses as sets of bytes.
"""

from collections import defaultdict

from hazard_trace.sanitizer.detector import Detector
from hazard_trace.sanitizer.order import Observer

ASYNCHRONOUS = {"graph_launch", "tensor_set_async", "tensor_get_async", "tensor_copy_async"}


class OrderGraph:
    def __init__(self):
        self.edges = defaultdict(set)
        self.operations = []
        self.last = {}
        self.recorded = {}
        self.awaited = {}

    def step(self, actor, name, *after):
        """Adds a node to the end of an actor's chain."""
        node = (actor, name)
        for earlier in (self.last.get(actor), *after):
            if earlier is not None:
                self.edges[earlier].add(node)
        self.last[actor] = node
        return node

    def reachable(self, start):
        seen, frontier = set(), [start]
        while frontier:
            fresh = self.edges[frontier.pop()] - seen
            seen |= fresh
            frontier += fresh
        return seen

    def add(self, event):
        call = self.step("host", event.id)
        accesses = event.footprint.accesses if event.footprint else ()
        match event.operation:
            case "synchronize":
                self.awaited[event.id] = self.last.get(event.queue)
            case "event_synchronize":
                self.awaited[event.id] = self.recorded.get(event.gpu_event)
            case "wait_end":
                self.step("host", (event.id, "woken"), self.awaited[event.related])
            case "queue_free" if event.queue.backend in ("Vulkan", "SIM-Metal"):
                self.step("host", (event.id, "closed"), self.last.get(event.queue))
            case "event_record":
                self.recorded[event.gpu_event] = self.enqueue(event.queue, event.id, call)
            case "event_wait":
                self.step(event.queue, event.id, call, self.recorded.get(event.gpu_event))
            case "buffer_free":
                freed = self.step("host", (event.id, "freed"), *self.drained_by(event.buffer))
                self.operations.append((freed, event, accesses))
            case operation if operation in ASYNCHRONOUS:
                self.add_queued(event, call, accesses)
            case _ if event.buffer and event.buffer.name.endswith("_Private"):
                done = self.step("host", (event.id, "done"), *self.ends_on_device(event.buffer))
                self.operations.append((done, event, accesses))
            case _:
                self.operations.append((call, event, accesses))

    def drained_by(self, buffer):
        queues = [actor for actor in self.last if actor != "host"]
        return [
            self.last[queue]
            for queue in queues
            if queue.backend == buffer.backend == "CUDA"
            and (buffer.memory == "pinned" or queue.device == buffer.device)
        ]

    def ends_on_device(self, owner):
        """Metal gives all the backends of a device the same queue."""
        return [
            node
            for queue, node in self.last.items()
            if queue != "host" and queue.backend == owner.backend == "SIM-Metal"
            if queue.device == owner.device
        ]

    def enqueue(self, queue, name, *after):
        return self.step(queue, name, *after, *self.ends_on_device(queue))

    def add_queued(self, event, call, accesses):
        backend = event.queue.backend
        pageable = [access for access in accesses if access.buffer.memory == "host"]
        reads = [one for one in pageable if one.mode == "read" and "set" in event.operation]
        writes = [one for one in pageable if one.mode == "write" and "get" in event.operation]
        if backend in ("CUDA", "SIM-Metal"):
            self.operations.append((call, event, reads))
            accesses = [access for access in accesses if access not in reads]
        runner = event.queue if backend == "Vulkan" else event.source_queue or event.queue
        ready = self.enqueue(event.queue, (event.id, "ready")) if backend == "SIM-Metal" else None
        node = self.enqueue(runner, event.id, call, ready)
        self.operations.append((node, event, accesses))
        if runner is not event.queue:
            self.step(event.queue, (event.id, "arrived"), node)
        if (writes and backend in ("CUDA", "Vulkan")) or (reads and backend == "Vulkan"):
            self.step("host", (event.id, "finished"), node)


def bytes_of(access):
    return {(access.buffer, at) for at in range(access.offset, access.offset + access.length)}


def kind_of(first, second):
    if second.mode == "free":
        return "use-after-free"
    if "write" in (first.mode, second.mode):
        return f"{second.mode}-after-{first.mode}"
    return None


def is_certain(first, second):
    a, b = bytes_of(first), bytes_of(second)
    return (first.exact and (second.exact or b <= a)) or (second.exact and a <= b)


def brute_force_conflicts(events, graph=None):
    """A set of (earlier event, later event, kind, earlier access, later access, certain)."""
    graph = graph or OrderGraph()
    for event in events:
        graph.add(event)
    conflicts = set()
    for index, (node, event, accesses) in enumerate(graph.operations):
        ordered = graph.reachable(node)
        for later_node, later, later_accesses in graph.operations[index + 1 :]:
            if later_node not in ordered:
                conflicts |= {
                    (event.id, later.id, kind, first, second, is_certain(first, second))
                    for first in accesses
                    for second in later_accesses
                    if bytes_of(first) & bytes_of(second) and (kind := kind_of(first, second))
                }
    return conflicts


def detected_conflicts(events):
    """What the analyzer itself finds, in the same form."""
    reports = []
    observer = Observer()
    observer.conflicts = reports.append
    detector = Detector(observer)
    for event in events:
        detector.feed(event)
    return {
        (report.repeats[position].id, report.later.id, *overlap, overlap.is_certain)
        for report in reports
        for position in report.positions
        for overlap in report.overlaps
    }
