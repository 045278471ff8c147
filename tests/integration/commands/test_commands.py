"""The command line's contract: exit codes, keys, errors, and what the program keeps."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from hazard_trace.viewer.cli import cli, main
from support.tool import REPOSITORY, TOOL, assert_one_line_error, report_of, tool


@pytest.fixture
def racy(scenario):
    return scenario("set")


def test_check_exits_with_the_verdict_and_report_with_zero(racy, scenario, run):
    for recording, status in ((racy, 1), (scenario("set", "fixed"), 0), (run(["true"]), 3)):
        checked = tool("check", recording.trace)

        assert checked.returncode == status
        assert f"Verdict: {recording.report['verdict']}" in checked.stdout
        assert tool("report", recording.trace).returncode == 0


def test_a_closed_pipe_does_not_change_the_verdict(scenario):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as closed:
        assert subprocess.call([TOOL, "check", scenario("set", "fixed").trace], stdout=closed) == 0


def test_fail_on_narrows_the_gate(racy):
    assert tool("check", racy.trace, "--fail-on", "write-after-read").returncode == 1
    passed = tool("check", racy.trace, "--fail-on", "use-after-free")

    assert passed.returncode == 0
    assert "does not fail the gate" in passed.stdout


def test_the_json_report_has_the_promised_keys(racy):
    report = racy.report
    (finding,) = report["findings"]

    assert (report["schema"], report["verdict"], report["pending"]) == (1, "hazards", [])
    assert report["coverage"] == {
        "events": racy.query("SELECT count(*) FROM event_log")[0][0],
        "graph_launches": 1,
        "queues": 1,
        "layers": ["ggml", "host"],
        "gaps": [],
        "blind": [],
    }
    assert (finding["kind"], finding["certainty"]) == ("write-after-read", "certain")
    assert (finding["count"], finding["tensors"], len(finding["id"])) == (1, ["input"], 8)
    assert (finding["earlier"]["actor"], finding["later"]["actor"]) == ("SIM0", "host")
    assert any(frame.startswith("main") for frame in finding["later"]["stack"])
    assert "wait for SIM0" in finding["advice"]


def test_suppressions_from_a_file(racy, tmp_path):
    path = tmp_path / "accepted.toml"
    entry = '[[suppress]]\nreason = "{}"\ntensor = "{}"\n'
    path.write_text(entry.format("known", "input") + entry.format("stale", "absent"))

    report = report_of(racy.trace, "--suppressions", path)

    assert tool("check", racy.trace, "--suppressions", path).returncode == 0
    assert [(one["reason"], one["count"]) for one in report["suppressed"]] == [("known", 1)]
    assert [(one["reason"], one["line"]) for one in report["unused_suppressions"]] == [("stale", 4)]


def test_names_from_a_trace_stay_plain_text(scenario):
    recording = scenario("hostile_name")
    shown = "\\x1b[2J[bold]x[/]\\n'; DROP TABLE events;--\\xff"

    assert recording.tensors == {"\x1b[2J[bold]x[/]\n'; DROP TABLE events;--\\xff"}
    for text in (recording.stderr, tool("report", recording.trace).stdout):
        assert shown in text
        assert "\x1b" not in text


def test_the_program_keeps_its_input_output_and_status(tmp_path):
    script = "cat; echo own >&2; exit 42"
    result = tool("run", "--", "sh", "-c", script, input="hello\n", cwd=tmp_path)

    assert (result.returncode, result.stdout) == (42, "hello\n")
    assert "own" in result.stderr.splitlines()[:2]
    (trace,) = tmp_path.iterdir()
    assert result.stderr.endswith(f"Trace: {trace.name}\n")
    assert tool("run", "sh", "-c", "kill -TERM $$", cwd=tmp_path).returncode == 128 + 15


def test_the_users_own_preload_is_kept_and_comes_first(run):
    recording = run(["sh", "-c", 'echo "$LD_PRELOAD"'], env={"LD_PRELOAD": "libm.so.6"})

    own, recorder = recording.stdout.strip().split(":")
    assert own == "libm.so.6"
    assert recorder.endswith("libhazard_recorder.so")


def test_no_trace_is_replaced_unless_named(tmp_path):
    for _ in range(3):
        tool("run", "true", cwd=tmp_path)
    first, *others = sorted(tmp_path.iterdir())
    tool("run", "-o", first, "false", cwd=tmp_path)

    assert len(others) == 2
    assert sorted(tmp_path.iterdir()) == [first, *others]
    assert report_of(first)["program"]["command"] == "false"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--", "no-such-program"], ["no-such-program", "not found"]),
        (["--", "./absent"], ["./absent", "does not exist"]),
        (["--", "./notes"], ["not an executable"]),
        (["--", "./garbage"], ["cannot start ./garbage"]),
        (["-o", "absent/trace.db", "true"], ["no folder absent"]),
        (["-o", ".", "true"], ["not a regular file"]),
        (["--suppressions", "absent.toml", "true"], ["absent.toml", "llama.cpp"]),
        (["--suppressions", "notes", "true"], ["notes is not valid TOML"]),
    ],
)
def test_a_run_that_cannot_start_leaves_everything_as_it_was(tmp_path, arguments, words):
    for name in ("notes", "garbage", "old.db"):
        (tmp_path / name).write_text("some words")
    (tmp_path / "garbage").chmod(0o755)

    assert_one_line_error(tool("run", "-o", "old.db", *arguments, cwd=tmp_path), *words)
    assert sorted(os.listdir(tmp_path)) == ["garbage", "notes", "old.db"]
    assert (tmp_path / "old.db").read_text() == "some words"


@pytest.mark.parametrize(
    "options",
    [
        "--fail-on write-after-read",
        "--baseline main.json",
        "--check --fail-on everything",
        "--schedule late",
        "--simulate quantum",
        "--simulate discrete --devices 0",
        "--drive true",
        "--ready http://127.0.0.1:1/",
        "--ready file:///absent --drive true",
        "--exercise --ready http://127.0.0.1:1/ --drive true",
    ],
)
def test_bad_usage(tmp_path, options):
    result = tool("run", *options.split(), "--", "touch", "ran", cwd=tmp_path)

    assert result.returncode == 2
    assert "Error: " in result.stderr
    assert os.listdir(tmp_path) == []


def alter(path, sql):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(sql)


SPOILERS = {
    "does not exist": lambda path: path.unlink(),
    "is not a file": lambda path: (path.unlink(), path.mkdir()),
    "is not a trace": lambda path: path.write_text("some words\n" * 100),
    "is not a trace;": lambda path: path.write_bytes(b""),
    "is not a trace; name": lambda path: alter(path, "PRAGMA application_id = 0"),
    "upgrade hazard-trace": lambda path: alter(path, "PRAGMA user_version = 99"),
    "is damaged": lambda path: os.truncate(path, 9000),
    "is damaged (": lambda path: alter(path, "DELETE FROM buffers"),
    "record it again": lambda path: alter(path, "UPDATE tensors SET name = x'ff'"),
}


@pytest.mark.parametrize("message", SPOILERS)
def test_a_file_that_is_not_a_trace(racy, message):
    SPOILERS[message](racy.trace)

    for command, *rest in (["check"], ["report"], ["explain", "input"]):
        assert_one_line_error(tool(command, racy.trace, *rest), racy.trace.name, message)


def test_a_trace_is_one_file_that_reads_anywhere(racy, tmp_path):
    copy = shutil.copy(racy.trace, tmp_path / "odd ?#% name.db")

    assert json.loads(tool("report", copy, "--format", "json").stdout) == racy.report
    assert sorted(os.listdir(tmp_path)) == ["odd ?#% name.db", racy.trace.name]


def test_other_systems_get_one_clear_line(monkeypatch, capsys):
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    monkeypatch.setattr(sys, "argv", ["hazard-trace", "run", "true"])
    with pytest.raises(SystemExit) as caught:
        main()

    assert caught.value.code == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "Linux only" in line


@pytest.mark.parametrize("name", cli.commands)
def test_every_command_has_an_example_and_every_option_is_documented(name):
    manual = (REPOSITORY / "docs/commands.md").read_text()

    example = tool(name, "--help").stdout.partition("Example:")[2]
    assert f"hazard-trace {name} " in " ".join(example.split())
    assert f"\nhazard-trace {name}" in manual
    for parameter in cli.commands[name].params:
        if parameter.param_type_name == "option":
            assert parameter.help
            assert parameter.opts[-1] in manual


def complete(*words):
    line = {"COMP_WORDS": " ".join(["hazard-trace", *words]), "COMP_CWORD": str(len(words))}
    result = tool(env={"_HAZARD_TRACE_COMPLETE": "bash_complete", **line}, cwd=REPOSITORY)
    assert result.stderr == ""
    return result.stdout.split()


def test_completion_knows_commands_choices_sets_and_tensors():
    assert complete("expl") == ["plain,explain"]
    assert complete("report", "--format", "sa") == ["plain,sarif"]
    assert complete("check", "--suppressions", "lla") == ["plain,llama.cpp"]
    assert complete("explain", "examples/llama-server.db", "result_o") == ["plain,result_output"]
    assert complete("explain", "README.md", "attn") == []


def test_bash_completes_with_the_printed_script():
    script = """eval "$(hazard-trace completion bash)"; COMP_WORDS=(hazard-trace vi); COMP_CWORD=1
                $(complete -p hazard-trace | grep -o '_\\w*') hazard-trace; echo $COMPREPLY"""
    path = f"{TOOL.parent}{os.pathsep}{os.environ['PATH']}"

    assert tool("-c", script, executable="bash", env={"PATH": path}).stdout == "view\n"


def test_help_loads_no_heavy_library():
    imports = tool("--help", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr

    assert "click" in imports
    assert not [name for name in ("textual", "rich", "psutil", "elftools") if name in imports]
