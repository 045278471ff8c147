"""How the browser looks. After a change on purpose: pytest --snapshot-update, and look at them."""

import pytest

from support.browsing import browser_of, until
from support.written import cut_short, hung, serving, with_more_findings, with_waits

SMALL, LARGE = (80, 24), (140, 44)
RACY = with_more_findings(serving())
SCREENS = {
    "findings": (RACY, SMALL, "dark", []),
    "findings_large_light": (RACY, LARGE, "light", []),
    "timeline": (RACY, SMALL, "dark", ["enter", "n"]),
    "timeline_whole": (serving(60), SMALL, "light", ["enter", "0"]),
    "help": (RACY, SMALL, "dark", ["question_mark"]),
    "clean": (serving(fixed=True), SMALL, "dark", []),
    "inconclusive": (cut_short(), SMALL, "dark", []),
    "hung": (hung(), SMALL, "dark", []),
}


@pytest.mark.parametrize("name", SCREENS)
def test_screen(name, snap_compare, tmp_path, monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    story, size, theme, keys = SCREENS[name]
    with browser_of(story, tmp_path, theme) as browser:
        assert snap_compare(browser, press=keys, terminal_size=size)


def test_waits_screen(snap_compare, tmp_path, monkeypatch):
    async def audit(pilot):
        await pilot.press("4")
        await until(pilot, "The audit")
        await until(pilot, "finish")

    monkeypatch.delenv("NO_COLOR", raising=False)
    with browser_of(with_waits(), tmp_path) as browser:
        assert snap_compare(browser, run_before=audit, terminal_size=SMALL)
