"""Copies to and from the variables of device code."""

import pytest

pytestmark = pytest.mark.slow

COPY = "memcpy_async"


@pytest.mark.parametrize(
    ("name", "shape", "memory"),
    [
        ("to_symbol", ("write-after-write", COPY, COPY), "taps buffer (device), bytes 255-256"),
        ("from_symbol", ("read-after-write", COPY, "memcpy"), "filter::table buffer"),
        ("symbol_source", ("write-after-read", COPY, "host_store"), "(pinned)"),
        ("symbol_address", ("read-after-write", COPY, COPY), "filter::table buffer"),
        ("module_global", ("read-after-write", COPY, COPY), "counters buffer"),
    ],
)
def test_a_variable_is_a_device_buffer(verdict_pair, name, shape, memory):
    racy = verdict_pair(name)

    assert racy.shapes == {(*shape, "certain")}
    assert memory in racy.stderr
    verdict_pair(name, "fixed").assert_clean()
