"""Errors whose message is meant for the user."""


class HazardTraceError(Exception):
    """Bad usage or unreadable input. The message is one line that says what to do."""


class TraceError(HazardTraceError):
    """A file cannot be read as a trace, or a trace cannot be written."""


class DamagedTraceError(TraceError):
    """A trace holds what no release writes. The message says what; `open_trace` adds the rest."""


class MissingRowError(DamagedTraceError, LookupError):
    """A trace lacks the row that was asked for."""


class LaunchError(HazardTraceError):
    """The program cannot be started."""


class WorkloadError(Exception):
    """The workload did not finish. It makes a verdict inconclusive, and is no usage error."""
