"""Runs the command with a fault put into one function: faulty.py MODULE:FUNCTION FAULT ARGS...

The fault is a statement, which runs before each call.
"""

import pkgutil
import sys

from hazard_trace.viewer.cli import main

target, fault = sys.argv.pop(1), sys.argv.pop(1)
module, _, path = target.partition(":")
owner_path, _, name = path.rpartition(".")
owner = pkgutil.resolve_name(f"hazard_trace.{module}:{owner_path}")
original = getattr(owner, name)


def faulty(*arguments, **settings):
    exec(fault, {"arguments": arguments})
    return original(*arguments, **settings)


setattr(owner, name, faulty)
main()
