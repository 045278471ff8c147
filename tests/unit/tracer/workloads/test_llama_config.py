"""--exercise takes a server's settings from config.ini, where and as llama.cpp does."""

import json
import subprocess
import sys

import pytest

from hazard_trace.tracer.workloads.llama_server import config as llama_config
from hazard_trace.tracer.workloads.llama_server.options import (
    API_PREFIX,
    EMBEDDINGS,
    UBATCH,
    ServerOptions,
)
from support.builds import NEWEST
from support.tool import SUPPORT

MOCK = [sys.executable, SUPPORT / "mock_server.py"]
KEY = "key-of-the-config"
SETTINGS = f'; mine\r\n[*]\r\napi-key = "{KEY}" # secret\r\napi-prefix = /llama\r\nub = 16\r\n'

# Each file, with the ubatch size that llama.cpp takes from it.
FILES = {
    "ubatch-size = 16": 16,
    "ub=16\r\n": 16,
    "b = 64\rub = 16\r": 16,
    "LLAMA_ARG_UBATCH\t=\t16 \t\n": 16,
    "  # ub = 8\n \nub = 16;ub = 8\n; ub = 8": 16,
    "ub = 16 tokens": 16,
    "ub = 8\nub = 16": 16,
    "ubatch-size = 16\nub = 8\nLLAMA_ARG_UBATCH = 4": 16,
    "[*] ; all\nub = 16": 16,
    "[ *]\nub = 16": 16,
    "[default]\nub = 16\n[*]\nub = 8": 16,
    "ub = 16\n[*]\nubatch-size = 8\n[model]\nub = 4": 16,
    "[* ]\nub = 16": 512,
    "[DEFAULT]\nub = 16": 512,
    "[*]\nub = 16\n[*]\n": 512,
    "ub = 16\n[default]\n": 512,
    "ubatch_size = 16\nUB = 16": 512,
}
REFUSED = ["\ufeffub = 16", " ub = 16", "--ubatch-size = 16", "ub = 16\nembeddings", "ub: 16"]


def save(folder, text):
    (folder / "llama.cpp").mkdir(parents=True, exist_ok=True)
    (folder / "llama.cpp/config.ini").write_bytes(text.encode())
    return {"XDG_CONFIG_HOME": str(folder)}


@pytest.fixture
def options_of(tmp_path, monkeypatch):
    """Those of an idle process, which passes for a build that reads the file."""
    monkeypatch.setattr(llama_config, "_reads_config", lambda pid: True)
    monkeypatch.setattr(llama_config, "SYSTEM_FILE", str(tmp_path / "etc/llama.cpp/config.ini"))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}

    def read(environment, *arguments):
        command = ["/bin/sh", "-c", "echo; read line", "sh", *arguments]
        with subprocess.Popen(command, env=environment, cwd=tmp_path, **pipes) as process:
            process.stdout.readline()
            options = ServerOptions(process.pid)
            return options, options.keys()

    return read


@pytest.mark.parametrize(("text", "ubatch"), [*FILES.items(), *((text, 512) for text in REFUSED)])
def test_the_syntax(options_of, tmp_path, text, ubatch):
    options, _ = options_of(save(tmp_path, text))

    assert options.number(UBATCH, 512) == ubatch


def test_each_source_overrides_those_before_it(options_of, tmp_path):
    def ubatch(*arguments):
        return options_of(environment, *arguments)[0].number(UBATCH, 512)

    environment = {"HOME": str(tmp_path), "XDG_CONFIG_HOME": ""}
    assert ubatch() == 512
    save(tmp_path / "etc", "ub = 1\napi-prefix = /system")
    assert ubatch() == 1
    save(tmp_path / ".config", "[*]\nub = 2")
    assert ubatch() == 2
    save(tmp_path / "relative", "ub = 3")
    environment["XDG_CONFIG_HOME"] = "relative"
    assert ubatch() == 3
    environment["LLAMA_ARG_UBATCH"] = "4"
    assert (ubatch(), ubatch("-ub", "5")) == (4, 5)
    assert options_of(environment)[0].get(API_PREFIX) == "/system"


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ('api-key = "a,b",c', "a,b"),
        ("api-key = 'a'", "'a'"),
        ("LLAMA_API_KEY = ,a=#b", "a="),
        ("api-key-file = keys.txt", "from-a-file"),
    ],
)
def test_a_key_stays_valid_when_an_argument_gives_none(options_of, tmp_path, text, key):
    (tmp_path / "keys.txt").write_text("# mine\nfrom-a-file\n")

    assert key in options_of(save(tmp_path, text), "--api-key", "")[1]


@pytest.mark.parametrize(
    ("text", "is_on"), [("embeddings = 1", True), ("embedding = false", True), ("ub = 1", False)]
)
def test_a_switch_is_on_whatever_its_value(options_of, tmp_path, text, is_on):
    assert options_of(save(tmp_path, text))[0].is_on(EMBEDDINGS) == is_on


@pytest.mark.parametrize("reads_it", [True, False])
def test_only_a_build_that_reads_the_file_is_exercised_by_it(run, tmp_path, reads_it):
    library = tmp_path / "libllama-common.so"
    library.write_bytes(b"using config file: %s\n" if reads_it else b"an earlier build")
    save(tmp_path / "home/.config", SETTINGS + "embeddings = true")
    expected = {"key": KEY, "prefix": "/llama"} if reads_it else {}
    own_home = ["env", "-u", "XDG_CONFIG_HOME", f"HOME={tmp_path}/home"]
    server = [*own_home, *MOCK, "--library", library, "--expect", json.dumps(expected)]
    recording = run(server, "--exercise")
    sent = [json.loads(line) for line in recording.stdout.splitlines()]

    assert not [reason for reason in recording.report["reasons"] if "workload" in reason]
    assert ["input" in request for request in sent] == [reads_it] * 4
    assert ("span two ubatches" in str(recording.report["coverage"]["gaps"])) != reads_it
    assert KEY.encode() not in recording.trace.read_bytes() + recording.stderr.encode()


@pytest.mark.parametrize("build", [9222, NEWEST], indirect=True)
def test_a_real_server_with_a_config_file(exercise, build, tmp_path):
    recording = exercise("discrete", server=["-c", 256, "-np", 1], env=save(tmp_path, SETTINGS))
    reads_it = build.name == "newest"

    recording.assert_clean()
    assert ("using config file" in recording.stderr) == reads_it
    assert ("span two ubatches" in str(recording.report["coverage"]["gaps"])) != reads_it
    assert KEY.encode() not in recording.trace.read_bytes()


@pytest.mark.parametrize("build", [NEWEST], indirect=True)
@pytest.mark.parametrize("text", [*FILES, *REFUSED])
def test_llama_cpp_reads_each_file_as_we_expect(build, model, tmp_path, text):
    (tmp_path / "text").write_text("a")
    command = build.tool("llama-perplexity", model, "-f", tmp_path / "text", "-c", "1024", "-v")
    log = subprocess.run(command, env=save(tmp_path, text), capture_output=True).stderr.decode()

    expected = f"n_ubatch = {FILES[text]} " if text in FILES else "failed to parse"
    assert expected in " ".join(log.split())


@pytest.mark.parametrize("build", [NEWEST], indirect=True)
def test_a_real_server_takes_false_for_a_switch_that_is_on(exercise, tmp_path):
    variables = save(tmp_path, "embeddings = false\npooling = mean\n")
    recording = exercise("discrete", env=variables)

    recording.assert_clean()
    assert "embeddings enabled" in recording.stderr
