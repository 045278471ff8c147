"""What a run computed, in a form that can be compared although some of it differs every time.

Printed output holds times and addresses, its lines can come in any order, and a program may exit
before it has printed the last. So it is taken apart into facts: which words follow each beginning
of a line. If all runs end alike, any difference in a fact counts. Otherwise one may have been cut
short, and two contradict each other only if each has a word that the other lacks.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations, zip_longest
from typing import NamedTuple

from ....tracer.workloads.llama_server.session import Answer

# Two runs can agree on a time by chance, so times never count.
_TIME = re.compile(
    r"(?<![\w.])(?:\d[\d.]*|inf|nan)(?:\s*\u00b1\s*[\d.]+)?\s*"
    r"(?:[num\u00b5]?s|secs?|seconds?|mins?|minutes?|hours?|\w+/s|tokens per second)\b"
    r"|\b\d\d?:\d\d:\d\d\b|^\d+\.\d\d\.\d{3}\.\d{3}"
)
_WORD = re.compile(r"[-+]?[\w.]+|\S|\n")
_VALUE = re.compile(r".*\d.*|[-+]?(?:nan|inf)|.{24,}")

_CONTEXT = 22

SAME_TEXT = "(the same, but its numbers differ)"

Key = tuple[Hashable, Hashable]
Words = Counter[str]


class OutputLine(NamedTuple):
    stream: str
    text: str

    def parts(self) -> Iterator[tuple[Key, str]]:
        """Each word follows two beginnings: that of any line so worded, and this very one."""
        worded = literal = hash(self.stream)
        for word in _WORD.findall(_TIME.sub("@", self.text)):
            wording = "#" if _VALUE.fullmatch(word) else word
            yield (worded, "wording"), wording
            if wording != word:
                yield (worded, "value"), word
            if literal != worded:
                yield (literal, "word"), word
            worded, literal = hash((worded, wording)), hash((literal, word))


class Change(NamedTuple):
    label: str
    before: str
    after: str


@dataclass
class RunOutput:
    failure: str = ""
    """How the program or its workload failed, if it did."""
    answers: list[Answer] = field(default_factory=list)
    lines: list[OutputLine] = field(default_factory=list)
    seconds: float = 0

    def ending(self) -> dict[str, list[Hashable]]:
        """How the last line of each stream is worded."""
        last = {line.stream: line for line in self.lines}
        return {
            stream: [word for key, word in line.parts() if key[1] == "wording"]
            for stream, line in last.items()
        }

    @cached_property
    def facts(self) -> dict[Key, Words]:
        facts: dict[Key, Words] = defaultdict(Counter)
        for line in self.lines:
            for key, word in line.parts():
                facts[key][word] += 1
        for number, answer in enumerate(self.answers):
            facts["text", number][answer.text] = facts["numbers", number][answer.numbers] = 1
        return dict(facts)

    def words(self, key: Key) -> Words:
        return self.facts.get(key) or Counter()


def stable_facts(runs: Sequence[RunOutput]) -> dict[Key, Words]:
    """What at least two runs have, and none contradicts."""
    stable = {}
    for key in set().union(*(run.facts for run in runs)):
        each = sorted((run.words(key) for run in runs), key=Counter.total)
        if each[-2] and _agree(each):
            stable[key] = each[-2]
    return stable


def changed_facts(usual: Sequence[RunOutput], tried: Sequence[RunOutput]) -> set[Key]:
    """The stable facts that all the tried runs contradict, and in the same way."""
    changed = {
        key
        for key, words in stable_facts(usual).items()
        if not any(_agree([words, one.words(key)]) for one in tried)
        and _agree([one.words(key) for one in tried])
    }
    return changed or _added_or_missing(usual, tried)


def _added_or_missing(usual: Sequence[RunOutput], tried: Sequence[RunOutput]) -> set[Key]:
    if any(one.ending() != usual[0].ending() for one in [*usual, *tried]):
        return set()
    return {
        key
        for key in usual[0].facts.keys() | tried[0].facts.keys()
        if key[1] == "wording"
        and usual[0].words(key) != tried[0].words(key)
        and all(one.words(key) == runs[0].words(key) for runs in (usual, tried) for one in runs)
    }


def _agree(each: Sequence[Words]) -> bool:
    return all(one <= other or other <= one for one, other in combinations(each, 2))


def describe_changes(before: RunOutput, after: RunOutput, keys: set[Key]) -> list[Change]:
    changes = []
    for number, (old, new) in enumerate(zip(before.answers, after.answers, strict=False)):
        label = f"request {number + 1} ({old.prompt_tokens} tokens)"
        if ("text", number) in keys:
            changes.append(Change(label, old.text, new.text))
        elif ("numbers", number) in keys:
            changes.append(Change(label, old.text, SAME_TEXT))
    pairs = zip_longest(
        _lines_of(before, keys, after), _lines_of(after, keys, before), fillvalue="(no line)"
    )
    return changes + [Change("output", *pair) for pair in pairs]


def _lines_of(run: RunOutput, keys: set[Key], other: RunOutput) -> list[str]:
    """Those that hold a word for one of the keys which the other run has less often."""
    surplus = {key: run.words(key) - other.words(key) for key in keys}
    lines = []
    for line in run.lines:
        if word := next((word for key, word in line.parts() if word in surplus.get(key, ())), ""):
            text = line.text.strip()
            start = text.find(word) - _CONTEXT
            lines.append(f"...{text[start:]}" if start > 0 else text)
    return lines
