"""Random launches on four streams that events join, against PyTorch's CUDA sanitizer.

Both get the same program ready-made in memory, neither captures a stack, and Python's cycle
collector is off. TORCH_PYTHON names an interpreter that has torch; without it, one is set up in
the cache.
"""

import gc
import json
import os
import random
import subprocess
import venv
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

from harness import Result, cpu_seconds, paired
from hazard_trace.sanitizer.core.conflict import Conflict
from hazard_trace.sanitizer.core.order import Observer
from hazard_trace.sanitizer.rules.detector import Detector
from hazard_trace.tracer.trace.events import (
    Access,
    Buffer,
    Call,
    Event,
    Footprint,
    Layer,
    Memory,
    Mode,
    Operation,
    Queue,
    QueueKind,
)
from llama_builds import cache_directory, filled_once

TORCH = "torch==2.13.0"
STREAMS, LAUNCHES = 4, 40_000
JOINS_PER_LAUNCH = 0.25

Step = tuple[Any, ...]


def torch_python() -> str:
    if named := os.environ.get("TORCH_PYTHON"):
        return named
    folder = cache_directory() / TORCH
    with filled_once(folder) as is_new:
        if is_new:
            venv.create(folder, with_pip=True)
            subprocess.run([folder / "bin/pip", "install", "--quiet", TORCH], check=True)
    return str(folder / "bin/python")


def random_program(buffers: int) -> list[Step]:
    """A launch reads two buffers and writes a third. The host never waits."""
    chance, streams = random.Random(1), range(1, STREAMS + 1)
    steps: list[Step] = []
    for _ in range(LAUNCHES):
        *reads, written = chance.sample(range(1, buffers + 1), 3)
        steps.append(("launch", chance.choice(streams), reads, [written]))
        if chance.random() < JOINS_PER_LAUNCH:
            leader, follower = chance.sample(streams, 2)
            steps += [("record", leader), ("wait", follower, leader)]
    return steps


def as_events(steps: list[Step], buffers: int) -> list[Event]:
    streams = [
        Queue(n, f"s{n}", "cuda", "GPU0", QueueKind.NON_BLOCKING) for n in range(STREAMS + 1)
    ]
    memory = [Buffer(n, "", "cuda", "GPU0", Memory.DEVICE, size=64) for n in range(buffers + 1)]
    kinds = {
        "launch": Operation.KERNEL_LAUNCH,
        "record": Operation.EVENT_RECORD,
        "wait": Operation.EVENT_WAIT,
    }
    calls = {name: Call(name, Layer.CUDA, operation) for name, operation in kinds.items()}
    events = []
    for number, (name, stream, *rest) in enumerate(steps, start=1):
        event = Event(number, kinds[name], streams[stream], call=calls[name])
        if name == "launch":
            sides = zip(rest, (Mode.READ, Mode.WRITE), strict=True)
            accesses = (Access(memory[one], 0, 64, mode) for side, mode in sides for one in side)
            events.append(event._replace(footprint=Footprint(tuple(accesses))))
        else:
            events.append(event._replace(gpu_event=rest[0] if rest else stream))
    return events


class Collected(Observer):
    follows_order = False

    def __init__(self) -> None:
        self.found: list[Conflict] = []

    def conflict(self, conflict: Conflict) -> None:
        self.found.append(conflict)


def detect(events: list[Event]) -> list[Conflict]:
    collected = Collected()
    feed = Detector(collected).feed
    for event in events:
        feed(event)
    return collected.found


def check_first_hazards(events: list[Event], theirs: dict[str, list[int]]) -> float:
    """The same launch must be the first on each buffer. Returns the share of launches that race."""
    launches = dict(zip((event.id for event in events if event.footprint), count(1)))
    ours: dict[str, tuple[int, set[int]]] = {}
    found = detect(events)
    for conflict in found:
        later = launches[conflict.later.event.id]
        for overlap in conflict.overlaps:
            first, rivals = ours.setdefault(str(overlap.later.buffer.id), (later, set()))
            if first == later:
                rivals.add(launches[conflict.earlier.event.id])
    if not theirs or ours.keys() != theirs.keys():
        raise RuntimeError("the two find hazards on different buffers")
    for buffer, (later, earlier) in theirs.items():
        if later != ours[buffer][0] or earlier not in ours[buffer][1]:
            raise RuntimeError(f"the first hazard on buffer {buffer} differs")
    return len({conflict.later.event.id for conflict in found}) / LAUNCHES


def compare(folder: Path, buffers: int, target: float) -> Result:
    steps = random_program(buffers)
    events = as_events(steps, buffers)
    program = folder / "program.json"
    program.write_text(json.dumps({"streams": STREAMS, "buffers": buffers, "steps": steps}))
    command: list[str | Path] = [
        torch_python(),
        "-W",
        "ignore",
        Path(__file__).with_name("torch_handler.py"),
        program,
    ]
    gc.disable()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as torch:

        def ask_torch() -> Any:
            assert torch.stdin and torch.stdout
            torch.stdin.write(b"\n")
            torch.stdin.flush()
            return json.loads(torch.stdout.readline())

        first = ask_torch()["first"]
        racing = check_first_hazards(events, first)
        rates = paired(
            lambda: LAUNCHES / ask_torch()["seconds"],
            lambda: LAUNCHES / cpu_seconds(lambda: detect(events)),
        )
    gc.enable()
    note = (
        f"{rates.measured:,.0f} launches/s, and {rates.baseline:,.0f} in PyTorch; {racing:.1%} of "
        f"them race, and the first hazard is the same on all {len(first):,} buffers that have one"
    )
    return Result(
        f"Random launches over {buffers:,} buffers", rates.ratios, at_least=target, note=note
    )


def measure(folder: Path) -> Iterator[Result]:
    yield compare(folder, 10_000, target=4)
    # PyTorch only notes a hazard. Here each is worked out to its bytes, which shows when many race.
    yield compare(folder, 1_000, target=2.5)
