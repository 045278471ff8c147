"""The footer. Textual's own mounts a widget for each key, which makes a change of tab slow."""

from textual import events
from textual.binding import Binding
from textual.content import Content
from textual.screen import Screen

from .page import Page, joined, plain


class KeyBar(Page):
    _shown: tuple[Binding, ...] = ()

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, self._update, immediate=True)

    def _update(self, screen: Screen[object]) -> None:
        by_action: dict[str, Binding] = {}
        for active in screen.active_bindings.values():
            if active.binding.show:
                by_action.setdefault(active.binding.action, active.binding)
        if (bindings := tuple(by_action.values())) != self._shown:
            self._shown = bindings
            self.show(lambda width: [joined(*map(self._button, bindings))])

    def _button(self, binding: Binding) -> Content:
        key = plain(f" {self.app.get_key_display(binding)} ", "bold $text-accent")
        return joined(key, plain(f"{binding.description} "))

    def on_click(self, event: events.Click) -> None:
        end = 0
        for binding in self._shown:
            end += self._button(binding).cell_length
            if event.x < end:
                self.app.simulate_key(binding.key)
                return
