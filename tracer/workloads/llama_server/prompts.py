"""Plans the prompts of the built-in workload."""

from typing import NamedTuple

MAX_NEW_TOKENS = 8
_MAX_CONCURRENT = 8
MAX_PROMPT_TOKENS = 4096
_SHORT_TOKENS = 5

_TOPICS = (
    "Bees carry pollen from flower to flower, and a hive turns nectar into honey all summer.",
    "Sailors once found their latitude by measuring the height of the sun above the sea at noon.",
    "To bake bread, mix flour, water, salt and yeast, then let the dough rise somewhere warm.",
    "Glaciers move a little every day, and over the centuries they carve wide and deep valleys.",
    "Chess is played on sixty-four squares, and each side begins the game with sixteen pieces.",
    "Most of the light in the night sky left its star long before anyone thought to look up.",
    "A violin has four strings, and its sound comes from a hollow body of spruce and maple.",
    "Railways made towns agree on the time, because a timetable needs one clock for everybody.",
)


class Capacity(NamedTuple):
    context: int
    """Tokens that one slot can hold. Some servers share them between all slots."""
    slots: int
    ubatch: int


def new_tokens(capacity: Capacity) -> int:
    return max(1, min(MAX_NEW_TOKENS, capacity.context // 16))


def plan_rounds(capacity: Capacity) -> list[list[int]]:
    """The prompt lengths of each round. The prompts of a round are sent together."""
    count = max(2, min(capacity.slots, _MAX_CONCURRENT))
    margin = new_tokens(capacity) + 2
    share = capacity.context // min(count, capacity.slots) - margin
    several = 2 * capacity.ubatch + capacity.ubatch // 4 + 1
    short = [_SHORT_TOKENS + index for index in range(count)]
    # Lengths differ, so that ubatches mix prompts and end unevenly.
    long = [min(several + 3 * count, share, MAX_PROMPT_TOKENS) - 3 * n for n in range(count)]
    mixed = [length if index % 2 else short[index] for index, length in enumerate(long)]
    alone = min(several + capacity.ubatch, capacity.context - margin, MAX_PROMPT_TOKENS)
    together = [[max(2, min(length, share)) for length in one] for one in (short, long, mixed)]
    return [*together, [max(2, alone)]]


def prompt_text(number: int, tokens: int) -> str:
    """Text of at least that many tokens. Prompts with different numbers begin differently."""
    words = [str(number + 1)]
    topic = number
    while len(words) < tokens:
        words += _TOPICS[topic % len(_TOPICS)].split()
        topic += 1
    return " ".join(words)
