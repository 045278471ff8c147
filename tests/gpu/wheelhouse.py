"""`make wheelhouse`: fetches what a machine with no network needs to build hazard-trace."""

import shutil
import subprocess
import sys
import tomllib

from .places import REPOSITORY, WHEELHOUSE

_FOR_ONE_PYTHON = ("gguf", "numpy")
"""Only sweep's models need them, and no wheel of numpy serves every Python."""


def requirements() -> list[str]:
    """With the tools that a bare machine may lack."""
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
    tools = ["cmake", "ninja", "pip"]
    needed = [x for x in project["project"]["dependencies"] if not x.startswith(_FOR_ONE_PYTHON)]
    return [*project["build-system"]["requires"], *needed, *tools]


def main() -> int:
    draft = WHEELHOUSE.with_suffix(".new")
    shutil.rmtree(draft, ignore_errors=True)
    # psutil has no pure wheel, but one of the stable ABI serves every CPython too.
    any_python = ["--only-binary", ":all:", "--implementation", "cp", "--abi", "abi3"]
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--disable-pip-version-check"]
    if status := subprocess.call([*download, *any_python, "--dest", draft, *requirements()]):
        return status
    shutil.rmtree(WHEELHOUSE, ignore_errors=True)
    draft.rename(WHEELHOUSE)
    size = sum(wheel.stat().st_size for wheel in WHEELHOUSE.iterdir()) >> 20
    print(f"{WHEELHOUSE.relative_to(REPOSITORY)} holds {size} MiB; copy it with the checkout")
    return 0


if __name__ == "__main__":
    sys.exit(main())
