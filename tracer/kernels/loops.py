"""Runs all the later iterations of a loop at once, with their number as one more index.

It guesses that each value changes by the same step as in the first iteration, and has the body run
on that guess. What the guess gets wrong becomes unknown, and the iterations that no thread reaches
are taken out. A run that changes neither proves the guess, by induction.
"""

from collections import defaultdict
from functools import reduce

from .boxes import Box, Boxes, Range, united, without
from .program import Block
from .state import Key, Threads, Values, joined, merged
from .values import Affine, Value, Variable, of, origins_of, unknown, unknown_condition

Edge = tuple[Block, Threads]

_CHANGES = 1 << 30, 1 << 44
"""Iterations are followed until a value has changed by so much. The first spares 32-bit values from
wrapping around, and the second is for a loop that surely goes further."""


class Induction:
    def __init__(self, first: Threads, second: Threads) -> None:
        """Takes the states at the start of the first two iterations."""
        self._second = second
        self._axis = len(second.boxes[0].ranges)
        self._counter = Variable(axis=self._axis)
        self._values: Values = dict(second.values)
        self._boxes: Boxes = []
        self._steps: dict[Key, int] = {}
        self._unknown: set[Key] = set()
        self._change, self._doubt = _CHANGES[0], (self, True)
        for key, value in second.values.items():
            before = first.values.get(key)
            if before == value:
                continue
            if isinstance(value, Affine) and isinstance(before, Affine):
                step = value - before
                if not step.terms:
                    self._steps[key] = step.constant
                    self._values[key] = value + of(self._counter) * step.constant
                    continue
            self._give_up(key, value)
        self._start_again()

    @property
    def state(self) -> Threads:
        return Threads(dict(self._values), self._boxes)

    def improve(self, repeating: list[Threads], exits: list[Edge]) -> bool:
        """Takes what the body made of `state`. Returns whether it must be run again."""
        going_on = [box for state in repeating for box in state.boxes]
        tried = [Box(box.ranges, box.doubts - {self._doubt}) for box in self._boxes]
        reached = without(tried, self._after(without(tried, going_on)))
        was_wrong = False
        for state in repeating:
            if any(box.meets(other) for box in state.boxes for other in reached):
                was_wrong |= self._check(state)
        if was_wrong:
            self._start_again()
            return True
        sure = without(reached, self._after([box for _, one in exits for box in one.boxes]))
        doubtful = [box.doubting(self._doubt) for box in without(reached, sure)]
        earlier, self._boxes = self._boxes, united(sure + doubtful)
        if not self._is_like(earlier):
            return True
        endless = [box for box in going_on if box.ranges[self._axis][1] == self._last]
        if not (self._steps and endless):
            return False
        if self._change == _CHANGES[0] and any(self._doubt not in box.doubts for box in endless):
            self._change = _CHANGES[1]
        else:
            for key in list(self._steps):
                self._give_up(key, self._values[key])
        self._start_again()
        return True

    def without_counter(self, state: Threads) -> list[Threads]:
        """The state in which threads leave the loop, for each iteration that they leave it in."""
        leaving: dict[Range, Boxes] = defaultdict(list)
        for box in state.boxes:
            leaving[box.ranges[-1]].append(Box(box.ranges[:-1], box.doubts))
        states = []
        for iterations, boxes in leaving.items():
            count = unknown(*iterations)
            values = {key: self._counted(one, count) for key, one in state.values.items()}
            states.append(Threads(values, united(boxes)))
        return merged(states)

    def _counted(self, value: Value, count: Affine) -> Value:
        if isinstance(value, Affine):
            for variable in value.terms:
                terms = variable.multiple[1].terms if variable.multiple else ()
                if any(one is self._counter or one.multiple for one in terms):
                    variable.multiple = None
            return value.replaced(self._counter, count)
        is_invariant = isinstance(value, bool) or value in self._second.values.values()
        return value if is_invariant else unknown_condition()

    def _start_again(self) -> None:
        steps = [abs(step) for key, step in self._steps.items() if not self._is_pointer(key)]
        self._last = max(self._change // max(steps, default=1), 1) if self._steps else 0
        self._boxes = [
            Box((*box.ranges, (0, self._last)), box.doubts) for box in self._second.boxes
        ]

    def _is_pointer(self, key: Key) -> bool:
        return bool(origins_of([self._values[key]]))

    def _after(self, boxes: Boxes) -> Boxes:
        """The later iterations of their threads."""
        firsts = ((box, box.ranges[self._axis][0] + 1) for box in boxes)
        return [
            box.with_range(self._axis, first, self._last)
            for box, first in firsts
            if first <= self._last
        ]

    def _is_like(self, earlier: Boxes) -> bool:
        """Whether the same iterations are reached, and the same of them surely."""
        known = {box.doubts for box in self._second.boxes}
        old, new = (
            [box for box in boxes if box.doubts not in known] for boxes in (earlier, self._boxes)
        )
        return not (without(earlier, self._boxes) or without(old, new) or without(new, old))

    def _check(self, state: Threads) -> bool:
        """Gives up the values that the next iteration does not start with. Returns if any."""
        was_wrong = False
        for key in state.values.keys() | self._values.keys():
            guess, value = self._values.get(key), state.values.get(key, Affine(0))
            if key in self._unknown and guess is not None:
                is_right = origins_of([guess, value]) == origins_of([guess])
            elif isinstance(guess, Affine):
                is_right = key in state.values and value == guess + self._steps.get(key, 0)
            else:
                is_right = value == guess
            if not is_right:
                self._give_up(key, value)
                was_wrong = True
        return was_wrong

    def _give_up(self, key: Key, value: Value) -> None:
        """An unknown number serves for an unknown condition too."""
        self._values[key] = unknown(origins=origins_of([self._values.get(key, value), value]))
        self._steps.pop(key, None)
        self._unknown.add(key)


def settled(exits: list[Edge], entry: Boxes) -> list[Edge] | None:
    """Every thread that enters a loop leaves it, even where it is not known when.

    Returns the exits without the doubts about that; None if they have none.
    """
    known = {box.doubts for box in entry}
    if all(box.doubts in known for _, state in exits for box in state.boxes):
        return None
    states = defaultdict(list)
    for target, state in exits:
        states[target].append(state)
    edges = []
    for number, (target, arriving) in enumerate(states.items(), 1):
        boxes, question = entry, object()
        if number < len(states):
            boxes = [box.doubting((question, True)) for box in entry]
            entry = [box.doubting((question, False)) for box in entry]
        edges.append((target, Threads(reduce(joined, arriving).values, boxes)))
    return edges
