"""The parts that hook a static ggml: moved instructions, and the tables that were released."""

import platform
import re
import subprocess

import pytest

from support.builds import LAYOUTS
from support.tool import REPOSITORY

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="detours need x86-64")

NATIVE = f"-I{REPOSITORY / 'tracer/native'}"


def output_of(*command):
    return subprocess.check_output(command, text=True)


@pytest.mark.parametrize("flags", [(), pytest.param(("-no-pie",), marks=pytest.mark.slow)])
def test_a_function_is_hooked_and_gives_the_same_result_or_is_left_alone(compiled, flags):
    lines = output_of(compiled("detours.cpp", None, NATIVE, *flags)).splitlines()

    outcomes = dict(line.split() for line in lines)
    refused = {"loops_back", "returns_early", "unknown", "unpadded"}
    assert len(outcomes) == 13
    assert outcomes == {name: "refused" if name in refused else "hooked" for name in outcomes}


@pytest.mark.slow
def test_instructions_are_as_long_as_objdump_says(compiled, build, tmp_path):
    library, code = build.libraries / "libggml-base.so", tmp_path / "code"
    output_of("objcopy", "-O", "binary", "-j", ".text", library, code)
    listing = output_of("objdump", "-Dz", "-bbinary", "-mi386:x86-64", "--no-show-raw-insn", code)

    starts = output_of(compiled("detours.cpp", None, NATIVE), code).split()

    assert len(starts) > 50_000
    assert starts == re.findall(r"^ *(\w+):\t", listing, re.MULTILINE)


@pytest.mark.slow
@pytest.mark.parametrize("build", LAYOUTS, indirect=True)
def test_each_releases_tables_are_known(compiled, build):
    program = compiled("released_tables.cpp", None, NATIVE, "-ldl")

    assert output_of(program, build.libraries / "libggml-base.so") == "4\n"
