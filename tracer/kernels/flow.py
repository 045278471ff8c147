"""The shape of a graph of blocks: its order, its loops, and which branches decide what runs."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from .program import Block
from .ptx import NotUnderstoodError

Edges = dict[Block, list[Block]]

_MOST_NESTED_BLOCKS = 400_000


def ordered(start: Block, following: Callable[[Block], Iterable[Block]]) -> list[Block]:
    """Reverse postorder: each block comes before its successors, but for the heads of loops."""
    finished, seen, path = [], {start}, [(start, iter(following(start)))]
    while path:
        block = next((one for one in path[-1][1] if one not in seen), None)
        if block is None:
            finished.append(path.pop()[0])
        else:
            seen.add(block)
            path.append((block, iter(following(block))))
    return finished[::-1]


def blocks_from(entry: Block) -> list[Block]:
    blocks = ordered(entry, lambda block: block.successors)
    for order, block in enumerate(blocks):
        block.order = order
    return blocks


def predecessors_in(blocks: list[Block]) -> Edges:
    predecessors = defaultdict(list)
    for block in blocks:
        for successor in block.successors:
            predecessors[successor].append(block)
    return predecessors


def drop_failures(entry: Block, end: Block) -> None:
    """Takes out the branches from which no thread can finish. A program that took one has died."""
    blocks = [block for block in blocks_from(entry) if not block.fails]
    finishing = set(ordered(end, predecessors_in(blocks).__getitem__))
    if entry not in finishing:
        raise NotUnderstoodError("its PTX never returns")
    for block in blocks_from(entry):
        successors = [one for one in block.successors if one in finishing]
        if block in finishing and len(successors) < len(block.successors):
            endless = next(one for one in block.successors if one not in finishing)
            if not any(one.fails for one in ordered(endless, lambda one: one.successors)):
                raise NotUnderstoodError("it has an endless loop")
            block.successors, block.condition = successors, ""


def post_dominators(blocks: list[Block], end: Block) -> dict[Block, Block]:
    """For each block, the nearest one that lies on all its ways to the end."""
    backwards = ordered(end, predecessors_in(blocks).__getitem__)
    rank = {block: place for place, block in enumerate(backwards)}
    nearest, has_changed = {end: end}, True
    while has_changed:
        has_changed = False
        for block in backwards[1:]:
            known = [one for one in block.successors if one in nearest]
            first, second = known[0], known[-1]
            while first is not second:
                if rank[first] > rank[second]:
                    first = nearest[first]
                else:
                    second = nearest[second]
            has_changed |= nearest.get(block) is not first
            nearest[block] = first
    return nearest


def deciding_branches(blocks: list[Block], nearest: dict[Block, Block]) -> Edges:
    """For each block, those whose branches decide whether it runs."""
    deciders, size = defaultdict(list), 0
    for block in blocks:
        for decided in block.successors if block.condition else ():
            while decided is not nearest[block]:
                deciders[decided].append(block)
                decided, size = nearest[decided], size + 1
        if size > _MOST_NESTED_BLOCKS:
            raise NotUnderstoodError("it is too large")
    return deciders


def find_loops(blocks: list[Block]) -> None:
    predecessors, size = predecessors_in(blocks), 0
    for head in blocks:
        if waiting := [one for one in predecessors[head] if one.order >= head.order]:
            body = {head}
            while waiting:
                if (block := waiting.pop()).order < head.order:
                    raise NotUnderstoodError("a loop of it has several entries")
                if block not in body:
                    body.add(block)
                    waiting += predecessors[block]
            head.loop, size = frozenset(body), size + len(body)
        if size > _MOST_NESTED_BLOCKS:
            raise NotUnderstoodError("it is too large")
