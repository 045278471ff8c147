"""Each ordering rule of CUDA and HIP, as a racy and a fixed program built on the real headers."""

import re
import subprocess
from functools import cache

import pytest

from hazard_trace.sanitizer.analysis.analyser import analyse
from hazard_trace.sanitizer.gate.verdict import Gate, judge
from hazard_trace.sanitizer.rules.cuda_hip_table import RULES
from hazard_trace.tracer.trace.events import Simulation
from hazard_trace.tracer.trace.reader import open_trace
from hazard_trace.viewer.workflows.record import record
from support.builds import PROGRAMS
from support.gpu_toolkits import TOOLKITS, toolkit
from support.tool import REPOSITORY

STORE = ("write-after-read", "memcpy_async", "host_store")
FILLS = ("write-after-write", "memset_async", "memset_async")
BATCH = "memcpy_batch_async"

# A rule's program has its name. The others are further cases of a rule.
PAIRS = {
    "legacy-stream": FILLS,
    "legacy-kernel": FILLS,
    "non-blocking-stream": FILLS,
    "per-thread-stream": FILLS,
    "default-handle": FILLS,
    "stream-synchronize": STORE,
    "legacy-synchronize": STORE,
    "blocking-wait": STORE,
    "legacy-handle": STORE,
    "stream-query": STORE,
    "unready-query": STORE,
    "device-synchronize": STORE,
    "stream-destroy": STORE,
    "event-record": STORE,
    "stream-wait": FILLS,
    "stream-wait-is-no-host-wait": STORE,
    "never-recorded": STORE,
    "event-synchronize": STORE,
    "event-query": STORE,
    "host-callback": STORE,
    "callback-fills-the-source": STORE,
    "failed-call": STORE,
    "several-devices": ("read-after-write", "memset_async", "memcpy_async"),
    "copy-from-pageable": STORE,
    "copy-from-pinned": STORE,
    "copy-to-host": STORE,
    "upload-after-download": STORE,
    "copy-on-device": ("write-after-write", "memcpy", "memset_async"),
    "copy-across-devices": ("read-after-write", "memset_async", "memcpy"),
    "copy-on-host": STORE,
    "async-from-pinned": STORE,
    "async-to-pinned": ("read-after-write", "memcpy_async", "memcpy"),
    "async-from-pageable": ("write-after-write", "memcpy_async", "memset_async"),
    "async-to-pageable": STORE,
    "async-on-device": ("write-after-read", "memcpy_async", "memset_async"),
    "async-on-host": STORE,
    "async-between-pinned": ("read-after-write", "memcpy_async", "memcpy_async"),
    "memset": ("write-after-write", "memset", "memset_async"),
    "memset-inside": ("write-after-write", "memset_async", "memset"),
    "memset-pinned": STORE,
    "memset-async": FILLS,
    "rows": ("write-after-write", "memcpy_async", "memset_async"),
    "volumes": ("write-after-write", "memcpy_async", "memset_async"),
    "free": STORE,
    "free-under-another-device": ("use-after-free", "memcpy_peer_async", "buffer_free"),
    "free-host": STORE,
    "registered": STORE,
    "malloc": STORE,
    "malloc-async": ("write-after-write", "buffer_alloc_async", "memset_async"),
    "free-async": ("use-after-free", "memset_async", "buffer_free_async"),
    "peer-copy": STORE,
    "peer-copy-async": ("write-after-write", "memset_async", "memcpy_peer_async"),
    "managed": ("write-after-read", "memcpy_async", "memset_async"),
    "managed-blocking": ("write-after-write", "memset_async", "memset"),
    "rows-across-devices": ("write-after-read", "memcpy", "memset_async"),
    "free-of-pool-memory": STORE,
    "batch-copy": ("write-after-read", BATCH, "host_store"),
    "batch-source-freed": ("use-after-free", BATCH, "host_free"),
    "batch-source-at-any-time": ("read-after-write", "memcpy_async", BATCH),
    "batch-against-stream": ("write-after-write", BATCH, "memset_async"),
    "batch-against-itself": ("write-after-write", BATCH, BATCH),
    "many-rows": FILLS,
    "mapped": STORE,
    "capture": STORE,
    "fork-join": FILLS,
    "external-events": FILLS,
    "graph-launch": FILLS,
    "graph-update": FILLS,
    "round-trip": STORE,
    "callback-in-graph": STORE,
}
# Where the runtimes differ: each program races on the one named, and is right on the other.
DIFFERENCES = {
    "destroy-as-wait": "cuda13",
    "pageable-copy-as-complete": "cuda13",
    "crossing-copy-as-complete": "cuda13",
    "inner-memset-as-complete": "cuda13",
    "managed-memset-as-complete": "cuda13",
    "managed-copy-as-complete": "cuda13",
    "blocking-wait-as-legacy-wait": "hip",
    "legacy-handle-as-null": "hip",
    "legacy-handle-query-as-null": "hip",
    "async-free-as-wait": "cuda13",
    "peer-copy-as-barrier": "hip",
    "launches-as-ordered": "hip",
}
NEEDS_PENDING_WORK = {
    "unready-query",
    "callback-fills-the-source",
    "round-trip",
    "callback-in-graph",
}


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")

    @cache
    def program(runtime):
        return toolkit(runtime).compile("runtime_pairs.cpp", folder / runtime, "-g0")

    def start(runtime, name, variant="racy", schedule=None):
        schedule = schedule or ("late" if name in NEEDS_PENDING_WORK else "eager")
        simulation = Simulation(runtime.rstrip("0123456789"), 2, schedule)
        command = [str(program(runtime)), name.replace("-", "_"), variant]
        with open_trace(record(command, folder / "trace.db", simulation)) as trace:
            result = judge(analyse(trace), Gate())
        assert result.doubts == []
        assert result.analysis.coverage.layers == [simulation.device, "host"]
        return result

    return start


def shapes(result):
    sites = ((finding.kind, finding.example) for finding in result.findings)
    return {
        (kind, site.earlier.event.operation, site.later.event.operation) for kind, site in sites
    }


def check_pair(judged, runtime, name, **settings):
    racy = judged(runtime, name, **settings)
    is_unsettled = (runtime, name) == ("hip", "async-between-pinned")

    assert PAIRS[name] in shapes(racy)
    assert {finding.kind for finding in racy.findings} == {PAIRS[name][0]}
    assert racy.verdict == ("clean" if is_unsettled else "hazards")
    assert judged(runtime, name, "fixed", **settings).findings == []


@pytest.mark.parametrize("runtime", ["cuda13", "hip"])
@pytest.mark.parametrize("name", PAIRS)
def test_racy_and_fixed(judged, runtime, name):
    check_pair(judged, runtime, name)


@pytest.mark.parametrize(
    "name", ["legacy-kernel", "default-handle", "volumes", "graph-update", "batch-against-stream"]
)
def test_cuda_12(judged, name):
    check_pair(judged, "cuda12", name)


@pytest.mark.parametrize("name", ["async-from-pinned", "host-callback", "capture", "free"])
def test_the_verdict_does_not_depend_on_the_schedule(judged, name):
    check_pair(judged, "cuda13", name, schedule="late")


@pytest.mark.parametrize("name", DIFFERENCES)
def test_where_the_runtimes_differ(judged, name):
    verdicts = {runtime: judged(runtime, name).verdict for runtime in ("cuda13", "hip")}

    assert verdicts.pop(DIFFERENCES[name]) == "hazards"
    assert list(verdicts.values()) == ["clean"]


@pytest.mark.parametrize(
    ("runtime", "name", "rules"),
    [
        ("cuda13", "async-from-pinned", []),
        ("cuda13", "async-from-pageable", ["async-from-pageable"]),
        ("hip", "async-from-pinned", ["async-from-pinned"]),
        ("hip", "non-blocking-stream", ["memset-async", "non-blocking-stream"]),
        ("hip", "launches-as-ordered", ["capture", "graph-launch"]),
    ],
)
def test_findings_name_the_undocumented_behaviour_that_they_rest_on(judged, runtime, name, rules):
    (finding,) = judged(runtime, name).findings

    assert re.findall(r"\(rule ([\w-]+)\)", " ".join(finding.example.undocumented)) == rules


def test_every_rule_has_a_pair():
    headers = re.findall(r'"(pairs_\w+\.h)"', (PROGRAMS / "runtime_pairs.cpp").read_text())
    sources = "".join((PROGRAMS / name).read_text() for name in headers)
    programs = {name.replace("_", "-") for name in re.findall(r"^PROGRAM\((\w+)\)", sources, re.M)}

    assert RULES.keys() <= PAIRS.keys()
    assert programs == PAIRS.keys() | DIFFERENCES.keys()


@pytest.mark.parametrize("runtime", TOOLKITS)
def test_our_declarations_agree_with_the_headers(runtime, tmp_path):
    native = f"-I{REPOSITORY / 'tracer/native'}"
    program = tmp_path / "check"
    toolkit(runtime).compile("runtime_abi_check.cpp", program, native, "-Wl,--as-needed")

    assert subprocess.check_output(program, text=True) == "agrees\n"
