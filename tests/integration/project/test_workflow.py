"""The workflow in examples/ is valid, and its steps do what it says."""

import shutil
import subprocess
from xml.etree import ElementTree

import pytest
import yaml

from support.builds import NEWEST
from support.checkers import conda_programs, with_programs
from support.tool import REPOSITORY, TOOL, free_port, report_of

WORKFLOW = REPOSITORY / "examples/github-workflow.yml"
JOB = yaml.safe_load(WORKFLOW.read_text())["jobs"]["hazards"]
# The test's own installation and the cached build stand in for these.
PREPARED = ("install", "build")

newest = pytest.mark.parametrize("build", [NEWEST], indirect=True)


def test_actionlint_accepts_it(tmp_path):
    programs = conda_programs("actionlint", "shellcheck")
    broken = tmp_path / "broken.yml"
    broken.write_text(WORKFLOW.read_text().replace("matrix.device", "matrix.devise"))

    def lint(path):
        return subprocess.call([programs / "actionlint", path], env=with_programs(programs))

    assert (lint(WORKFLOW), lint(broken)) == (0, 1)


@pytest.fixture
def job(build, tmp_path):
    """Runs the steps as a runner would, and returns each one's exit code."""
    (tmp_path / ".github").mkdir()
    (tmp_path / "build").mkdir()
    (tmp_path / "build/bin").symlink_to(build.programs)
    (tmp_path / ".hazard-trace").symlink_to(REPOSITORY)
    shutil.copy(REPOSITORY / "examples/accepted.toml", tmp_path / ".github/accepted-hazards.toml")

    def run_steps(device, **variables):
        variables |= {"DEVICE": device, "PORT": str(free_port()), "GITHUB_STEP_SUMMARY": "summary"}
        environment = with_programs(TOOL.parent) | JOB["env"] | variables
        shell = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c"]
        return [
            subprocess.call([*shell, step["run"]], cwd=tmp_path, env=environment)
            for step in JOB["steps"]
            if "run" in step and step.get("id") not in PREPARED
        ]

    return run_steps


@newest
@pytest.mark.parametrize("device", JOB["strategy"]["matrix"]["device"])
def test_the_steps_pass_on_the_newest_source(job, tmp_path, device):
    assert job(device) == [0, 0, 0]

    summary = (tmp_path / "summary").read_text()
    assert summary.startswith("## hazard-trace: clean (no findings)")
    assert summary.count("accepted-hazards.toml:") == (3 if device == "integrated" else 0)
    assert report_of(tmp_path / "trace.db")["coverage"]["graph_launches"] > 40


@newest
def test_the_steps_fail_once_a_wait_is_removed(job, compiled, tmp_path):
    shim = compiled("no_wait_shim.cpp", None, "-shared", "-fPIC")

    assert job("discrete", LD_PRELOAD=str(shim)) == [0, 1, 0]
    assert "The host overwrote graph inputs" in (tmp_path / "summary").read_text()
    failures = ElementTree.parse(tmp_path / "hazards.xml").findall(".//failure")
    assert {failure.get("type") for failure in failures} == {"write-after-read"}
