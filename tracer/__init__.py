"""Starts a program, records it, and owns the trace format."""
