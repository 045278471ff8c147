"""The native libraries, built as the wheels are: against glibc 2.28, and then run on it."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from llama_builds import cache_directory, filled_once, install_packages
from support.bare import EXITED, HAS_STATUS, segments_in
from support.builds import PROGRAMS
from support.tool import REPOSITORY

OLDEST = (2, 28)
TARGET = "x86_64-conda-linux-gnu"
TOOLS = Path(sys.executable).parent


@pytest.fixture(scope="module")
def toolchain():
    prefix = cache_directory() / "toolchain-glibc-2.28"
    with filled_once(prefix) as is_new:
        if is_new:
            install_packages([], prefix, ["sysroot_linux-64 ==2.28", "gxx_impl_linux-64 14.*"])
    return prefix


@pytest.fixture(scope="module")
def libraries(toolchain, tmp_path_factory):
    folder = tmp_path_factory.mktemp("old")
    settings = {
        "CMAKE_CXX_COMPILER": toolchain / f"bin/{TARGET}-g++",
        "CMAKE_MAKE_PROGRAM": TOOLS / "ninja",
        "CMAKE_INSTALL_PREFIX": folder,
        "Python_EXECUTABLE": sys.executable,
        "HAZARD_TRACE_WERROR": "ON",
    }
    defines = [f"-D{name}={value}" for name, value in settings.items()]
    configure = ["-S", REPOSITORY, "-B", folder / "build", "-G", "Ninja", *defines]
    for step in (configure, ["--build", folder / "build", "--target", "install"]):
        subprocess.run([TOOLS / "cmake", *step], check=True, stdout=subprocess.DEVNULL)
    return folder / "hazard_trace/tracer/lib"


def run_on_old_glibc(toolchain, command, more_libraries=(), **variables):
    system = toolchain / TARGET / "sysroot/lib64"
    path = ":".join(map(str, [system, *more_libraries, toolchain / "lib"]))
    environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    loader = [system / "ld-linux-x86-64.so.2", "--library-path", path]
    result = subprocess.run([*loader, *command], env=environment, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def compile_for_old_glibc(toolchain, source, output, *flags):
    compiler = [toolchain / f"bin/{TARGET}-g++", "-std=c++17", "-pthread", PROGRAMS / source]
    subprocess.run([*compiler, "-o", output, *flags], check=True)
    return output


def needs_of(library):
    """The libraries that it needs, and the symbol versions."""
    with library.open("rb") as file:
        elf = ELFFile(file)
        needed = {tag.needed for tag in elf.get_section_by_name(".dynamic").iter_tags("DT_NEEDED")}
        section = elf.get_section_by_name(".gnu.version_r")
        groups = section.iter_versions() if section else ()
        return needed, {version.name for _, versions in groups for version in versions}


@pytest.mark.slow
@pytest.mark.xdist_group("old glibc")
def test_every_library_needs_no_more_than_that_glibc(libraries):
    installed = [path for path in libraries.rglob("*") if path.is_file()]
    assert len(installed) > 20
    for library in installed:
        needed, versions = needs_of(library)
        assert all(re.match(r"lib(c|m|dl|pthread)\.so|ld-linux|libhazard_", one) for one in needed)
        for version in versions:
            assert tuple(map(int, version.removeprefix("GLIBC_").split("."))) <= OLDEST


def operations_in(spool):
    segments = segments_in(spool)
    assert all(segment.flags == EXITED | HAS_STATUS for segment in segments)
    return [event.operation for segment in segments for event in segment.events]


@pytest.mark.slow
@pytest.mark.xdist_group("old glibc")
@pytest.mark.parametrize("vendor", ["cuda", "hip"])
def test_the_recorder_and_the_stand_ins_run_on_it(toolchain, libraries, tmp_path, vendor):
    cuda = libraries / "libhazard_standin_cuda.so"
    program = compile_for_old_glibc(toolchain, "hosts.cpp", tmp_path / "hosts", cuda)
    standins = sorted(libraries.glob(f"libhazard_standin_{vendor}*.so"))
    preload = [libraries / "libhazard_recorder.so", libraries / "libhazard_demangle.so", *standins]

    output = run_on_old_glibc(
        toolchain,
        [program, "names_its_glibc"],
        [libraries],
        LD_PRELOAD=":".join(map(str, preload)),
        LD_AUDIT=libraries / "libhazard_standin_audit.so",
        HAZARD_TRACE_SPOOL=tmp_path,
    )

    assert output == "2.28\n"
    assert operations_in(tmp_path).count("kernel_launch") == 1


@pytest.mark.slow
@pytest.mark.xdist_group("old glibc")
def test_the_simulator_runs_on_it(toolchain, libraries, build, tmp_path):
    ggml = [f"-I{build.headers[0]}", f"-L{build.libraries}", "-lggml", "-lggml-base"]
    program = compile_for_old_glibc(
        toolchain, "scenarios.cpp", tmp_path / "scenarios", *ggml, "-Wl,--allow-shlib-undefined"
    )

    run_on_old_glibc(
        toolchain,
        [program, "store"],
        [build.libraries],
        LD_PRELOAD=f"{libraries}/libhazard_recorder.so:{libraries}/libhazard_simulator.so",
        HAZARD_TRACE_SIMULATE="integrated",
        HAZARD_TRACE_SPOOL=tmp_path,
    )

    assert {"graph_launch", "host_store"} <= set(operations_in(tmp_path))


def test_wheels_are_built_for_that_glibc_on_both_architectures():
    wheels = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["tool"]["cibuildwheel"]

    for architecture in ("x86_64", "aarch64"):
        assert architecture in wheels["linux"]["archs"]
        assert wheels[f"manylinux-{architecture}-image"] == "manylinux_{}_{}".format(*OLDEST)
