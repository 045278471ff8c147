"""The commands that run a program several times."""
