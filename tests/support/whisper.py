"""conda-forge's whisper.cpp, a tiny model with random weights for it, and some sound."""

import struct
import wave

import numpy as np

from llama_builds import cache_directory, filled_once, install_packages

_MAGIC = 0x67676D6C
_WIDTH, _HEADS, _MELS, _FREQUENCIES = 32, 1, 80, 201
_AUDIO_CONTEXT, _TEXT_CONTEXT = 1500, 32
_VOCABULARY = 51864  # whisper.cpp has the numbers of the special tokens built in.
_RATE = 16000


def fetch_whisper():
    prefix = cache_directory() / "whisper.cpp-1.8.3"
    with filled_once(prefix) as is_new:
        if is_new:
            runtime = ["libstdcxx", "libgcc", "libgomp"]
            install_packages(["whisper.cpp ==1.8.3 h3a36dbb_1"], prefix, runtime)
    return prefix / "bin/whisper-cli"


def write_sound(path):
    with wave.open(str(path), "wb") as sound:
        sound.setparams((1, 2, _RATE, 0, "NONE", ""))
        chirp = 9000 * np.sin(np.arange(2 * _RATE) ** 2 / 50_000)
        sound.writeframes(chirp.astype("<i2").tobytes())


def write_whisper_model(path):
    """The layout is what whisper_model_load reads. It needs no token named but the blank."""
    chance = np.random.default_rng(0)
    encoder, decoder = (_AUDIO_CONTEXT, _WIDTH, _HEADS, 1), (_TEXT_CONTEXT, _WIDTH, _HEADS, 1)
    has_half_matrices, named_tokens = 1, 1
    with path.open("wb") as file:
        file.write(_integers(_MAGIC, _VOCABULARY, *encoder, *decoder, _MELS, has_half_matrices))
        file.write(_integers(_MELS, _FREQUENCIES))
        file.write(chance.random(_MELS * _FREQUENCIES).astype("<f4").tobytes())
        file.write(_integers(named_tokens, len(" ")) + b" ")
        for name, shape in _tensors():
            is_half = name.endswith(".weight") and len(shape) > 1
            file.write(_integers(len(shape), len(name), is_half, *shape) + name.encode())
            file.write(chance.normal(0, 0.3, shape).astype("<f2" if is_half else "<f4").tobytes())


def _integers(*values):
    return struct.pack(f"<{len(values)}i", *values)


def _tensors():
    yield "encoder.positional_embedding", (_WIDTH, _AUDIO_CONTEXT)
    yield "decoder.positional_embedding", (_WIDTH, _TEXT_CONTEXT)
    yield "decoder.token_embedding.weight", (_WIDTH, _VOCABULARY)
    for name, inputs in (("conv1", _MELS), ("conv2", _WIDTH)):
        yield f"encoder.{name}.weight", (3, inputs, _WIDTH)
        yield f"encoder.{name}.bias", (1, _WIDTH)
    yield from _layer("encoder.ln_post", _WIDTH)
    yield from _layer("decoder.ln", _WIDTH)
    for block in ("encoder.blocks.0", "decoder.blocks.0"):
        yield from _attention(f"{block}.attn")
        yield from _layer(f"{block}.mlp_ln", _WIDTH)
        yield from _layer(f"{block}.mlp.0", _WIDTH, 4 * _WIDTH)
        yield from _layer(f"{block}.mlp.2", 4 * _WIDTH, _WIDTH)
    yield from _attention("decoder.blocks.0.cross_attn")


def _attention(name):
    yield from _layer(f"{name}_ln", _WIDTH)
    yield f"{name}.key.weight", (_WIDTH, _WIDTH)
    for part in ("query", "value", "out"):
        yield from _layer(f"{name}.{part}", _WIDTH, _WIDTH)


def _layer(name, *shape):
    yield f"{name}.weight", shape
    yield f"{name}.bias", shape[-1:]
