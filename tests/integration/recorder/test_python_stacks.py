"""Python frames in stacks. The interpreter's own account of each stack is the reference."""

import json
import os
import shutil
from itertools import groupby

import pytest

from hazard_trace.sanitizer.findings.callers import caller_of, site_key
from hazard_trace.tracer.trace.events import PYTHON_MODULE, Frame
from hazard_trace.viewer.reports.wording import describe_callers
from support.bare import on_standin, run_recorded
from support.builds import PROGRAMS
from support.pythons import OWN, RELEASES, fetch_python, on_pythons
from support.tool import report_of, tool

SCRIPT = PROGRAMS / "python_scenarios.py"
DEEPEST = 128
RACE = ("read-after-write", "memset_async", "memcpy_async", "certain")


@pytest.fixture
def python(request):
    return fetch_python(getattr(request, "param", OWN))


@pytest.fixture
def play(run, python):
    def start(*arguments, script=SCRIPT, options=(), **settings):
        command = [python, "-X", "faulthandler", script, *arguments]
        return run(command, "--simulate", "cuda", *options, **settings)

    return start


def recorded_stacks(recording, operations=("memset_async", "memcpy_async")):
    rows = recording.query(
        f"""SELECT event, function, file, line FROM stack_log WHERE module = ? AND event IN
            (SELECT e.id FROM all_events e JOIN operations o ON o.id = operation_id
             WHERE o.name IN ({", ".join("?" * len(operations))})) ORDER BY event, depth""",
        PYTHON_MODULE,
        *operations,
    )
    stacks = groupby(rows, key=lambda row: row[0])
    return [[(name, os.path.basename(file), line) for _, name, file, line in s] for _, s in stacks]


def printed_stacks(recording):
    return [
        [(name, os.path.basename(file), line) for name, file, line in json.loads(text)[:DEEPEST]]
        for text in recording.stdout.splitlines()
    ]


def gaps_of(recording):
    return [
        detail for (detail,) in recording.query("SELECT detail FROM gaps WHERE kind = 'python'")
    ]


def line_of(text, script=SCRIPT):
    return next(n for n, line in enumerate(script.read_text().splitlines(), 1) if text in line)


def assert_true_stacks(recording):
    assert len(printed_stacks(recording)) >= 2, recording.stderr
    assert recorded_stacks(recording) == printed_stacks(recording)
    assert recording.status == 1
    assert "exited with status 0" in recording.stderr


@on_pythons(*RELEASES)
def test_racy_and_fixed(play):
    racy = play("plain")

    assert_true_stacks(racy)
    assert racy.shapes == {RACE}
    assert gaps_of(racy) == []
    play("plain", "fixed").assert_clean()


@on_pythons(*RELEASES, quick=False)
@pytest.mark.parametrize(
    "name",
    [
        "names", "recursion", "recursion_through_native_code", "threads", "generators",
        "specialized", "generated", "shutdown", "fork",
    ],
)  # fmt: skip
def test_stacks_are_the_interpreters(play, name):
    recording = play(name)

    assert_true_stacks(recording)
    assert gaps_of(recording) == []


@on_pythons(*RELEASES)
def test_frames_are_in_their_place_among_the_native_ones(play):
    recording = play("callback")

    assert_true_stacks(recording)
    names = [frame.split()[0] for frame in recording.findings[0]["later"]["stack"]]
    known = ("ffi_call", "download", "compare", "qsort_r", "callback", "<module>", "_start")
    assert [last for name in names if (last := name.split(".")[-1]) in known] == [
        "ffi_call", "download", "compare", "qsort_r", "ffi_call", "callback", "<module>",
        *["_start"] * ("_start" in names),
    ]  # fmt: skip
    assert not any("PyEval" in name for name in names)


@on_pythons(*RELEASES, quick=False)
def test_threads_that_outlive_the_interpreter(play, compiled):
    helper = compiled("python_helper.cpp", None, "-shared", "-fPIC", *on_standin())

    recording = play("outliving_threads", env={"HELPER_LIBRARY": str(helper)})

    assert_true_stacks(recording)
    assert recorded_stacks(recording, ["event_record"])[0][0][1] == "threading.py"


@on_pythons(*RELEASES)
def test_an_early_read_has_its_python_stack(play):
    racy = play("early_read", options=["--watch-reads"])

    assert racy.shapes == {("read-after-write", "memcpy_async", "host_read", "certain")}
    assert recorded_stacks(racy, ["memcpy_async", "host_read"]) == printed_stacks(racy)
    assert "Fatal" not in racy.stderr
    play("early_read", "fixed", options=["--watch-reads"]).assert_clean()


@pytest.mark.slow
def test_ids_tell_call_sites_apart_and_outlast_a_move_an_edit_and_an_upgrade(play, run, tmp_path):
    moved = tmp_path / SCRIPT.name
    moved.write_text("\n\n" + SCRIPT.read_text())

    ids = play("two_sites").ids

    assert len(ids) == 2
    assert play("two_sites", script=moved, options=["--schedule", "late"]).ids == ids
    for release in ("3.10", "3.14"):
        assert run([fetch_python(release), SCRIPT, "two_sites"], "--simulate", "cuda").ids == ids


@pytest.mark.slow
def test_every_output_names_the_script(play, tmp_path):
    recording = play("plain")
    line = line_of("cuda.cudaMemcpyAsync(marked(pinned)")
    brief = f"download (python_scenarios.py:{line}) < plain"

    assert brief in recording.stderr
    assert "ffi" not in recording.stderr.replace(str(tmp_path), "")
    assert brief in tool("report", recording.trace, "--format", "markdown").stdout
    assert brief in tool("explain", recording.trace, *recording.ids).stdout
    sarif = tool("report", recording.trace, "--format", "sarif", cwd=PROGRAMS).stdout
    assert json.loads(sarif)["runs"][0]["results"][0]["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": SCRIPT.name},
        "region": {"startLine": line},
    }
    for function, remaining in (("download", 0), ("fill", 1)):
        accepted = tmp_path / "accepted.toml"
        accepted.write_text(f'[[suppress]]\nreason = "known"\nlater.stack = "{function}"\n')
        assert len(report_of(recording.trace, "--suppressions", accepted)["findings"]) == remaining


@pytest.mark.slow
def test_a_wait_can_be_inserted_at_a_python_call_site(play):
    (finding,) = play("plain").ids

    recording = play("plain", options=["--wait-after", finding])

    assert recording.findings == []
    assert "waited after each memset_async from fill (python_scenarios.py:" in " ".join(
        recording.stderr.split()
    )


def test_neither_spool_nor_trace_names_the_home_folder(python, tmp_path):
    home = tmp_path / "someone-private"
    folder = home / os.fsdecode(b"proj\xe9t")
    folder.mkdir(parents=True)
    script = shutil.copy(SCRIPT, folder)
    spool, trace = tmp_path / "spool", tmp_path / "trace.db"
    tool("env", spool)
    code = f"import ctypes, runpy; ctypes.CDLL({on_standin()[0]!r}, ctypes.RTLD_GLOBAL)"
    command = [python, "-c", f"{code}; runpy.run_path({script!a})", "plain"]

    assert run_recorded(command, spool, HOME=home).returncode == 0
    spooled = b"".join(path.read_bytes() for path in spool.glob("*.segment"))
    tool("collect", spool, "-o", trace)

    assert b"~/proj\xe9t/python_scenarios.py" in spooled
    assert b"~/proj\\xe9t/python_scenarios.py" in trace.read_bytes()
    assert b"someone-private" not in spooled + trace.read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("python", ["3.10"], indirect=True)
def test_an_embedded_interpreter_that_is_loaded_late_and_started_twice(run, compiled, python):
    host = compiled("python_hosts.cpp", None, "-rdynamic", "-ldl", *on_standin())
    library = python.parents[1] / "lib" / f"lib{python.name}.so.1.0"
    code = "import ctypes\ndef scripted(): ctypes.CDLL(None).fill_natively()\nscripted()"

    recording = run(["env", f"PYTHONHOME={python.parents[1]}", host, library, code])

    assert recorded_stacks(recording) == 2 * [
        [("scripted", "<string>", 2), ("<module>", "<string>", 3)]
    ]
    assert gaps_of(recording) == []


@pytest.mark.slow
@pytest.mark.parametrize("python", ["3.9"], indirect=True)
def test_an_older_release_is_a_gap(play):
    recording = play("plain")

    assert recording.shapes == {RACE}
    assert ["runs Python 3.9" in gap for gap in gaps_of(recording)] == [True]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("minor", "reason"), [(12, "unexpected way"), (14, "unexpected way"), (40, "runs Python 3.40")]
)
def test_an_unknown_layout_is_a_gap_and_no_crash(run, compiled, minor, reason):
    version = f"-DPRETENDED_VERSION={3 << 24 | minor << 16}"

    recording = run([compiled("python_hosts.cpp", None, "-rdynamic", version, *on_standin())])

    assert (recording.status, len(recording.findings)) == (1, 1)
    assert "exited with status 0" in recording.stderr
    assert [reason in gap for gap in gaps_of(recording)] == [True]


def scripted(function, file, offset=1):
    return Frame(PYTHON_MODULE, offset, function, True, file, 10 + offset)


def test_a_call_through_libraries_is_named_after_the_script():
    packages = "/env/lib/python3.12/site-packages"
    libraries = [
        Frame("libffi.so.8", 1, "ffi_call", True),
        Frame("libtensors.so", 1, "tensors::copy", True),
        Frame("server", 1, "_PyEval_EvalFrameDefault", True),
        scripted("Tensor.to", f"{packages}/tensors/tensor.py"),
        scripted("wrapper", "/env/lib/python3.12/functools.py"),
    ]
    stacks = [
        (*libraries, scripted("step", f"{packages}/engine/{file}"), scripted("main", "/a.py", line))
        for file in ("runner.py", "sampler.py")
        for line in (1, 2)
    ]

    assert len(set(map(site_key, stacks))) == 4
    assert caller_of(stacks[0]) == "main (a.py:11)"
    assert describe_callers(stacks[0]) == "tensors::copy < main (a.py:11)"
    assert describe_callers(stacks[0][:-1]).endswith("(tensor.py:11) < step (runner.py:11)")
