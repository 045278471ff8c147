"""Which waits a program needs. `audit.audit_waits` is the way in; docs/fixing.md explains it."""
