"""`doctor` must find the libraries that the real loader finds."""

import os
import re
import subprocess

import pytest

from hazard_trace.tracer.doctor.binary import read_binary
from hazard_trace.tracer.doctor.loader import Loader
from support.importer import link

RPATH = "-Wl,--disable-new-dtags,-rpath,"
RUNPATH = "-Wl,--enable-new-dtags,-rpath,"


def assert_same_as_ldd(program):
    listing = subprocess.run(["ldd", program], capture_output=True, text=True, check=True).stdout
    loader = Loader(read_binary(str(program)))

    found = {os.path.realpath(one.path) for one in loader.files[1:]}
    assert found == set(map(os.path.realpath, re.findall(r"(/\S+) \(0x", listing)))
    assert loader.missing(loader.program) == sorted(re.findall(r"(\S+) => not found", listing))


def test_a_real_build(build):
    assert_same_as_ldd(build.programs / "llama-server")


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    """Folders `a` and `b` each hold libouter, which needs libinner. b's has a RUNPATH to a."""
    root = tmp_path_factory.mktemp("tree")
    for folder, flags in (("a", []), ("b", [f"{RUNPATH}$ORIGIN/../a"])):
        inner = link(root / folder / "libinner.so", "-Wl,-soname,libinner.so")
        link(root / folder / "libouter.so", "-Wl,-soname,libouter.so", inner, *flags)
    return root


@pytest.mark.parametrize(
    "search", [f"{RPATH}$ORIGIN/a", f"{RPATH}/nowhere:${{ORIGIN}}/b", f"{RUNPATH}$ORIGIN/a"]
)
def test_rpath_runpath_and_the_library_path(tree, search, monkeypatch):
    program = link(tree / "program", search, tree / "a/libouter.so", shared=False)
    monkeypatch.chdir(tree)

    for library_path in ("", f"{tree}/a", f"/nowhere;{tree}/b"):
        monkeypatch.setenv("LD_LIBRARY_PATH", library_path)
        assert_same_as_ldd(program)
