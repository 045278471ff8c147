"""The action's sweep step, in the cases that the example workflow does not reach."""

import json
import os
import subprocess

import pytest
import yaml

from support.tool import REPOSITORY, TOOL

pytestmark = pytest.mark.slow

STEP = yaml.safe_load((REPOSITORY / "action.yml").read_text())["runs"]["steps"][1]


@pytest.fixture
def job(build, tmp_path):
    (tmp_path / "hazard-trace").symlink_to(TOOL.parents[1])

    def run_step(**inputs):
        variables = dict.fromkeys(STEP["env"], "") | {
            "BIN_DIR": str(build.programs),
            "SUPPRESSIONS": "llama.cpp",
            "OUTPUT": "out",
            "RUNNER_TEMP": str(tmp_path),
            "GITHUB_STEP_SUMMARY": "summary",
        }
        shell = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", STEP["run"]]
        return subprocess.call(shell, cwd=tmp_path, env=os.environ | variables | inputs)

    return run_step


def test_the_baseline_can_be_the_report_that_is_replaced(job, tmp_path):
    report = tmp_path / "out/hazards.json"
    report.parent.mkdir()
    report.write_text('{"findings": [{"id": "0123abcd"}]}')

    assert job(ONLY="perplexity-discrete", BASELINE="out/hazards.json") == 0
    assert [one["id"] for one in json.loads(report.read_text())["fixed"]] == ["0123abcd"]


def test_a_sweep_with_no_trace_is_inconclusive_and_writes_no_report(job, tmp_path):
    assert job(ONLY="architectures") == 3
    assert "nothing could be run" in (tmp_path / "summary").read_text()
    assert list((tmp_path / "out").glob("hazards.*")) == []
