"""Checks a llama.cpp build in many configurations."""
