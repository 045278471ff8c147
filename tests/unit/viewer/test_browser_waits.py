"""The browser's Waits screen."""

import re
import threading
from pathlib import Path

import pytest

from hazard_trace.sanitizer.timeline.cache import open_index
from hazard_trace.sanitizer.timeline.follow import follow
from hazard_trace.sanitizer.waits import audit
from hazard_trace.viewer.browser.timeline import Timeline
from support.browsing import after, browsing, drive_browser, until
from support.spools import Spooler, live_run, make_spool
from support.story import Story
from support.written import HOSTILE_SHOWN, hostile, save, with_waits


@browsing(with_waits)
async def test_it_lists_the_sites_by_status_and_jumps_to_one(pilot):
    assert "4 Waits" in (await after(pilot)).splitlines()[-1]
    await pilot.press("4")
    await until(pilot, "1 of 2 call sites can go")
    screen = await until(pilot, "finish")
    assert re.findall(r"^ (\w+) +[0-9a-f]{8} +(\d) .* (\w+) *$", screen, re.M) == [
        ("idle", "2", "again"),
        ("needed", "2", "finish"),
    ]
    await pilot.press("down")
    assert re.search(r"tensors +mask", await until(pilot, "mask"))

    screen = await after(pilot, "c", "enter")
    assert pilot.app.clipboard.startswith("## hazard-trace waits: 1 of 2")
    assert pilot.app.query_one(Timeline).cursor == 4
    assert "synchronize #4" in screen and "missing" not in screen and "Accept" not in screen
    assert "2 of 2" in await after(pilot, "4")
    assert "nothing makes the host wait for #1" in await after(pilot, "1", "2")


@pytest.mark.slow
def test_the_audit_starts_when_opened_leaves_the_keys_free_and_stops_on_quit(tmp_path, monkeypatch):
    threads, stopped = [], threading.Event()

    def endless(trace, progress):
        threads.append(threading.current_thread())
        try:
            while not stopped.wait(0.01):
                progress.advance("Analysing", 1, 4)
        finally:
            stopped.set()

    async def keys(pilot):
        await after(pilot, "2")
        assert threads == []
        await pilot.press("4")
        await until(pilot, "Auditing the waits: 25%")
        assert "The run" in await after(pilot, "4", "3")

    monkeypatch.setattr(audit, "audit_waits", endless)
    with open_index(save(with_waits(), tmp_path / "trace.db")) as index:
        drive_browser(index, keys)

    assert stopped.is_set() and len(threads) == 1 and threads != [threading.main_thread()]


@pytest.mark.slow
@browsing(Story, size=(60, 14))
async def test_a_trace_that_has_gone_and_one_without_waits(pilot):
    Path("trace.db").rename("moved.db")
    await pilot.press("4", "enter", "down", "c")
    await until(pilot, "cannot be audited")
    Path("moved.db").rename("trace.db")
    await pilot.press("4")
    await until(pilot, "the program made none")
    assert "─0 of 0" in await after(pilot, "enter", "down", "end", "t")


@pytest.mark.slow
@browsing(hostile, size=(200, 60))
async def test_hostile_names_stay_plain_text(pilot):
    await pilot.press("4")
    await until(pilot, "The audit")
    screen = await until(pilot, "125 µs")  # The table's last row.

    assert HOSTILE_SHOWN in screen.splitlines()[5]
    assert screen.replace("\n", "").isprintable()


@pytest.mark.slow
def test_a_running_program_is_audited_again_on_request(tmp_path):
    spool = make_spool(tmp_path / "spool", exit_status=None)
    spooler = Spooler(spool, with_waits()).write(up_to=8, flags=0)
    run = live_run(spool, tmp_path / "trace.db")

    async def keys(pilot):
        await pilot.press("4")
        await until(pilot, "That is so far")
        await until(pilot, "1 call,")
        spooler.write(flags=0)
        run.step()
        await pilot.press("4")
        assert "can go" not in await until(pilot, "2 calls,")

    try:
        run.step()
        with follow(tmp_path / "trace.db") as follower:
            drive_browser(follower, keys)
    finally:
        run.close()
