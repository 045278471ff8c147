"""Seeded random programs on CUDA and HIP: the analyzer must find what the drawn graph does."""

from functools import cache

import pytest

from hazard_trace.tracer.trace.events import Layer
from support.brute_force import brute_force_conflicts, deciding_rules, detected_conflicts
from support.brute_force.runtime_programs import RuntimeProgram
from support.brute_force.runtimes import ON_RETURN, RuntimeGraph

BLOCKS, PROGRAMS_PER_BLOCK = 3, 500
ORDER_RULES = {
    "legacy-stream",
    "non-blocking-stream",
    "per-thread-stream",
    "stream-synchronize",
    "blocking-wait",
    "device-synchronize",
    "stream-destroy",
    "stream-wait",
    "stream-wait has legacy edges",
    "event-synchronize",
    "host-callback",
    "free",
    "free of pool memory",
    "free-host",
    "free-async outside a pool",
    "graph-launch",
    "peer-copy",
    "all-reduce",
    "parts-of-a-graph",
}
ONLY_ON_HIP = {"legacy-handle", "peer-copy holds its target"}

on_each_runtime = pytest.mark.parametrize("layer", Layer)


@cache
def programs(layer, block):
    seeds = range(block * PROGRAMS_PER_BLOCK, (block + 1) * PROGRAMS_PER_BLOCK)
    return {seed: RuntimeProgram(seed, layer).play() for seed in seeds}


@on_each_runtime
@pytest.mark.parametrize("block", range(BLOCKS))
def test_the_same_conflicts_none_more_none_fewer(layer, block):
    clean = 0
    for seed, events in programs(layer, block).items():
        expected = brute_force_conflicts(events, RuntimeGraph)

        assert detected_conflicts(events) == expected, f"seed {seed}"
        clean += not expected

    assert 20 < clean < PROGRAMS_PER_BLOCK / 2


@on_each_runtime
def test_every_rule_decides_the_conflicts_of_some_program(layer):
    rules = {*ON_RETURN, *ORDER_RULES, *(ONLY_ON_HIP if layer is Layer.HIP else ())}
    played = (events for block in range(BLOCKS) for events in programs(layer, block).values())

    assert deciding_rules(played, RuntimeGraph) == rules


@on_each_runtime
@pytest.mark.parametrize("seed", range(3))
def test_many_streams_and_executables_come_and_go(layer, seed):
    """Enough of them that the analyzer lets go of those that it takes to be done."""
    program = RuntimeProgram(seed, layer)
    for number in range(90):
        executable = program.capture()
        program.executables = [*program.executables[-2:], executable]
        program.launch(executable, program.stream())
        program.replay()
        program.destroy_stream()
        program.use_event()
        if number % 2:
            program.wait()
    events = program.story.log
    expected = brute_force_conflicts(events, RuntimeGraph)

    assert expected
    assert detected_conflicts(events) == expected
