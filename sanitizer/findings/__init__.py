"""Conflicts in, causes out."""
