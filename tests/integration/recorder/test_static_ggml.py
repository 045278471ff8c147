"""A ggml that is linked in gives what the shared one does, or says why it cannot.

The only GPU backend that is linked in is a mock over HIP. No unstripped ollama has been tried: one
test imitates its shape.
"""

import platform

import pytest

from support.builds import KNOWN_HARMLESS, NEWEST
from support.doctor import doctor
from support.gpu_toolkits import toolkit
from support.static_builds import INCLUDES, StaticBuilds

pytestmark = [
    pytest.mark.usefixtures("build"),
    pytest.mark.parametrize("build", [NEWEST], indirect=True),
    pytest.mark.skipif(platform.machine() != "x86_64", reason="detours need x86-64"),
]

INTEGRATED = ("--simulate", "integrated")
COLLECTED = "-Wl,--gc-sections"
SERVERS_IDS = {"9b51322c", "2b12322c", "489f322c"}
STORE = {("write-after-read", "graph_launch", "host_store", "certain")}


@pytest.fixture(scope="module")
def static(tmp_path_factory):
    return StaticBuilds(tmp_path_factory.mktemp("static"))


@pytest.fixture
def opener(compiled):
    return compiled("open_libraries.cpp", None, "-ldl")


@pytest.fixture
def serve(run, build, model):
    def start(device, *program):
        arguments = build.server(model, "-ngl", 99, "-np", 4, "-ub", 16)[1:]
        return run([*program, *arguments], "--simulate", device, "--exercise", gate=KNOWN_HARMLESS)

    return start


def calls_of(recording):
    return recording.query(
        """SELECT operation, count(*) FROM event_log WHERE operation LIKE 'tensor%'
        OR operation LIKE '%graph%' OR operation LIKE 'buffer%' GROUP BY 1"""
    )


def test_a_server_with_inlined_and_dropped_functions(static, serve, exercise):
    server = static.server("llama-server", COLLECTED, recompiled=static.released)

    racy, control = serve("integrated", server), serve("discrete", server)

    assert racy.ids == SERVERS_IDS
    control.assert_clean()
    assert calls_of(control) == calls_of(exercise("discrete"))
    assert doctor(server)["Verdict"] == "llama-server can be recorded (ggml)."


def test_a_server_in_a_library_that_exports_nothing(static, serve, opener):
    library = static.server("libserver.so", *static.hiding)

    assert serve("integrated", opener, library).ids == SERVERS_IDS


def test_a_backend_over_a_gpu_runtime_that_is_linked_in_too(static, run, build, model, tmp_path):
    hip = toolkit("hip")
    backend = hip.compile("hip_backend.cpp", tmp_path / "backend.o", "-c", *INCLUDES)
    runtime = hip.libraries / hip.runtime, "-Wl,--allow-shlib-undefined"
    arguments = build.server(model, "-ngl", 99, "-sm", "tensor", "-fa", "on", "-fit", "off")[1:]
    command = [static.server("over-hip", backend, *runtime), *arguments]

    recording = run(command, "--simulate", "hip", "--devices", 2, "--exercise", gate=KNOWN_HARMLESS)

    recording.assert_clean()
    assert recording.report["coverage"]["layers"] == ["ggml", "hip", "host"]
    assert recording.query("SELECT 1 FROM event_log WHERE operation = 'all_reduce'")


@pytest.mark.parametrize("kind", ["fixed address", "exported", "collected", "hidden", "symbolic"])
def test_each_way_to_link_it(run, static, opener, kind):
    command = {
        "fixed address": lambda: [static.scenarios("fixed", "-no-pie")],
        "exported": lambda: [static.scenarios("exported", "-rdynamic", "-s")],
        "collected": lambda: [static.scenarios("collected", COLLECTED, recompiled=static.released)],
        "hidden": lambda: [opener, static.scenarios("libhidden.so", *static.hiding)],
        "symbolic": lambda: [opener, static.scenarios("libown.so", "-shared", "-Wl,-Bsymbolic")],
    }[kind]()

    racy = run([*command, "free_input"], "--simulate", "metal")

    assert racy.shapes == {("use-after-free", "graph_launch", "buffer_free", "certain")}
    run([*command, "free_input", "fixed"], "--simulate", "metal").assert_clean()


def test_a_plugin_that_brings_a_shared_ggml_along(run, static, build, tmp_path):
    """ollama is built this way."""
    flags = "-shared", "-fPIC"
    plugin = build.compile("plugin.cpp", tmp_path / "plugin.so", *flags, libraries=["ggml-base"])
    program, env = static.scenarios("with-plugin"), {"TEST_PLUGIN": str(plugin)}

    assert run([program, "store"], env=env).shapes == STORE
    run([program, "store", "fixed"], env=env).assert_clean()


def test_a_stripped_program_says_so_first(run, static):
    program = static.scenarios("bare", "-s")
    reason = "stripped of its symbols; use a copy that is not stripped, or build it with -DBUILD_"

    recording = run([program, "store"], *INTEGRATED)

    assert recording.report["verdict"] == "inconclusive"
    assert reason in recording.report["reasons"][0]
    assert reason in doctor(program)["ggml layer"]


def test_link_time_optimisation_is_a_gap(run, static):
    objects = static.recompile(["ggml-backend.cpp", "ggml.c"], "-O2", "-flto")
    program = static.scenarios("optimised", "-O2", "-flto=auto", "-rdynamic", recompiled=objects)

    run([program, "store"], *INTEGRATED).assert_inconclusive("link-time optimisation")


def test_a_second_copy_is_a_gap(run, static, opener):
    first, second = (static.scenarios(f"lib{name}.so", *static.hiding) for name in ("a", "b"))

    recording = run([opener, second, "store"], *INTEGRATED, env={"ALSO_OPEN": str(first)})

    recording.assert_inconclusive("libb.so has ggml linked in statically, and is not the")
