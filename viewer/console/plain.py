"""Plain text: names from a trace made safe to print, and counts with their nouns."""

import re


def printable(text: str) -> str:
    """Spells out whatever a terminal would act on: escapes, line breaks, changes of direction."""
    if text.isprintable():
        return text
    return "".join(one if one.isprintable() else ascii(one)[1:-1] for one in text)


def counted(count: int, noun: str) -> str:
    plural = re.sub(r"(?<=ch)$", "e", re.sub(r"(?<=cop)y$", "ie", noun)) + "s"
    return f"{count:,} {noun if count == 1 else plural}"
