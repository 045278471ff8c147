"""The analysis of random PTX, against the same PTX run one thread at a time."""

from collections import Counter

from support import random_ptx


def test_sure_bytes_are_touched_and_the_bound_holds_all_that_are():
    counts = Counter()

    problems = [line for seed in range(140, 200) for line in random_ptx.check(seed, counts)]

    assert problems == []
    assert min(counts["sure"], counts["complete"]) > 0.8 * counts["launches"]
