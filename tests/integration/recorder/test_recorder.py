"""Small racy and fixed programs on a real ggml, from the call to the finding."""

import platform
import re
import subprocess
import sys

import pytest
from elftools.elf.elffile import ELFFile

from hazard_trace.tracer.libraries import native_library
from support.builds import LAYOUTS, NEWEST, PROGRAMS
from support.tool import REPOSITORY

WAR, RAW, WAW = "write-after-read", "read-after-write", "write-after-write"
OWN_SYMBOLS = (
    "__asan_default_options",
    "hazard_is_isolated",
    "hazard_simulate_static_ggml",
    "hazard_simulator_count_call",
    "hazard_simulator_repeat_submission",
    "hazard_static_ggml",
)
PAIRS = {
    "store": (WAR, "graph_launch", "host_store", "input"),
    "set": (WAR, "graph_launch", "tensor_set", "input"),
    "get": (RAW, "graph_launch", "tensor_get", "output"),
    "fill": (WAW, "graph_launch", "tensor_memset", "output"),
    "clear": (WAR, "graph_launch", "buffer_clear", "input"),
    "copy": (RAW, "graph_launch", "tensor_copy", "output"),
    "interleaved_rows": (RAW, "tensor_set_async", "tensor_get", "rows"),
    "download_rows": (WAR, "tensor_get_async", "tensor_set", "rows"),
    "upload": (WAR, "tensor_set_async", "host_store", "input"),
    "download_then_cpu_graph": (RAW, "tensor_get_async", "host_graph", "result"),
    "host_waits_for_event": (RAW, "graph_launch", "tensor_get", "output"),
    "queue_waits_for_event": (RAW, "graph_launch", "graph_launch", "output"),
    "peer_copy": (WAR, "graph_launch", "tensor_copy_async", "input"),
    "rebuilt_graph": (WAR, "graph_launch", "tensor_set", "input"),
    "second_buffer_over_same_bytes": (WAR, "graph_launch", "buffer_clear", "input"),
    "device_overwrites_its_input": (WAR, "graph_launch", "host_store", "input"),
    "leave_abruptly": (WAR, "graph_launch", "host_store", "input"),
    "race_in_child": (WAR, "graph_launch", "tensor_set", "input"),
}
BATCHED_PAIRS = {
    "set_batch": (WAR, "graph_launch", "tensor_set", "input"),
    "get_batch": (RAW, "graph_launch", "tensor_get", "output"),
    "copy_batch": (WAR, "graph_launch", "tensor_copy", "input"),
}


def check_pair(scenario, name, expected, **settings):
    *shape, tensor = expected
    racy = scenario(name, **settings)

    assert racy.status == 1, racy.stderr
    assert racy.shapes == {(*shape, "certain")}
    assert racy.findings[0]["tensors"][0] == tensor
    scenario(name, "fixed", **settings).assert_clean()
    return racy


@pytest.mark.parametrize("name", PAIRS)
def test_racy_and_fixed(scenario, name):
    check_pair(scenario, name, PAIRS[name])


@pytest.mark.parametrize("name", ["store", "upload", "device_overwrites_its_input", "peer_copy"])
def test_the_verdict_does_not_depend_on_the_schedule(scenario, name):
    check_pair(scenario, name, PAIRS[name], options=["--schedule", "late"])


@pytest.mark.parametrize("build", [NEWEST], indirect=True)
@pytest.mark.parametrize("name", BATCHED_PAIRS)
def test_batched_transfers(scenario, name):
    racy = check_pair(scenario, name, BATCHED_PAIRS[name])

    assert racy.query("SELECT operation FROM event_log WHERE form = 'n'") == [
        (BATCHED_PAIRS[name][2],)
    ]


def test_rows_picked_by_an_index_are_only_possible(scenario):
    racy = scenario("indexed_rows")

    assert racy.shapes == {(WAR, "graph_launch", "tensor_set", "possible")}
    assert racy.status == 0
    assert scenario("indexed_rows", gate=["--fail-on", "possible"]).status == 1
    scenario("indexed_rows", "fixed").assert_clean()


def test_a_free_that_waits_for_the_device_is_clean(scenario):
    recording = scenario("free_input", options=["--schedule", "late"])

    recording.assert_clean()
    assert ("SIM0",) in recording.query(
        "SELECT buffer FROM event_log WHERE operation = 'buffer_free'"
    )


def test_borrowed_memory_may_be_unmapped_under_a_watch(scenario):
    scenario("unmap_borrowed_memory").assert_clean()


def test_threads_share_one_timeline(scenario):
    recording = scenario("many_threads", "fixed")

    recording.assert_clean()
    per_thread = "SELECT count(*) FROM event_log WHERE operation = 'tensor_set' GROUP BY thread"
    assert recording.query(per_thread) == [(50,)] * 8
    times = [time for (time,) in recording.query("SELECT time_ns FROM event_log ORDER BY event")]
    assert times == sorted(times)
    assert scenario("many_threads").findings[0]["count"] == 400


def test_each_process_is_its_own(scenario):
    recording = scenario("race_in_child")
    (parent,), (child,) = recording.query("SELECT pid FROM processes ORDER BY id")

    event = recording.findings[0]["later"]["event"]
    assert recording.query("SELECT pid FROM event_log WHERE event = ?", event) == [(child,)]
    assert parent != child


def test_a_race_across_segments(scenario):
    recording = scenario("long_run")

    assert recording.shapes == {(WAR, "graph_launch", "tensor_set", "certain")}
    memsets = "SELECT count(*), count(DISTINCT footprint_id), count(DISTINCT stack_id)"
    where = "WHERE operation_id = (SELECT id FROM operations WHERE name = 'tensor_memset')"
    assert recording.query(f"{memsets} FROM all_events {where}") == [(150_000, 1, 1)]


@pytest.mark.parametrize("dwarf", ["-gdwarf-4", "-gdwarf-5"])
def test_stacks_have_functions_and_source_lines(run, compiled, build, dwarf):
    recording = run([compiled("scenarios.cpp", build, dwarf), "get"], "--simulate", "discrete")

    stack = recording.findings[0]["later"]["stack"]
    frame = next(frame for frame in stack if frame.startswith("(anonymous namespace)::get "))
    line = int(re.search(r"scenarios\.cpp:(\d+)\)$", frame)[1])
    source = (PROGRAMS / "scenarios.cpp").read_text().splitlines()
    assert "ggml_backend_tensor_get(output_in_use(bench)" in source[line - 1]


def test_ggml_opened_privately(run, compiled, build):
    library = compiled("scenarios.cpp", build, "-shared", "-fPIC")
    script = f"""
import ctypes, os, sys
arguments = (ctypes.c_char_p * 3)(b"", b"store", sys.argv[1].encode())
ctypes.CDLL({str(library)!r}, os.RTLD_LOCAL).main(3, arguments)"""

    def start(name, variant="racy"):
        return run([sys.executable, "-c", script, variant], "--simulate", "integrated")

    check_pair(start, "store", PAIRS["store"])


@pytest.mark.parametrize("build", LAYOUTS, indirect=True)
def test_our_declarations_agree_with_the_headers(compiled, build):
    program = compiled("abi_check.cpp", build, f"-I{REPOSITORY / 'tracer/native'}")

    assert subprocess.check_output(program, text=True) == "agrees\n"


@pytest.mark.parametrize("name", ["recorder", "simulator"])
def test_the_libraries_need_only_glibc_and_export_only_hooks(name):
    with native_library(name).open("rb") as file:
        elf = ELFFile(file)
        needed = {tag.needed for tag in elf.get_section_by_name(".dynamic").iter_tags("DT_NEEDED")}
        symbols = list(elf.get_section_by_name(".dynsym").iter_symbols())
    exported = [one.name for one in symbols if one["st_shndx"] != "SHN_UNDEF" and one.name]

    assert all(re.match(r"(libc|libm|libdl|libpthread)\.so|ld-linux", one) for one in needed)
    assert "ggml_backend_dev_init" in exported or "ggml_backend_dev_count" in exported
    hook = re.compile("ggml_backend_|(cu|cuda|cublas|hip|hipblas|nccl|__cuda|__hip)[A-Z]")
    io = re.compile("(__)?([pf]?(read|write)|recv|send)|[al]io_|getrandom|getentropy|syscall")
    torch = re.compile("_ZN3c1027reportMemoryUsageToProfiler|_ZN5torch8autograd6Engine7execute")
    others = {one for one in exported if not any(kind.match(one) for kind in (hook, io, torch))}
    assert others <= {
        "dlsym",
        "_exit",
        "_Exit",
        "free",
        "realloc",
        "munmap",
        "sigaction",
        "signal",
        "__sysv_signal",
        "pthread_sigmask",
        "sigprocmask",
        *OWN_SYMBOLS,
    }


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the program has x86-64 assembly")
def test_a_hook_stores_nothing_in_its_callers_frame(run, compiled, build):
    recording = run([compiled("stack_edge.cpp", build)], "--simulate", "discrete")

    assert (recording.status, recording.stdout) == (0, "2\n")
    assert recording.report["coverage"]["graph_launches"] == 1
