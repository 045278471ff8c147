"""The racy and fixed programs of examples/python, with the real bindings on the stand-ins."""

import sys

import pytest

from support.doctor import BINDINGS, OLDEST_BINDINGS, fetch_bindings
from support.tool import REPOSITORY

pytestmark = pytest.mark.slow

EXAMPLES = {
    "cuda": (
        "cuda_staging.py",
        ("write-after-read", "memcpy_async", "host_store"),
        "1 2 3",
        "3 3 3",
    ),
    "hip": ("hip_two_streams.py", ("read-after-write", "memset_async", "memcpy_async"), "42", "0"),
}


@pytest.mark.parametrize("releases", [BINDINGS, OLDEST_BINDINGS], ids=["newest", "oldest"])
@pytest.mark.parametrize("device", EXAMPLES)
def test_the_race_is_found_whether_or_not_it_changes_the_result(run, releases, device):
    script, shape, right, wrong = EXAMPLES[device]

    def start(schedule, *arguments):
        command = [sys.executable, REPOSITORY / "examples/python" / script, *arguments]
        variables = {"PYTHONPATH": str(fetch_bindings(releases))}
        return run(command, "--simulate", device, "--schedule", schedule, env=variables)

    lucky, unlucky, fixed = start("eager"), start("late"), start("late", "fixed")

    assert lucky.shapes == unlucky.shapes == {(*shape, "certain")}
    fixed.assert_clean()
    results = [one.stdout.partition(": ")[2].strip() for one in (lucky, unlucky, fixed)]
    assert results == [right, wrong, right]
