"""The browser's frame: the verdict, the four tabs and the keys that work in all of them."""

import gc
import time
from functools import partial
from pathlib import Path
from typing import ClassVar

import click
from rich.console import RenderableType
from textual import on
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.widgets import TabbedContent, TabPane

from ...sanitizer.findings.grouping import GroupedFinding
from ..console.plain import printable
from ..reports import waits
from ..reports.markdown import finding_as_markdown, render_markdown, run_as_markdown
from .details import run_page
from .dialogs import AcceptDialog, PageDialog, help_page
from .findings import FindingsPane
from .key_bar import KeyBar
from .model import Model
from .page import Page
from .status import Status, notable_wait
from .timeline import Timeline
from .waits import WaitsPane

_THEMES = {"dark": "textual-dark", "light": "textual-light"}
_FOCUS = {
    "findings": "RowTable",
    "timeline": "Timeline",
    "run": "VerticalScroll",
    "waits": "RowTable",
}

_SLICE_SECONDS = 0.015
"""How long a key can have to wait for the analysis of new events."""
_PAUSE_SECONDS = {True: 0.004, False: 0.2}
"""Before the next slice, by whether events are waiting."""
_UPDATE_SECONDS = 1.0
_UPDATE_TIME_SHARE = 0.1


class Browser(App[None]):
    TITLE = "hazard-trace"
    CSS_PATH = Path(__file__).with_name("browser.tcss")
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "Dialog Input, Dialog VerticalScroll"
    BINDINGS: ClassVar[list[BindingType]] = [
        *(
            Binding(str(key), f"tab('{tab}')", tab.capitalize(), show=tab == "waits")
            for key, tab in enumerate(_FOCUS, 1)
        ),
        Binding("c", "copy", "Copy"),
        Binding("a", "accept", "Accept"),
        Binding("t", "toggle_dark", show=False),
        Binding("question_mark,f1", "help", "Help"),
        Binding("q", "quit", "Quit"),
    ]

    def __init__(self, model: Model, theme: str = "dark") -> None:
        super().__init__()
        self.model = model
        self.theme = _THEMES[theme]
        self.animation_level = "none"
        self.failure: Exception | None = None
        self._findings = FindingsPane(model)
        self._tabs = TabbedContent(initial="run" if _run_comes_first(model) else "findings")
        # The focus follows the tab. If the tab followed it too, quick keys would set both swinging.
        self._tabs.disable_messages(TabPane.Focused)
        self._status = Status(model)
        self._run = Page(id="about")
        self._timeline = Timeline(model)
        self._waits = WaitsPane(model)
        self._follows_a_wait = False
        """Whether the timeline was opened on a wait, and so shows no finding."""
        self._update_at = 0.0

    def compose(self) -> ComposeResult:
        yield self._status
        with self._tabs:
            yield TabPane("1 Findings", self._findings, id="findings")
            timeline = VerticalScroll(self._timeline, self._timeline.at_cursor, can_focus=False)
            yield TabPane("2 Timeline", timeline, id="timeline")
            yield TabPane("3 Run", VerticalScroll(self._run), id="run")
            yield TabPane("4 Waits", self._waits, id="waits")
        yield KeyBar()

    def on_mount(self) -> None:
        self._show_result()
        if self.model.follower and not self.model.follower.has_ended:
            self.set_timer(_PAUSE_SECONDS[False], self._follow)

    def _follow(self) -> None:
        """Analyses a slice of new events, between keys, so that nothing changes under a handler."""
        if follower := self.model.follower:
            follower.advance(_SLICE_SECONDS)
            if follower.has_ended or time.monotonic() >= self._update_at:
                self._update()
            if not follower.has_ended:
                self.set_timer(_PAUSE_SECONDS[follower.behind > 0], self._follow)

    def _update(self) -> None:
        start = time.monotonic()
        self.model.update()
        self._findings.reload()
        self._show_result()
        self._timeline.reload()
        took = time.monotonic() - start
        self._update_at = start + max(_UPDATE_SECONDS, took / _UPDATE_TIME_SHARE)

    def _show_result(self) -> None:
        self._status.reload()
        self._run.show(partial(run_page, self.model.result))

    @on(TabbedContent.TabActivated)
    def _enter_tab(self) -> None:
        tab, finding = self._tabs.active, self._finding_in_sight()
        if tab == "findings":
            self._follows_a_wait = False
        if tab == "waits":
            self._waits.open()
        if tab == "timeline" and not self._timeline.is_following(finding):
            self._timeline.follow(finding)
        self._tabs.screen.set_focus(
            self._tabs.query_one(f"#{tab} {_FOCUS[tab]}"), scroll_visible=False
        )

    def on_data_table_row_selected(self) -> None:
        wait = self._waits.selected if self._tabs.active == "waits" else None
        self._follows_a_wait = wait is not None
        self._timeline.is_started = False
        self.action_tab("timeline")
        if wait:
            self._timeline.select(wait.event.id)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "accept" or self._finding_in_sight() is not None

    def _finding_in_sight(self) -> GroupedFinding | None:
        tab = self._tabs.active
        shows_one = tab == "findings" or (tab == "timeline" and not self._follows_a_wait)
        return self._findings.selected if shows_one else None

    def action_tab(self, tab: str) -> None:
        self._tabs.active = tab
        self._enter_tab()

    def action_help(self) -> None:
        self.push_screen(PageDialog(self.model, "Keys", help_page))

    def action_copy(self) -> None:
        result, finding = self.model.result, self._finding_in_sight()
        if finding:
            what = finding.name
            text = f"{finding_as_markdown(finding, result)}\n\n{run_as_markdown(result)}"
        elif self._tabs.active == "waits" and self._waits.audit:
            what, text = "the audit", waits.render_markdown(self._waits.audit)
        else:
            what, text = "the report", render_markdown(result)
        self.copy_to_clipboard(text)
        self.notify(f"Copied {what} as Markdown. It is also printed when you quit.")

    def action_accept(self) -> None:
        if finding := self._finding_in_sight():
            self.push_screen(AcceptDialog(self.model, finding), self._accepted)

    def _accepted(self, file: str | None) -> None:
        if file is not None:
            self._findings.reload()
            self._show_result()
            self._enter_tab()
            self._tabs.refresh_bindings()
            self.notify(f"Accepted. The gate needs --suppressions {printable(file)}", markup=False)

    def _handle_exception(self, error: Exception) -> None:
        """Keeps the error for `browse` to raise. Textual would exit 1, which means hazards."""
        self.failure = self.failure or error
        self.exit()

    def panic(self, *renderables: RenderableType) -> None:
        """Notes that Textual's input thread has failed, after which Textual would exit 0."""
        self.failure = self.failure or RuntimeError("the browser has stopped")
        super().panic(*renderables)


def _run_comes_first(model: Model) -> bool:
    return not model.result.findings or notable_wait(model.result.analysis) is not None


def browse(model: Model, theme: str) -> int:
    """Runs the browser, then prints the last copy: not every terminal offers its clipboard."""
    browser = Browser(model, theme)
    gc.freeze()  # Or a key now and then waits while all that was loaded is searched for garbage.
    browser.run()
    if browser.failure:
        raise browser.failure
    if browser.clipboard:
        click.echo(browser.clipboard)
    return browser.return_code or 0
