"""The browser and explain on traces that are being written, trimmed or read-only."""

import os
import shutil
from contextlib import closing

import pexpect
import pytest
from textual.containers import VerticalScroll

from hazard_trace.sanitizer.gate.verdict import Gate, judge
from hazard_trace.sanitizer.timeline import cache
from hazard_trace.sanitizer.timeline.cache import open_index
from hazard_trace.sanitizer.timeline.follow import follow
from hazard_trace.tracer.progress import SILENT
from hazard_trace.viewer.browser import app
from hazard_trace.viewer.browser.findings import FindingsPane
from hazard_trace.viewer.browser.timeline import Timeline
from hazard_trace.viewer.reports.json import render_json
from support.browsing import after, drive_browser, until
from support.spools import Spooler, collected, judged, live_run, make_spool, without_folding
from support.story import DEVICE, GPU, NOVEL, OTHER_GPU, PINNED, Story, frames, read, write
from support.tool import TOOL, tool
from support.written import RUN, save, serving, with_more_findings


class Running:
    """Writes a trace as `run` does, from a story whose events the test lets out."""

    def __init__(self, story, folder, max_size=None):
        self.trace = folder / "trace.db"
        spool = make_spool(folder / "trace.db.spool", exit_status=None)
        self._spooler = Spooler(spool, story, events_per_segment=2000)
        self._live = live_run(spool, self.trace, max_size)
        self._live.step()

    def reach(self, event):
        self._spooler.write(event, flags=0)
        while self._live.step():
            pass

    def end(self):
        self._spooler.write()
        self._live.trace.manifest.run = RUN
        self._live.finish(SILENT)

    def close(self):
        self._live.close()


@pytest.fixture(autouse=True)
def quick_updates(monkeypatch):
    monkeypatch.setattr(app, "_UPDATE_SECONDS", 0.1)
    monkeypatch.setattr(app, "_UPDATE_TIME_SHARE", 0.5)


def overtaking():
    """The finding on `logits` comes second, at #29, and later has the most conflicts."""
    story = with_more_findings(serving())
    for _ in range(10):
        story.launch(OTHER_GPU, write(PINNED, 512, 768, "logits"), stack=frames("compute"))
        story.host("tensor_get", read(PINNED, 512, 768, "logits"), stack=frames("sample"))
        story.synchronize(OTHER_GPU)
    return story


def test_the_browser_follows_and_keeps_the_users_place(tmp_path):
    story = overtaking()

    async def watch(pilot):
        findings, timeline = (pilot.app.query_one(kind) for kind in (FindingsPane, Timeline))
        assert "LIVE" in await until(pilot, "Nothing fails the gate so far")
        await after(pilot, "2")
        running.reach(2)
        await until(pilot, "pending on GPU0 now")
        running.reach(29)
        await until(pilot, "29 events")
        assert timeline.cursor == 29
        assert "until #9" in await after(pilot, "g", "2", "enter")

        await after(pilot, "1", "down", "enter", "left", "1", "pagedown")
        details = findings.query_one(VerticalScroll)
        chosen, scrolled = findings.selected.id, details.scroll_y
        running.reach(len(story.log))
        await until(pilot, f"{len(story.log)} events")

        assert (findings.selected.id, timeline.cursor) == (chosen, 28)
        assert (findings.shown[0].id, findings.shown[0].count) == (chosen, 11)
        assert details.scroll_y == scrolled > 0

        running.end()
        await after(pilot, "3")
        assert "LIVE" not in await until(pilot, "exited with status 0")
        assert render_json(pilot.app.model.result) == render_json(judged(running.trace))

    with closing(Running(story, tmp_path)) as running, follow(running.trace) as follower:
        drive_browser(follower, watch)


def test_there_is_no_verdict_until_the_last_event_is_analysed(tmp_path):
    story = serving(30, fixed=True)
    story.launch(GPU, read(DEVICE))
    story.host("tensor_set", write(DEVICE))
    story.synchronize(GPU)
    verdicts = []
    with closing(Running(story, tmp_path)) as running, follow(running.trace) as follower:
        running.end()
        while not follower.has_ended:
            follower.advance(0)
            verdicts.append(judge(follower.index().analysis, Gate()).verdict)

    assert verdicts[-1] == "hazards"
    assert set(verdicts[:-1]) == {"inconclusive"}


def test_no_index_is_kept_of_a_trace_that_may_grow(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "WORTH_KEEPING", 0)
    with closing(Running(serving(), tmp_path)) as running, open_index(running.trace) as index:
        assert index.analysis.running

    assert not (tmp_path / "cache").exists()


def long_run():
    """It races at the start and again a little later, then serves for long. #1 never ends."""
    story = Story()
    story.launch(NOVEL, read(DEVICE, 900, 964, "weights"))
    for number in range(8000):
        story.launch(GPU, read(PINNED, 0, 64, "mask"), write(DEVICE, 0, 64, "hidden"))
        if number in (0, 500):
            story.host("tensor_set", write(PINNED, 0, 64, "mask"))
        story.synchronize(GPU)
    return story


@pytest.fixture(scope="module")
def trimmed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trimmed")
    Spooler(make_spool(folder / "spool"), long_run(), events_per_segment=2000).write()
    with without_folding():
        return collected(folder / "spool", folder / "trace.db", 600_000)


def test_the_browser_on_a_trimmed_trace(trimmed):
    async def look(pilot):
        assert "2  GPU0" in await after(pilot)
        assert "too late, the host waits for GPU0" in await after(pilot, "pagedown")
        assert "conflict 1 of 1 kept" in await after(pilot, "enter")
        assert "pending on Novel0 to the end" in await after(pilot, "home")
        assert "░░░" in await after(pilot, "0")
        assert "#1500 was dropped" in await after(pilot, "g", *"1500", "enter")
        assert "was dropped" not in await after(pilot, "enter", "escape", "right")

    with open_index(trimmed) as index:
        assert index.lookup.event(1500) is None
        drive_browser(index, look)


def test_explain_on_a_trimmed_trace(trimmed):
    (finding,) = judged(trimmed).findings
    story, mask = (tool("explain", trimmed, subject).stdout for subject in (finding.id, "mask"))

    assert "2 conflicts" in story
    assert "nothing makes the host wait for #2" in story
    assert "NOT ORDERED" in mask
    assert "--max-size dropped" in mask


@pytest.mark.slow
def test_following_a_trace_that_is_trimmed_under_the_cursor(tmp_path):
    story = long_run()

    async def watch(pilot):
        running.reach(3000)
        await until(pilot, "3,000 events")
        await after(pilot, "1", "enter", "g", *"1500", "enter")
        running.end()
        await until(pilot, "#1500 was dropped")
        await after(pilot, "n", "p", "0", "left", "end", "3")
        await until(pilot, "exited with status 0")
        assert render_json(pilot.app.model.result) == render_json(judged(running.trace))

    with (
        without_folding(),
        closing(Running(story, tmp_path, 600_000)) as running,
        follow(running.trace) as follower,
    ):
        drive_browser(follower, watch)


@pytest.mark.slow
def test_a_read_only_trace_in_a_read_only_folder_with_no_cache(tmp_path):
    folder = tmp_path / "evidence"
    folder.mkdir()
    trace = save(serving(cache.WORTH_KEEPING // 9 + 1), folder / "trace.db")
    identity = judged(trace).findings[0].id
    trace.chmod(0o444)
    folder.chmod(0o555)
    # Permissions bind root only without this capability.
    bound = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else ["env"]
    if not shutil.which(bound[0]):
        pytest.skip("root needs setpriv for this")
    nowhere = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "TMPDIR"), str(folder)) | {"TERM": "xterm"}

    told = tool(*bound[1:], TOOL, "explain", trace, identity, executable=bound[0], env=nowhere)
    arguments = [*bound[1:], str(TOOL), "view", str(trace)]
    with pexpect.spawn(bound[0], arguments, env=os.environ | nowhere, cwd=folder) as browser:
        browser.expect("bytes overlap")
        browser.send("q")
        browser.expect(pexpect.EOF)

    assert (told.returncode, browser.exitstatus) == (0, 0)
    assert "MISSING" in told.stdout
    assert os.listdir(folder) == ["trace.db"]
    folder.chmod(0o755)
