import click
import pytest

from hazard_trace.viewer.cli import cli


def parsed(name, *devices):
    options = [word for device in devices for word in ("--simulate", device)]
    command = cli.commands[name]
    takes_argument = any(isinstance(one, click.Argument) for one in command.params)
    return command.make_context(name, options + ["true"] * takes_argument).params["simulate"]


@pytest.mark.parametrize("name", ["run", "prove", "waits", "env", "doctor"])
def test_the_last_device_is_used_and_that_is_said(name, capsys):
    assert parsed(name, "hip", "cuda") == "cuda"

    output, errors = capsys.readouterr()
    assert output == ""
    assert "only the last, cuda, is used; `hazard-trace sweep`" in errors


@pytest.mark.parametrize("devices", [(), ("hip",), ("hip", "hip")])
def test_nothing_is_said_if_no_device_is_dropped(devices, capsys):
    assert parsed("run", *devices) == next(iter(devices), None)
    assert capsys.readouterr() == ("", "")
