"""The races in tests/programs/torch_cases are certain, and its correct programs are clean."""

from functools import cache

import pytest

from support.torch_builds import NEWEST, RELEASES
from support.torch_cases import GROUPS, cases_in, run_cases

pytestmark = [pytest.mark.torch, pytest.mark.timeout(900)]

# When a block comes back, and what the host reads, depend on when the work runs.
SCHEDULED_GROUPS = ["allocators", "host"]
RUNS = [*((release, "eager") for release in RELEASES), (NEWEST, "late"), (NEWEST, "random")]

# Where a launch does not say what it reads and writes, or an index tensor chooses the rows, a
# conflict is only possible. docs/pytorch.md states these.
ONLY_POSSIBLE = {"callers.direct_launch", "compiled.triton_input", "compiled.triton_output"}
POSSIBLE_THOUGH_CORRECT = {
    "compiled.triton_launches_share_an_input",
    "streams.rows_chosen_by_an_index",
}


def groups_for(schedule):
    return GROUPS if schedule == "eager" else SCHEDULED_GROUPS


def in_run(variant, release, schedule, *case):
    """The tests of one run stay in one worker."""
    group = f"{release}-{schedule}-{variant}"
    name = "-".join([release, schedule, *(one.name for one in case)])
    return pytest.param(release, schedule, *case, id=name, marks=pytest.mark.xdist_group(group))


def on_cases(variant):
    parameters = [
        in_run(variant, release, schedule, case)
        for release, schedule in RUNS
        for case in cases_in(groups_for(schedule))
        if case.is_pair or variant == "fixed"
    ]
    return pytest.mark.parametrize(("release", "schedule", "case"), parameters)


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    @cache
    def record(variant, release, schedule):
        trace = tmp_path_factory.mktemp("torch") / "trace.db"
        return run_cases(trace, release, [variant, *groups_for(schedule)], "--schedule", schedule)

    return record


@on_cases("racy")
def test_a_race_is_found_with_the_users_lines(recorded, release, schedule, case):
    run = recorded("racy", release, schedule)

    assert run.outcomes[case.name].error is None
    assert case.racing_lines
    certainty = "possible" if case.name in ONLY_POSSIBLE else "certain"
    assert run.findings_of(case, certainty), run.outcomes[case.name].findings
    assert run.status == 1


@on_cases("fixed")
def test_a_correct_program_has_work_and_no_finding(recorded, release, schedule, case):
    outcome = recorded("fixed", release, schedule).outcomes[case.name]

    assert (outcome.error, outcome.has_work) == (None, True)
    expected = {"possible"} if case.name in POSSIBLE_THOUGH_CORRECT else set()
    assert {finding["certainty"] for finding in outcome.findings} == expected, outcome.findings


@pytest.mark.parametrize(("release", "schedule"), [in_run("fixed", *run) for run in RUNS])
def test_the_correct_programs_are_clean_without_a_blind_gap(recorded, release, schedule):
    run = recorded("fixed", release, schedule)

    assert (run.status, run.report["verdict"], run.report["reasons"]) == (0, "clean", [])
    assert run.report["coverage"]["blind"] == []
