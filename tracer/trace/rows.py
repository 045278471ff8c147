"""The rows that a graph's indices pick. An event holds them as JSON, which is seldom read."""

import json
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

_LISTS_OF_COUNTS = re.compile(r"\[(?:\[\d{1,20}(?:,\d{1,20}){4}\],?)*+\]")


class RowGroups(NamedTuple):
    """`repeats` groups of `size` adjacent rows. Each starts `step` rows after the one before."""

    row_list: int
    first: int
    size: int
    step: int = 0
    repeats: int = 1


def encode_rows(groups: Iterable[tuple[int, ...]]) -> str:
    return json.dumps(list(groups), separators=(",", ":"))


@lru_cache(maxsize=1024)
def decode_rows(text: str | None) -> dict[int, list[RowGroups]]:
    """By row list. A list whose indices were not known is missing. Raises ValueError."""
    lists: dict[int, list[RowGroups]] = {}
    if text and not _LISTS_OF_COUNTS.fullmatch(text):
        raise ValueError("an event's rows are not lists of five counts")
    for numbers in json.loads(text or "[]"):
        groups = RowGroups(*numbers)
        lists.setdefault(groups.row_list, []).append(groups)
    return lists
