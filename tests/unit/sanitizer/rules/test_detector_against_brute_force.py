"""Seeded random programs on ggml's backends: the analyzer must find what the drawn graph does."""

from collections import Counter

import pytest

from support.brute_force import brute_force_conflicts, deciding_rules, detected_conflicts
from support.brute_force.backend_programs import BackendProgram, IntegratedProgram, RpcProgram
from support.brute_force.backends import BACKEND_RULES, BackendGraph

PROGRAMS_PER_TEST = 400


@pytest.mark.parametrize(
    ("program", "block"),
    [
        *((BackendProgram, block) for block in range(4)),
        (IntegratedProgram, 0),
        (IntegratedProgram, 1),
        (RpcProgram, 0),
    ],
)
def test_the_same_conflicts_none_more_none_fewer(program, block):
    seen = Counter()
    for seed in range(block * PROGRAMS_PER_TEST, (block + 1) * PROGRAMS_PER_TEST):
        events = program(seed).play()
        expected = brute_force_conflicts(events)

        assert detected_conflicts(events) == expected, f"seed {seed}"
        seen.update({(kind, certain) for _, _, kind, _, _, certain in expected} or {"clean"})

    # A free covers every access to its buffer, so no use after free is merely possible.
    assert len(seen) == 8, "each kind, certain and possible, and clean programs too"


def test_every_rule_decides_the_conflicts_of_some_program():
    rules = {f"{backend} {rule}" for backend, own in BACKEND_RULES.items() for rule in own}
    rules |= {f"Vulkan {rule}" for rule in ("read-waits", "small-copy", "large-copy", "busy-queue")}
    played = (
        program(seed).play()
        for seed in range(PROGRAMS_PER_TEST)
        for program in (BackendProgram, IntegratedProgram, RpcProgram)
    )

    assert deciding_rules(played, BackendGraph) == {*rules, "all-reduce"}
