"""A plugin that the recorder has never seen, and a ggml that hides its inner calls."""

import subprocess
from collections import Counter

import pytest

from support import upstream
from support.builds import NEWEST, with_library

pytestmark = pytest.mark.parametrize("build", [NEWEST], indirect=True)


@pytest.fixture
def on_plugin(run, compiled, build):
    plugin = compiled("plugin.cpp", build, "-shared", "-fPIC")
    program = compiled("scenarios.cpp", build)
    return lambda *arguments, **more: run(
        [program, *arguments], env={"TEST_PLUGIN": str(plugin), **more}
    )


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("store", ("write-after-read", "graph_launch", "host_store", "certain")),
        ("set", ("write-after-read", "graph_launch", "tensor_set", "possible")),
        ("get", ("read-after-write", "graph_launch", "tensor_get", "possible")),
        ("free_input", ("use-after-free", "graph_launch", "buffer_free", "possible")),
        # Every buffer has the same base, so the control is clean only if they are told apart.
        ("rebuilt_graph", ("write-after-read", "graph_launch", "tensor_set", "possible")),
    ],
)
def test_its_own_transfers_and_frees_are_only_possible(on_plugin, name, shape):
    racy = on_plugin(name)

    assert racy.shapes == {shape}
    assert any("Novel backend are not verified" in gap for gap in racy.report["coverage"]["gaps"])
    on_plugin(name, "fixed").assert_clean()


def test_a_blocking_read_may_wait_only_on_an_integrated_vulkan_gpu(on_plugin):
    shape = ("read-after-write", "graph_launch", "tensor_get")

    assert on_plugin("get", AS_VULKAN="discrete").shapes == {(*shape, "certain")}
    assert on_plugin("get", AS_VULKAN="integrated").shapes == {(*shape, "possible")}
    on_plugin("get", "fixed", AS_VULKAN="integrated").assert_clean()


def test_its_pageable_uploads_are_not_assumed_to_be_staged(on_plugin):
    shape = ("write-after-read", "tensor_set_async", "host_store", "possible")
    assert on_plugin("upload", "fixed").shapes == {shape}


@pytest.mark.parametrize("name", ["rebuilt_graph", "free_input", "upload"])
def test_the_trace_has_exactly_the_calls_that_the_backend_counted(on_plugin, name):
    recording = on_plugin(name, "fixed")
    own = {line.split()[0]: int(line.split()[1]) for line in recording.stdout.splitlines()}
    rows = recording.query("SELECT operation FROM event_log WHERE 'Novel' IN (queue, buffer)")
    bookkeeping = {"buffer_alloc", "queue_new", "queue_free", "wait_end"}

    assert own
    assert Counter(one for (one,) in rows if one not in bookkeeping) == own


def test_its_exception_reaches_the_program_and_recording_goes_on(on_plugin):
    recording = on_plugin("backend_throws")

    assert recording.stdout.startswith("thrown by the backend\n")
    assert recording.shapes == {("write-after-read", "graph_launch", "tensor_set", "possible")}


def test_a_ggml_that_binds_its_own_calls(exercise, tmp_path):
    library = tmp_path / (upstream.BUILD / "bin/libggml-base.so").readlink().name
    objects = (upstream.BUILD / "ggml/src/CMakeFiles/ggml-base.dir").rglob("*.o")
    link = ["c++", "-shared", "-fopenmp", "-Wl,-Bsymbolic-functions", f"-Wl,-soname,{library.name}"]
    subprocess.run([*link, *objects, "-o", library], check=True)
    symbolic = with_library(library)
    transfers = """SELECT operation, count(*) FROM event_log WHERE operation LIKE 'tensor%'
                   OR operation LIKE '%graph%' OR operation = 'buffer_free' GROUP BY 1"""

    racy = exercise("integrated", wrapper=symbolic)
    control = exercise("discrete", wrapper=symbolic)

    assert racy.ids == {"9b51322c", "2b12322c", "489f322c"}
    control.assert_clean()
    assert control.query(transfers) == exercise("discrete").query(transfers)
