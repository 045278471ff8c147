"""A native library's race is the same finding whether a script or a native program calls it."""

import json

import pytest

from hazard_trace.sanitizer.findings.advice import advice
from hazard_trace.sanitizer.findings.grouping import earlier_site
from hazard_trace.sanitizer.gate.add_suppression import accept
from hazard_trace.sanitizer.gate.verdict import judge, load_gate
from hazard_trace.tracer.trace.events import PYTHON_MODULE, Frame, Operation
from hazard_trace.viewer.reports.wording import describe_names
from support.namesakes import called
from support.story import GPU, PINNED, Story, read, write

LAUNCH = called("compute", 1), called("decode", 2)
SET = called("set_inputs", 1), called("decode", 1)
OTHER_SET = called("set_state", 1), called("decode", 3)
MAIN = (called("main", 1, "program"),)


def script(line):
    binding = Frame(PYTHON_MODULE, 1, "decode", True, "/env/site-packages/bound/api.py", 9)
    return binding, Frame(PYTHON_MODULE, line, "<module>", True, "/p.py", line)


def racing(*pairs, queued="graph_launch", operation="tensor_set"):
    story = Story()
    for earlier, later in pairs:
        story.add(queued, read(PINNED), queue=GPU, stack=earlier)
        story.host(operation, write(PINNED), stack=later)
        story.synchronize(GPU)
    return story.judge()


def under(*callers, later=SET, **operations):
    return racing(*((LAUNCH + caller, later + caller) for caller in callers), **operations)


def baseline_of(folder, **names):
    (path := folder / "baseline.json").write_text(json.dumps({"findings": [names]}))
    return load_gate(baseline=str(path))


@pytest.mark.parametrize("operation", ["tensor_set", "host_store", "host_free"])
def test_it_has_the_fingerprint_and_advice_of_a_native_run(operation):
    (native,), (scripted,) = (under(x, operation=operation).findings for x in (MAIN, script(3)))

    assert scripted.fingerprint == native.fingerprint
    assert describe_names(scripted).startswith(f"{scripted.id}; native id {native.id}; finger")
    assert "native" not in describe_names(native)
    assert advice(scripted) == advice(native)
    assert "before the write in set_inputs" in advice(scripted)


def test_the_id_of_each_calling_line_and_of_a_native_run_names_it_and_no_other(tmp_path):
    both, other = under(script(3), script(4)), under(script(3), later=OTHER_SET)

    for caller in (script(3), script(4), MAIN):
        gate = baseline_of(tmp_path, id=under(caller).findings[0].id)
        known = judge(both.analysis, gate)
        assert (len(known.findings), known.failing, known.fixed) == (1, [], [])
        assert len(judge(other.analysis, gate).failing) == 1


@pytest.mark.parametrize(("source", "target"), [(MAIN, script(3)), (script(4), MAIN)])
def test_what_one_host_accepts_or_waits_after_holds_in_the_other(tmp_path, source, target):
    deep = (called("step", 1), called("run", 1))
    result, path = under(deep + source), str(tmp_path / "accepted.toml")
    (finding,) = result.findings

    accept(path, finding, result.conflicts[finding.fingerprint], "known")

    gate, name = load_gate(suppressions=[path]), finding.fingerprint
    assert judge(under(deep + target).analysis, gate).findings == []
    assert len(judge(under(deep + target, later=OTHER_SET).analysis, gate).findings) == 1
    assert earlier_site(name, Operation.GRAPH_LAUNCH, LAUNCH + target).endswith("from compute")
    assert earlier_site(name, Operation.GRAPH_LAUNCH, OTHER_SET + target) is None


def test_stacks_that_part_in_the_script_are_advised_there():
    (finding,) = racing((LAUNCH + script(3), SET + script(4))).findings

    assert "before the write in <module> (p.py:4)" in advice(finding)


def test_a_library_that_launches_what_the_script_says_keeps_its_lines_apart():
    copies = {"queued": "memcpy_async", "operation": "memcpy"}
    (native,) = under(MAIN, **copies).findings

    first, second = under(script(3), script(4), **copies).findings

    assert first.names.isdisjoint(second.names | native.names)


def test_reads_by_the_script_itself_stay_apart():
    result = racing(*((LAUNCH + script(3), script(line)) for line in (4, 5)), operation="host_free")

    assert len(result.findings) == 2
