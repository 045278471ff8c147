"""Finds out from a program's files what the recorder cannot see."""
