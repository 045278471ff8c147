"""A second, slow opinion on which operations conflict.

It shares no logic with the analyzer: it draws every ordering edge in a graph, follows the paths,
and compares accesses as sets of bytes. Only adapter.py imports the analyzer.
"""

from support.brute_force.adapter import detected_conflicts
from support.brute_force.backends import BackendGraph


def brute_force_conflicts(events, graph=BackendGraph):
    return graph(events).conflicts()


def deciding_rules(programs, graph):
    """The rules whose opposite would change the conflicts of at least one of the programs."""
    deciding = set()
    for events in programs:
        drawn = graph(events)
        expected = drawn.conflicts()
        undecided = drawn.consulted - deciding
        deciding |= {rule for rule in undecided if graph(events, rule).conflicts() != expected}
    return deciding


__all__ = ["brute_force_conflicts", "deciding_rules", "detected_conflicts"]
