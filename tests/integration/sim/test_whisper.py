"""whisper.cpp as conda-forge ships it, on the simulated GPUs."""

import subprocess

import pytest

from support.builds import with_library
from support.whisper import fetch_whisper, write_sound, write_whisper_model

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def transcribe(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whisper")
    write_whisper_model(folder / "model.bin")
    write_sound(folder / "sound.wav")
    options = ["-t", "1", "--no-fallback", "--no-timestamps", "--no-prints", "--print-special"]
    return [fetch_whisper(), "-m", folder / "model.bin", "-f", folder / "sound.wav", *options]


@pytest.fixture(scope="module")
def on_the_cpu(transcribe):
    return subprocess.check_output(transcribe, text=True)


@pytest.mark.parametrize("device", ["discrete", "integrated", "vulkan", "metal"])
def test_it_is_clean_and_gives_the_words_of_the_cpu(run, transcribe, on_the_cpu, device):
    recording = run(transcribe, "--simulate", device, "--schedule", "late")

    recording.assert_clean()
    assert recording.report["coverage"]["graph_launches"] > 5
    assert recording.report["coverage"]["gaps"] == []
    assert "token" in recording.stdout
    assert recording.stdout == on_the_cpu


def test_without_its_wait_it_reads_the_logits_too_early(run, transcribe, compiled):
    shim = compiled("no_graph_wait.cpp", None, "-shared", "-fPIC")

    recording = run([*with_library(shim), *transcribe], "--simulate", "discrete")

    assert recording.status == 1
    assert ("read-after-write", "graph_launch", "tensor_get", "certain") in recording.shapes
    assert "whisper_decode_internal" in recording.stderr
