"""`env` and `collect`: programs that something else starts."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import ask
from support.builds import KNOWN_HARMLESS, NEWEST
from support.services import (
    ASK_MODELS,
    collected,
    python_bindings,
    run_with,
    service,
    variables_for,
)
from support.tool import assert_one_line_error, free_port, tool

SIMULATED = ("--simulate", "integrated", "--devices", 2)
SYSTEMD_READER = Path("/usr/lib/systemd/user-environment-generators").joinpath(
    "30-systemd-environment-d-generator"
)


@pytest.fixture
def scenarios(compiled, build):
    return compiled("scenarios.cpp", build)


@pytest.fixture
def spool(tmp_path):
    return tmp_path / "spool"


def test_each_start_adds_a_process_and_the_verdict_follows(spool, scenarios):
    variables = variables_for(spool, *SIMULATED)
    collected(spool).assert_inconclusive("no process recorded anything")

    run_with(variables, [scenarios, "set", "fixed"], check=True)
    collected(spool).assert_clean()

    assert variables_for(spool, *SIMULATED) == variables
    run_with(variables, [scenarios, "set"], check=True)
    racy = collected(spool)

    assert (racy.status, racy.tensors) == (1, {"input"})
    assert racy.report["simulation"]["device"] == "integrated"
    assert racy.query("SELECT count(*) FROM processes") == [(2,)]


def test_the_variables_name_nothing_outside_the_folder(tmp_path, scenarios):
    outside, inside = tmp_path / "a \"folder\" of 'the' host", tmp_path / "inside"
    variables = variables_for(outside, "--mounted-at", inside, *SIMULATED)
    outside.rename(inside)
    maps = run_with(variables, ["cat", "/proc/self/maps"], text=True).stdout
    run_with(variables, [scenarios, "set"], check=True)
    inside.rename(outside)

    ours = {Path(line.split()[-1]).parent for line in maps.splitlines() if "libhazard" in line}
    assert ours == {inside / "lib"}
    assert collected(outside).status == 1


@pytest.fixture
def printed(tmp_path):
    """With every kind of variable, and every character that a path may have."""
    options = ("--simulate", "cuda", "--durable", "--max-size", "5MB")
    text = tool("env", tmp_path / "é@+=,._-", *options, env={"HOME": "/home/a b"}).stdout
    variables = dict(line.split("=", 1) for line in text.splitlines())
    assert variables["HAZARD_TRACE_MAX_SIZE"] == "5000000"
    assert variables["HAZARD_TRACE_DURABLE"] == "1"
    return text, variables


def test_a_shell_reads_the_values_literally_as_docker_does(printed):
    text, variables = printed

    for script in (f"set -a\n{text}env", "env $1 env", "export $1; env"):
        shell = subprocess.run(["sh", "-c", script, "sh", text], capture_output=True, text=True)
        assert shell.stderr == ""
        assert set(shell.stdout.splitlines()) >= set(text.splitlines())
    assert all(Path(library).is_file() for library in variables["LD_PRELOAD"].split(":"))


@pytest.mark.skipif(not SYSTEMD_READER.exists(), reason="systemd is not installed")
def test_systemd_reads_the_same_values(printed, tmp_path):
    text, variables = printed
    (tmp_path / "environment.d").mkdir()
    (tmp_path / "environment.d/hazard.conf").write_text(text)
    read = run_with({"XDG_CONFIG_HOME": str(tmp_path)}, [SYSTEMD_READER], text=True).stdout

    assert dict(one.split("=", 1) for one in shlex.split(read)).items() >= variables.items()


@pytest.mark.parametrize("name", ["a b", "a:b", "a'b", "$HOME", "a\nLD_AUDIT=b"])
def test_a_path_that_needs_quoting_is_refused_and_a_link_to_it_is_not(tmp_path, name):
    assert_one_line_error(tool("env", tmp_path / name), "cannot hold", "symbolic link")
    assert list(tmp_path.iterdir()) == []

    (tmp_path / name).mkdir()
    (tmp_path / "link").symlink_to(name)
    assert variables_for(tmp_path / "link")["HAZARD_TRACE_SPOOL"] == str(tmp_path / "link")


def test_it_harms_no_other_folder_or_recording(tmp_path, spool, scenarios):
    run_with(variables_for(spool, *SIMULATED), [scenarios, "set"], check=True)
    tmp_path.chmod(0o755)

    assert_one_line_error(tool("env", spool, "--simulate", "discrete"), "other simulation")
    assert_one_line_error(tool("env", tmp_path), "holds other files")
    assert_one_line_error(tool("env", spool, "--mounted-at", "trace"), "absolute path")
    assert (os.listdir(tmp_path), tmp_path.stat().st_mode & 0o777) == (["spool"], 0o755)


@pytest.fixture
def router(build, model, tmp_path):
    """Its command, its port, and a command that asks both of its models."""
    (tmp_path / "models").mkdir()
    for name in ("one", "two"):
        shutil.copy(model, tmp_path / f"models/{name}.gguf")
    port = free_port()
    server = [build.programs / "llama-server", "--models-dir", tmp_path / "models", "--port", port]
    shape = ["-ngl", 99, "-ub", 16, "-t", 1, "-c", 512, "-np", 1]
    client = [sys.executable, ASK_MODELS, port, "a b c d " * 10, "one", "two"]
    return [*server, *shape], port, list(map(str, client))


def assert_both_children_are_in(recording, device):
    launching = "SELECT count(DISTINCT pid) FROM event_log WHERE operation = 'graph_launch'"
    assert recording.query(launching) == [(2,)]
    if device == "discrete":
        recording.assert_clean()
    else:
        assert (recording.status, recording.report["reasons"]) == (1, [])
        assert "attn_inp_kq_mask" in recording.tensors


ROUTERS = [
    (9222, "discrete"),
    pytest.param(9222, "integrated", marks=pytest.mark.slow),
    pytest.param("newest", "integrated", marks=pytest.mark.upstream),
]


@pytest.mark.slow
@pytest.mark.parametrize(("build", "device"), ROUTERS, indirect=["build"])
def test_a_routers_children_under_run(run, router, device):
    command, port, client = router
    workload = ("--ready", f"http://127.0.0.1:{port}/health", "--drive", shlex.join(client))

    assert_both_children_are_in(
        run(command, "--simulate", device, *workload, gate=KNOWN_HARMLESS), device
    )


@pytest.mark.parametrize(("build", "device"), ROUTERS, indirect=["build"])
def test_a_routers_children_under_env(spool, router, device):
    command, port, client = router
    with service(variables_for(spool, "--simulate", device), command, port):
        subprocess.run(client, check=True)

    assert_both_children_are_in(collected(spool, gate=KNOWN_HARMLESS), device)


@pytest.mark.slow
def test_a_service_that_is_running_or_was_killed_is_not_clean(spool, build, model):
    port = free_port()
    command = build.server(model, "-ngl", 99, "-ub", 16, port=port)
    with service(variables_for(spool, "--simulate", "discrete"), command, port) as server:
        ask.ask(port, [40])
        running = collected(spool, gate=KNOWN_HARMLESS)
        server.kill()

    for recording in (running, collected(spool, gate=KNOWN_HARMLESS)):
        assert (recording.status, recording.findings) == (3, [])
        assert recording.report["coverage"]["graph_launches"] > 0


BINDINGS_PROGRAM = """
import sys, llama_cpp
model = llama_cpp.Llama(sys.argv[1], n_gpu_layers=99, n_ubatch=16, n_threads=1, verbose=False)
model("a b c d " * 10, max_tokens=4)
model.close()
sys.exit(int(sys.argv[2]))
"""


@pytest.mark.parametrize("build", [NEWEST], indirect=True)
def test_llama_cpp_python(run, build, model, tmp_path):
    bindings, program = python_bindings(), [sys.executable, "-c", BINDINGS_PROGRAM, model]

    def under_env(device, status=0):
        spool = tmp_path / f"{device}-{status}"
        run_with(variables_for(spool, "--simulate", device) | bindings, [*program, status])
        return collected(spool, gate=KNOWN_HARMLESS)

    racy = run([*program, 0], "--simulate", "integrated", gate=KNOWN_HARMLESS, env=bindings)

    assert (racy.status, racy.report["reasons"]) == (1, [])
    assert "attn_inp_kq_mask" in racy.tensors
    assert under_env("integrated").ids == racy.ids
    under_env("discrete").assert_clean()
    under_env("discrete", 4).assert_inconclusive("status 4")
