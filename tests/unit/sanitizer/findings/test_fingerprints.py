"""Which conflicts are one finding, on written stacks, small programs and llama.cpp."""

import json
import shutil
import subprocess

import pytest

from hazard_trace.tracer.trace.events import PYTHON_MODULE, Frame
from support.bare import on_standin
from support.builds import KNOWN_HARMLESS, on_builds
from support.gpu_toolkits import cuda_build, nvcc
from support.namesakes import called, racing_from
from support.story import frames
from support.tool import report_of
from support.written import alter

SCHEDULER = called("ggml_backend_sched_graph_compute_async", 0x40, "libggml-base.so.0")
COMPUTE = called("compute", 0x80)


def fingerprints(recording):
    return [finding["fingerprint"] for finding in recording.findings]


def saved(recording):
    path = recording.trace.with_suffix(".json")
    path.write_text(json.dumps(recording.report))
    return path


def in_python(function):
    return Frame(PYTHON_MODULE, 2, function, True, "/demo/train.py", 12)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (frames("caller191"), frames("caller583")),
        ((Frame("program", 0x10),), (Frame("program", 0x20),)),
        ((called("serve", 0x10),), (called("serve", 0x20),)),
        (
            (called("left", 0x10, exported=False), COMPUTE),
            (called("right", 0x10, exported=False), COMPUTE),
        ),
        (
            (called("std::_Function_handler<a>::_M_invoke", 0x10, exported=False), COMPUTE),
            (called("std::_Function_handler<b>::_M_invoke", 0x10, exported=False), COMPUTE),
        ),
        (
            (called("cudaMemcpyAsync", 0x10), called("left", 0x20)),
            (called("cudaMemcpyAsync", 0x10), called("right", 0x20)),
        ),
        (
            (called("cublasSgemm_v2", 0x10, "libcublas.so.13"), called("serve", 0x20)),
            (called("cublasSgemm_v2", 0x10, "libcublas.so.13"), called("serve", 0x30)),
        ),
        (
            (SCHEDULER, COMPUTE),
            (called("all_reduce", 0x10, "libggml-base.so.0", False), SCHEDULER, COMPUTE),
        ),
        ((in_python("Loader.run"),), (in_python("Saver.run"),)),
        ((called("run", 0x10, "libleft.so"),), (called("run", 0x10, "libright.so"),)),
    ],
    ids=[
        "colliding",
        "stripped",
        "one function",
        "static",
        "lambdas",
        "static runtime",
        "blas",
        "inside ggml",
        "methods",
        "plugins",
    ],
)
def test_two_call_sites_with_one_id_are_two_findings(one, other):
    result = racing_from(one, other, one).judge()
    first, second = result.findings

    assert first.id == second.id
    assert first.fingerprint != second.fingerprint
    assert [first.count, second.count] == [2, 1]
    assert first.difference != second.difference
    assert [site.later.stack for site in result.conflicts[second.fingerprint]] == [other]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ((COMPUTE, called("serve", 0x10)), (COMPUTE, called("warm_up", 0x20))),
        (
            (Frame("program", 0x10), Frame("program", 0x20)),
            [Frame("program", 0x10), *[Frame("program", 0x20)] * 3],
        ),
        ((SCHEDULER, COMPUTE), (Frame("libggml-cuda.so", 0x10), SCHEDULER, COMPUTE)),
        ((Frame("libc.so.6", 0x10), COMPUTE), (Frame("libc.so.6", 0x20), COMPUTE)),
        ((Frame("libcudart.so.12", 0x10), COMPUTE), (Frame("libcudart.so.13", 0x20), COMPUTE)),
        ((called("serve", 0x10, "libllama.so.1"),), (called("serve", 0x10, "libllama.so.2"),)),
        ((COMPUTE,), (COMPUTE._replace(file="/src/a.cpp", line=3),)),
    ],
    ids=["outer callers", "recursion", "backend", "libc", "runtime", "soname", "debug lines"],
)
def test_one_call_site_is_one_finding(one, other):
    (finding,) = racing_from(one, tuple(other)).judge().findings

    assert (finding.count, finding.name) == (2, finding.id)


def test_a_static_backends_first_kernel_is_not_the_call_site():
    backend = called("ggml_backend_cuda_graph_compute", 0x10, exported=False)
    linked_in = [(called(name, 0x10), backend, SCHEDULER, COMPUTE) for name in ("norm", "rope")]

    (finding,) = racing_from((SCHEDULER, COMPUTE), *linked_in).judge().findings

    assert finding.count == 3


def test_a_store_is_the_same_finding_with_or_without_its_stack():
    (finding,) = racing_from((), (COMPUTE,), operation="host_store").judge().findings

    assert finding.count == 2


def test_a_fingerprint_keeps_its_value():
    """Users keep it in baselines and suppressions."""
    (finding,) = racing_from((SCHEDULER, COMPUTE)).judge().findings

    assert finding.fingerprint == "19137aacbe3ba181c3364dcf"


@pytest.fixture
def program(compiled):
    return compiled("call_sites.cpp", None, *on_standin())


@pytest.fixture
def race(run, program):
    return lambda *names, options=(), program=program, **settings: run(
        [program, *names], "--simulate", "cuda", *options, **settings
    )


def test_a_baseline_hides_no_other_call_in_a_function(race, program, tmp_path):
    known = race("first", "left")
    moved = shutil.copy(program, tmp_path)

    branch = race(
        *("second", "right", "afar", "first"),
        program=moved,
        options=["--schedule", "late"],
        gate=("--baseline", saved(known)),
    )

    assert len(known.ids | branch.ids) == 1
    assert [(one["fails"], one["count"]) for one in branch.findings] == [
        (True, 1),
        (True, 1),
        (False, 2),
    ]
    assert [one["fingerprint"] for one in branch.report["fixed"]] == fingerprints(known)[1:]
    race("fixed", "first", "second", "left", "right").assert_clean()


def test_callers_in_a_stripped_program_stay_apart(race, program, tmp_path):
    stripped = tmp_path / "stripped"
    subprocess.run(["strip", "-o", stripped, program], check=True)

    known = race("left", program=stripped)
    branch = race("left", "right", program=stripped, gate=("--baseline", saved(known)))

    assert (branch.status, branch.ids) == (1, known.ids)
    assert [one["fails"] for one in branch.findings] == [False, True]


def test_wait_after_a_fingerprint_waits_at_that_call_and_an_id_at_all(race):
    both = race("first", "early")
    (identity,), (first, early) = both.ids, fingerprints(both)

    assert fingerprints(race("first", "early", options=["--wait-after", first.upper()])) == [early]
    race("first", "early", options=["--wait-after", identity]).assert_clean()


def test_a_baseline_outlasts_an_unrelated_edit_and_hides_no_new_race(race, compiled):
    edited = compiled("call_sites.cpp", None, "-DEDITED", *on_standin())
    known = race("first", "left")

    branch = race("first", "left", "second", program=edited, gate=("--baseline", saved(known)))

    offsets = "SELECT offset FROM frames WHERE function = 'overwrite'"
    assert set(known.query(offsets)).isdisjoint(branch.query(offsets))
    assert [one["fails"] for one in branch.findings] == [False, False, True]


def test_a_fingerprint_from_format_1_holds_for_the_same_build(race):
    both, known = race("first", "early"), race("first")
    known.report = report_of(alter(known.trace, "UPDATE frames SET place = NULL"))

    report = report_of(both.trace, "--baseline", saved(known))
    waited = race("first", "early", options=["--wait-after", *fingerprints(known)])

    assert fingerprints(known)[0] not in fingerprints(both)
    assert ([one["fails"] for one in report["findings"]], report["fixed"]) == ([False, True], [])
    assert fingerprints(waited) == fingerprints(both)[1:]


@pytest.mark.slow
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_two_launches_of_one_kernel_are_two_findings(run, tmp_path, level):
    program = nvcc("launch_sites.cu", tmp_path / "program", level)

    racy = run([program], "--simulate", "cuda")

    writes = [one for one in racy.findings if one["kind"] == "write-after-write"]
    assert [(one["later"]["operation"], one["count"]) for one in writes] == [
        ("kernel_launch", 1)
    ] * 2
    run([program, "fixed"], "--simulate", "cuda").assert_clean()


@pytest.mark.slow
@on_builds(9222, 7880, "newest")
def test_overwritten_inputs_stay_three_findings_however_they_are_run(exercise, drive):
    usual = set(fingerprints(exercise("integrated")))

    assert len(usual) == 3
    assert set(fingerprints(drive("integrated", [70], "--schedule", "late"))) == usual
    assert set(fingerprints(drive("integrated", [90], "--watch-reads"))) == usual


@pytest.mark.slow
@on_builds(9222, "newest")
def test_a_baseline_of_the_all_reduce_race_does_not_hide_the_rotation_race(
    run, drive, perplexity_command
):
    shape = ("-np", 1, "-sm", "tensor", "-fa", "on", "-fit", "off")
    all_reduce, on_four = (drive("discrete", [70], "--devices", n, server=shape) for n in (2, 4))
    gate = (*KNOWN_HARMLESS, "--baseline", saved(all_reduce))

    rotation = run(
        perplexity_command,
        *("--simulate", "discrete", "--devices", 2),
        gate=gate,
        env={"LLAMA_GRAPH_REUSE_DISABLE": "1"},
    )

    assert rotation.ids == all_reduce.ids == {"bbf9322c"}
    assert (rotation.status, len(rotation.findings)) == (1, 1)
    assert fingerprints(on_four) == fingerprints(all_reduce)
    assert report_of(on_four.trace, *gate)["verdict"] == "clean"


@pytest.mark.slow
def test_the_kernel_that_starts_a_graph_makes_no_other_finding(run, perplexity_command):
    command = [cuda_build(7880).programs / "llama-perplexity", *perplexity_command[1:]]

    racy = run(command, "--simulate", "cuda", "--devices", 2, gate=KNOWN_HARMLESS)

    assert [finding["id"] for finding in racy.findings] == ["bbf9322c"]
