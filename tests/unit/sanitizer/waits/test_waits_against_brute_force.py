"""Seeded random programs: what the audit says of a wait must be so when it is really taken out."""

import random
from collections import Counter
from functools import partial

import pytest

from hazard_trace.sanitizer.waits.audit import audit_waits
from hazard_trace.tracer.trace.events import Layer, Operation
from support.brute_force import brute_force_conflicts
from support.brute_force.backend_programs import QUEUES, BackendProgram, IntegratedProgram
from support.brute_force.backends import BackendGraph
from support.brute_force.graph import accesses_of
from support.brute_force.runtime_programs import RuntimeProgram
from support.brute_force.runtimes import RuntimeGraph
from support.story import DEVICE, PINNED, frames, read, write

WAITS = ("synchronize", "event_synchronize", "device_synchronize", "event_wait")
IGNORED = {"wait_end": Operation.WAIT_IGNORED, "event_wait": Operation.EVENT_WAIT_IGNORED}


class CarefulProgram(BackendProgram):
    """It waits often and keeps to memory that can be watched, so that many waits can be judged."""

    buffers = (DEVICE, DEVICE, PINNED)

    def choose_queues(self):
        return self.chance.sample([one for one in QUEUES if one.backend == "CUDA"], 3)

    def steps(self):
        waits = [self.synchronize, self.synchronize, self.hand_over, self.hand_over]
        return [self.launch, self.launch, self.host_work, self.copy, self.use_event, *waits]

    def host_work(self):
        if self.chance.random() < 0.5:
            self.story.host("tensor_get", self.access(read))
        else:
            self.story.add("host_store", self.access(write, [PINNED]))

    def synchronize(self):
        self.story.synchronize(self.queue())

    def hand_over(self):
        self.story.add("event_record", queue=self.queue(), gpu_event=9)
        if self.chance.random() < 0.7:
            self.story.add("event_wait", queue=self.queue(), gpu_event=9)
        else:
            self.story.end_wait(self.story.add("event_synchronize", gpu_event=9))


class CarefulRuntimeProgram(RuntimeProgram):
    def play(self):
        steps = [self.kernel, self.kernel, self.memset, self.store, self.use_event, self.use_event]
        steps += [self.wait, self.wait, self.wait_for_event, self.chance.choice(self.rare_steps())]
        for step in self.chance.choices(steps, k=self.chance.randint(8, 35)):
            step()
        return self.story.log

    def rare_steps(self):
        return [self.copy, self.peer_copy, self.replay, self.free, self.create_stream]


class Trial:
    """Gives a program's waits call sites, and records it with some of them ignored."""

    def __init__(self, program, graph):
        chance, self.story, self.graph = (
            random.Random(program.chance.random()),
            program.story,
            graph,
        )
        self.events = list(program.play())
        names = [f"site{number}" for number in range(chance.randint(2, 14))]
        self.sites = {one.id: chance.choice(names) for one in self.events if is_explicit(one)}
        self.sites |= {x.id: self.sites[x.related] for x in self.events if x.related in self.sites}
        ignored = set(chance.choice([[], names, chance.sample(names, len(names) // 2)]))
        stacks = {name: self.story.add("event_new", stack=frames(name)).stack for name in names}
        seen = {later for _, later, *_ in self.conflicts(ignored)}
        self.story.log[:] = [self.as_recorded(one, stacks, ignored, seen) for one in self.events]

    def as_recorded(self, event, stacks, ignored, seen):
        """The recorder sees a direct store only if it conflicts, given the waits that it counts."""
        if is_direct_store(event) and event.id not in seen:
            return event._replace(operation=Operation.EVENT_NEW, footprint=None)
        if name := self.sites.get(event.id):
            counted = event.operation
            operation = IGNORED.get(counted, counted) if name in ignored else counted
            return event._replace(operation=operation, stack=stacks[name])
        return event

    def conflicts(self, without=()):
        events = [one for one in self.events if self.sites.get(one.id) not in without]
        return brute_force_conflicts(events, self.graph)


def is_direct_store(event):
    memories = {access.buffer.memory for access in accesses_of(event)}
    return event.operation == "host_store" and "device" not in memories


def is_explicit(event):
    is_implied = event.call and event.call.operation not in WAITS
    return event.operation in WAITS and not is_implied


def check(trial):
    waits = audit_waits(trial.story).waits
    names = {wait.id: wait.frame.function for wait in waits if wait.frame}
    offered = {names[wait.id] for wait in waits if wait.can_go}
    usual = trial.conflicts()

    assert trial.conflicts(offered) <= usual
    for wait in waits:
        if wait.status == "needed":
            new = trial.conflicts({names[wait.id]}) - usual
            example = wait.prevents.example
            pair = example.earlier.event.id, example.later.event.id, wait.prevents.kind
            assert pair in {conflict[:3] for conflict in new if conflict[-1]}
        elif wait.status == "covered":
            assert wait.covered_by
            staying = {names[other] for other in wait.covered_by}
            assert trial.conflicts(offered - staying | {names[wait.id]}) <= usual
    return [wait.status for wait in waits]


PROGRAMS = {
    "careful": (CarefulProgram, BackendGraph),
    "backends": (BackendProgram, BackendGraph),
    "integrated": (IntegratedProgram, BackendGraph),
    **{
        f"{name}{layer}": (partial(program, layer=layer), RuntimeGraph)
        for name, program in (("", RuntimeProgram), ("careful-", CarefulRuntimeProgram))
        for layer in Layer
    },
}


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize(
    "seeds",
    [range(60), pytest.param(range(60, 290), marks=pytest.mark.slow)],
    ids=["few", "many"],
)
def test_the_offered_waits_can_go_together_and_no_needed_one_can(name, seeds):
    program, graph = PROGRAMS[name]
    statuses = Counter()
    for seed in seeds:
        try:
            statuses.update(check(Trial(program(seed), graph)))
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise

    assert {"idle", "removable", "unproven", "needed"} <= statuses.keys()
    assert name != "careful" or statuses["covered"]
