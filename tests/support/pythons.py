"""conda-forge's builds of CPython, fetched into the cache."""

import sys
from pathlib import Path

import pytest

from llama_builds import cache_directory, filled_once, install_packages

OWN = "own"
"""The one that runs the tests."""
RELEASES = ["3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t"]


def on_pythons(*releases, quick=True):
    """Runs a test on the tests' own Python, and in the slow suite on each of these."""
    slow = [pytest.param(release, marks=pytest.mark.slow) for release in releases]
    own = pytest.param(OWN, marks=() if quick else pytest.mark.slow)
    return pytest.mark.parametrize("python", [own, *slow], indirect=True)


def fetch_python(release: str) -> Path:
    if release == OWN:
        return Path(sys.executable)
    version = release.removesuffix("t")
    abi = f"*_cp{release.replace('.', '')}" if int(version[2:]) >= 13 else "*_cpython"
    prefix = cache_directory() / f"python-{release}"
    with filled_once(prefix) as is_new:
        if is_new:
            install_packages([f"python {version}.* {abi}"], prefix, ["libffi", "libzlib"])
    return prefix / "bin" / f"python{version}"
