"""What earlier releases wrote, printed and offered still holds. tests/released has their files."""

import json
from contextlib import chdir
from functools import cache

import pytest
from click.testing import CliRunner

from hazard_trace.sanitizer.api import check
from hazard_trace.sanitizer.gate.verdict import Gate, judge
from hazard_trace.sanitizer.timeline.cache import open_index
from hazard_trace.tracer.trace.reader import open_trace
from hazard_trace.tracer.trace.schema import FORMAT_VERSION
from hazard_trace.viewer.cli import cli
from support import released
from support.builds import KNOWN_HARMLESS
from support.released import FOLDER, FORMAT_2, FORMAT_3, SERVERS, SPOOLS, TRACES, expected
from support.tool import query, report_of, tool

CORRECTED = {
    "callback": ["callback"],
    "hung": ["callback"],
    "contexts": ["contexts"],
    "graph-plan": ["graphs"],
    "write-combined": ["stores"],
    "killed": ["contexts", "stores"],
    "service": ["stores"],
}
"""The kinds of blind gap in each recording. The release let none of them rule out "clean"."""
WORDING = {"summary", "memory", "order", "advice", "assumes", "undocumented", "reasons", "gaps"}
"""Keys whose sentences may change."""
LAST_RELEASED_SUPPRESSION = 34
"""Its line in the llama.cpp set, which has gained entries."""
CASES = [(name, gate) for name in TRACES + SPOOLS for gate in expected(name) if gate != "views"]


def command(*arguments):
    with chdir(FOLDER):
        result = CliRunner().invoke(
            cli, list(map(str, arguments)), standalone_mode=False, catch_exceptions=False
        )
    return result.return_value or 0, result.stdout


@pytest.fixture(scope="module")
def trace_of(tmp_path_factory):
    @cache
    def make(name):
        folder = tmp_path_factory.mktemp(name)
        if name in SPOOLS:
            return released.collect_spool(name, folder, command)
        return released.unpack_trace(name, folder)

    return make


@pytest.fixture(scope="module")
def discrete_baseline(tmp_path_factory):
    path = tmp_path_factory.mktemp("baseline") / "discrete.json"
    path.write_text((FOLDER / "baseline.json").read_text().replace('"integrated"', '"discrete"'))
    return str(path)


def as_released(value, model, key=""):
    """`value` without the keys that `model` lacks, and with the model's wording."""
    if isinstance(value, dict) and isinstance(model, dict):
        return {key: as_released(value[key], model[key], key) for key in value.keys() & model}
    if isinstance(value, list) and isinstance(model, list) and len(value) == len(model):
        return [as_released(*pair, key) for pair in zip(value, model, strict=True)]
    return model if key in WORDING and isinstance(value, str) else value


def test_the_comparison_allows_only_new_keys_and_new_wording():
    model = {"findings": [{"count": 2, "advice": "wait"}], "gaps": ["one"]}
    reworded = {"findings": [{"count": 2, "advice": "hold", "new": 1}], "gaps": ["other"]}
    changes = [
        {"findings": [{"count": 3, "advice": "wait"}]},
        {"findings": [{"count": 2}]},
        {"findings": [{"count": 2, "advice": None}]},
        {"findings": []},
        {"gaps": []},
    ]

    assert as_released(reworded, model) == model
    assert all(as_released(model | change, model) != model for change in changes)


@pytest.mark.parametrize("name", TRACES + SPOOLS)
def test_it_opens_whole(trace_of, name):
    trace, views = trace_of(name), expected(name)["views"]
    before = trace.read_bytes(), sorted(trace.parent.iterdir())

    assert released.views_of(trace, views) == views
    with open_trace(trace) as opened:
        events = list(opened.events())
        counts = {
            "event_log": len(events),
            "access_log": sum(len(one.footprint.accesses) for one in events if one.footprint),
            "stack_log": sum(len(opened.stack(one.stack)) for one in events),
        }
    assert counts == {view: one["rows"] for view, one in views.items()}
    assert (trace.read_bytes(), sorted(trace.parent.iterdir())) == before


@pytest.mark.parametrize(("name", "label"), CASES)
def test_it_gives_the_released_results(trace_of, discrete_baseline, name, label):
    then = expected(name)[label]
    blind = CORRECTED.get(name, [])
    allowed = [word for kind in blind for word in ("--allow-gap", kind)]
    # The release called a finding fixed even if the baseline was from another device.
    swaps = {"baseline.json": discrete_baseline} if name == "ggml-clean" else {}
    gate = [swaps.get(word, word) for word in then["gate"]]

    now = released.results_of(trace_of(name), gate + allowed, command)
    unused = now["report"]["unused_suppressions"]
    unused[:] = [one for one in unused if one["line"] <= LAST_RELEASED_SUPPRESSION]

    assert as_released(now["report"], then["report"]) == then["report"]
    assert now["report"]["coverage"]["blind"] == blind
    assert (now["status"], now["sarif_results"]) == (then["status"], then["sarif_results"])
    assert set(now["sarif_keys"]) >= set(then["sarif_keys"])
    assert set(now["junit_keys"]) >= set(then["junit_keys"])


def assert_as_pinned(name, trace, release):
    then, now = expected(name, release), released.results_of(trace, [], command)
    report = then["plain"]["report"]

    assert released.stored_views_of(trace) == then["views"]
    with open_trace(trace) as opened:
        assert len(list(opened.events())) == then["views"]["event_log"]["rows"]
    assert as_released(now["report"], report) == report
    assert (now["status"], now["sarif_results"]) == (1, then["plain"]["sarif_results"])


@pytest.mark.parametrize(
    ("version", "name", "novelty"),
    [
        (2, "folded", "folds"),
        (3, "kernels", "accesses WHERE consumer = 'atomic'"),
        (3, "steps", "event_log WHERE operation = 'graph_step'"),
    ],
)
def test_a_trace_of_a_later_format_opens_whole_and_unchanged(tmp_path, version, name, novelty):
    release = FOLDER / f"format-{version}"
    trace = released.unpack_trace(name, tmp_path, release)
    before = trace.read_bytes()

    assert query(trace, f"SELECT 1 FROM {novelty}")
    assert_as_pinned(name, trace, release)
    assert (trace.read_bytes(), list(tmp_path.iterdir())) == (before, [trace])
    assert query(trace, "PRAGMA user_version") == [(version,)]


def test_collect_takes_a_killed_run_of_format_2_on_with_its_folds(tmp_path):
    live = released.unpack_spool("killed", tmp_path, FORMAT_2) / "live.db"
    assert query(live, "PRAGMA user_version") == [(2,)]
    assert query(live, "SELECT 1 FROM folds")
    (tmp_path / "again").mkdir()

    trace = released.collect_spool("killed", tmp_path / "again", command, FORMAT_2)

    assert query(trace, "PRAGMA user_version") == [(FORMAT_VERSION,)]
    assert query(trace, "SELECT 1 FROM folds")
    assert_as_pinned("killed", trace, FORMAT_2)


def test_collect_reads_the_ptx_in_a_spool_of_format_3(tmp_path):
    trace = released.collect_spool("service", tmp_path, command, FORMAT_3)

    assert query(trace, "SELECT 1 FROM accesses WHERE consumer = 'atomic'")
    assert_as_pinned("service", trace, FORMAT_3)


@pytest.mark.parametrize("name", CORRECTED)
def test_a_blind_gap_rules_out_clean(trace_of, name):
    then, now = expected(name)["plain"]["report"], check(trace_of(name))

    assert now.verdict == ("hazards" if then["findings"] else "inconclusive")
    assert len(now.reasons) > len(then["reasons"])


def test_the_baseline_matches_and_tells_what_is_fixed(trace_of, discrete_baseline):
    baseline = FOLDER / "baseline.json"
    known = [one["id"] for one in json.loads(baseline.read_text())["findings"]]
    racy, clean = (
        check(trace_of(name), suppressions="llama.cpp", baseline=baseline)
        for name in ("ggml-race", "ggml-clean")
    )

    assert len(known) == 3
    assert (racy.verdict, [one.id for one in racy.findings], racy.fixed) == ("clean", known, ())
    assert (clean.verdict, clean.fixed) == ("clean", ())
    assert list(check(trace_of("ggml-clean"), baseline=discrete_baseline).fixed) == known


def test_a_released_id_is_explained_and_the_browser_has_its_index(trace_of):
    findings = expected("ggml-race")["plain"]["report"]["findings"]
    status, story = command("explain", trace_of("ggml-race"), "9b51322c")

    assert (status, "set_inputs" in story) == (0, True)
    with open_index(trace_of("ggml-race")) as index:
        indexed = judge(index.analysis, Gate()).findings
    assert [(one.id, one.count) for one in indexed] == [
        (one["id"], one["count"]) for one in findings
    ]


def test_the_installed_command_exits_as_released(trace_of, tmp_path):
    traces = [*map(trace_of, ("cuda-clean", "cuda-race")), tmp_path / "absent.db", trace_of("hung")]

    assert [tool("check", trace).returncode for trace in traces] == [0, 1, 2, 3]


def test_every_command_and_option_is_still_there():
    then, now = expected("interface"), released.interface()

    assert as_released(now["exit_codes"], then["exit_codes"]) == then["exit_codes"]
    for name, old in then["commands"].items():
        new = now["commands"][name]
        assert len(new["arguments"]) >= len(old["arguments"]), name
        for place, argument in enumerate(new["arguments"]):
            was = (old["arguments"][place:] or [{"required": False, "many": False}])[0]
            assert argument["required"] <= was["required"], name
            assert argument["many"] >= was["many"], name
        for spelling, was in old["options"].items():
            option = new["options"][spelling]
            assert set(option["choices"]) >= set(was["choices"]), (name, spelling)
            assert option["multiple"] >= was["multiple"], (name, spelling)
            may_grow = {"choices": None, "multiple": None}
            assert option | may_grow == was | may_grow, (name, spelling)
        added = new["options"].keys() - old["options"].keys()
        assert not [one for one in added if new["options"][one]["required"]], name


def test_every_python_name_and_signature_is_still_there():
    now = released.interface()["python"]

    for name, old in expected("interface")["python"].items():
        parameters, known = now[name]["parameters"], len(old["parameters"])
        assert set(now[name]["attributes"]) >= set(old["attributes"]), name
        assert parameters[:known] == old["parameters"], name
        assert all(default is not None for _, _, default in parameters[known:]), name


@pytest.mark.parametrize(
    ("name", "build"),
    [
        pytest.param(name, number, marks=[pytest.mark.slow] * (name != "ggml-race"))
        for name, (number, _) in SERVERS.items()
    ],
    indirect=["build"],
)
def test_a_new_recording_of_llama_cpp_gives_the_released_ids(exercise, name, build):
    then = expected(name)["plain"]["report"]["findings"]
    recording = exercise(SERVERS[name][1], gate=())

    assert recording.ids == {one["id"] for one in then} != set()
    if name == "ggml-race":
        gate = *KNOWN_HARMLESS, "--baseline", FOLDER / "baseline.json"
        report = report_of(recording.trace, *gate)
        assert (report["verdict"], report["fixed"], len(report["findings"])) == ("clean", [], 3)
