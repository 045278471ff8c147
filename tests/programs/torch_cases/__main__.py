"""PyTorch programs with and without stream races: python torch_cases racy|fixed MODULE[.CASE]...

A function with the parameter `fixed` is a pair. Its racy variant lacks one wait, and the lines that
then conflict end in `# race`. Any other public function is a correct program. Each case runs in a
process of its own, forked after the imports and before CUDA starts, and prints one line of JSON.
WITH_PEER=1 runs them under PyTorch's own sanitizer.
"""

import importlib
import inspect
import json
import os
import sys
import traceback

import torch


def cases_of(argument):
    module_name, _, chosen = argument.partition(".")
    module = importlib.import_module(module_name)
    for name, case in inspect.getmembers(module, inspect.isfunction):
        if case.__module__ == module_name and name[0] != "_" and chosen in ("", name):
            yield f"{module_name}.{name}", case


def enable_peer():
    """What the variable does at import. That would start CUDA, which rules out a fork."""
    os.environ["TORCH_CUDA_SANITIZER"] = "1"
    importlib.import_module("torch.cuda._sanitizer").enable_cuda_sanitizer()


def run_in_child(name, case, *arguments):
    error = None
    try:
        if "WITH_PEER" in os.environ:
            enable_peer()
        case(*arguments)
        torch.cuda.synchronize()
    except Exception:
        error = traceback.format_exc()
    print(json.dumps({"case": name, "pid": os.getpid(), "error": error}), flush=True)
    os._exit(0)


def main(variant, *chosen):
    torch.set_num_threads(1)
    for name, case in [found for argument in chosen for found in cases_of(argument)]:
        arguments = [variant == "fixed"] if inspect.signature(case).parameters else []
        if variant == "racy" and not arguments:
            continue
        if (child := os.fork()) == 0:
            run_in_child(name, case, *arguments)
        if status := os.waitpid(child, 0)[1]:
            error = f"it ended with status {os.waitstatus_to_exitcode(status)}"
            print(json.dumps({"case": name, "pid": child, "error": error}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
