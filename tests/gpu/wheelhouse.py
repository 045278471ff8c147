"""`make wheelhouse`: fetches what a machine with no network needs to build hazard-trace."""

import shutil
import subprocess
import sys
import tomllib

from .places import REPOSITORY, WHEELHOUSE


def requirements() -> list[str]:
    """With the tools that a bare machine may lack."""
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
    tools = ["cmake", "ninja", "pip"]
    return [*project["build-system"]["requires"], *project["project"]["dependencies"], *tools]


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
