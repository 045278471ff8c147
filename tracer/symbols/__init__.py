"""Turns addresses into function names and source lines."""
