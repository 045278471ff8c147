"""Writes a small llama model with random weights: python examples/tiny_model.py model.gguf"""

import math
import string
import sys
from itertools import chain, islice, product
from pathlib import Path

import gguf
import numpy as np

LAYERS = 4
WIDTH = 256
HEADS = 4
FEED_FORWARD = 512
VOCABULARY = 512
CONTEXT = 2048

_FEED_FORWARD_SHAPES = {
    "ffn_gate": (FEED_FORWARD, WIDTH),
    "ffn_up": (FEED_FORWARD, WIDTH),
    "ffn_down": (WIDTH, FEED_FORWARD),
}
_SPECIAL = ["<unk>", "<s>", "</s>"]
_BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
NOT_TEXT = len(_SPECIAL) + len(_BYTES)
"""How many tokens come before the first that is text."""


def write_model(
    path: Path,
    text_only: bool = True,
    layers: int = LAYERS,
    vocabulary: int = VOCABULARY,
    experts: int = 0,
) -> None:
    """With `text_only` the model picks no byte token, so its answers are valid UTF-8."""
    writer = gguf.GGUFWriter(path, "llama")
    _add_shape(writer, layers)
    if experts:
        writer.add_expert_count(experts)
        writer.add_expert_used_count(2)
    add_vocabulary(writer, vocabulary)
    _add_weights(writer, text_only, layers, vocabulary, experts)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()  # type: ignore[no-untyped-call,unused-ignore]


def _add_shape(writer: gguf.GGUFWriter, layers: int) -> None:
    writer.add_context_length(CONTEXT)
    writer.add_embedding_length(WIDTH)
    writer.add_block_count(layers)
    writer.add_feed_forward_length(FEED_FORWARD)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(HEADS)
    writer.add_rope_dimension_count(WIDTH // HEADS)
    writer.add_layer_norm_rms_eps(1e-5)


def add_vocabulary(writer: gguf.GGUFWriter, size: int = VOCABULARY) -> None:
    letters = string.ascii_lowercase
    pieces = ["\u2581", *letters, *("\u2581" + letter for letter in letters)]
    missing = size - len(_SPECIAL) - len(_BYTES) - len(pieces)
    words = chain(product("etaoinsh", letters), product(letters, repeat=3))
    pieces += map("".join, islice(words, missing))
    kinds = gguf.TokenType
    writer.add_tokenizer_model("llama")
    writer.add_token_list(_SPECIAL + _BYTES + pieces)
    writer.add_token_scores([0.0] * size)
    writer.add_token_types(
        [kinds.UNKNOWN, kinds.CONTROL, kinds.CONTROL]
        + [kinds.BYTE] * len(_BYTES)
        + [kinds.NORMAL] * len(pieces)
    )
    writer.add_unk_token_id(0)
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)


def _add_weights(
    writer: gguf.GGUFWriter, text_only: bool, layers: int, vocabulary: int, experts: int
) -> None:
    random = np.random.default_rng(0)

    def matrix(rows: int, columns: int) -> np.ndarray:
        return random.normal(0, 1.5 / math.sqrt(columns), (rows, columns)).astype(np.float16)

    ones = np.ones(WIDTH, np.float32)
    output = matrix(vocabulary, WIDTH)
    if text_only:
        output[:NOT_TEXT] = 0
    writer.add_tensor("token_embd.weight", matrix(vocabulary, WIDTH))
    writer.add_tensor("output_norm.weight", ones)
    writer.add_tensor("output.weight", output)
    for layer in range(layers):
        weights = {
            "attn_norm": ones,
            **{f"attn_{part}": matrix(WIDTH, WIDTH) for part in ("q", "k", "v", "output")},
            "ffn_norm": ones,
        }
        if experts:
            weights["ffn_gate_inp"] = matrix(experts, WIDTH).astype(np.float32)
        for name, (rows, columns) in _FEED_FORWARD_SHAPES.items():
            if experts:
                weights[f"{name}_exps"] = np.stack([matrix(rows, columns) for _ in range(experts)])
            else:
                weights[name] = matrix(rows, columns)
        for name, values in weights.items():
            writer.add_tensor(f"blk.{layer}.{name}.weight", values)


if __name__ == "__main__":
    write_model(Path(sys.argv[1]))
