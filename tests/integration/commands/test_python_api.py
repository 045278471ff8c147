import re
import subprocess
import sys

import pytest

from hazard_trace.sanitizer.api import HazardTraceError, check
from support.tool import REPOSITORY, report_of
from support.written import save, serving, with_more_findings


def test_it_agrees_with_the_json_report(tmp_path):
    trace = save(with_more_findings(serving()), tmp_path / "trace.db")
    report = check(trace, fail_on="read-after-write")
    expected = report_of(trace, "--fail-on", "read-after-write")

    assert (report.verdict, report.events) == ("hazards", expected["coverage"]["events"])
    assert [(one.id, one.fails, one.later.event) for one in report.findings] == [
        (one["id"], one["fails"], one["later"]["event"]) for one in expected["findings"]
    ]


def test_bad_input_raises_one_kind_of_error(tmp_path):
    trace = save(serving(), tmp_path / "trace.db")
    with pytest.raises(HazardTraceError, match="does not exist"):
        check(tmp_path / "absent.db")
    with pytest.raises(HazardTraceError, match="did you mean 'write-after-read'"):
        check(trace, fail_on=["write_after_read"])


def test_the_manuals_example_prints_what_the_manual_shows():
    manual = (REPOSITORY / "docs/trace-format.md").read_text()
    ((code, output),) = re.findall(r"```python\n(.*?)```\n\n```\n(.*?)```", manual, re.DOTALL)

    assert subprocess.check_output([sys.executable, "-c", code], cwd=REPOSITORY).decode() == output
