"""Starts a program under the recorder, and looks after it until it ends."""
