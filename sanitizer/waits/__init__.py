"""Which waits a program needs. `audit.audit_waits` is the way in; docs/waits.md has the rules."""
