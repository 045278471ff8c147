"""The list of commands. Each is imported only when it is used, so that --help answers at once."""

from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Any, cast

import click

_SUMMARIES = {
    "run": "Record a program, and say what it raced on.",
    "sweep": "Check a llama.cpp build in many configurations, with one verdict.",
    "check": "Gate on traces: exit 0 clean, 1 hazards, 3 inconclusive.",
    "report": "Print a trace's findings as text, JSON, Markdown, SARIF or JUnit.",
    "view": "Browse a trace's findings and timeline.",
    "explain": "Tell the story of a finding, or of a tensor's bytes.",
    "prove": "Make each finding happen, and show what it changes.",
    "waits": "Say which waits are needless, and what the others prevent.",
    "export": "Write a trace's timeline as JSON that Perfetto opens.",
    "demo": "Show a finding and its fix, on a small built-in program.",
    "env": "Print the variables that record a service or a container.",
    "collect": "Make a trace from what `env` or an interrupted run left.",
    "doctor": "Say what can be recorded of a program; test the rules on a GPU.",
    "completion": "Print the script that sets up shell completion.",
}
"""A command is the function of that name in the module of that name."""


class _Commands(Mapping[str, click.Command]):
    def __getitem__(self, name: str) -> click.Command:
        summary = _SUMMARIES[name]
        command: click.Command = getattr(import_module(f".{name}", __package__), name)
        command.short_help = summary
        return command

    def __iter__(self) -> Iterator[str]:
        return iter(_SUMMARIES)

    def __len__(self) -> int:
        return len(_SUMMARIES)


class LazyGroup(click.Group):
    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.commands = cast(dict[str, click.Command], _Commands())

    def invoke(self, ctx: click.Context) -> Any:
        """Runs a command. click would take two errors for the user's doing, and hide them."""
        try:
            return super().invoke(ctx)
        except (EOFError, BrokenPipeError) as error:
            raise RuntimeError("a pipe or a file ended unexpectedly") from error

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_SUMMARIES.items()))
