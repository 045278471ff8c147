"""The step that finds or makes an installation of this checkout, with no network."""

import os
import subprocess
import sys
import venv
from collections.abc import Iterable
from pathlib import Path

from .places import REPOSITORY, WHEELHOUSE
from .steps import skip
from .versions import answer_of
from .wheelhouse import requirements

CHOSEN_PYTHON = "python"
"""The file, in the step's folder, that names the installation's interpreter."""

_WHERE_INSTALLED = """
import charset_normalizer, elftools, platformdirs, psutil, rich, tomlkit
import hazard_trace.viewer.cli as cli
from hazard_trace.tracer.libraries import native_library
print(cli.__file__, native_library("recorder").parent, sep="\\n")
"""


def _last_change(paths: Iterable[Path]) -> int:
    return max(int(path.stat().st_mtime) for path in paths if path.is_file())


def _fault_of(python: Path) -> str | None:
    """Why that environment cannot be used to test this checkout."""
    if not python.exists():
        return "there is no .venv"
    places = [Path(line) for line in answer_of(str(python), "-c", _WHERE_INSTALLED).splitlines()]
    if len(places) < 2 or places[-2].resolve() != REPOSITORY / "viewer/cli.py":
        return ".venv has no working installation of this checkout"
    descriptions = answer_of(str(python), "-I", "-S", REPOSITORY / "tools/generate_headers.py")
    sources = [*(REPOSITORY / "tracer/native").rglob("*"), *map(Path, descriptions.splitlines())]
    if _last_change(places[-1].rglob("*")) < _last_change(sources):
        return "the libraries in .venv are older than their sources"
    return None


def _install_from(pip_wheel: Path, folder: Path) -> Path:
    """The system's Python may have neither pip nor ensurepip, so pip runs from its wheel."""
    venv.create(folder, symlinks=True)
    python = folder / "bin/python"
    offline = [
        "--isolated",
        "--quiet",
        "--no-index",
        "--no-cache-dir",
        f"--find-links={WHEELHOUSE}",
    ]
    install: list[str | Path] = [python, pip_wheel / "pip", "install", *offline]
    environment = {**os.environ, "PATH": f"{python.parent}:{os.environ.get('PATH', '')}"}
    build = ["--no-build-isolation", "--config-settings", f"build-dir={folder.parent / 'native'}"]
    for arguments in (requirements(), [*build, "--no-deps", str(REPOSITORY)]):
        if subprocess.call([*install, *arguments], env=environment):
            sys.exit(
                "hazard-trace could not be built. It needs a C++17 compiler with a static "
                "libstdc++, and a `make wheelhouse` of this commit and this kind of processor"
            )
    return python


def main() -> None:
    python = REPOSITORY / ".venv/bin/python"
    if not (fault := _fault_of(python)):
        print("using .venv")
    elif pip_wheel := next(WHEELHOUSE.glob("pip-*.whl"), None):
        print(f"{fault}; building from build/wheelhouse")
        python = _install_from(pip_wheel, REPOSITORY / "build/offline/venv")
    else:
        skip(
            f"{fault}, and there is no build/wheelhouse. Run `make wheelhouse` where there is a "
            "network, copy build/wheelhouse into this checkout, and run `make test-gpu` again"
        )
    subprocess.run([python, "-m", "hazard_trace.viewer", "--version"], check=True)
    Path(CHOSEN_PYTHON).write_text(str(python))


if __name__ == "__main__":
    main()
