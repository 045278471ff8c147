"""Runs the rules and the core over a trace's events."""
