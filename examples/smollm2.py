"""Fetches SmolLM2-135M-Instruct and converts it to GGUF: python examples/smollm2.py

The model is Hugging Face's, under the Apache 2.0 licence. Prints the path of the q8_0 file.
"""

import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors import deserialize

from llama_builds import cache_directory, filled_once

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"

Json = dict[str, Any]


def fetch_model() -> Path:
    folder = cache_directory() / "smollm2"
    path = folder / "smollm2-135m-q8_0.gguf"
    with filled_once(folder) as is_new:
        if is_new:
            folder.mkdir()
            _convert(path)
    return path


def _download(name: str) -> bytes:
    return Path(hf_hub_download(REPOSITORY, name)).read_bytes()


def _convert(path: Path) -> None:
    config = json.loads(_download("config.json"))
    writer = gguf.GGUFWriter(path, "llama")
    _add_shape(writer, config)
    _add_vocabulary(writer, config)
    _add_weights(writer, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()  # type: ignore[no-untyped-call,unused-ignore]


def _add_shape(writer: gguf.GGUFWriter, config: Json) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _add_vocabulary(writer: gguf.GGUFWriter, config: Json) -> None:
    tokenizer = json.loads(_download("tokenizer.json"))
    numbers = tokenizer["model"]["vocab"]
    tokens = sorted(numbers, key=numbers.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.CONTROL if one in special else kinds.NORMAL for one in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(json.loads(_download("tokenizer_config.json"))["chat_template"])


def _add_weights(writer: gguf.GGUFWriter, config: Json) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_width = config["hidden_size"] // config["num_attention_heads"]
    quantized = gguf.GGMLQuantizationType.Q8_0
    tensors = deserialize(_download("model.safetensors"))  # type: ignore[no-untyped-call,unused-ignore]
    for original, tensor in sorted(tensors):
        name = names.get_name(original, try_suffixes=[".weight"]) or original
        values = _from_bfloat16(tensor["data"]).reshape(tensor["shape"])
        if name.endswith(("attn_q.weight", "attn_k.weight")):
            values = _interleave_halves(values, head_width)
        if values.ndim == 1:
            writer.add_tensor(name, values)
        else:
            writer.add_tensor(name, gguf.quantize(values, quantized), raw_dtype=quantized)


def _from_bfloat16(data: bytes) -> np.ndarray:
    return (np.frombuffer(data, np.uint16).astype(np.uint32) << 16).view(np.float32)


def _interleave_halves(rows: np.ndarray, head_width: int) -> np.ndarray:
    """ggml rotates adjacent rows of a head together; the original pairs its two halves."""
    within_head = np.arange(head_width).reshape(2, -1).T.ravel()
    starts = np.arange(0, len(rows), head_width)
    return np.take(rows, np.add.outer(starts, within_head).ravel(), axis=0)


if __name__ == "__main__":
    print(fetch_model())
