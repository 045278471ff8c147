"""Primitives in, conflicts out. It knows no API. Read order.py first."""
