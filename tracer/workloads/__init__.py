"""What drives a server while it is recorded."""
