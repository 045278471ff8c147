"""What a sweep runs. Options are spelled as the newest llama.cpp has them."""

from typing import NamedTuple

SERVER = "llama-server"
PERPLEXITY = "llama-perplexity"
SPECULATIVE = "llama-speculative-simple"
ARCHITECTURES = "test-llama-archs"

EVERY_DEVICE = "discrete integrated vulkan metal"


class Scenario(NamedTuple):
    name: str
    devices: str
    """It makes one configuration on each of these."""
    options: str = ""
    """They follow the program's usual ones, and replace any with the same flag."""
    model: str = "dense"
    gpus: int = 1
    program: str = SERVER
    variables: str = ""
    for_any_model: bool = False
    """Whether it also runs with each of the user's models."""
    needs_results: bool = False
    """Whether the host depends on what kernels compute, so that it cannot run on a stand-in."""


# {model}, {draft}, {text} and {folder} stand for paths.
USUAL_OPTIONS = {
    SERVER: "-m {model} -ngl 99 -c 1024 -np 4 -ub 16 -t 1 --port 0",
    PERPLEXITY: "-m {model} -ngl 99 -c 128 -b 128 -ub 16 -t 1 -f {text} --chunks 2",
    SPECULATIVE: "-m {model} -ngl 99 -c 256 -t 1 -p Rain -n 32 --temp 0",
    ARCHITECTURES: "-s 1 -b SIM0",
}

# A random model is never sure of a token, so it drafts only if the threshold is 0.
_DRAFTS = "--spec-draft-n-max 4 --spec-draft-n-min 0 --draft-p-min 0"
_DRAFT_MODEL = f"-md {{draft}} -ngld 99 --spec-type draft-simple {_DRAFTS}"
_MTP = f"--spec-type draft-mtp {_DRAFTS}"
_SPLIT_TENSORS = "-sm tensor -fa on -fit off"
_NO_REUSE = "LLAMA_GRAPH_REUSE_DISABLE=1"
# From 32 tokens a ubatch on, the GPU also computes with weights that stay on the host.
_LARGE_UBATCH = "-ub 32"
# Over 128 tokens, a split product takes several streams of each GPU.
_MANY_COLUMNS = "-c 256 -b 256 -ub 256 --chunks 1"
_HOST_EXPERTS = f"-ot exps=CPU {_LARGE_UBATCH}"

# A finding is shown with the command of the first that has it, so the simple ones come first.
SCENARIOS = (
    Scenario("server", EVERY_DEVICE, for_any_model=True),
    Scenario("perplexity", "discrete", program=PERPLEXITY),
    Scenario("unified-cache", "discrete integrated", "-kvu"),
    Scenario("flash-attention", "discrete integrated", "-fa on"),
    Scenario("no-flash-attention", "discrete integrated", "-fa off"),
    Scenario("quantised-cache", "discrete vulkan", "-fa on -ctk q8_0 -ctv q8_0"),
    Scenario("no-graph-reuse", "discrete integrated", variables=_NO_REUSE),
    Scenario("no-mmap", "discrete vulkan", "--load-mode none"),
    Scenario("partial-offload", EVERY_DEVICE, f"-ngl 2 {_LARGE_UBATCH}"),
    Scenario("no-kv-offload", "discrete integrated metal", "-nkvo"),
    Scenario("no-kv-offload", "vulkan", "-nkvo", for_any_model=True),
    Scenario("backend-sampling", "discrete vulkan metal", "--backend-sampling", needs_results=True),
    Scenario("slot-restore", "discrete vulkan metal", "--slot-save-path {folder}"),
    Scenario("context-shift", "discrete integrated vulkan", "--context-shift -c 256 -np 1"),
    Scenario("embeddings", EVERY_DEVICE, "--embeddings --pooling last -c 256 -np 1 -b 16"),
    Scenario("experts", "discrete integrated", model="experts"),
    Scenario("experts-on-host", "discrete", _HOST_EXPERTS, "experts", needs_results=True),
    Scenario("experts-on-host", "vulkan", _HOST_EXPERTS, "experts", for_any_model=True),
    Scenario("hybrid", "discrete integrated", model="hybrid"),
    Scenario("hybrid-no-kv-offload", "discrete vulkan metal", "-nkvo -np 1", "hybrid"),
    Scenario("draft", "discrete vulkan", _DRAFT_MODEL),
    Scenario("speculative", "discrete vulkan", _DRAFT_MODEL, program=SPECULATIVE),
    Scenario("mtp", EVERY_DEVICE, _MTP, "mtp"),
    Scenario("split-none", "discrete", "-sm none", gpus=2),
    Scenario("split-layer", "discrete vulkan metal", "-sm layer", gpus=2),
    Scenario("split-perplexity", "discrete", gpus=2, program=PERPLEXITY),
    Scenario("split-no-graph-reuse", "discrete", gpus=2, variables=_NO_REUSE, for_any_model=True),
    Scenario("split-row", "discrete", "-sm row", gpus=2),
    Scenario("split-row-columns", "cuda", f"-sm row {_MANY_COLUMNS}", gpus=2, program=PERPLEXITY),
    Scenario("concurrent-streams", "cuda", "-fa on -np 1", variables="GGML_CUDA_GRAPH_OPT=1"),
    Scenario("split-tensor", "discrete", f"{_SPLIT_TENSORS} -np 1", gpus=2, for_any_model=True),
    Scenario("split-tensor", "vulkan metal", f"{_SPLIT_TENSORS} -np 1", gpus=2),
    Scenario("split-tensor-mtp", "discrete", f"{_SPLIT_TENSORS} {_MTP} -np 1", "mtp", gpus=2),
    # It makes its own models, and starts four threads whatever the machine has.
    # On `integrated`, llama.cpp's expert cache aborts with deepseek2, which is no race.
    Scenario(
        "architectures",
        "discrete vulkan",
        model="",
        program=ARCHITECTURES,
        variables="OMP_THREAD_LIMIT=1",
        needs_results=True,
    ),
)

OLDER_SPELLINGS = {
    "-fa on": "-fa",
    "-fa off": "",
    "-fit off": "",
    "--load-mode none": "--no-mmap",
    "--spec-type draft-simple": "",
    "--spec-draft-n-max 4": "--draft-max 4",
    "--spec-draft-n-min 0": "--draft-min 0",
}
"""What a build that lacks an option takes instead. Nothing, if that is what it does anyway."""

STANDINS_FOR = {
    "cuda": {"discrete": "cuda"},
    "hip": {"discrete": "hip", "integrated": "hip-apu"},
}
"""A build with that runtime repeats each device's configurations on a stand-in. Only such a
build has the scenarios that name a stand-in."""


class Refusal(NamedTuple):
    """How a program says that it lacks something which its --help does not list."""

    need: str
    """A pattern for a scenario's model or options."""
    words: str
    reason: str


REFUSALS = (
    Refusal("hybrid|mtp", "unknown model architecture", "the build lacks the qwen35 architecture"),
    Refusal(
        "--pooling", "requires that all tokens are output", "the server rejects --pooling last"
    ),
    Refusal("-sm row", "does not support split buffers", "the device has no split buffers"),
    Refusal("-sm tensor", "not implemented for architecture", "the model has no -sm tensor"),
)
