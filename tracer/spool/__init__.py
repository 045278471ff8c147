"""The spool: the files that the recorder appends to."""
