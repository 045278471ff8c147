"""The real ggml-hip, as Debian testing builds it, on the HIP stand-ins."""

import pytest

from support.builds import KNOWN_HARMLESS
from support.debian_llama import debian_hip_build

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

TWO_DEVICES = ("--simulate", "hip", "--devices", 2)
NO_REUSE = {"LLAMA_GRAPH_REUSE_DISABLE": "1"}


@pytest.fixture
def build():
    return debian_hip_build()


def assert_clean_over_hip(recording, queues):
    recording.assert_clean()
    assert recording.report["coverage"]["layers"] == ["ggml", "hip", "host"]
    sql = """SELECT count(DISTINCT queue) FROM event_log
             WHERE operation = 'graph_launch' AND queue LIKE 'HIP%' AND call LIKE 'hip%'"""
    assert recording.query(sql)[0][0] >= queues


@pytest.mark.parametrize("device", ["hip", "hip-apu"])
def test_the_server_is_clean(exercise, device):
    recording = exercise(device)

    assert_clean_over_hip(recording, queues=1)
    assert recording.report["coverage"]["graph_launches"] >= 40


def test_the_peer_copy_races_four_ubatches_apart(run, perplexity_command):
    racy = run(perplexity_command, *TWO_DEVICES, gate=KNOWN_HARMLESS, env=NO_REUSE)

    assert racy.shapes == {("write-after-read", "graph_launch", "tensor_copy_async", "certain")}
    (finding,) = racy.findings
    assert all(name.startswith("ROCm1#l_out") for name in finding["tensors"])
    earlier, later = finding["earlier"], finding["later"]
    graphs_between = """SELECT count(*) FROM event_log
                        WHERE operation = 'graph_launch' AND queue = ? AND event BETWEEN ? AND ?"""
    assert racy.query(graphs_between, earlier["actor"], earlier["event"], later["event"]) == [(4,)]


def test_two_devices_are_clean_while_graphs_are_reused(run, perplexity_command):
    assert_clean_over_hip(run(perplexity_command, *TWO_DEVICES, gate=KNOWN_HARMLESS), queues=2)
