"""What a sweep decides before it runs anything: its configurations, options and folder."""

import subprocess
from pathlib import Path

import pytest

from hazard_trace.tracer.errors import HazardTraceError
from hazard_trace.tracer.trace.claims import holding_claims
from hazard_trace.viewer.workflows.sweep.build import LlamaBuild, NotOfferedError, OfferedOptions
from hazard_trace.viewer.workflows.sweep.folder import SweepFolder
from hazard_trace.viewer.workflows.sweep.plan import Invocation, invocation_of, plan_runs
from support.in_process import invoke
from support.tool import assert_one_line_error

OLD_HELP = """
-fa,   --flash-attn                     enable Flash Attention (default: disabled)
-sm,   --split-mode {none,layer,row}    how to split the model, one of:
                                        - none: use one GPU only
--no-mmap                               do not map the model; see also --load-mode
--draft-max, --draft, --draft-n N       number of tokens to draft
"""
NEW_HELP = """
-fa,   --flash-attn [on|off|auto]       set Flash Attention use
-sm,   --split-mode {none,layer,row,tensor}
-ctk,  --cache-type-k TYPE              type of K
                                        allowed values: f16, q8_0
--spec-draft-n-max N                    number of tokens to draft
--draft-min N                           the argument has been removed. use --spec-draft-n-min
"""


@pytest.fixture
def bin_dir(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "build/bin").mkdir(parents=True)
    (tmp_path / "build/bin/llama-server").touch(0o755)
    (tmp_path / "mine.gguf").write_bytes(b"GGUF")
    return Path("build/bin")


@pytest.mark.parametrize(
    ("text", "option", "spelled"),
    [
        (OLD_HELP, "-fa on", "-fa"),
        (OLD_HELP, "-fa off", ""),
        (OLD_HELP, "--load-mode none", "--no-mmap"),
        (OLD_HELP, "--spec-draft-n-max 4", "--draft-max 4"),
        (OLD_HELP, "-sm row", "-sm row"),
        (NEW_HELP, "-fa off", "-fa off"),
        (NEW_HELP, "-sm tensor", "-sm tensor"),
        (NEW_HELP, "-ctk q8_0", "-ctk q8_0"),
        (NEW_HELP, "--spec-draft-n-max 4", "--spec-draft-n-max 4"),
    ],
)
def test_an_option_is_spelled_as_the_build_has_it(text, option, spelled):
    assert OfferedOptions("llama-server", text).spell(option) == spelled


@pytest.mark.parametrize(
    ("text", "option"),
    [(OLD_HELP, "-sm tensor"), (OLD_HELP, "-kvu"), (NEW_HELP, "--spec-draft-n-min 0")],
)
def test_an_option_that_is_missing_or_removed_is_not_offered(text, option):
    with pytest.raises(NotOfferedError, match=f"llama-server has no {option}"):
        OfferedOptions("llama-server", text).spell(option)


def test_each_configuration_has_a_name_and_a_command_of_its_own(bin_dir):
    build, inputs = LlamaBuild(bin_dir), SweepFolder(Path("out")).inputs
    build.standins = {"discrete": ["hip"], "integrated": ["hip-apu"]}
    runs = plan_runs(build, [Path("mine.gguf")] * 2, [])
    servers = [run for run in runs if run.scenario.program == "llama-server"]
    lines = {run.name: invocation_of(run, build, str, inputs).shell_line([]) for run in servers}

    assert len({run.name for run in runs}) == len(runs)
    assert len(set(lines.values())) == len(servers) > 60
    assert lines["server-hip-apu-model1"] == (
        "hazard-trace run --check --simulate hip-apu --exercise -- "
        "build/bin/llama-server -m ./mine.gguf -ngl 99 -c 1024 -np 4 -ub 16 --port 0"
    )


@pytest.mark.parametrize(
    ("only", "names"),
    [
        (["draft"], ["draft-discrete", "draft-vulkan"]),
        (["mtp-metal", "server-v*"], ["server-vulkan", "mtp-metal"]),
    ],
)
def test_only_takes_scenarios_names_and_patterns(bin_dir, only, names):
    assert [run.name for run in plan_runs(LlamaBuild(bin_dir), [], only)] == names


def test_a_shell_gets_the_paths_back_and_the_line_names_no_home(monkeypatch):
    monkeypatch.setenv("HOME", "/srv/ada")
    paths = ["/srv/ada/my models/it's.gguf", "/srv/adam/$x", "~odd"]
    line = Invocation([], paths).shell_line([])
    printing = line.replace("hazard-trace run --check", "printf '%s\\n'")

    assert "/srv/ada/" not in line
    assert subprocess.check_output(["sh", "-c", printing], text=True).splitlines() == paths


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("nowhere", "nowhere does not exist"),
        ("build", "try build/bin"),
        ("build/bin/llama-server", "is not a folder; try build/bin"),
        ("-m nothing.gguf build/bin", "nothing.gguf does not exist"),
        ("-m build build/bin", "build is not a file"),
        ("-m build/bin/llama-server build/bin", "is not in the GGUF format"),
        ("--only embedings build/bin", "did you mean 'embeddings'"),
        ("--only mtp -m mine.gguf build/bin", "nothing that runs mine.gguf"),
        ("--only server-metal -m mine.gguf build/bin", "such as server-discrete-model1"),
        ("--baseline nothing.json build/bin", "nothing.json"),
        ("-o mine.gguf build/bin", "cannot write in mine.gguf"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(bin_dir, tmp_path, arguments, words):
    before = sorted(tmp_path.rglob("*"))

    assert_one_line_error(invoke("sweep", *arguments.split()), words)
    assert sorted(tmp_path.rglob("*")) == before


@pytest.fixture
def swept(tmp_path):
    """A folder in which a sweep has left two traces."""
    with holding_claims():
        folder = SweepFolder(tmp_path / "out")
        folder.prepare(["a", "b"])
        for name in "ab":
            (tmp_path / f"{name}.db").write_text("a trace")
            folder.keep(tmp_path / f"{name}.db", folder.trace(name))
        yield folder


def test_a_new_sweep_deletes_only_an_earlier_ones_traces(swept):
    swept.trace("mine").write_text("the user's")
    with swept.scratch() as abandoned:
        Path(abandoned, "a.db").touch()
        swept.prepare(["a"])

        assert [path.name for path in swept.path.rglob("*.db")] == ["mine.db"]


@pytest.mark.parametrize("name", ["a.db", "c.db", "inputs/dense.gguf"])
def test_a_file_of_the_users_is_never_replaced(swept, name):
    (swept.path / name).write_text("the user's")

    with pytest.raises(HazardTraceError, match="would be replaced"):
        swept.prepare(["a", "c"])
    assert (swept.path / name).read_text() == "the user's"
    assert swept.trace("b").exists()
