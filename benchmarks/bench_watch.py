"""One ubatch whose 64 MiB of inputs are watched for direct stores, against one memcpy of them."""

from collections.abc import Iterator
from pathlib import Path

from harness import Pairs, Result
from preloaded import output_of
from programs import on_empty_runtime, on_ggml


def measure(folder: Path) -> Iterator[Result]:
    cases = [
        ("a ggml graph's pinned inputs", on_ggml("watch_graph"), "integrated"),
        ("a CUDA upload from pinned memory", on_empty_runtime("watch_upload"), None),
    ]
    for what, program, device in cases:
        rounds = map(str.split, output_of([program], device, folder, True).splitlines())
        pairs = Pairs([(float(copying), float(ubatch)) for copying, ubatch in rounds])
        note = f"{pairs.measured * 1000:.1f} ms against {pairs.baseline * 1000:.1f} ms"
        yield Result(f"Watching 64 MiB: {what}", pairs.ratios, at_most=2, note=note)
