"""The races in tests/programs/torch_cases are certain, and its correct programs are clean."""

from functools import cache

import pytest

from support.torch_builds import NEWEST, OLDEST, RELEASES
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
# It reads the storage directly, with no operator.
NEEDS_WATCH_READS = "host.download_saved"
# That release fills a generator's offset for the capture and for a replay, with no order between.
RACE_IN_THE_OLDEST = "graphs.captured_training_step"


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
def test_a_race_is_found_with_the_users_lines(request, recorded, release, schedule, case):
    if case.name == NEEDS_WATCH_READS:
        request.applymarker(pytest.mark.xfail(reason="needs --watch-reads", strict=True))
    run = recorded("racy", release, schedule)

    assert run.outcomes[case.name].error is None
    assert case.racing_lines
    certainty = "possible" if case.name in ONLY_POSSIBLE else "certain"
    assert run.findings_of(case, certainty), run.outcomes[case.name].findings
    assert run.status == 1


def test_watching_reads_finds_a_download_that_is_saved_early(tmp_path):
    (case,) = [case for case in cases_in(["host"]) if case.name == NEEDS_WATCH_READS]
    racy, fixed = (
        run_cases(tmp_path / variant, NEWEST, [variant, case.name], "--watch-reads")
        for variant in ("racy", "fixed")
    )

    assert racy.findings_of(case)
    assert (fixed.status, fixed.report["findings"]) == (0, [])
    assert fixed.outcomes[case.name].has_work


@on_cases("fixed")
def test_a_correct_program_has_work_and_no_finding(recorded, release, schedule, case):
    outcome = recorded("fixed", release, schedule).outcomes[case.name]

    assert (outcome.error, outcome.has_work) == (None, True)
    if (release, case.name) == (OLDEST, RACE_IN_THE_OLDEST):
        assert [one["tensors"] for one in outcome.findings] == [["self of aten::fill_ (int64[1])"]]
        return
    expected = {"possible"} if case.name in POSSIBLE_THOUGH_CORRECT else set()
    assert {finding["certainty"] for finding in outcome.findings} == expected, outcome.findings


@pytest.mark.parametrize(("release", "schedule"), [in_run("fixed", *run) for run in RUNS])
def test_the_correct_programs_leave_no_blind_gap(recorded, release, schedule):
    run = recorded("fixed", release, schedule)

    assert (run.report["reasons"], run.report["coverage"]["blind"]) == ([], [])
    assert run.report["verdict"] == ("hazards" if release == OLDEST else "clean")
