"""The Textual app behind `hazard-trace view`."""
