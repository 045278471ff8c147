"""A wheel, and an install from a git URL, do the main job outside the checkout."""

import shutil
import subprocess
import sys
import zipfile

import pytest

from support.builds import KNOWN_HARMLESS
from support.tool import REPOSITORY, record, tool

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


@pytest.fixture
def repository(tmp_path):
    """The working tree's files, as a repository of their own."""
    clone = tmp_path / "clone"
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=REPOSITORY, text=True).splitlines():
        if (REPOSITORY / name).exists():
            (clone / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, clone / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", "-C", clone]
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Snapshot", "--no-gpg-sign"]):
        subprocess.run([*git, *step], check=True)
    return clone


def wheel_of(repository):
    folder = repository.parent / "dist"
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, repository],
        check=True,
    )
    (wheel,) = folder.iterdir()
    assert "-py3-none-linux" in wheel.name
    assert not [name for name in zipfile.ZipFile(wheel).namelist() if name.endswith((".cpp", ".h"))]
    return wheel


def git_url_of(repository):
    return f"git+{repository.as_uri()}"


@pytest.mark.parametrize("source", [wheel_of, git_url_of])
def test_an_installed_copy_does_the_main_job(repository, tmp_path, build, model, source):
    # LD_PRELOAD cannot hold a path with a space in it.
    environment = tmp_path / "an environment"
    subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    subprocess.run([environment / "bin/pip", "install", "-q", source(repository)], check=True)
    shutil.rmtree(repository)

    def main_job(device):
        return record(
            tmp_path / f"{device}.db",
            build.server(model, "-ngl", 99, "-np", 4, "-ub", 16),
            *("--simulate", device, "--exercise"),
            gate=KNOWN_HARMLESS,
            executable=environment / "bin/hazard-trace",
            cwd=tmp_path,
        )

    racy = main_job("integrated")
    demo = tool("demo", executable=environment / "bin/hazard-trace", cwd=tmp_path, env={"PATH": ""})

    assert demo.returncode == 0, demo.stderr
    assert "The host overwrote bytes" in demo.stdout and "Verdict: clean" in demo.stdout
    assert racy.status == 1
    assert "The host overwrote graph inputs" in racy.stderr
    main_job("discrete").assert_clean()
    sweep = ["sweep", "--only", "hybrid-discrete", *KNOWN_HARMLESS, build.programs]
    swept = tool(*sweep, executable=environment / "bin/hazard-trace", cwd=tmp_path)
    assert swept.returncode == 0, swept.stderr
