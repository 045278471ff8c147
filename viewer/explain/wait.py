"""All that the audit knows of one wait."""

from ...sanitizer.waits.result import Audit, AuditedWait
from ..reports.text import fact_lines
from ..reports.waits import audit_facts, wait_lines


def explain_wait(wait: AuditedWait, audit: Audit) -> str:
    """With the waits that cover it, and how far the audit holds."""
    lines = [*wait_lines(wait, audit, full=True), ""]
    for other in audit.waits:
        if other.id in wait.covered_by:
            lines += [*wait_lines(other, audit), ""]
    return "\n".join([*lines, *fact_lines(audit_facts(audit))])
