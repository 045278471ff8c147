"""Where the checkout's files are."""

from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
PROGRAMS = REPOSITORY / "tests/gpu/programs"
TEST_PROGRAMS = REPOSITORY / "tests/programs"
WHEELHOUSE = REPOSITORY / "build/wheelhouse"
