"""The table "What each backend orders" of docs/model.md, drawn as edges."""

from collections import defaultdict

from support.brute_force.graph import HOST, OrderGraph, accesses_of

# By backend, the rules that hold besides those of ggml-backend.h.
BACKEND_RULES = {
    "CUDA": {"free-waits", "upload-is-staged", "download-is-complete"},
    "Vulkan": {"closing-waits", "upload-is-complete", "download-is-complete", "copy-on-target"},
    "SIM-Metal": {
        "closing-waits",
        "upload-is-staged",
        "copy-behind-target",
        "one-queue",
        "private-buffer",
    },
    "RPC": {
        "free-waits",
        "upload-is-staged",
        "pinned-is-staged",
        "one-queue",
        "blocking-waits",
        "wait-covers-server",
        "events-are-ignored",
    },
}
RPC_SERVERS = {"RPC0": "first", "RPC1": "first", "RPC2": "second", "RPC3": "second"}
# For Vulkan on an integrated GPU, the first version of ggml with each further rule.
INTEGRATED_RULES = {"read-waits": [0, 15], "small-copy": [1, 0]}
SMALL_COPY = 128 * 1024
QUEUED = {"graph_launch", "tensor_set_async", "tensor_get_async", "tensor_copy_async"}


def same_device(one, other):
    """Or the same server."""
    places = {RPC_SERVERS.get(owner.device, owner.device) for owner in (one, other)}
    return one.backend == other.backend and len(places) == 1


def pageable(event, operation, mode, memory="host"):
    accesses = accesses_of(event) if event.operation == operation else ()
    return [one for one in accesses if one.buffer.memory == memory and one.mode == mode]


class BackendGraph(OrderGraph):
    def __init__(self, events, broken=None):
        self.last_graphs = {}
        self.uses = defaultdict(set)
        """By queue, the events that keep it from being idle."""
        self.awaited_uses = {}
        super().__init__(events, broken)

    def has(self, owner, rule):
        return rule in BACKEND_RULES.get(owner.backend, ()) and self.rule(f"{owner.backend} {rule}")

    def integrated_has(self, queue, rule):
        version = [int(number) for number in queue.version.split(".") if number]
        is_integrated = queue.backend == "Vulkan" and queue.integrated
        return is_integrated and version >= INTEGRATED_RULES[rule] and self.rule(f"Vulkan {rule}")

    def enter_wait(self, wait):
        if not wait.queue:
            return [self.recorded[wait.gpu_event]]
        self.awaited_uses[wait.id] = wait.queue, set(self.uses[wait.queue])
        if self.has(wait.queue, "wait-covers-server"):
            return self.ends_on_device(wait.queue)
        return [self.last[wait.queue]]

    def end_wait(self, entry):
        super().end_wait(entry)
        if entry in self.awaited_uses:
            queue, uses = self.awaited_uses[entry]
            self.uses[queue] -= uses

    def record(self, event):
        return self.enqueue(event.queue, event)

    def wait_for_event(self, event, recording):
        self.uses[event.queue].add(event.id)
        if not self.has(event.queue, "events-are-ignored"):
            self.step(event.queue, recording)

    def close(self, queue):
        if self.has(queue, "closing-waits"):
            self.finish(queue)

    def add_operation(self, event):
        queue = event.queue
        match event.operation:
            case "buffer_free":
                self.run_on_host(event, accesses_of(event), *self.drained_by(event.buffer))
            case "all_reduce":
                arrival = self.last[queue]
                self.touch(self.enqueue(queue, event), event, accesses_of(event))
                self.meet(event, arrival)
            case "tensor_copy_async" if self.is_copied_at_once(event):
                self.run_on_host(event, accesses_of(event))
            case operation if operation in QUEUED:
                self.add_queued(event)
            case _:
                self.add_blocking(event)

    def drained_by(self, buffer):
        return [
            self.last[queue]
            for queue in self.queues()
            if queue.backend == buffer.backend and self.has(queue, "free-waits")
            if buffer.memory == "pinned" or same_device(queue, buffer)
        ]

    def ends_on_device(self, owner):
        return [self.last[queue] for queue in self.queues() if same_device(queue, owner)]

    def enqueue(self, queue, event, *after):
        self.uses[queue].add(event.id)
        shared = self.ends_on_device(queue) if self.has(queue, "one-queue") else ()
        return self.step(queue, *after, *shared)

    def finish(self, queue):
        self.step(HOST, self.last[queue])
        self.uses[queue].clear()

    def is_copied_at_once(self, event):
        [source] = [access for access in accesses_of(event) if access.mode == "read"]
        return (
            self.integrated_has(event.queue, "small-copy")
            and event.source_queue in (None, event.queue)
            and source.buffer.memory == "pinned"
            and (source.length <= SMALL_COPY or not self.rule("Vulkan large-copy"))
            and (not self.uses[event.queue] or not self.rule("Vulkan busy-queue"))
        )

    def add_blocking(self, event):
        buffer = event.buffer
        if buffer and buffer.name.endswith("_Private") and self.has(buffer, "private-buffer"):
            self.step(HOST, *self.ends_on_device(buffer))
        if buffer and self.has(buffer, "blocking-waits"):
            self.step(HOST, *self.ends_on_device(buffer))
        self.run_on_host(event, accesses_of(event))
        if event.operation == "tensor_get" and buffer.memory == "device":
            for queue, graph in self.last_graphs.items():
                if same_device(queue, buffer) and self.integrated_has(queue, "read-waits"):
                    self.step(HOST, graph)

    def add_queued(self, event):
        queue, accesses = event.queue, accesses_of(event)
        sources = pageable(event, "tensor_set_async", "read")
        if self.has(queue, "pinned-is-staged"):
            sources += pageable(event, "tensor_set_async", "read", "pinned")
        targets = pageable(event, "tensor_get_async", "write")
        if sources and self.has(queue, "upload-is-staged"):
            self.run_on_host(event, sources)
            accesses = [access for access in accesses if access not in sources]
        runner = queue if self.has(queue, "copy-on-target") else event.source_queue or queue
        ready = self.enqueue(queue, event) if self.has(queue, "copy-behind-target") else 0
        step = self.enqueue(runner, event, ready)
        self.touch(step, event, accesses)
        self.step(queue, step)
        if event.operation == "graph_launch":
            self.last_graphs[queue] = step
        if (sources and self.has(queue, "upload-is-complete")) or (
            targets and self.has(queue, "download-is-complete")
        ):
            self.finish(queue)
