"""Turns a spool into a trace, after the run or during it."""
