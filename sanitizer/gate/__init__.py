"""Findings in, a verdict out."""
