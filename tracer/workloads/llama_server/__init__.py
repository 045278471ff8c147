"""The built-in workload of `--exercise`."""
