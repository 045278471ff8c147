"""What `doctor` says of programs, of their ggml's devices and of the machine's GPUs."""

import ctypes.util
import shutil
from pathlib import Path

import pytest

from hazard_trace.tracer.launch.simulation import simulator_libraries
from hazard_trace.tracer.trace.events import Simulation
from llama_builds import fetch_cuda_build
from support.builds import LAYOUTS, NEWEST
from support.doctor import doctor, fetch_bindings, run_doctor
from support.importer import link
from support.tool import assert_one_line_error

pytestmark = pytest.mark.slow

SHARED = ("-shared", "-fPIC")


def simulating(device):
    libraries = simulator_libraries(Simulation(device, 1, "eager", 0)).preload
    return {"LD_PRELOAD": ":".join(map(str, libraries)), "HAZARD_TRACE_SIMULATE": device}


def test_a_packaged_build_can_be_recorded_and_is_told_how_to_get_source_lines(build):
    rows = doctor("llama-server", env={"PATH": str(build.programs)})

    assert rows["Verdict"] == "llama-server can be recorded (ggml)."
    assert rows["ggml layer"] == "recorded in libggml-base.so.0"
    assert rows["cuda layer"] == rows["hip layer"] == "not used"
    assert "no source lines" in rows["Lines"] and "RelWithDebInfo" in rows["Lines"]


@pytest.mark.parametrize("build", [NEWEST], indirect=True)
def test_a_build_with_line_tables_has_names_and_lines(build):
    rows = doctor(build.programs / "llama-server")

    assert (rows["Functions"], rows["Lines"]) == ("all named", "source lines found")


def test_the_files_that_lack_names_or_lines_are_named(tmp_path):
    library = link(tmp_path / "libbare.so", "-s", exports=["llama_decode"])
    rows = doctor(link(tmp_path / "program", "-g", library, shared=False))

    assert rows["Functions"] == "only exported ones are named in libbare.so"
    assert rows["Lines"].startswith("no source lines in libbare.so; build with")


@pytest.mark.parametrize("build", LAYOUTS, indirect=True)
def test_a_gpu_that_accepts_its_pinned_buffer_type_allows_the_input_race(build):
    rows = doctor(build.programs / "llama-server", env=simulating("integrated"))

    assert rows["ggml GPUs"].startswith("SIM0 ")
    assert rows["ggml GPUs"].endswith("computes straight from pinned host memory (SIM_Host)")
    assert rows["Input race"].startswith("can happen on SIM0:")


def test_a_gpu_that_refuses_its_pinned_buffer_type_does_not(build):
    rows = doctor(build.programs / "llama-server", env=simulating("discrete"))

    assert rows["ggml GPUs"].endswith("does not compute from pinned host memory (SIM_Host)")
    assert rows["Input race"].startswith("not here")


def test_the_real_cuda_backend_is_recorded_and_gives_its_own_answer():
    rows = doctor(fetch_cuda_build(7880) / "bin/llama-server", env=simulating("cuda"))

    assert rows["Verdict"] == "llama-server can be recorded (ggml, cuda)."
    assert rows["cuda layer"] == "recorded in libggml-cuda.so.0"
    assert rows["ggml GPUs"].endswith("does not compute from pinned host memory (CUDA_Host)")


@pytest.mark.parametrize("build", [5649], indirect=True)
def test_the_cpu_and_blas_are_no_gpus(build):
    rows = doctor(build.libraries / "libllama.so")

    assert rows["ggml GPUs"].startswith("none on this machine")
    assert "Input race" not in rows


@pytest.fixture
def beside(build, tmp_path):
    """A program that uses the build's ggml, alone in a folder that can take plugins."""
    flags = [f"-L{build.libraries}", f"-Wl,--disable-new-dtags,-rpath,{build.libraries}", "-lggml"]
    return link(tmp_path / "program", *flags, shared=False)


def test_a_backend_that_crashes_is_a_stated_result(beside, compiled):
    shutil.copy(compiled("broken_plugin.cpp", None, *SHARED), beside.with_name("libggml-cuda.so"))
    rows = doctor(beside)

    assert rows["ggml GPUs"].endswith("was killed by SIGABRT: the device is on fire")
    assert "Input race" not in rows


def test_a_backend_that_hangs_is_a_stated_result(beside, compiled):
    plugin = compiled("broken_plugin.cpp", None, *SHARED)
    rows = doctor(beside, "--timeout", 1, env={"GGML_BACKEND_PATH": str(plugin), "HANG": "1"})

    assert rows["ggml GPUs"].startswith("unknown: it gave no answer in 1 s")


def test_a_plugin_adds_its_layer_its_unmodelled_imports_and_its_missing_libraries(beside):
    runtime = link(beside.parent / "elsewhere/libgone.so", "-Wl,-soname,libgone.so")
    imports = ["hipGetDeviceCount", "hipIpcOpenMemHandle"]
    link(
        beside.with_name("libggml-hip.so"), runtime, imports=imports, exports=["ggml_backend_init"]
    )
    link(beside.with_name("libggml-no-plugin.so"), imports=["cudaIpcOpenMemHandle"])
    rows = doctor(beside)

    assert (rows["hip layer"], rows["cuda layer"]) == ("recorded in libggml-hip.so", "not used")
    assert rows["Unmodelled"].startswith("libggml-hip.so imports hipIpcOpenMemHandle;")
    assert rows["Missing"].startswith("libgone.so, so ggml will skip libggml-hip.so;")
    assert rows["Verdict"] == "program can be recorded in part (ggml, hip)."


def constant(tmp_path, *texts, section=".rodata"):
    """Assembly that puts strings into a file."""
    strings = "".join(f'.string "{text}"\n' for text in ("", *texts))
    stack = '.section .note.GNU-stack,"",@progbits\n'
    (tmp_path / "constant.s").write_text(f'.section {section},"a"\n{strings}{stack}')
    return tmp_path / "constant.s"


def test_plugins_are_found_in_a_folder_that_was_compiled_in(tmp_path):
    folder = tmp_path / "backends"
    link(folder / "libggml-cuda.so", imports=["cudaGetDevice"], exports=["ggml_backend_init"])
    exports = ["ggml_backend_load_all_from_path"]
    registry = link(tmp_path / "libggml.so", constant(tmp_path, "/tmp", folder), exports=exports)

    assert doctor(registry)["cuda layer"] == "recorded in libggml-cuda.so"


@pytest.mark.parametrize(
    ("layer", "texts", "section", "fix"),
    [
        ("ggml", ["MUL_MAT_ID", "GET_ROWS_BACK"], ".rodata", "-DBUILD_SHARED_LIBS=ON"),
        ("cuda", ["cudaErrorInsufficientDriver", "libcuda.so.1"], ".rodata", "-cudart shared"),
        ("cuda", [], ".nvFatBinSegment", "-cudart shared"),
    ],
)
def test_a_static_copy_is_recognised_even_when_stripped(tmp_path, layer, texts, section, fix):
    copy = constant(tmp_path, *texts, section=section)
    rows = doctor(link(tmp_path / "program", "-s", copy, shared=False))

    seen, verdict = {
        "ggml": ("not seen in program", "cannot be recorded"),
        "cuda": ("recorded as driver calls in program", "can be recorded (cuda)"),
    }[layer]

    assert rows[f"{layer} layer"].startswith(seen)
    assert fix in rows[f"{layer} layer"]
    assert rows["Verdict"] == f"program {verdict}."


def test_programs_that_the_recorder_cannot_enter(compiled, tmp_path):
    privileged = Path(shutil.copy(compiled("idle.cpp"), tmp_path / "privileged"))
    privileged.chmod(0o4755)
    content = bytearray(compiled("idle.cpp").read_bytes())
    content[18:20] = (243).to_bytes(2, "little")  # e_machine
    (tmp_path / "foreign").write_bytes(content)
    reasons = {
        compiled("idle.cpp", None, "-static"): "statically linked",
        privileged: "set-user-ID",
        tmp_path / "foreign": "RISC-V",
    }

    for program, reason in reasons.items():
        rows = doctor(program)
        assert reason in rows["Obstacle"]
        assert rows["Verdict"] == f"{program.name} cannot be recorded."


def test_an_address_sanitizer_build_is_told_what_to_preload(tmp_path):
    runtime = link(tmp_path / "libasan.so.8", exports=["__asan_init"])
    rows = doctor(link(tmp_path / "program", runtime, shared=False))

    assert rows["Sanitizer"].endswith(f"LD_PRELOAD={runtime}")


def test_a_gpu_program_without_its_runtime_is_pointed_to_the_stand_in(tmp_path):
    runtime = link(tmp_path / "gone/libcudart.so.99", "-Wl,-soname,libcudart.so.99")
    rows = doctor(link(tmp_path / "program", runtime, imports=["cudaGetDevice"], shared=False))

    assert rows["Missing"].startswith("libcudart.so.99; install")
    assert "cannot start here; `run --simulate cuda`" in rows["Verdict"]


def test_names_from_files_stay_plain_text(tmp_path):
    gone = link(tmp_path / "gone/lib.so", "-Wl,-soname,lib\x1b[2J.so")
    rows = doctor(link(tmp_path / "a\x1b[31m\nb", gone, shared=False))

    assert rows["Missing"].startswith(r"lib\x1b[2J.so;")
    assert rows["Verdict"] == r"a\x1b[31m\nb cannot start here."


def test_what_cannot_be_looked_at_is_one_clear_line(tmp_path):
    (tmp_path / "script").write_text("#!/bin/sh\n")

    assert_one_line_error(run_doctor("no-such-program"), "no-such-program", "PATH")
    assert_one_line_error(run_doctor(tmp_path / "gone"), "gone does not exist")
    assert_one_line_error(run_doctor(tmp_path / "script"), "not an ELF program")


@pytest.fixture(scope="module")
def drivers(compiled, tmp_path_factory):
    """The variables that put the vendors' real bindings over made-up drivers."""
    folder = tmp_path_factory.mktemp("drivers")
    for name in ("libcuda.so.1", "libamdhip64.so"):
        shutil.copy(compiled("gpu_drivers.cpp", None, *SHARED), folder / name)
    return {"PYTHONPATH": str(fetch_bindings()), "LD_LIBRARY_PATH": str(folder)}


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        (0, r"0: Test card, has its own memory 1: Test \x1b[31mAPU, shares host memory"),
        (100, "none"),
    ],
)
def test_the_bindings_list_the_gpus(drivers, status, expected):
    rows = doctor(env={**drivers, "DRIVER_STATUS": str(status)})

    assert rows["CUDA GPUs"] == rows["HIP GPUs"] == expected


def test_a_driver_that_fails_is_quoted(drivers):
    rows = doctor(env={**drivers, "DRIVER_STATUS": "3"})

    assert rows["CUDA GPUs"] == "unknown: the driver answered CUDA_ERROR_NOT_INITIALIZED"
    assert rows["HIP GPUs"] == "unknown: the driver answered hipErrorNotInitialized"


def test_a_runtime_that_lacks_a_library_names_it(tmp_path):
    gone = link(tmp_path / "gone/libgone.so.2", "-Wl,-soname,libgone.so.2")
    link(tmp_path / "libamdhip64.so", gone)
    rows = doctor(env={"PYTHONPATH": str(fetch_bindings()), "LD_LIBRARY_PATH": str(tmp_path)})

    assert rows["HIP GPUs"].endswith("could not be loaded; it needs libgone.so.2")


@pytest.mark.skipif(
    any(map(ctypes.util.find_library, ["cuda", "amdhip64"])), reason="a driver is installed"
)
def test_a_missing_driver_is_a_plain_hint():
    rows = doctor(env={"PYTHONPATH": str(fetch_bindings())})

    assert rows["CUDA GPUs"] == "unknown: no NVIDIA driver could be loaded"
    assert rows["HIP GPUs"] == "unknown: ROCm's libamdhip64.so could not be loaded"


def test_missing_bindings_are_a_plain_hint(tmp_path):
    for package in ("cuda", "hip"):
        (tmp_path / f"{package}.py").touch()
    rows = doctor(env={"PYTHONPATH": str(tmp_path)})

    assert rows["CUDA GPUs"].endswith("pip install cuda-python")
    assert rows["HIP GPUs"].endswith("pip install hip-python")
