"""Decides what of the user's command, environment and paths a trace may hold."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import pairwise

OMITTED = "..."

# Options that shape the work and take no free text. Every other argument is left out.
_SWITCHES = {
    "-nkvo", "--no-kv-offload", "--no-warmup", "--no-mmap", "--embedding", "--embeddings",
    "-kvu", "--kv-unified", "--context-shift", "--no-op-offload", "-cmoe", "--cpu-moe",
    "--backend-sampling",
}  # fmt: skip
_SETTINGS = {
    "-ngl", "--n-gpu-layers", "--gpu-layers", "-np", "--parallel", "-ub", "--ubatch-size", "-b",
    "--batch-size", "-c", "--ctx-size", "-t", "--threads", "-sm", "--split-mode", "-fa",
    "--flash-attn", "-fit", "--fit", "-ts", "--tensor-split", "-ctk", "-ctv", "--pooling",
    "--spec-type", "--chunks",
}  # fmt: skip
_SETTING_VALUE = re.compile(
    r"-?[\d.,/]{1,12}|on|off|auto|all|none|layer|row|tensor|mean|cls|last|rank|draft-mtp"
    r"|b?f16|f32|i?q\d_(\d|nl)"
)
_VARIABLES = (
    "CUDA_LAUNCH_BLOCKING",
    "CUDA_VISIBLE_DEVICES",
    "GGML_CUDA_DISABLE_GRAPHS",
    "GGML_CUDA_ENABLE_UNIFIED_MEMORY",
    "GGML_CUDA_GRAPH_OPT",
    "GGML_CUDA_NO_PINNED",
    "GGML_VK_VISIBLE_DEVICES",
    "HIP_LAUNCH_BLOCKING",
    "HIP_VISIBLE_DEVICES",
    "LLAMA_GRAPH_REUSE_DISABLE",
)
_ANY_HOME = re.compile(r"/(?:home|Users)/[^/\s]+|(?<![^\s])/root(?![^/\s])")
_RPC_ENDPOINT = re.compile(r"(RPC\d*)\[[^\]]*\]?")  # ggml cuts long names short.


@cache
def home_directory() -> str:
    return os.path.realpath(os.path.expanduser("~"))


def scrub(text: str) -> str:
    """Replaces home directories by `~`, and bytes that are not UTF-8 by escapes."""
    for home in (home_directory(), os.path.expanduser("~")):
        if home := home.rstrip("/"):
            # A home of one name, such as /app, is also a part of unrelated paths.
            start = r"(?<!\S)" if home.count("/") == 1 else ""
            text = re.sub(start + re.escape(home) + r"(?![^/\s])", "~", text)
    return os.fsencode(_ANY_HOME.sub("~", text)).decode(errors="backslashreplace")


def public_name(name: str) -> str:
    """ggml's RPC backend puts its server's address into the names of all that it makes."""
    return _RPC_ENDPOINT.sub(r"\1", name)


def public_command(command: Sequence[str]) -> str:
    words = [scrub(os.path.basename(command[0]))]
    for previous, word in pairwise(command):
        is_value = previous in _SETTINGS and _SETTING_VALUE.fullmatch(word)
        if word in _SWITCHES or word in _SETTINGS or is_value:
            words.append(word)
        elif words[-1] != OMITTED:
            words.append(OMITTED)
    return " ".join(words)


def public_environment(environment: Mapping[str, str]) -> str:
    """One `NAME=value` a line."""
    values = {name: environment[name] for name in _VARIABLES if name in environment}
    return "\n".join(
        f"{name}={value if _SETTING_VALUE.fullmatch(value) else OMITTED}"
        for name, value in values.items()
    )
