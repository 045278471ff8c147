"""A trace's analysis and timeline, kept so that a large trace opens at once.

An index is a disposable cache for the browser and for `explain`. The gate never reads one.
"""
