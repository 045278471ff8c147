"""Primitives in, conflicts out. It knows no API."""
