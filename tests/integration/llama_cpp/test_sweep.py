"""`sweep` on real builds."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from hazard_trace.tracer.process_tree import is_alive
from support.builds import KNOWN_HARMLESS, on_builds
from support.debian_llama import ARCHITECTURE_TEST, debian_hip_build
from support.gpu_toolkits import cuda_build
from support.in_process import invoke
from support.tool import TOOL, restore_interrupt, tool

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

INPUTS = {("graph_launch", later) for later in ("tensor_set", "host_graph", "host_store")}
PEER_COPY = {("graph_launch", "tensor_copy_async")}


class Swept:
    def __init__(self, result):
        assert "Traceback" not in result.stderr
        self.status, self.report = result.returncode, json.loads(result.stdout)
        self.runs = {run["name"]: run for run in self.report["runs"]}
        self.verdicts = {name: run["verdict"] for name, run in self.runs.items()}
        self.findings = {one["fingerprint"]: one for one in self.report["findings"]}

    def pairs(self):
        """The operations that race, in each configuration that has a finding."""
        return {
            name: {
                (one["earlier"]["operation"], one["later"]["operation"])
                for one in map(self.findings.get, run["findings"])
            }
            for name, run in self.runs.items()
            if run["findings"]
        }

    def reasons(self, verdict):
        runs = [run for run in self.runs.values() if run["verdict"] == verdict]
        return {run["name"]: "; ".join(run["reasons"]) for run in runs}


@pytest.fixture
def sweep(tmp_path):
    def start(programs, only="", *options, gate=KNOWN_HARMLESS, **settings):
        chosen = [word for name in only.split() for word in ("--only", name)]
        arguments = ["-o", tmp_path / "a sweep", "--format", "json", *gate, *chosen, *options]
        return Swept(tool("sweep", *arguments, programs, **settings))

    return start


def script(folder, name, text):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{text}\n")
    (folder / name).chmod(0o755)
    return folder


def test_it_finds_the_bugs_of_b9222_and_a_command_repeats_each(sweep, build, tmp_path):
    expected = {
        "server-integrated": INPUTS,
        "embeddings-metal": {("tensor_get_async", "host_free")},
        "experts-on-host-vulkan": {("tensor_copy_async", x) for x in ("tensor_set", "host_store")},
        "hybrid-no-kv-offload-vulkan": {("tensor_copy_async", "host_graph")},
        "split-no-graph-reuse-discrete": PEER_COPY,
        "split-tensor-discrete": PEER_COPY,
    }
    # A setting of the user's must not change what a configuration is.
    swept = sweep(
        build.programs, f"server-discrete {' '.join(expected)}", env={"LLAMA_ARG_DEVICE": "none"}
    )

    assert (swept.status, swept.pairs()) == (1, expected)
    assert swept.verdicts["server-discrete"] == "clean"
    environment = os.environ | {"PATH": f"{TOOL.parent}:{os.environ['PATH']}"}
    for run in map(swept.runs.get, expected):
        again = subprocess.run(
            run["command"], shell=True, cwd=tmp_path, env=environment, capture_output=True
        )
        assert again.returncode == 1
        assert all(one.encode() in again.stderr for one in run["findings"])


@on_builds(7327)
def test_it_finds_the_bugs_of_b7327(sweep, build):
    swept = sweep(build.programs, "speculative split-perplexity")

    assert swept.pairs() == {
        "speculative-vulkan": {("tensor_get_async", "buffer_free")},
        "split-perplexity-discrete": PEER_COPY,
    }
    assert swept.verdicts["speculative-discrete"] == "clean"


@on_builds("newest")
def test_a_whole_sweep_of_the_newest_has_only_the_known_bugs(sweep, build):
    swept = sweep(build.programs)
    pairs = swept.pairs()
    split = {name: pairs.pop(name) for name in list(pairs) if name.startswith("split")}

    assert split == dict.fromkeys(
        [f"split-{name}-discrete" for name in ("layer", "no-graph-reuse", "tensor", "tensor-mtp")],
        PEER_COPY,
    )
    assert all(name.endswith("-integrated") for name in pairs)
    assert set().union(*pairs.values()) == INPUTS
    assert swept.report["reasons"] == []
    assert swept.reasons("skipped").keys() == {
        *("speculative-discrete", "speculative-vulkan", "split-row-discrete"),
        *("architectures-discrete", "architectures-vulkan"),
    }


@on_builds(5649)
def test_what_a_build_lacks_is_skipped_with_the_reason(sweep, build):
    only = "quantised-cache-discrete hybrid-discrete split-tensor-discrete architectures-vulkan"
    swept = sweep(build.programs, f"{only} embeddings-metal draft-discrete")

    assert (swept.status, swept.verdicts["quantised-cache-discrete"]) == (0, "clean")
    assert (swept.verdicts["draft-discrete"], swept.report["coverage"]["gaps"]) == ("clean", [])
    assert swept.reasons("skipped") == {
        "embeddings-metal": "the server rejects --pooling last",
        "hybrid-discrete": "the build lacks the qwen35 architecture",
        "split-tensor-discrete": "llama-server has no -sm tensor",
        "architectures-vulkan": "the build has no test-llama-archs",
    }
    assert sweep(build.programs, "mtp").status == 3


def test_a_users_model_is_checked_or_else_doubted(sweep, build, model, tmp_path):
    (tmp_path / "cut.gguf").write_bytes(model.read_bytes()[:100_000])
    swept = sweep(
        build.programs, "server-integrated-model*", "-m", model, "-m", tmp_path / "cut.gguf"
    )

    assert swept.pairs() == {"server-integrated-model1": INPUTS}
    assert "exited with status 1" in swept.reasons("inconclusive")["server-integrated-model2"]


def test_the_folder_is_public_and_checks_as_the_sweep_did(sweep, build, tmp_path):
    swept = sweep(build.programs, "slot-restore-discrete", gate=(), env={"HOME": str(tmp_path)})
    folder = tmp_path / "a sweep"
    files = {str(x.relative_to(folder)): x.read_bytes() for x in folder.rglob("*") if x.is_file()}

    assert files.keys() == {".hazard-trace-sweep", "inputs/dense.gguf", "slot-restore-discrete.db"}
    for home in (tmp_path, Path.home()):
        assert not [name for name, data in files.items() if f"{home}/".encode() in data]
    assert swept.status == invoke("check", *folder.glob("*.db")).returncode == 1
    assert swept.report["matching_sets"] == {"llama.cpp": len(swept.findings)}


def test_a_cuda_build_runs_on_its_stand_in_and_on_the_ggml_gpus(sweep):
    swept = sweep(
        cuda_build(7700).programs, "server-integrated split-perplexity-cuda split-row-cuda"
    )

    assert swept.pairs() == {
        # This build looks embeddings up on the GPU.
        "server-integrated": INPUTS - {("graph_launch", "host_graph")},
        "split-perplexity-cuda": PEER_COPY,
    }
    assert swept.verdicts["split-row-cuda"] == "clean"


def test_debians_build_runs_on_its_stand_in_and_with_its_architecture_test(sweep, tmp_path):
    programs = debian_hip_build().programs
    # The whole test takes most of a minute on each device.
    one_architecture = f'exec {programs.parents[1] / ARCHITECTURE_TEST} "$@" -a gemma3'
    place = tmp_path / ARCHITECTURE_TEST
    script(place.parent, place.name, one_architecture)
    (tmp_path / "usr/bin").mkdir()
    (tmp_path / "usr/bin/llama-server").symlink_to(programs / "llama-server")

    swept = sweep(tmp_path / "usr/bin", "architectures server-hip-apu split-layer-hip")

    assert swept.pairs() == {"split-layer-hip": PEER_COPY}
    assert swept.reasons("clean").keys() == {
        *("architectures-discrete", "architectures-vulkan", "server-hip-apu")
    }


def test_a_crash_is_survived_and_is_no_clean_verdict(sweep, build, tmp_path):
    crashing = (
        f'case "$*" in *-nkvo*) kill -SEGV $$;; esac\nexec {build.programs}/llama-server "$@"'
    )
    programs = script(tmp_path / "bin", "llama-server", f"ulimit -c 0\n{crashing}")

    swept = sweep(programs, "server-discrete no-kv-offload-discrete")

    assert (swept.status, swept.verdicts["server-discrete"]) == (3, "clean")
    assert "killed by SIGSEGV" in swept.reasons("inconclusive")["no-kv-offload-discrete"]


def test_a_hang_is_ended_and_is_no_clean_verdict(sweep, tmp_path):
    programs = script(tmp_path / "bin", "test-llama-archs", "trap '' TERM\nexec sleep 1000")

    swept = sweep(programs, "architectures-vulkan", "--timeout", 2)

    assert swept.status == 3
    assert "did not end in 2 s" in swept.reasons("inconclusive")["architectures-vulkan"]


def test_a_program_that_cannot_start_is_not_skipped(sweep, tmp_path):
    programs = script(tmp_path / "bin", "llama-server", "echo no libllama.so >&2; exit 127")

    swept = sweep(programs, "server-discrete")

    assert swept.status == 3
    assert "no libllama.so" in swept.reasons("inconclusive")["server-discrete"]


@pytest.mark.timeout(120)
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_sweep_leaves_no_program_and_no_spool(tmp_path, number):
    os.mkfifo(tmp_path / "started")
    stubborn = f"trap '' INT TERM\nsleep 1000 &\necho $! > {tmp_path}/started\nwait"
    programs = script(tmp_path / "bin", "test-llama-archs", stubborn)
    command = [TOOL, "sweep", "-o", tmp_path / "out", "--only", "architectures-vulkan", programs]

    with subprocess.Popen(command, preexec_fn=restore_interrupt) as sweeping:
        pid = int((tmp_path / "started").read_text())
        children = psutil.Process(sweeping.pid).children(recursive=True)
        sweeping.send_signal(number)

    assert sweeping.returncode == 130
    assert pid in [child.pid for child in children]
    while any(is_alive(child.pid) for child in children):  # They take a moment to die.
        time.sleep(0.01)
    assert [path.name for path in (tmp_path / "out").rglob("*")] == ["inputs"]
