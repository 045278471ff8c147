"""Happens-before, as vector clocks."""

from ..tracer.events import EventId, Queue

Clock = dict[Queue, EventId]
"""For each queue, its newest operation that is ordered before the clock's owner."""


def join(clock: Clock, other: Clock) -> None:
    for queue, newest in other.items():
        if newest > clock.get(queue, 0):
            clock[queue] = newest


class Clocks:
    """The clocks of one process.

    The host is a single timeline, and whatever it has waited for precedes all that it does or
    submits afterwards. So a queue's own clock holds only what the queue adds to the host's.
    """

    def __init__(self) -> None:
        self.host: Clock = {}
        self._queues: dict[Queue, Clock] = {}
        self._gpu_events: dict[int | None, Clock] = {}

    def queues(self) -> list[Queue]:
        return list(self._queues)

    def of_queue(self, queue: Queue) -> Clock:
        return self._queues.setdefault(queue, {})

    def of_gpu_event(self, gpu_event: int | None) -> Clock:
        """An event that was never recorded orders nothing."""
        return self._gpu_events.get(gpu_event, {})

    def record_gpu_event(self, gpu_event: int | None, queue: Queue | None) -> None:
        self._gpu_events[gpu_event] = dict(self.of_queue(queue)) if queue else {}

    def forget_gpu_event(self, gpu_event: int | None) -> None:
        self._gpu_events.pop(gpu_event, None)

    def newest_before(self, actor: Queue | None, queue: Queue) -> EventId:
        """The newest operation of `queue` that precedes the actor's next one; 0 if none does."""
        newest = self.host.get(queue, 0)
        return max(newest, self.of_queue(actor).get(queue, 0)) if actor else newest
