"""Writes a small qwen35 model with random weights: python examples/mtp_model.py mtp.gguf

It has one multi-token-prediction layer, so llama-server can run it with
`--spec-type draft-mtp --spec-draft-n-max 3`. With --no-mtp after the file's name it has none.
"""

import math
import sys
from pathlib import Path

import gguf
import numpy as np

from tiny_model import CONTEXT, FEED_FORWARD, HEADS, NOT_TEXT, VOCABULARY, WIDTH, add_vocabulary

LAYERS = 4
"""The last of these is full attention, the others are linear. The MTP layer comes on top."""
HEAD_WIDTH = WIDTH // HEADS
STATE = 32
STATE_GROUPS = 2
STATE_HEADS = 4
CONVOLUTION = 4

Shapes = dict[str, tuple[int, ...]]

_COMMON: Shapes = {
    "attn_norm.weight": (WIDTH,),
    "post_attention_norm.weight": (WIDTH,),
    "ffn_gate.weight": (FEED_FORWARD, WIDTH),
    "ffn_up.weight": (FEED_FORWARD, WIDTH),
    "ffn_down.weight": (WIDTH, FEED_FORWARD),
}
_FULL_ATTENTION: Shapes = {
    "attn_q.weight": (2 * WIDTH, WIDTH),
    "attn_k.weight": (WIDTH, WIDTH),
    "attn_v.weight": (WIDTH, WIDTH),
    "attn_output.weight": (WIDTH, WIDTH),
    "attn_q_norm.weight": (HEAD_WIDTH,),
    "attn_k_norm.weight": (HEAD_WIDTH,),
}
_VALUES = STATE * STATE_HEADS
_CHANNELS = 2 * STATE * STATE_GROUPS + _VALUES
_LINEAR_ATTENTION: Shapes = {
    "attn_qkv.weight": (_CHANNELS, WIDTH),
    "attn_gate.weight": (_VALUES, WIDTH),
    "ssm_conv1d.weight": (_CHANNELS, CONVOLUTION),
    "ssm_dt.bias": (STATE_HEADS,),
    "ssm_a": (STATE_HEADS,),
    "ssm_beta.weight": (STATE_HEADS, WIDTH),
    "ssm_alpha.weight": (STATE_HEADS, WIDTH),
    "ssm_norm.weight": (STATE,),
    "ssm_out.weight": (WIDTH, _VALUES),
}
_PREDICTION: Shapes = {
    "nextn.eh_proj.weight": (WIDTH, 2 * WIDTH),
    "nextn.enorm.weight": (WIDTH,),
    "nextn.hnorm.weight": (WIDTH,),
    "nextn.shared_head_norm.weight": (WIDTH,),
}


def write_mtp_model(path: Path, prediction_layers: int = 1) -> None:
    """With no prediction layer it is a plain hybrid model."""
    writer = gguf.GGUFWriter(path, "qwen35")
    _add_shape(writer, prediction_layers)
    add_vocabulary(writer)
    random = np.random.default_rng(0)
    for name, shape in _shapes(prediction_layers).items():
        writer.add_tensor(name, _weights(random, name, shape))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()  # type: ignore[no-untyped-call,unused-ignore]


def _add_shape(writer: gguf.GGUFWriter, prediction_layers: int) -> None:
    counts = {
        "context_length": CONTEXT,
        "embedding_length": WIDTH,
        "block_count": LAYERS + prediction_layers,
        "nextn_predict_layers": prediction_layers,
        "full_attention_interval": LAYERS,
        "feed_forward_length": FEED_FORWARD,
        "attention.head_count": HEADS,
        "attention.head_count_kv": HEADS,
        "rope.dimension_count": HEAD_WIDTH,
        "ssm.conv_kernel": CONVOLUTION,
        "ssm.inner_size": _VALUES,
        "ssm.state_size": STATE,
        "ssm.time_step_rank": STATE_HEADS,
        "ssm.group_count": STATE_GROUPS,
    }
    for key, count in counts.items():
        writer.add_uint32(f"qwen35.{key}", count)
    writer.add_array("qwen35.rope.dimension_sections", [11, 11, 10, 0])
    writer.add_layer_norm_rms_eps(1e-5)


def _shapes(prediction_layers: int) -> Shapes:
    shapes: Shapes = {
        "token_embd.weight": (VOCABULARY, WIDTH),
        "output_norm.weight": (WIDTH,),
        "output.weight": (VOCABULARY, WIDTH),
    }
    layers = [*[_LINEAR_ATTENTION] * (LAYERS - 1), _FULL_ATTENTION]
    layers += [_FULL_ATTENTION | _PREDICTION] * prediction_layers
    for number, layer in enumerate(layers):
        shapes |= {f"blk.{number}.{name}": shape for name, shape in (_COMMON | layer).items()}
    return shapes


def _weights(random: np.random.Generator, name: str, shape: tuple[int, ...]) -> np.ndarray:
    if len(shape) == 1:
        # The recurrent state decays only if ssm_a is negative.
        return np.full(shape, -1 if name.endswith("ssm_a") else 1, np.float32)
    values = random.normal(0, 1.5 / math.sqrt(shape[1]), shape).astype(np.float32)
    if name == "output.weight":
        values[:NOT_TEXT] = 0
    return values


if __name__ == "__main__":
    write_mtp_model(Path(sys.argv[1]), 0 if "--no-mtp" in sys.argv[2:] else 1)
