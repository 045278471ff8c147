"""The ordering rules of CUDA and HIP, drawn as edges."""

from collections import defaultdict

from support.brute_force.graph import HOST, OrderGraph, accesses_of

BLOCKING = ("blocking", "per-thread")
PENDING, STAGED, DRAINED_AND_STAGED, COMPLETE = "pending", "staged", "drained", "complete"
# How far the work has got when its call returns: on CUDA, and on HIP.
ON_RETURN = {
    "copy-from-pageable": (DRAINED_AND_STAGED, COMPLETE),
    "copy-from-pinned": (COMPLETE, COMPLETE),
    "copy-to-host": (COMPLETE, COMPLETE),
    "copy-on-device": (PENDING, PENDING),
    "copy-across-devices": (PENDING, COMPLETE),
    "copy-on-host": (COMPLETE, COMPLETE),
    "async-from-pinned": (PENDING, PENDING),
    "async-to-pinned": (PENDING, PENDING),
    "async-from-pageable": (STAGED, STAGED),
    "async-to-pageable": (COMPLETE, COMPLETE),
    "async-on-device": (PENDING, PENDING),
    "async-on-host": (COMPLETE, COMPLETE),
    "async-between-pinned": (COMPLETE, PENDING),
    "batch-copy": (PENDING, PENDING),
    "memset": (PENDING, PENDING),
    "memset-inside": (PENDING, COMPLETE),
    "memset-pinned": (COMPLETE, COMPLETE),
    "memset-async": (PENDING, PENDING),
    "managed-blocking": (PENDING, COMPLETE),
    "peer-copy-async": (PENDING, PENDING),
    "malloc-async": (PENDING, PENDING),
    "free-async": (PENDING, PENDING),
    "capture": (PENDING, PENDING),
    "kernel": (PENDING, PENDING),
}
RULE_OF_CALL = {
    "memcpy_batch_async": "batch-copy",
    "memset_async": "memset-async",
    "memcpy_peer_async": "peer-copy-async",
    "buffer_alloc_async": "malloc-async",
    "buffer_free_async": "free-async",
    "graph_replay": "capture",
    "kernel_launch": "kernel",
}


def actor_of(stream):
    """A legacy stream goes by its device's name, since it can be given edges before it is used."""
    return stream.device if stream.kind == "legacy" else stream


def is_legacy(actor):
    return isinstance(actor, str)


def memset_rule(target):
    if target.buffer.memory == "device":
        return "memset-inside" if target.offset else "memset"
    return "managed-blocking" if target.buffer.memory == "managed" else "memset-pinned"


def copy_rule(source, target, blocks):
    """`source` and `target` are buffers."""
    ends = ["device" if one.memory == "managed" else str(one.memory) for one in (source, target)]
    match ends:
        case ["device", "device"] if not blocks:
            return "async-on-device"
        case ["device", "device"] if "managed" in (source.memory, target.memory):
            return "managed-blocking"
        case ["device", "device"]:
            return "copy-on-device" if source.device == target.device else "copy-across-devices"
        case ["host", "device"]:
            return "copy-from-pageable" if blocks else "async-from-pageable"
        case ["pinned", "device"]:
            return "copy-from-pinned" if blocks else "async-from-pinned"
        case ["device", "host"]:
            return "copy-to-host" if blocks else "async-to-pageable"
        case ["device", "pinned"]:
            return "copy-to-host" if blocks else "async-to-pinned"
        case ["pinned", "pinned"] if not blocks:
            return "async-between-pinned"
    return "copy-on-host" if blocks else "async-on-host"


def rule_of(event):
    """The runtime's call decides, whatever ggml meant by it."""
    accesses = accesses_of(event)
    match event.call.operation:
        case "memset":
            return memset_rule(accesses[0])
        case "memcpy" | "memcpy_async" as operation:
            return copy_rule(accesses[0].buffer, accesses[-1].buffer, operation == "memcpy")
        case operation:
            return RULE_OF_CALL[operation]


class RuntimeGraph(OrderGraph):
    """For the events of a process that uses one runtime."""

    def __init__(self, events, broken=None):
        self.on_cuda = all(event.call.layer == "cuda" for event in events if event.call)
        self.streams = defaultdict(set)
        """By device, those that have been named so far. A legacy stream is always there."""
        self.peer_copies = defaultdict(list)
        """By device, those that all its later work follows."""
        self.launches = defaultdict(list)
        super().__init__(events, broken)

    def add(self, event):
        stream = event.queue
        if stream and stream.kind != "legacy":
            self.streams[stream.device].add(stream)
        super().add(event)

    def record(self, event):
        return self.enqueue(event.queue)

    def close(self, stream):
        if self.rule("stream-destroy", not self.on_cuda):
            self.step(HOST, self.last[stream])

    def add_operation(self, event):
        stream = event.queue
        match event.operation:
            case "host_function":
                step = self.enqueue(stream)
                self.recorded[event.gpu_event] = step if self.rule("host-callback") else 0
            case "buffer_free":
                self.free(event, event.source_queue.device)
            case "buffer_free_async" if self.is_ordinary_free(event.buffer):
                self.free(event, stream.device)
            case "graph_replay":
                follows = self.rule("graph-launch", self.on_cuda)
                self.enqueue(stream, *(self.launches[event.gpu_event] if follows else ()))
            case "graph_replay_end":
                self.launches[event.gpu_event].append(self.last[actor_of(stream)])
            case "all_reduce":
                self.all_reduce(event)
            case _ if not stream:
                self.run_on_host(event, accesses_of(event))
            case _ if event.call.operation == "memcpy_peer":
                self.copy_to_peer(event)
            case _:
                self.add_work(event)

    def blocking_streams(self, device):
        return [
            stream
            for stream in self.streams[device]
            if stream.kind != "branch" and self.is_blocking(stream)
        ]

    def is_blocking(self, stream):
        rule = "legacy-stream" if stream.kind == "blocking" else f"{stream.kind}-stream"
        return self.rule(rule, stream.kind in BLOCKING)

    def ends_on(self, device):
        return [self.last[actor] for actor in (device, *self.streams[device])]

    def enqueue(self, stream, *after):
        device, actor = stream.device, actor_of(stream)
        after = [*after, *self.peer_copies[device]]
        if stream.kind != "legacy":
            follows = stream in self.blocking_streams(device)
            return self.step(actor, *after, self.last[device] if follows else 0)
        blocking = self.blocking_streams(device)
        step = self.step(actor, *after, *(self.last[other] for other in blocking))
        self.hold_blocking_streams(device, step)
        return step

    def hold_blocking_streams(self, device, step):
        """CUDA puts a wait into each one that exists, whether or not it is given more work."""
        if self.rule("blocking-wait", self.on_cuda):
            for stream in self.blocking_streams(device):
                self.step(stream, step)

    def wait_for_event(self, event, recording):
        stream = event.queue
        recording = recording if self.rule("stream-wait") else 0
        if self.rule("stream-wait has legacy edges", self.on_cuda):
            self.enqueue(stream, recording)
        else:
            self.step(actor_of(stream), recording)

    def enter_wait(self, wait):
        stream = wait.queue
        if wait.operation == "event_synchronize":
            return [self.recorded[wait.gpu_event]] if self.rule("event-synchronize") else []
        if wait.operation == "device_synchronize":
            return self.ends_on(stream.device) if self.rule("device-synchronize") else []
        actors = [actor_of(stream)]
        # The recorder tells a wait for hipStreamLegacy by the operation of its call.
        is_hip_handle = wait.call.operation == "event_synchronize" and self.rule("legacy-handle")
        if stream.kind == "legacy" and not is_hip_handle:
            actors += self.blocking_streams(stream.device)
        return [self.last[actor] for actor in actors] if self.rule("stream-synchronize") else []

    def is_ordinary_free(self, buffer):
        return not buffer.pooled and self.rule("free-async outside a pool", not self.on_cuda)

    def free(self, event, current_device):
        buffer = event.buffer
        devices = [buffer.device if buffer else current_device]
        if buffer and buffer.memory == "pinned" and self.rule("free-host", self.on_cuda):
            devices = {*self.streams, *filter(is_legacy, self.queues())}
        is_pooled = buffer and buffer.pooled
        waits = self.rule("free of pool memory", False) if is_pooled else self.rule("free")
        ends = [end for device in devices for end in self.ends_on(device)] if waits else []
        self.run_on_host(event, accesses_of(event), *ends)

    def all_reduce(self, part):
        arrival = self.enqueue(part.queue)
        self.touch(self.enqueue(part.queue), part, accesses_of(part))
        self.meet(part._replace(queue=actor_of(part.queue)), arrival)
        for actor, _ in self.arrivals[part.related or part.id]:
            if is_legacy(actor):
                self.hold_blocking_streams(actor, self.last[actor])

    def copy_to_peer(self, event):
        source, target = accesses_of(event)
        devices = {event.queue.device, source.buffer.device, target.buffer.device}
        if self.rule("peer-copy", self.on_cuda):
            ends = [end for device in devices for end in self.ends_on(device)]
            step = self.enqueue(event.queue, *ends)
            for device in devices:
                self.peer_copies[device].append(step)
                self.hold_blocking_streams(device, self.step(device, step))
        else:
            step = self.enqueue(event.queue)
        if self.on_cuda or self.rule("peer-copy holds its target"):
            self.step(target.buffer.device, step)
        self.touch(step, event, accesses_of(event))

    def add_work(self, event):
        stream, accesses, rule = event.queue, accesses_of(event), rule_of(event)
        on_return = ON_RETURN[rule][not self.on_cuda]
        if not self.rule(rule):
            on_return = COMPLETE if on_return == PENDING else PENDING
        if on_return == DRAINED_AND_STAGED:
            self.step(HOST, self.enqueue(stream))
        if on_return in (STAGED, DRAINED_AND_STAGED):
            self.run_on_host(event, [one for one in accesses if one.mode == "read"])
            accesses = [one for one in accesses if one.mode == "write"]
        step = self.enqueue(stream)
        self.touch(step, event, accesses)
        if on_return == COMPLETE:
            self.step(HOST, step)
