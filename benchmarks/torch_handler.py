"""torch_handler.py PROGRAM.json: gives a program to the EventHandler of PyTorch's CUDA sanitizer.

It runs in an environment of its own. For each line on its input it prints one line of JSON: the
seconds that the handler took, and the first hazard on each buffer.
"""

import gc
import importlib
import json
import sys
import time
from pathlib import Path
from types import SimpleNamespace
from typing import Any

sanitizer: Any = importlib.import_module("torch.cuda._sanitizer")
NO_STACK: list[object] = []
sanitizer.traceback = SimpleNamespace(
    walk_stack=lambda frame: None,
    StackSummary=SimpleNamespace(extract=lambda frames, lookup_lines: NO_STACK),
)


def prepared(step: list[Any]) -> tuple[Any, ...]:
    if step[0] != "launch":
        return tuple(step)
    _, stream, reads, writes = step
    aliases: dict[int, list[str]] = {buffer: [] for buffer in (*reads, *writes)}
    return "launch", (stream, set(reads), set(writes), set(writes), "kernel", aliases)


def replay(program: dict[str, Any], steps: list[tuple[Any, ...]]) -> dict[str, object]:
    handler = sanitizer.EventHandler()
    for stream in range(1, program["streams"] + 1):
        handler._handle_stream_creation(stream)
        handler._handle_event_creation(stream)
    for buffer in range(1, program["buffers"] + 1):
        handler._handle_memory_allocation(buffer)
    errors = []
    start = time.process_time()
    for step in steps:
        if step[0] == "launch":
            errors += handler._handle_kernel_launch(*step[1])
        elif step[0] == "record":
            handler._handle_event_record(step[1], step[1])
        else:
            handler._handle_event_wait(step[2], step[1])
    seconds = time.process_time() - start
    first = {
        error.data_ptr: (error.current_access.seq_num, error.previous_access.seq_num)
        for error in reversed(errors)
    }
    return {"seconds": seconds, "first": first}


if __name__ == "__main__":
    loaded = json.loads(Path(sys.argv[1]).read_text())
    all_steps = [prepared(step) for step in loaded["steps"]]
    gc.disable()
    for _ in sys.stdin:
        print(json.dumps(replay(loaded, all_steps)), flush=True)
