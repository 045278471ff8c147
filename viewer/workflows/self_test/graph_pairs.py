"""Stream capture and graph launches."""

from .pair import Pairs
from .rig import EARLY, LATE, Expected, Rig

PAIRS = Pairs()


@PAIRS.add("capture", "reads at the launch")
def _capture(rig: Rig) -> Expected:
    upload = rig.executable(lambda: rig.copy(rig.device, rig.staging, rig.one))
    rig.hold(rig.two)
    rig.gpu.launch(upload, rig.two)
    rig.wait_if_fixed(rig.two)
    return rig.store()


@PAIRS.add("fork-join", "events order the branches")
def _fork_join(rig: Rig) -> Expected:
    def branches() -> None:
        rig.fill(rig.device_target, 0, rig.one)
        rig.order(rig.one, rig.two)
        rig.hold(rig.one, captured=True)
        rig.fill(rig.device, EARLY, rig.one)
        if rig.fixed:
            rig.order(rig.one, rig.two)
        rig.overwrite(rig.two)
        rig.order(rig.two, rig.one)

    rig.gpu.launch(rig.executable(branches), rig.one)
    return Expected(rig.device, LATE)


@PAIRS.add("external-events", "are waited for at the launch")
def _external_events(rig: Rig) -> Expected:
    def calls() -> None:
        if rig.fixed:
            rig.gpu.follow(rig.one, rig.event, external=True)
        rig.overwrite(rig.one)

    writer = rig.executable(calls)
    rig.write(rig.two)
    rig.gpu.record(rig.event, rig.two)
    rig.gpu.launch(writer, rig.one)
    return Expected(rig.device, LATE)


@PAIRS.add("graph-launch", "follows its stream")
def _graph_launch(rig: Rig) -> Expected:
    writer = rig.executable(lambda: rig.overwrite(rig.one))
    rig.write(rig.two)
    rig.gpu.launch(writer, rig.two if rig.fixed else rig.one)
    return Expected(rig.device, LATE)


@PAIRS.add("graph-launch", "follows its last launch", only="cuda")
def _launches_are_ordered(rig: Rig) -> Expected:
    first = rig.executable(lambda: rig.fill(rig.device_target, 0, rig.one))
    other = rig.executable(lambda: rig.fill(rig.device_source, 0, rig.one))
    rig.upload(rig.one)
    rig.gpu.launch(first, rig.one)
    rig.gpu.launch(first if rig.fixed else other, rig.two)
    rig.gpu.wait(rig.two)
    return rig.store()


@PAIRS.add("graph-update", "changes the next launch")
def _graph_update(rig: Rig) -> Expected:
    sources = (rig.staging, rig.pinned_source)
    old, new = sources if rig.fixed else reversed(sources)
    upload = rig.executable(lambda: rig.copy(rig.device, old, rig.one))
    rig.gpu.update(upload, rig.gpu.capture(rig.one, lambda: rig.copy(rig.device, new, rig.one)))
    rig.hold(rig.one)
    rig.gpu.launch(upload, rig.one)
    return rig.store()
