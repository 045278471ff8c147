"""The trace: its events, its SQLite schema, and how it is read, written and migrated."""
