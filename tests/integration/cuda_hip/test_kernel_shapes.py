"""The bytes that a trace gives a kernel, against those that the same kernel touches on the host."""

import pytest

from support import random_kernels
from support.kernel_oracle import (
    LEVELS,
    READ,
    SHAPES,
    WRITE,
    AccessedBytes,
    AccessRow,
    ByteSet,
    Claimed,
    Comparison,
    Observed,
    Oracle,
    Precision,
)

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("kernel_shapes")]

CORPUS = SHAPES / "corpus.cu"
# A pointer loaded from device memory is a stated gap, so its bytes are in no bound.
UNBOUNDED = {"pointer_in_memory"}


def read_precision_table():
    lines = (SHAPES / "precision.txt").read_text().splitlines()
    rows = [line.split() for line in lines if line and not line.startswith("#")]
    return {
        case: dict(zip(LEVELS, map(Precision, classes), strict=True)) for case, *classes in rows
    }


PRECISION = read_precision_table()


@pytest.fixture(scope="module")
def oracle(tmp_path_factory):
    return Oracle(tmp_path_factory.mktemp("kernel_shapes"))


@pytest.fixture(scope="module")
def observed(oracle):
    return oracle.observe(CORPUS)


@pytest.fixture(scope="module", params=LEVELS)
def level(request):
    return request.param


@pytest.fixture(scope="module")
def claimed(oracle, level):
    return oracle.record(CORPUS, level)


def assert_none(problems):
    if problems:
        pytest.fail("\n".join(problems), pytrace=False)


def test_every_case_has_a_class_and_runs_to_its_end_on_the_host(observed):
    assert list(observed) == list(PRECISION)
    assert {case: one.faults for case, one in observed.items() if one.faults} == {}


@pytest.mark.parametrize("case", PRECISION)
def test_sound(observed, claimed, case):
    comparison = Comparison(case, observed[case], claimed[case])

    assert_none(list(comparison.wrongly_sure()) if case in UNBOUNDED else comparison.unsound())


@pytest.mark.parametrize("case", PRECISION)
def test_precise(observed, claimed, level, case):
    comparison = Comparison(case, observed[case], claimed[case])

    assert_none(comparison.imprecise(PRECISION[case][level]))


def test_random_kernels_are_sound(oracle):
    outcome = random_kernels.check(oracle, range(46))

    assert_none(outcome.failures)
    assert outcome.checked >= 35


def accessed(**ranges):
    """For example `x_read=(0, 8)`."""
    return AccessedBytes({tuple(key.split("_")): ByteSet.of([one]) for key, one in ranges.items()})


def test_the_host_logs_the_bytes_of_each_kind_of_data(observed):
    strided = observed["strided"].runs["zero"]
    conditional = observed["keep_positive"].runs

    assert strided.only("x", READ) == ByteSet.of((12 * i, 12 * i + 4) for i in range(150))
    assert strided.only("y", WRITE) == ByteSet.of((20 * i + 8, 20 * i + 12) for i in range(150))
    assert (strided.only("x", WRITE), strided.only("y", READ)) == (ByteSet(), ByteSet())
    assert conditional["zero"].only("y", WRITE) == ByteSet()
    assert conditional["highest"].only("y", WRITE) == ByteSet.of([(0, 804)])


def test_the_host_stops_at_undefined_behaviour_and_out_of_bounds(oracle):
    cases = oracle.observe(SHAPES / "faults.cu")

    assert {case: one.faults for case, one in cases.items()} == {
        "past_the_end": {"out of bounds"},
        "before_the_start": {"out of bounds"},
        "overflow": {"undefined behaviour"},
        "last_element": set(),
    }


def test_a_row_with_a_stride_has_gaps():
    row = AccessRow(1, 64, "device", READ, exact=1, offset=4, end=40, width=4, stride=16)

    assert str(row.accessed) == "[4, 8) [20, 24) [36, 40)"


def test_the_comparison_names_each_wrong_claim():
    runs = {"zero": accessed(x_read=(0, 8)), "random": accessed(x_read=(0, 8), y_write=(0, 8))}
    sure = accessed(y_write=(0, 4))
    bound = accessed(x_write=(0, 12), y_write=(0, 4), z_read=(0, 4))
    comparison = Comparison("copy", Observed(runs), Claimed(sure, bound))
    direction = "copy: write of x: in the bound, in an unused mode: bytes [0, 12)"

    assert comparison.unsound() == [
        "copy: write of y: sure, but untouched with zero data: bytes [0, 4)",
        "copy: write of y: touched, but outside the bound: bytes [4, 8)",
    ]
    assert comparison.imprecise(Precision.DIRECTION) == [direction]
    assert comparison.imprecise(Precision.ENDS) == [
        direction,
        "copy: read of z: in the bound, but all is untouched: bytes [0, 4)",
        "copy: read of x: nothing is sure, though every run touches: bytes [0, 8)",
    ]
    assert comparison.imprecise(Precision.EXACT) == [
        direction,
        "copy: read of x: touched, but not sure: bytes [0, 8)",
        "copy: write of x: in the bound, but untouched: bytes [0, 12)",
        "copy: write of y: touched, but not sure: bytes [4, 8)",
        "copy: read of z: in the bound, but untouched: bytes [0, 4)",
    ]


def test_the_comparison_accepts_a_write_row_for_a_read():
    run = accessed(y_read=(0, 8), y_write=(0, 8))
    rows = accessed(y_write=(0, 8))
    comparison = Comparison("scale", Observed({"zero": run}), Claimed(rows, rows))

    assert comparison.unsound() + comparison.imprecise(Precision.EXACT) == []
