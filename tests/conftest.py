import shlex
import subprocess
import sys
from functools import cache
from itertools import count

import pytest

from hazard_trace.viewer.workflows.sweep.models import write_model, write_mtp_model
from support import ask
from support.builds import KNOWN_HARMLESS, compile_program, get_build
from support.gpu_toolkits import toolkit
from support.tool import REPOSITORY, free_port, record


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.gguf"
    write_model(path)
    return path


@pytest.fixture(scope="session")
def mtp_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "mtp.gguf"
    write_mtp_model(path)
    return path


@pytest.fixture(scope="session")
def hybrid_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "hybrid.gguf"
    write_mtp_model(path, prediction_layers=0)
    return path


@pytest.fixture
def perplexity_command(build, model, tmp_path):
    text = tmp_path / "text.txt"
    text.write_text("a quick brown fox jumps over the lazy dog " * 30)
    shape = ["-ngl", 99, "-c", 128, "-b", 128, "-ub", 16, "--chunks", 2, "--no-warmup"]
    return build.tool("llama-perplexity", model, "-f", text, *shape)


@pytest.fixture
def build(request):
    """Parametrize it indirectly to get another than the demo's."""
    return get_build(getattr(request, "param", 9222))


@pytest.fixture
def run(tmp_path):
    """Records a command with --check, into a new trace each time."""
    numbers = count()
    return lambda *arguments, **settings: record(
        tmp_path / f"trace-{next(numbers)}.db", *arguments, **settings
    )


@pytest.fixture
def exercise(run, build, model):
    """The main job: the build's server under --exercise, with the llama.cpp suppressions."""

    def start(device, *options, server=("-np", 4, "-ub", 16), wrapper=(), model=model, **settings):
        command = [*wrapper, *build.server(model, "-ngl", 99, *server)]
        settings.setdefault("gate", KNOWN_HARMLESS)
        return run(command, "--simulate", device, "--exercise", *options, **settings)

    return start


@pytest.fixture
def drive(run, build, model):
    """Sends prompts of the given lengths to the build's server. The answers are on stdout."""

    def start(
        device, lengths, *options, server=("-np", 1), gate=KNOWN_HARMLESS, model=model, **settings
    ):
        port = free_port()
        shape = ["-ngl", 99, "-c", 1024, "-ub", 16, "--no-warmup", *server]
        client = shlex.join(map(str, [sys.executable, ask.__file__, port, *lengths]))
        workload = ["--ready", f"http://127.0.0.1:{port}/health", "--drive", client]
        command = build.server(model, *shape, port=port)
        return run(command, "--simulate", device, *workload, *options, gate=gate, **settings)

    return start


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    """Compiles a file of tests/programs once for each build; with no build, without ggml."""

    @cache
    def compile_once(source, build=None, *flags):
        output = tmp_path_factory.mktemp("compiled") / source.removesuffix(".cpp")
        return (build.compile if build else compile_program)(source, output, *flags)

    return compile_once


@pytest.fixture(scope="session")
def native_includes(tmp_path_factory):
    """The compiler's flags for a program that includes the product's own C++."""
    folder = tmp_path_factory.mktemp("headers")
    script = REPOSITORY / "tools/generate_headers.py"
    subprocess.check_output([sys.executable, "-I", "-S", script, folder])
    return f"-I{REPOSITORY / 'tracer/native'}", f"-I{folder}"


@pytest.fixture(scope="session")
def verdict_pairs(tmp_path_factory):
    cuda = toolkit("cuda13")
    program = tmp_path_factory.mktemp("verdicts") / "verdict_pairs"
    return cuda.nvcc("verdict_pairs.cu", program, f"-L{cuda.libraries / 'stubs'}", "-lcuda")


@pytest.fixture
def verdict_pair(run, verdict_pairs):
    """Runs a program of tests/programs/verdict_pairs.cu on the CUDA stand-in."""
    return lambda *arguments, options=(): run(
        [verdict_pairs, *arguments], "--simulate", "cuda", *options
    )


@pytest.fixture
def scenario(run, compiled, build):
    """Runs a function of tests/programs/scenarios.cpp on simulated GPUs."""

    def start(
        name, *arguments, device="integrated", options=(), program="scenarios.cpp", **settings
    ):
        command = [compiled(program, build), name, *arguments]
        return run(command, "--simulate", device, "--devices", 2, *options, **settings)

    return start
