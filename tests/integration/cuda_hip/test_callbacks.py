"""A host callback counts as a wait only where something shows that the host waits for it."""

import pytest

pytestmark = pytest.mark.slow

STORE = ("write-after-read", "memcpy_async", "host_store", "certain")


@pytest.mark.parametrize(
    ("name", "schedule"),
    [
        ("recycle", "eager"),
        ("recycle", "late"),
        ("recycle", "random"),
        ("recycle_in_graph", "eager"),
        ("filled_from_another_stream", "eager"),
        ("unrelated_callback", "eager"),
        ("wrong_release", "eager"),
        ("sleep_as_wait", "eager"),
    ],
)
def test_a_buffer_that_a_callback_releases(verdict_pair, name, schedule):
    options = ("--schedule", schedule)

    assert verdict_pair(name, options=options).shapes == {STORE}
    verdict_pair(name, "fixed", options=options).assert_clean()


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("dawdle", "nothing shows that the host waits"),
        ("store_behind_callback", "unless the callback"),
    ],
)
def test_what_only_a_callback_could_order_is_not_clean(verdict_pair, name, reason):
    racy = verdict_pair(name)

    racy.assert_inconclusive(reason)
    assert racy.report["coverage"]["blind"] == ["callback"]
    verdict_pair(name, "fixed").assert_clean()
