"""The rows that a graph's indices pick. An event holds them as JSON, which is seldom read."""

import json
import re
from functools import lru_cache
from typing import NamedTuple

from ..errors import DamagedTraceError

_COUNT = "(?:0|[1-9][0-9]{0,19})"
_GROUPS = rf"\[{_COUNT}(?:,{_COUNT}){{4}}\]"
_ROWS = re.compile(rf"\[(?:{_GROUPS}(?:,{_GROUPS})*+)?\]")


class RowGroups(NamedTuple):
    """`repeats` groups of `size` adjacent rows. Each starts `step` rows after the one before."""

    row_list: int
    first: int
    size: int
    step: int = 0
    repeats: int = 1


def template_of_rows(groups: int) -> str:
    """The text of so many `RowGroups`, with a %d for each number."""
    return f"[{','.join(['[%d,%d,%d,%d,%d]'] * groups)}]"


def check_rows(text: str) -> str:
    """Returns the text. SQL cannot check it, so the reader does as it meets it."""
    if not _ROWS.fullmatch(text):
        raise DamagedTraceError("an event's rows are not lists of five counts")
    return text


@lru_cache(maxsize=1024)
def decode_rows(text: str | None) -> dict[int, list[RowGroups]]:
    """By row list. A list whose indices were not known is missing."""
    lists: dict[int, list[RowGroups]] = {}
    for numbers in json.loads(check_rows(text or "[]")):
        groups = RowGroups(*numbers)
        lists.setdefault(groups.row_list, []).append(groups)
    return lists
