"""The real llama.cpp builds that the tests run, and programs compiled against them."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from llama_builds import fetch_build
from support import upstream
from support.tool import free_port

PROGRAMS = Path(__file__).parents[1] / "programs"
NEWEST = pytest.param("newest", marks=pytest.mark.upstream)
# One build of each interface layout.
LAYOUTS = [5649, 6441, 7880, 9222, NEWEST]
KNOWN_HARMLESS = ("--suppressions", "llama.cpp")


@dataclass(frozen=True)
class Build:
    name: int | str
    programs: Path
    libraries: Path
    headers: tuple[Path, ...]

    def tool(self, name, model, *arguments):
        return [self.programs / name, "-m", model, "-t", "1", *arguments]

    def server(self, model, *arguments, port=None):
        return self.tool("llama-server", model, "--port", port or free_port(), *arguments)

    def compile(self, source, output, *flags, libraries=("ggml", "ggml-base")):
        search = [f"-I{folder}" for folder in self.headers]
        link = [
            f"-L{self.libraries}",
            f"-Wl,-rpath,{self.libraries}",
            "-Wl,--allow-shlib-undefined",
        ]
        return compile_program(
            source, output, *search, *flags, *link, *(f"-l{x}" for x in libraries)
        )


def on_builds(*names, quick=1):
    """Runs a test on each of these builds. All but the first few are left to the slow suite."""
    marks = [() if index < quick else pytest.mark.slow for index in range(len(names))]
    builds = [
        NEWEST if name == "newest" else pytest.param(name, marks=mark)
        for name, mark in zip(names, marks, strict=True)
    ]
    return pytest.mark.parametrize("build", builds, indirect=True)


def get_build(name):
    if name != "newest":
        prefix = fetch_build(name)
        return Build(name, prefix / "bin", prefix / "lib", (prefix / "include",))
    assert upstream.COMPLETE.exists(), "run `make test-upstream`, which builds it"
    headers = (upstream.SOURCE / "ggml/include", upstream.SOURCE / "ggml/src")
    return Build(name, upstream.BUILD / "bin", upstream.BUILD / "bin", headers)


def compile_program(source, output, *flags):
    warnings = ["-Wall", "-Wextra", "-Werror"]
    compiler = [os.environ.get("CXX", "c++"), "-std=c++17", "-g1", "-pthread", *warnings]
    subprocess.run([*compiler, PROGRAMS / source, "-o", output, *flags], check=True)
    return output


def with_library(library):
    """A wrapper command that loads a library ahead of the build's own, and behind the recorder."""
    return ["sh", "-c", f'LD_PRELOAD="$LD_PRELOAD:{library}" exec "$@"', "sh"]
