"""The browser, by keys and by mouse."""

import os
import re
from pathlib import Path

import pexpect
import pytest
from textual.widgets import TabbedContent, TabPane

from hazard_trace.sanitizer.api import check
from hazard_trace.sanitizer.gate.verdict import judge
from hazard_trace.viewer.browser.findings import FindingsPane
from hazard_trace.viewer.browser.timeline import Timeline
from support.browsing import after, browsing, click_on
from support.in_process import invoke
from support.story import Story
from support.tool import REPOSITORY, TOOL, assert_one_line_error
from support.written import cut_short, hostile, serving, with_more_findings

EXAMPLE = REPOSITORY / "examples/llama-server.db"


def three_findings():
    return with_more_findings(serving())


def tensors(pilot):
    return [next(iter(one.tensors)) for one in pilot.app.query_one(FindingsPane).shown]


@browsing(three_findings)
async def test_sorting(pilot):
    assert tensors(pilot) == ["mask", "logits", "cache"]
    assert "kind▲" in await after(pilot, "s", "s")
    assert tensors(pilot) == ["logits", "mask", "cache"]
    assert "overwrote bytes while GPU0 could still be reading" in await after(pilot, "S")
    assert tensors(pilot) == ["cache", "mask", "logits"]
    assert "conflicts▼" in await click_on(pilot, "conflicts")
    assert tensors(pilot) == ["mask", "cache", "logits"]


@browsing(three_findings)
async def test_filtering(pilot):
    queries = {
        "kind:raw": ["logits"],
        "certainty:certain": ["mask", "logits"],
        "tensor:MA": ["mask"],
        "queue:gpu0 poss": ["cache"],
        "tensor:gpu0": [],
    }
    await pilot.press("slash")
    for query, expected in queries.items():
        pilot.app.focused.value = query
        screen = await after(pilot)
        assert tensors(pilot) == expected
    assert "No finding matches" in screen
    assert "HAZARDS" in screen
    assert "3 filtered out" in await after(pilot, "q", "enter", "down", "s")
    await after(pilot, "escape")
    assert len(tensors(pilot)) == 3


def with_source():
    Path("inputs.cpp").write_text("void set_inputs() {\n\t// fill\n\tset(mask[0]);\n}\n")
    return serving(source=str(Path("inputs.cpp").resolve()))


@browsing(with_source)
async def test_the_details_scroll_to_both_stacks_and_their_source(pilot):
    assert "64 bytes overlap" in await after(pilot)
    screen = await after(pilot, "pagedown", "pagedown")

    assert "Earlier read" in screen
    assert "set_inputs  inputs.cpp:3" in screen
    assert re.search(r"▶ +3 │ +set\(mask\[0\]\);", screen)


@browsing(serving)
async def test_undocumented_behaviour_is_shown(pilot):
    model = pilot.app.model
    model.index.analysis.conflicts[0].undocumented = ("a memset returns early",)
    model.result = judge(model.index.analysis, model.result.gate)

    assert "no vendor promises: a memset returns" in await after(pilot, "s")


@browsing(lambda: serving(300))
async def test_stepping_zooming_and_panning(pilot):
    screen = await after(pilot, "enter")
    timeline = pilot.app.query_one(Timeline)
    assert "conflict 1 of 300  nothing makes the host wait for #2" in screen
    assert "△ missing" in screen
    assert "conflict 2 of 300" in await after(pilot, "n", "n", "p")
    assert "pending on GPU0 for 175.0 µs, until #18" in await after(pilot, "left")
    assert "conflict 300 of 300" in await after(pilot, "end", "p")

    near = timeline.viewport()
    await after(pilot, "left_square_bracket")
    assert timeline.viewport().first < near.first
    await after(pilot, "minus")
    assert timeline.scale == 2 * near.scale
    assert "#2000" in await after(pilot, "0")
    assert timeline.viewport().first == 1
    assert timeline.viewport().last >= 2700


@browsing(serving)
async def test_any_event_opens(pilot):
    screen = await after(pilot, "2", "g", "5", "enter", "enter")
    assert "Event #5" in screen
    assert "GPU1 waits for GPU0 up to #4 in event wait #5" in screen

    screen = await after(pilot, "escape", "g", "9", "9", "9", "enter", "enter")
    assert "Event #27" in screen
    assert "sample" in screen


@browsing(three_findings)
async def test_the_mouse(pilot):
    assert "The host read bytes" in await click_on(pilot, "read-after-write")
    assert "nothing makes the host wait for #28" in await click_on(pilot, "2 Timeline")
    assert "graph launch #28" in await click_on(pilot, "↓ ✗")
    assert "Event #28" in await click_on(pilot, "↓ ✗", times=2)
    await after(pilot, "escape")
    assert "Everywhere" in await click_on(pilot, "Help")


@browsing(serving)
async def test_a_late_change_of_focus_does_not_change_the_tab(pilot):
    await after(pilot, "3")
    findings = pilot.app.query_one("#findings", TabPane)
    findings.post_message(TabPane.Focused(findings))
    await after(pilot)

    assert pilot.app.query_one(TabbedContent).active == "run"


@browsing(three_findings)
async def test_copying(pilot):
    await after(pilot, "down", "c")
    assert pilot.app.clipboard.startswith("### read-after-write `")
    assert "mask" not in pilot.app.clipboard

    await after(pilot, "3", "c")
    assert pilot.app.clipboard.startswith("## hazard-trace: hazards")


@browsing(serving)
async def test_accepting_needs_a_reason_and_changes_the_verdict(pilot):
    assert "give a reason" in await after(pilot, "enter", "a", "enter")
    assert not Path("hazard-trace.toml").exists()
    screen = await after(pilot, *"qa", "enter")

    assert "CLEAN" in screen
    assert "missing" not in screen
    assert 'reason = "qa"' in Path("hazard-trace.toml").read_text()
    assert check("trace.db", suppressions="hazard-trace.toml").verdict == "clean"
    assert "No findings." in await after(pilot, "1", "a", "enter")


@browsing(cut_short)
async def test_an_inconclusive_trace_says_why_and_what_was_pending(pilot):
    screen = await after(pilot)

    assert "INCONCLUSIVE" in screen
    assert "the program was killed by SIGKILL" in screen
    assert "GPU0: 1 graph launch, #12; the host was waiting" in screen
    assert "●━▶" in await after(pilot, "2")


@browsing(Story, size=(40, 10))
async def test_no_key_breaks_an_empty_trace_in_a_tiny_terminal(pilot):
    await after(pilot, "1", "enter", "s", "down", "a", "2", "n", "0", "enter", "g", "end", "t")
    await pilot.click(offset=(20, 3))

    assert "The trace has no events." in await after(pilot)


@browsing(hostile, size=(200, 60))
async def test_hostile_names_stay_plain_text(pilot):
    for keys in (["1"], ["a"], ["escape", "2"], ["enter"], ["escape", "3"]):
        screen = await after(pilot, *keys)

        assert "\\x1b[2J[bold]x[/]\\n" in screen
        assert screen.replace("\n", "").isprintable()


@pytest.mark.parametrize("no_color", [False, True])
def test_in_a_real_terminal(no_color):
    environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    environment |= {"TERM": "xterm", "COLORTERM": "truecolor"} | (
        {"NO_COLOR": "1"} if no_color else {}
    )
    with pexpect.spawn(str(TOOL), ["view", str(EXAMPLE)], env=environment) as browser:
        browser.expect("1st read")
        colours = re.findall(rb"[34]8;2;(\d+);(\d+);(\d+)", browser.before)
        browser.send("cq")
        browser.expect("### write-after-read `489f322c`")
        browser.expect(pexpect.EOF)

    assert browser.exitstatus == 0
    assert any(len(set(colour)) > 1 for colour in colours) is not no_color


def test_without_a_terminal_it_says_what_to_use(tmp_path):
    assert_one_line_error(invoke("view", EXAMPLE), "needs a terminal", "report")
    assert_one_line_error(invoke("view", tmp_path / "absent.db"), "does not exist")
