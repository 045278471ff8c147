"""Makes findings happen, to see whether they change what a program computes."""
