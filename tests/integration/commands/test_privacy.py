"""Plants secrets, and searches the bytes of all that hazard-trace leaves on the disk."""

import os
import shlex
import shutil
import sys

import pytest

from hazard_trace.sanitizer.timeline import cache
from hazard_trace.tracer import privacy
from support import ask
from support.services import ASK_MODELS, collected, service, variables_for
from support.tool import free_port, record

PROMPT = "my secret prompt " * 4
SIMULATED = ("--simulate", "integrated")


class Planted:
    """A server with a secret in each argument, variable and folder. Its files are in the home."""

    def __init__(self, root, build, model):
        self.home, self.work = root / "secret-home", root / "secret-work"
        models, programs = root / "secret-models", self.home / "private-build/bin"
        for folder in (self.work, models, programs):
            folder.mkdir(parents=True)
        shutil.copy(build.programs / "llama-server", programs)
        (self.home / "private-build/lib").symlink_to(build.libraries)
        self.port = free_port()
        self.command = [
            *(programs / "llama-server", "-m", shutil.copy(model, models / "secret.gguf")),
            *("-ngl", 99, "-ub", 16, "-t", 1, "--port", self.port, "-a", "secret-alias"),
            *("--slot-save-path", self.work),
        ]
        self.variables = {
            "HOME": str(self.home),
            "USER": "secret-user",
            "HF_TOKEN": "secret-token",
            "CUDA_VISIBLE_DEVICES": "secret",
        }


@pytest.fixture
def planted(tmp_path_factory, build, model):
    usual = os.umask(0)
    yield Planted(tmp_path_factory.mktemp("planted"), build, model)
    os.umask(usual)


def assert_private(folder, *expected):
    paths = [folder, *folder.rglob("*")]
    files = [path for path in paths if path.is_file()]

    assert {path.suffix for path in files} >= set(expected)
    assert [path for path in files if b"secret" in path.read_bytes().lower()] == []
    assert [path for path in paths if path.stat().st_mode & 0o077] == []


def test_under_run(planted, monkeypatch):
    copy, trace = planted.work / "copy", planted.work / "traces/trace.db"
    trace.parent.mkdir(mode=0o700)
    client = [sys.executable, ASK_MODELS, planted.port, PROMPT, "a"]
    # The spool is gone at the end, so the workload copies it. Files in it come and go meanwhile.
    copying = "until cp -a traces copy; do rm -rf copy; done"
    drive = f"{shlex.join(map(str, client))} && {copying}"
    workload = ("--ready", f"http://127.0.0.1:{planted.port}/health?secret", "--drive", drive)
    settings = {"env": planted.variables, "cwd": planted.work}
    recording = record(trace, planted.command, *SIMULATED, *workload, **settings)

    assert (recording.status, recording.report["reasons"]) == (1, [])
    assert_private(copy, ".segment", ".json")
    assert_private(trace.parent, ".db")
    # Only the spool has the program's folder, where `collect` looks for its functions' names.
    assert b"private-build" not in trace.read_bytes()

    monkeypatch.setenv("XDG_CACHE_HOME", str(planted.home))
    monkeypatch.setattr(cache, "WORTH_KEEPING", 0)
    with cache.open_index(trace):
        assert_private(planted.home / "hazard-trace", ".index")


def test_under_env(planted):
    (planted.work / "traces").mkdir(mode=0o700)
    spool = planted.work / "traces/spool"
    variables = variables_for(spool, *SIMULATED, env=planted.variables) | planted.variables
    with service(variables, planted.command, planted.port, cwd=planted.work):
        ask.post(planted.port, "/completion", {"prompt": PROMPT, "n_predict": 2})
    recording = collected(spool, env=planted.variables)
    shutil.rmtree(spool / "lib")

    assert recording.status == 1
    assert recording.query("SELECT 1 FROM frames WHERE function = 'llama_decode'")
    assert recording.query("SELECT 1 FROM gaps WHERE kind = 'symbols'") == []
    assert_private(spool.parent, ".segment", ".json", ".db")


@pytest.mark.slow
def test_two_prompts_of_one_length_record_the_same_bytes_and_rows(run, build, model):
    def accesses(prompt):
        arguments = ("-ngl", 99, "--pooling", "mean", "-p", prompt)
        return run(build.tool("llama-embedding", model, *arguments), *SIMULATED).query(
            """SELECT tensor, mode, offset, length, width, stride, rows FROM access_log
               WHERE buffer != 'ordinary memory' ORDER BY 1, 2, 3, 4, 5, 6, 7"""
        )

    first = accesses("a b c")

    assert any(tensor == "token_embd.weight" for tensor, *_ in first)
    assert accesses("x y z") == first


@pytest.mark.parametrize(
    ("home", "text", "scrubbed"),
    [
        ("/ada", "/ada/src/a.cpp", "~/src/a.cpp"),
        ("/ada", "/usr/ada/a.cpp", "/usr/ada/a.cpp"),
        ("/data/ada lovelace/", "in /data/ada lovelace/a.cpp", "in ~/a.cpp"),
        ("/", "/src/a.cpp", "/src/a.cpp"),
    ],
)
def test_a_home_directory_anywhere_is_scrubbed(monkeypatch, home, text, scrubbed):
    monkeypatch.setenv("HOME", home)

    assert privacy.scrub(text) == scrubbed
