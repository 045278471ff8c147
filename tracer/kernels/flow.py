"""The shape of a graph of blocks: its order, its loops, and which branches decide what runs."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from .program import Block
from .ptx import Effort, NotUnderstoodError

Edges = dict[Block, list[Block]]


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
    blocks, failure = blocks_from(entry), Block()
    predecessors = predecessors_in([block for block in blocks if not block.fails])
    predecessors[failure] = [block for block in blocks if block.fails]
    finishing, failing = (set(ordered(one, predecessors.__getitem__)) for one in (end, failure))
    if entry not in finishing:
        raise NotUnderstoodError("its PTX never returns")
    for block in blocks:
        successors = [one for one in block.successors if one in finishing]
        if block in finishing and len(successors) < len(block.successors):
            if not all(one in finishing or one in failing for one in block.successors):
                raise NotUnderstoodError("it has an endless loop")
            block.successors, block.condition = successors, ""


def post_dominators(blocks: list[Block], end: Block, effort: Effort) -> dict[Block, Block]:
    """For each block, the nearest one that lies on all its ways to the end."""
    backwards = ordered(end, predecessors_in(blocks).__getitem__)
    rank = {block: place for place, block in enumerate(backwards)}
    nearest, has_changed = {end: end}, True
    while has_changed:
        has_changed = False
        effort.spend(len(backwards))
        for block in backwards[1:]:
            known = [one for one in block.successors if one in nearest]
            first, second = known[0], known[-1]
            while first is not second:
                effort.spend(1)
                if rank[first] > rank[second]:
                    first = nearest[first]
                else:
                    second = nearest[second]
            has_changed |= nearest.get(block) is not first
            nearest[block] = first
    return nearest


def deciding_branches(blocks: list[Block], nearest: dict[Block, Block], effort: Effort) -> Edges:
    """For each block, those whose branches decide whether it runs."""
    deciders = defaultdict(list)
    for block in blocks:
        for decided in block.successors if block.condition else ():
            while decided is not nearest[block]:
                deciders[decided].append(block)
                decided = nearest[decided]
                effort.spend(1)
    return deciders


def find_loops(blocks: list[Block], effort: Effort) -> None:
    predecessors = predecessors_in(blocks)
    for head in blocks:
        if waiting := [one for one in predecessors[head] if one.order >= head.order]:
            body = {head}
            while waiting:
                if (block := waiting.pop()).order < head.order:
                    raise NotUnderstoodError("a loop of it has several entries")
                if block not in body:
                    body.add(block)
                    waiting += predecessors[block]
            head.loop = frozenset(body)
            effort.spend(sum(1 + len(block.instructions) for block in body))
