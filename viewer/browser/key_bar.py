"""The footer. Textual's own mounts a widget for each key, which makes a change of tab slow."""

from collections.abc import Iterator

from textual import events
from textual.binding import Binding
from textual.content import Content
from textual.screen import Screen

from .page import Page, joined, plain


class KeyBar(Page):
    def __init__(self) -> None:
        super().__init__()
        self._shown: list[Binding] = []

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, self._update, immediate=True)

    def _update(self, screen: Screen[object]) -> None:
        shown = [one.binding for one in screen.active_bindings.values() if one.binding.show]
        bindings = list({binding.action: binding for binding in reversed(shown)}.values())
        bindings.sort(key=shown.index)
        if bindings != self._shown:
            self._shown = bindings
            self.show(lambda width: [joined(*self._keys())])

    def _keys(self) -> Iterator[Content]:
        for binding in self._shown:
            key = plain(f" {self.app.get_key_display(binding)} ", "bold $text-accent")
            yield joined(key, plain(f"{binding.description} "))

    def on_click(self, event: events.Click) -> None:
        end = 0
        for binding, key in zip(self._shown, self._keys(), strict=True):
            end += key.cell_length
            if event.x < end:
                self.app.simulate_key(binding.key)
                return
