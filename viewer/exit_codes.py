"""The exit codes that CI scripts depend on."""

CLEAN = 0
HAZARDS = 1
BAD_USAGE = 2
FAILED = 2
"""hazard-trace itself has failed. As after bad usage, there is no verdict."""
INCONCLUSIVE = 3
INTERRUPTED = 130

FOR_VERDICT = {"clean": CLEAN, "hazards": HAZARDS, "inconclusive": INCONCLUSIVE}
