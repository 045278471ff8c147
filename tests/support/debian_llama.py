"""Debian testing's llama.cpp with its real ggml-hip, unpacked into the cache. Nothing is installed.

It comes without ROCm, so it needs `--simulate hip`. It takes 130 MB to fetch and 1.3 GB unpacked.
"""

import os
import platform
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from llama_builds import cache_directory, filled_once, install_packages
from support.builds import Build

_TOOLS = ["llama.cpp-tools", "llama.cpp-tools-extra", "llama.cpp-tests"]
ARCHITECTURE_TEST = "usr/libexec/x86_64-linux-gnu/llama.cpp-tests/test-llama-archs"
_PROGRAMS = [
    "usr/bin/llama-server",
    "usr/bin/llama-perplexity",
    "usr/bin/llama-bench",
    ARCHITECTURE_TEST,
]
_LIBRARIES = "usr/lib/x86_64-linux-gnu"
_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def debian_hip_build() -> Build:
    if not shutil.which("apt-get") or platform.freedesktop_os_release()["ID"] != "debian":
        pytest.skip("Debian's llama.cpp is fetched with Debian's apt, which this machine lacks")
    prefix = cache_directory() / "debian-llama"
    with filled_once(prefix) as is_new, tempfile.TemporaryDirectory() as folder:
        if is_new:
            _unpack(_TestingArchive(Path(folder)), prefix)
            _use_own_libraries(prefix, _fetch_patchelf(Path(folder) / "patchelf"))
            _put_backends_beside_programs(prefix)
    return Build("debian", prefix / "usr/bin", prefix / _LIBRARIES, ())


class _TestingArchive:
    """Debian testing on the machine's own mirror, with apt's state kept in a folder."""

    def __init__(self, folder: Path):
        self.folder = folder
        for name in ("lists/partial", "parts"):
            (folder / name).mkdir(parents=True)
        (folder / "status").touch()
        (folder / "sources.list").write_text(f"deb [signed-by={_KEYRING}] {_mirror()} testing main")
        self._apt("apt-get", "update", "--error-on=any")

    def with_libraries(self, packages: list[str]) -> set[str]:
        """The packages, and all the libraries that they depend on."""
        found, new = set(), set(packages)
        while new:
            found |= new
            listing = self._apt("apt-cache", "depends", "--important", *new)
            new = set(re.findall(r"Depends: (z?lib\S+)", listing)) - found
        return found

    def download(self, packages: set[str]) -> list[Path]:
        self._apt("apt-get", "download", *packages)
        return list(self.folder.glob("*.deb"))

    def _apt(self, *command: str) -> str:
        places = {
            "Etc::SourceList": "sources.list",
            "Etc::SourceParts": "parts",
            "State::Lists": "lists",
            "State::status": "status",
            "Cache": ".",
        }
        options = [f"-oDir::{name}={self.folder / place}" for name, place in places.items()]
        untranslated = {**os.environ, "LC_ALL": "C"}
        return subprocess.check_output(
            [*command, *options], cwd=self.folder, env=untranslated, text=True
        )


def _mirror() -> str:
    """Where the machine's own release of Debian comes from."""
    query = ["apt-get", "indextargets", "--no-release-info", "--format", "$(RELEASE) $(REPO_URI)"]
    sources = subprocess.check_output([*query, "Component: main"], text=True).splitlines()
    own = {platform.freedesktop_os_release().get("VERSION_CODENAME"), "stable", "testing", "sid"}
    mirrors = [uri for release, uri in map(str.split, sources) if release in own]
    assert mirrors, "apt has no source for this release of Debian"
    return mirrors[0]


def _unpack(archive: _TestingArchive, prefix: Path) -> None:
    packages = archive.with_libraries(_TOOLS)
    (ggml,) = [name for name in packages if re.fullmatch(r"libggml\d+", name)]
    for package in archive.download({*packages, f"{ggml}-backend-hip"}):
        subprocess.run(["dpkg-deb", "--extract", package, prefix], check=True)


def _fetch_patchelf(prefix: Path) -> Path:
    install_packages([], prefix, ["patchelf"])
    return prefix / "bin/patchelf"


def _use_own_libraries(prefix: Path, patchelf: Path) -> None:
    """Has the programs run on the newer C library that came with them.

    A program's DT_RPATH serves all its libraries, except those with a search path of their own.
    """
    libraries = prefix / _LIBRARIES
    for pattern in ("llama/*.so*", "libllama*.so*", "libmtmd*.so*"):
        for library in {path.resolve() for path in libraries.glob(pattern)}:
            subprocess.run([patchelf, "--remove-rpath", library], check=True)
    loader = ["--set-interpreter", libraries / "ld-linux-x86-64.so.2"]
    search = ["--force-rpath", "--set-rpath", f"{libraries}:{libraries / 'llama'}"]
    for program in _PROGRAMS:
        subprocess.run([patchelf, *loader, *search, prefix / program], check=True)


def _put_backends_beside_programs(prefix: Path) -> None:
    for name in ("libggml-cpu-x64.so", "libggml-hip.so"):
        (backend,) = (prefix / _LIBRARIES).rglob(name)
        for folder in {(prefix / program).parent for program in _PROGRAMS}:
            (folder / name).symlink_to(backend)
