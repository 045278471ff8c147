"""An index of ranges that finds the recent ones near another."""

from collections.abc import Iterator
from typing import Generic, TypeVar

Item = TypeVar("Item")


def _scale(start: int, end: int) -> int:
    """The cells for such a range are 2**scale wide: 4 to 16 times its length."""
    return ((end - start).bit_length() | 1) + 2


class RangeGrid(Generic[Item]):
    """A grid for each size of range. A range is in the cell where it starts."""

    def __init__(self) -> None:
        # By scale and by place, each item with its start, end and time; the newest comes last.
        self._grids: dict[int, dict[int, dict[Item, tuple[int, int, int]]]] = {}

    def __bool__(self) -> bool:
        return bool(self._grids)

    def add(self, item: Item, start: int, end: int, time: int) -> None:
        """Times must not fall. An item's ranges in one cell become one that covers them."""
        scale = _scale(start, end)
        cell = self._grids.setdefault(scale, {}).setdefault(start >> scale, {})
        if known := cell.pop(item, None):
            start, end = min(start, known[0]), max(end, known[1])
        cell[item] = start, end, time

    def discard(self, item: Item, start: int, end: int) -> None:
        scale = _scale(start, end)
        grid, place = self._grids.get(scale, {}), start >> scale
        if grid.get(place, {}).pop(item, None) and not grid[place]:
            del grid[place]
            if not grid:
                del self._grids[scale]

    def near(self, start: int, end: int, after: int) -> Iterator[Item]:
        """The items that meet the range and were last added later than `after`."""
        for scale, grid in self._grids.items():
            # A range can reach into the cell after its own.
            places = range((start >> scale) - 1, (end >> scale) + 1)
            for place in places if places.stop - places.start <= len(grid) else grid:
                if place in grid and place in places:
                    for item, (its_start, its_end, time) in reversed(grid[place].items()):
                        if time <= after:
                            break
                        if its_start < end and start < its_end:
                            yield item
