"""Drives the browser through Textual's pilot."""

import asyncio
from contextlib import contextmanager
from functools import wraps

from hazard_trace.sanitizer.gate.verdict import load_gate
from hazard_trace.sanitizer.timeline.cache import open_index
from hazard_trace.viewer.browser.app import Browser
from hazard_trace.viewer.browser.model import Model
from support.written import save


@contextmanager
def browser_of(story, folder, theme="dark"):
    with open_index(save(story, folder / "trace.db")) as index:
        yield Browser(Model("trace.db", index, load_gate((), (), None), []), theme)


def screen_of(pilot):
    """What is in sight, as text."""
    return "\n".join(strip.text for strip in pilot.app.screen._compositor.render_strips())


async def after(pilot, *keys):
    await pilot.press(*keys)
    await pilot.pause()
    return screen_of(pilot)


async def until(pilot, text):
    """Waits for the screen to show it."""
    for _ in range(1200):
        if text in (screen := screen_of(pilot)):
            return screen
        await asyncio.sleep(0.05)
    raise AssertionError(f"{text!r} never came:\n{screen}")


def drive_browser(source, coroutine, size=(80, 24)):
    async def run():
        browser = Browser(Model("trace.db", source, load_gate((), (), None), []))
        async with browser.run_test(size=size) as pilot:
            await pilot.pause()
            await coroutine(pilot)
        assert browser.failure is None

    asyncio.run(run())


async def click_on(pilot, text, **options):
    lines = screen_of(pilot).splitlines()
    row = next(number for number, line in enumerate(lines) if text in line)
    await pilot.click(offset=(lines[row].index(text), row), **options)
    return await after(pilot)


def browsing(make_story, size=(80, 24)):
    """Turns a coroutine that takes a pilot into a test, which runs in a folder of its own."""

    def decorate(coroutine):
        @wraps(coroutine, assigned=("__name__", "__module__"))
        def test(tmp_path, monkeypatch):
            monkeypatch.chdir(tmp_path)
            with open_index(save(make_story(), tmp_path / "trace.db")) as index:
                drive_browser(index, coroutine, size)

        del test.__wrapped__  # Or pytest would look for a fixture called `pilot`.
        return test

    return decorate
