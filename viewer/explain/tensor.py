"""Who touches a tensor's bytes, and what orders each pair of them."""

from collections.abc import Iterator
from string import ascii_uppercase

import click

from ...sanitizer.core.order import Actor
from ...sanitizer.findings.callers import caller_of
from ...sanitizer.gate.verdict import Gate, judge
from ...sanitizer.timeline.access_sites import (
    AccessSite,
    EventPairs,
    SitePair,
    TensorAccesses,
    WaitChain,
)
from ...sanitizer.timeline.lookup import Lookup
from ..console.plain import counted, printable
from ..reports import wording
from ..reports.text import labelled
from .narrator import VERBS, call_behind, describe_wait

_INDENT = 6
_OTHER_NAMES = 3


def explain_tensor(found: TensorAccesses, lookup: Lookup) -> str:
    return "\n".join(_Explanation(found, lookup).lines())


def _letters(number: int) -> str:
    rounds, letter = divmod(number, len(ascii_uppercase))
    return f"{ascii_uppercase[letter]}{rounds or ''}"


def _line(text: str) -> str:
    return labelled("", text, _INDENT)


class _Explanation:
    def __init__(self, found: TensorAccesses, lookup: Lookup) -> None:
        self._found = found
        self._lookup = lookup
        self._result = judge(found.analysis, Gate())
        self._letters = {one: _letters(number) for number, one in enumerate(found.sites)}
        self._queues = wording.label_queues(found.analysis, found.queues)

    def lines(self) -> Iterator[str]:
        found = self._found
        yield click.style(f"Who touches the bytes of {printable(found.tensor)}", bold=True)
        for site in found.sites:
            yield from self._site(site)
        if found.pairs:
            yield click.style("\nEach pair in which one writes, the earlier one first", bold=True)
        for (earlier, later), pair in sorted(found.pairs.items(), key=self._rank):
            yield from self._pair(earlier, later, pair)
        yield ""
        gaps = [gap.detail for gap in found.analysis.coverage.gaps]
        yield from (labelled("Gap:", gap, 5) for gap in dict.fromkeys(self._result.doubts + gaps))
        yield self._conclusion()

    def _rank(self, item: tuple[tuple[AccessSite, AccessSite], SitePair]) -> tuple[bool, list[str]]:
        """The key that sorts unordered pairs last, where they stay in sight."""
        return item[1].conflicts is not None, [self._letters[one] for one in item[0]]

    def _actor(self, actor: Actor) -> str:
        return "the host" if actor is None else self._queues.get(actor, actor.name)

    def _site(self, site: AccessSite) -> Iterator[str]:
        side = site.first
        caller = caller_of(side.stack)
        what = f"{wording.name_operation(side.event.operation)} on {self._actor(side.queue)}"
        text = f"{what}{caller and f' in {caller}'}, {counted(site.count, 'time')}"
        yield labelled(f"  {self._letters[site]}", text, _INDENT)
        yield from map(_line, dict.fromkeys(self._accesses(site)))
        if site.is_sparse:
            yield _line("touches only some rows")
        if site.awaited:
            event, chain = site.awaited
            yield _line(f"#{event.id} is complete once {self._chain(chain)}")

    def _accesses(self, site: AccessSite) -> Iterator[str]:
        tensor = self._found.tensor
        for (mode, buffer), names in site.accesses.items():
            others = wording.abridge(
                [one for one in names if one not in ("", tensor)], _OTHER_NAMES
            )
            lead = ", at other times as " if tensor in names else ", reused as "
            yield f"{VERBS[mode]} {wording.describe_buffer(buffer)}{others and lead + others}"

    def _pair(self, earlier: AccessSite, later: AccessSite, pair: SitePair) -> Iterator[str]:
        names = " then ".join(
            f"{self._letters[one]} ({wording.name_operation(one.first.event.operation)})"
            for one in (earlier, later)
        )
        if pair.conflicts:
            yield f"  {names}: {click.style('NOT ORDERED', fg='red', bold=True)}"
            yield _line(self._conflicts(pair, pair.conflicts))
        elif pair.apart:
            yield f"  {names}: {click.style('no byte in common', fg='green')}"
            yield _line(f"{counted(pair.apart, 'time')} nothing orders them, but their rows differ")
        else:
            yield f"  {names}: {click.style('ordered', fg='green')}"
        for ordered in pair.ordered.values():
            times = counted(ordered.count, "other time" if pair.conflicts or pair.apart else "time")
            yield _line(f"{times}, first {self._ordered(ordered, earlier, later)}")

    def _conflicts(self, pair: SitePair, conflicts: EventPairs) -> str:
        findings = ", ".join(f"{kind} {identity}" for identity, kind in pair.findings.items())
        doubt = (
            "" if pair.surely_overlaps else "; a range is an upper bound, so they may not overlap"
        )
        first = f"first #{conflicts.earlier.id} and #{conflicts.later.id}"
        return f"{counted(conflicts.count, 'conflict')}, {first}: {findings}{doubt}"

    def _ordered(self, ordered: EventPairs, earlier: AccessSite, later: AccessSite) -> str:
        events = f"#{ordered.earlier.id} and #{ordered.later.id}"
        if ordered.chain:
            by_host = ordered.chain[-1].waiter is None and later.first.queue is not None
            submits = f", then the host submits #{ordered.later.id}" * by_host
            return f"{events}: {self._chain(ordered.chain)}{submits}"
        if earlier.first.queue is None:
            return f"{events}: the host has finished the one before it starts the other"
        return f"{events}: both are on {self._actor(earlier.first.queue)}, which keeps their order"

    def _chain(self, chain: WaitChain) -> str:
        links = []
        for edge in chain:
            call = call_behind(self._lookup, edge.cause)
            actors = self._actor(edge.waiter), self._actor(edge.token.queue)
            caller = caller_of(self._lookup.stack(call))
            wait = describe_wait(*actors, call, edge.token.event.id, edge.rule)
            links.append(wait + (caller and f" from {caller}"))
        return ", then ".join(links)

    def _conclusion(self) -> str:
        pairs = self._found.pairs.values()
        name = printable(self._found.tensor)
        if unordered := sum(pair.conflicts is not None for pair in pairs):
            verb = "is" if unordered == 1 else "are"
            text = f"{name}: {unordered:,} of {counted(len(pairs), 'pair')} {verb} not ordered."
            return click.style(text, fg="red", bold=True)
        findings = self._result.findings
        if ids := [one.name for one in findings if self._found.tensor in one.tensors]:
            text = f"{name}: not ordered in events that the trace has dropped: {', '.join(ids)}."
            return click.style(text, fg="red", bold=True)
        if not self._found.queues:
            return f"{name}: no asynchronous work was observed, so this run shows nothing about it."
        apart = " or on other rows" * any(pair.apart for pair in pairs)
        text = f"{name}: every recorded access is ordered{apart} ({counted(len(pairs), 'pair')})"
        if self._result.doubts:
            return click.style(f"{text}, but the run is inconclusive.", fg="yellow", bold=True)
        return click.style(f"{text}.", fg="green", bold=True)
