"""A captured graph that is launched on memory that has gone."""

import pytest

from support.tool import tool

pytestmark = pytest.mark.slow

DEVICE = "cudaMalloc buffer (device)"
STACK = "a stack frame that has ended"
GONE = {
    "device": DEVICE,
    "device_reallocated": DEVICE,
    "updated": DEVICE,
    "kernel_argument": DEVICE,
    "cloned": DEVICE,
    "unregistered": "cudaHostRegister buffer (pinned)",
    "freed_before_capture": "cudaMallocAsync buffer (device)",
    "pinned": "cudaHostAlloc buffer (pinned)",
    "pool": "cudaMallocAsync buffer (device)",
    "unmapped": "cuMemMap buffer (device)",
    "heap": "freed host memory",
    "registered_heap": "freed host memory",
    "stack": STACK,
    "ended_thread": STACK,
}


@pytest.mark.parametrize("name", GONE)
def test_it_is_a_use_after_free_that_no_wait_cures(verdict_pair, name):
    racy = verdict_pair(name)

    (finding,) = (one for one in racy.findings if one["later"]["operation"] == "memory_gone")
    assert racy.status == 1
    assert (finding["kind"], finding["certainty"]) == ("use-after-free", "certain")
    assert finding["count"] == 1
    assert GONE[name] in tool("check", racy.trace).stdout
    assert "keep the memory alive" in finding["advice"]
    assert "wait" not in finding["advice"]
    verdict_pair(name, "fixed").assert_clean()


@pytest.mark.parametrize(
    ("name", "function"), [("device", "drop_device_memory"), ("stack", "upload_from_local")]
)
def test_the_finding_says_where_the_memory_went(verdict_pair, name, function):
    (finding,) = verdict_pair(name).findings

    assert any(function in str(frame) for frame in finding["later"]["stack"])


def test_an_address_among_the_bytes_of_a_struct_is_only_possible(verdict_pair):
    racy = verdict_pair("kernel_struct")

    assert racy.shapes == {("use-after-free", "kernel_launch", "memory_gone", "possible")}
    verdict_pair("kernel_struct", "fixed").assert_clean()


def test_another_threads_stack_cannot_be_checked(verdict_pair):
    verdict_pair("launched_by_another_thread").assert_inconclusive("may have ended")
    verdict_pair("launched_by_another_thread", "fixed").assert_clean()
