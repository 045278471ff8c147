"""Writes tiny models with random weights. All have one vocabulary, so any can draft for another."""

import math
import string
from itertools import chain, islice, product
from pathlib import Path

import gguf
import numpy as np

LAYERS = 4
VOCABULARY = 512
_WIDTH = 256
_HEADS = 4
_HEAD_WIDTH = _WIDTH // _HEADS
_HIDDEN = 512
_STATE = 32
_STATE_GROUPS = 2
_STATE_HEADS = 4
_CONVOLUTION = 4
_VALUES = _STATE * _STATE_HEADS
_CHANNELS = 2 * _STATE * _STATE_GROUPS + _VALUES

_SPECIAL = ["<unk>", "<s>", "</s>"]
_BYTES = [f"<0x{byte:02X}>" for byte in range(256)]

Shapes = dict[str, tuple[int, ...]]

_COUNTS = {
    "context_length": 2048,
    "embedding_length": _WIDTH,
    "feed_forward_length": _HIDDEN,
    "attention.head_count": _HEADS,
    "attention.head_count_kv": _HEADS,
    "rope.dimension_count": _HEAD_WIDTH,
}
_HYBRID_COUNTS = {
    "full_attention_interval": LAYERS,
    "ssm.conv_kernel": _CONVOLUTION,
    "ssm.inner_size": _VALUES,
    "ssm.state_size": _STATE,
    "ssm.time_step_rank": _STATE_HEADS,
    "ssm.group_count": _STATE_GROUPS,
}
_FEED_FORWARD: Shapes = {
    "ffn_gate.weight": (_HIDDEN, _WIDTH),
    "ffn_up.weight": (_HIDDEN, _WIDTH),
    "ffn_down.weight": (_WIDTH, _HIDDEN),
}
_ATTENTION: Shapes = {f"attn_{part}.weight": (_WIDTH, _WIDTH) for part in ("q", "k", "v", "output")}
_GATED_ATTENTION: Shapes = _ATTENTION | {
    "attn_q.weight": (2 * _WIDTH, _WIDTH),
    "attn_q_norm.weight": (_HEAD_WIDTH,),
    "attn_k_norm.weight": (_HEAD_WIDTH,),
}
_LINEAR_ATTENTION: Shapes = {
    "attn_qkv.weight": (_CHANNELS, _WIDTH),
    "attn_gate.weight": (_VALUES, _WIDTH),
    "ssm_conv1d.weight": (_CHANNELS, _CONVOLUTION),
    "ssm_dt.bias": (_STATE_HEADS,),
    "ssm_a": (_STATE_HEADS,),
    "ssm_beta.weight": (_STATE_HEADS, _WIDTH),
    "ssm_alpha.weight": (_STATE_HEADS, _WIDTH),
    "ssm_norm.weight": (_STATE,),
    "ssm_out.weight": (_WIDTH, _VALUES),
}
_PREDICTION: Shapes = {
    "nextn.eh_proj.weight": (_WIDTH, 2 * _WIDTH),
    "nextn.enorm.weight": (_WIDTH,),
    "nextn.hnorm.weight": (_WIDTH,),
    "nextn.shared_head_norm.weight": (_WIDTH,),
}


def write_model(
    path: Path,
    text_only: bool = True,
    layers: int = LAYERS,
    vocabulary: int = VOCABULARY,
    experts: int = 0,
) -> None:
    """A llama model. With `text_only` it picks no byte token, so its answers are valid UTF-8."""
    counts, feed_forward = {"block_count": layers}, _FEED_FORWARD
    if experts:
        counts |= {"expert_count": experts, "expert_used_count": 2}
        feed_forward = {"ffn_gate_inp.weight": (experts, _WIDTH)} | {
            name.replace(".", "_exps."): (experts, *shape) for name, shape in _FEED_FORWARD.items()
        }
    layer = _norms("attn", "ffn") | _ATTENTION | feed_forward
    shapes: Shapes = dict.fromkeys(["output.weight", "token_embd.weight"], (vocabulary, _WIDTH))
    writer = _begin(path, "llama", counts, vocabulary)
    _finish(writer, shapes | _stacked([layer] * layers), np.float16, text_only)


def write_mtp_model(path: Path, prediction_layers: int = 1) -> None:
    """A hybrid qwen35 model, with layers for multi-token prediction on top."""
    counts = {"block_count": LAYERS + prediction_layers, "nextn_predict_layers": prediction_layers}
    layers = [*[_LINEAR_ATTENTION] * (LAYERS - 1), _GATED_ATTENTION]
    layers += [_GATED_ATTENTION | _PREDICTION] * prediction_layers
    common = _norms("attn", "post_attention") | _FEED_FORWARD
    shapes: Shapes = dict.fromkeys(["token_embd.weight", "output.weight"], (VOCABULARY, _WIDTH))
    writer = _begin(path, "qwen35", counts | _HYBRID_COUNTS, VOCABULARY)
    writer.add_array("qwen35.rope.dimension_sections", [11, 11, 10, 0])
    _finish(writer, shapes | _stacked([common | one for one in layers]), np.float32, True)


def _norms(*names: str) -> Shapes:
    return {f"{name}_norm.weight": (_WIDTH,) for name in names}


def _stacked(layers: list[Shapes]) -> Shapes:
    return _norms("output") | {
        f"blk.{number}.{name}": shape
        for number, layer in enumerate(layers)
        for name, shape in layer.items()
    }


def _begin(path: Path, kind: str, counts: dict[str, int], vocabulary: int) -> gguf.GGUFWriter:
    writer = gguf.GGUFWriter(path, kind)
    for key, count in (_COUNTS | counts).items():
        writer.add_uint32(f"{kind}.{key}", count)
    writer.add_layer_norm_rms_eps(1e-5)
    _add_vocabulary(writer, vocabulary)
    return writer


def _add_vocabulary(writer: gguf.GGUFWriter, size: int) -> None:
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


def _finish(writer: gguf.GGUFWriter, shapes: Shapes, precision: type, text_only: bool) -> None:
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        if len(shape) == 1:
            # The recurrent state decays only if ssm_a is negative.
            values = np.full(shape, -1 if name.endswith("ssm_a") else 1, np.float32)
        else:
            values = random.normal(0, 1.5 / math.sqrt(shape[-1]), shape).astype(precision)
        if text_only and name == "output.weight":
            values[: len(_SPECIAL) + len(_BYTES)] = 0
        writer.add_tensor(name, values.astype(np.float32) if "gate_inp" in name else values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()  # type: ignore[no-untyped-call,unused-ignore]
