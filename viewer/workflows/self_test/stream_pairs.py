"""Streams, events, callbacks and devices."""

from .bindings import LEGACY, PER_THREAD, PER_THREAD_FILL
from .pair import Pairs
from .rig import EARLY, LATE, SIZE, Expected, Rig, libc_function

PAIRS = Pairs()


@PAIRS.add("legacy-stream", "orders blocking streams")
def _legacy_stream(rig: Rig) -> Expected:
    rig.write(rig.blocking)
    if rig.fixed:
        rig.fill(rig.device_target, 0, LEGACY)
    return rig.overwrite(rig.other_blocking)


@PAIRS.add("non-blocking-stream", "ignores the legacy stream")
def _non_blocking_stream(rig: Rig) -> Expected:
    rig.write(LEGACY)
    return rig.overwrite(rig.blocking if rig.fixed else rig.one)


@PAIRS.add("per-thread-stream", "is a blocking stream")
def _per_thread_stream(rig: Rig) -> Expected:
    rig.write(PER_THREAD)
    return rig.overwrite(LEGACY if rig.fixed else rig.blocking)


@PAIRS.add("default-handle", "depends on the variant")
def _default_handle(rig: Rig) -> Expected:
    rig.write(rig.blocking)
    if rig.fixed:
        return rig.overwrite(LEGACY)
    rig.gpu.call(PER_THREAD_FILL, rig.device, LATE, SIZE, 0)
    return Expected(rig.device, LATE)


@PAIRS.add("stream-synchronize", "waits for that stream")
def _stream_synchronize(rig: Rig) -> Expected:
    rig.upload(rig.one)
    rig.gpu.wait(rig.one if rig.fixed else rig.two)
    return rig.store()


@PAIRS.add("stream-synchronize", "legacy covers blocking ones")
def _legacy_synchronize(rig: Rig) -> Expected:
    rig.upload(rig.blocking if rig.fixed else rig.one)
    rig.gpu.wait(LEGACY)
    return rig.store()


@PAIRS.add("stream-synchronize", "a query is as good")
def _stream_query(rig: Rig) -> Expected:
    rig.upload(rig.one)
    while not rig.gpu.is_done("Stream", rig.one if rig.fixed else rig.two):
        pass
    return rig.store()


@PAIRS.add("legacy-handle", "covers blocking streams", only="cuda")
def _explicit_legacy_covers(rig: Rig) -> Expected:
    rig.upload(rig.blocking if rig.fixed else rig.one)
    rig.gpu.wait(rig.gpu.explicit_legacy())
    return rig.store()


@PAIRS.add("legacy-handle", "covers no blocking stream", only="hip")
def _explicit_legacy_does_not_cover(rig: Rig) -> Expected:
    explicit = rig.gpu.explicit_legacy()
    rig.upload(rig.blocking)
    rig.gpu.wait(LEGACY if rig.fixed else explicit)
    return rig.store()


@PAIRS.add("blocking-wait", "covers earlier legacy work", only="cuda")
def _blocking_wait_covers(rig: Rig) -> Expected:
    rig.upload(LEGACY)
    rig.gpu.wait(rig.blocking if rig.fixed else rig.one)
    return rig.store()


@PAIRS.add("blocking-wait", "covers what it has followed", only="hip")
def _blocking_wait_does_not_cover(rig: Rig) -> Expected:
    rig.upload(LEGACY)
    if rig.fixed:
        rig.fill(rig.device_target, 0, rig.blocking)
    rig.gpu.wait(rig.blocking)
    return rig.store()


@PAIRS.add("device-synchronize", "covers non-blocking streams")
def _device_synchronize(rig: Rig) -> Expected:
    rig.upload(rig.one)
    if rig.fixed:
        rig.gpu.wait_for_device()
    return rig.store()


@PAIRS.add("device-synchronize", "covers one device", devices=2)
def _other_device_synchronize(rig: Rig) -> Expected:
    rig.upload(rig.one)
    with rig.on_device(0 if rig.fixed else 1):
        rig.gpu.wait_for_device()
    return rig.store()


@PAIRS.add("stream-destroy", "waits for nothing", only="cuda")
def _destroy_without_wait(rig: Rig) -> Expected:
    rig.upload(rig.one)
    rig.wait_if_fixed(rig.one)
    rig.destroy(rig.one)
    return rig.store()


@PAIRS.add("stream-destroy", "waits for that stream", only="hip")
def _destroy_as_wait(rig: Rig) -> Expected:
    rig.upload(rig.one)
    rig.destroy(rig.one if rig.fixed else rig.two)
    return rig.store()


@PAIRS.add("event-record", "replaces the last recording")
def _event_record(rig: Rig) -> Expected:
    rig.upload(rig.one)
    for stream in (rig.two, rig.one) if rig.fixed else (rig.one, rig.two):
        rig.gpu.record(rig.event, stream)
    rig.gpu.call("EventSynchronize", rig.event)
    return rig.store()


@PAIRS.add("stream-wait", "binds the current recording")
def _stream_wait(rig: Rig) -> Expected:
    rig.gpu.record(rig.event, rig.one)
    rig.write(rig.one)
    if rig.fixed:
        rig.gpu.record(rig.event, rig.one)
    rig.gpu.follow(rig.two, rig.event)
    rig.gpu.record(rig.event, rig.one)
    return rig.overwrite(rig.two)


@PAIRS.add("stream-wait", "the host does not wait")
def _stream_wait_is_no_host_wait(rig: Rig) -> Expected:
    rig.upload(rig.one)
    rig.order(rig.one, rig.two)
    rig.wait_if_fixed(rig.two)
    return rig.store()


@PAIRS.add("never-recorded", "orders nothing")
def _never_recorded(rig: Rig) -> Expected:
    rig.upload(rig.one)
    if rig.fixed:
        rig.gpu.record(rig.event, rig.one)
    rig.gpu.call("EventSynchronize", rig.event)
    return rig.store()


def _record_around_upload(rig: Rig) -> None:
    rig.gpu.record(rig.event, rig.one)
    rig.upload(rig.one)
    if rig.fixed:
        rig.gpu.record(rig.event, rig.one)


@PAIRS.add("event-synchronize", "waits for earlier work")
def _event_synchronize(rig: Rig) -> Expected:
    _record_around_upload(rig)
    rig.gpu.call("EventSynchronize", rig.event)
    return rig.store()


@PAIRS.add("event-synchronize", "a query is as good")
def _event_query(rig: Rig) -> Expected:
    _record_around_upload(rig)
    while not rig.gpu.is_done("Event", rig.event):
        pass
    return rig.store()


@PAIRS.add("host-callback", "follows its own stream")
def _host_callback(rig: Rig) -> Expected:
    stream = rig.one if rig.fixed else rig.two
    rig.upload(rig.one)
    # time() stores through its one argument.
    rig.gpu.call_back(stream, libc_function("time"), rig.staging)
    rig.gpu.wait(stream)
    return Expected(rig.device, EARLY)


@PAIRS.add("several-devices", "legacy orders one device", devices=2)
def _several_devices(rig: Rig) -> Expected:
    rig.upload(LEGACY)
    stream = rig.blocking if rig.fixed else rig.remote_blocking
    with rig.on_device(0 if rig.fixed else 1):
        rig.fill(rig.device_target if rig.fixed else rig.remote, 0, stream)
        rig.gpu.wait(stream)
    return rig.store()
