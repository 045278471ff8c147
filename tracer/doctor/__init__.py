"""Finds out, before any run, what a program and this machine would let the recorder see."""
