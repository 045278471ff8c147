"""The workflow in examples/ and the action that it uses are valid, and do what they say."""

import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
import yaml

from support.builds import NEWEST
from support.checkers import conda_programs, with_programs
from support.tool import REPOSITORY, TOOL

WORKFLOW = REPOSITORY / "examples/github-workflow.yml"
ACTION = yaml.safe_load((REPOSITORY / "action.yml").read_text())
SCRIPTS = [step for step in ACTION["runs"]["steps"] if "run" in step]

newest = pytest.mark.parametrize("build", [NEWEST], indirect=True)


@pytest.fixture
def checkout(tmp_path):
    """A repository that has adopted the workflow."""
    for folder in (".git", ".github/workflows", ".hazard-trace", "build"):
        (tmp_path / folder).mkdir(parents=True)
    shutil.copy(WORKFLOW, tmp_path / ".github/workflows/hazards.yml")
    shutil.copy(REPOSITORY / "examples/accepted.toml", tmp_path / ".github/accepted-hazards.toml")
    shutil.copy(REPOSITORY / "action.yml", tmp_path / ".hazard-trace")
    return tmp_path


def test_actionlint_and_shellcheck_accept_them(checkout):
    programs = conda_programs("actionlint", "shellcheck")

    def lint(*command, **options):
        environment = with_programs(programs)
        return subprocess.run(command, cwd=checkout, env=environment, **options).returncode

    for step in SCRIPTS:
        assert lint("shellcheck", "--shell=bash", "-", input=step["run"].encode()) == 0
    assert lint("actionlint") == 0
    misspelt = WORKFLOW.read_text().replace("bin-dir", "bin-folder")
    (checkout / ".github/workflows/hazards.yml").write_text(misspelt)
    assert lint("actionlint") == 1


@pytest.fixture
def job(build, checkout):
    """Runs the action's sweep as a runner would. Our own installation stands in for its."""
    (checkout / "build/bin").symlink_to(build.programs)
    (checkout / "hazard-trace").symlink_to(TOOL.parents[1])
    given = yaml.safe_load(WORKFLOW.read_text())["jobs"]["hazards"]["steps"][-1]["with"]
    defaults = {name: one.get("default") for name, one in ACTION["inputs"].items()}
    _, step = SCRIPTS

    def run_sweep(only, **variables):
        inputs = defaults | given | {"only": "\n".join(only)}
        for name, expression in step["env"].items():
            variables[name] = inputs[re.fullmatch(r"\${{ inputs\.(\S+) }}", expression)[1]]
        variables |= {"RUNNER_TEMP": str(checkout), "GITHUB_STEP_SUMMARY": "summary"}
        shell = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
        return subprocess.call(shell, cwd=checkout, env=with_programs(TOOL.parent) | variables)

    return run_sweep


@newest
def test_the_newest_source_passes_and_the_verdict_counts_what_was_accepted(job, checkout):
    assert job(["server-integrated", "split-tensor-discrete"]) == 0

    title = (checkout / "summary").read_text().splitlines()[0]
    report = json.loads((checkout / "hazards/hazards.json").read_text())
    assert title.startswith(f"## hazard-trace: clean ({report['accepted']} findings accepted")
    assert report["accepted"] > 3
    assert report["coverage"]["graph_launches"] > 40


@newest
def test_the_job_fails_once_a_wait_is_removed(job, compiled, checkout):
    shim = compiled("no_wait_shim.cpp", None, "-shared", "-fPIC")

    assert job(["server-discrete", "perplexity-discrete"], LD_PRELOAD=str(shim)) == 1
    assert "The host overwrote graph inputs" in (checkout / "summary").read_text()
    failures = ElementTree.parse(checkout / "hazards/hazards.xml").findall(".//failure")
    assert any("server-discrete" in failure.text for failure in failures)
    assert json.loads((checkout / "hazards/hazards.sarif").read_text())["runs"][0]["results"]
