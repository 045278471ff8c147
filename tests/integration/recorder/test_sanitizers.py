"""The recorder under the compiler's sanitizers, and in programs that are built with one."""

import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from hazard_trace.tracer.libraries import native_library
from support.bare import EXITED, HAS_STATUS, on_standin, run_recorded, segments_in
from support.builds import compile_program
from support.tool import REPOSITORY

NATIVE = REPOSITORY / "tracer/native"
RUNTIMES = {"address,undefined": "libasan.so", "thread": "libtsan.so"}
OPTIONS = {
    "address,undefined": {"ASAN_OPTIONS": "detect_stack_use_after_return=1"},
    # The child of a fork starts threads of its own. To set handlers, the sanitizer would call the
    # recorder's sigaction, which is instrumented, before it is ready for that.
    "thread": {
        "TSAN_OPTIONS": "halt_on_error=1 die_after_fork=0 "
        "handle_segv=0 handle_sigbus=0 handle_sigfpe=0"
    },
}
# The leak checker in a forked child still lists the recorder's threads of the parent.
PARENTS_THREAD = re.compile(r"==\d+==Running thread \d+ was not suspended\. False leaks .*\n")


def sanitized_recorder(folder, sanitizers, includes):
    sources = sorted([*NATIVE.glob("common/*.cpp"), *NATIVE.glob("recorder/**/*.cpp")])
    (folder / "all.cpp").write_text("".join(f'#include "{source}"\n' for source in sources))
    flags = [*includes, "-shared", "-fPIC", "-fvisibility=hidden", "-D_GLIBCXX_ASSERTIONS"]
    checks = [f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all"]
    link = [f"-Wl,--version-script={NATIVE / 'exports.map'}", "-static-libgcc", "-ldl"]
    return compile_program(folder / "all.cpp", folder / "libsanitized.so", *flags, *checks, *link)


def runtime_of(sanitizers):
    command = [os.environ.get("CXX", "c++"), f"-print-file-name={RUNTIMES[sanitizers]}"]
    return subprocess.check_output(command, text=True).strip()


def with_a_safe_name(library, folder):
    """ThreadSanitizer cannot see the loader's lock, so it excuses reads of a library's name. It
    forgets the terminator, which then counts as a race if it begins a word of its own."""
    padding = -len(os.fsencode(folder / "lib")) % 8 + 1
    return shutil.copy(library, folder / ("lib" + "x" * padding))


@pytest.mark.slow
@pytest.mark.parametrize("sanitizers", RUNTIMES)
def test_sixteen_threads_with_fork_dlclose_and_signals(
    compiled, native_includes, build, tmp_path, sanitizers
):
    runtime = compiled("empty_runtime.cpp", None, "-shared", "-fPIC")
    library = compiled("callers.cpp", None, "-O2", "-shared", "-fPIC", "-DFRAME=1000")
    program = compiled("crowd.cpp", build, str(runtime), "-ldl")
    library = with_a_safe_name(library, tmp_path)
    recorder = sanitized_recorder(tmp_path, sanitizers, native_includes)
    preload = f"{runtime_of(sanitizers)}:{recorder}:{native_library('simulator')}"
    settings = {"HAZARD_TRACE_SIMULATE": "integrated", "HAZARD_TRACE_MAX_SIZE": 1 << 20}
    settings |= OPTIONS[sanitizers]

    for ending in ("exit", "signal"):
        spool = tmp_path / ending
        spool.mkdir()
        result = run_recorded([program, library, ending], spool, LD_PRELOAD=preload, **settings)

        assert result.returncode == 0 and "Sanitizer" not in result.stderr, result.stderr
        assert result.stdout == "8 children, 40 unloads, signals: yes\n"
        segments = segments_in(spool)
        last_flags = {segment.pid: segment.flags for segment in segments}
        assert list(last_flags.values()) == [EXITED | HAS_STATUS] * 9
        assert all(segment.is_sound() for segment in segments)
        assert max(segment.sequence for segment in segments) > 2
        assert "graph_launch" in {event.operation for one in segments for event in one.events}


@pytest.mark.slow
def test_a_crowd_without_a_hazard_is_clean(run, compiled, build):
    runtime = compiled("empty_runtime.cpp", None, "-shared", "-fPIC")
    library = compiled("callers.cpp", None, "-O2", "-shared", "-fPIC", "-DFRAME=1000")
    program = compiled("crowd.cpp", build, str(runtime), "-ldl")

    recording = run([program, library, "signal"], "--simulate", "integrated")

    assert recording.findings == []
    assert recording.report["coverage"]["graph_launches"] > 16 * 60


@pytest.fixture
def asan_hosts(compiled):
    return compiled("hosts.cpp", None, "-fsanitize=address", *on_standin())


@pytest.mark.slow
def test_an_address_sanitizer_build_under_run(run, asan_hosts):
    assert run([asan_hosts, "races"], "--simulate", "cuda").status == 1
    run([asan_hosts, "races", "fixed"], "--simulate", "cuda").assert_clean()


def test_an_address_sanitizer_build_under_plain_variables(asan_hosts, tmp_path):
    result = run_recorded([asan_hosts, "has_children", "fixed"], tmp_path)

    assert (result.returncode, PARENTS_THREAD.sub("", result.stderr)) == (0, "")
    assert [segment.flags for segment in segments_in(tmp_path)] == [EXITED | HAS_STATUS] * 3


@pytest.mark.slow
def test_a_fork_just_after_the_first_call_leaves_the_sanitizers_allocator_free(
    asan_hosts, tmp_path
):
    """Many at once, so that the recorder's thread is often held up while it starts."""

    def status(number):
        (spool := tmp_path / str(number)).mkdir()
        return run_recorded([asan_hosts, "has_children", "fixed"], spool).returncode

    with ThreadPoolExecutor(5) as pool:
        assert list(pool.map(status, range(60))) == [0] * 60


def test_address_sanitizer_still_finds_the_programs_own_bugs(asan_hosts, tmp_path):
    result = run_recorded([asan_hosts, "uses_freed_memory"], tmp_path)

    assert "heap-use-after-free" in result.stderr
    assert len(segments_in(tmp_path)[0].events) == 6


@pytest.mark.slow
@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_a_sanitized_ggml_program_on_a_simulated_gpu(run, compiled, build, sanitizer):
    program = compiled("scenarios.cpp", build, f"-fsanitize={sanitizer}")
    settings = {"env": {"ASAN_OPTIONS": "detect_leaks=0"}}

    assert run([program, "store"], "--simulate", "integrated", **settings).status == 1
    run([program, "store", "fixed"], "--simulate", "integrated", **settings).assert_clean()
