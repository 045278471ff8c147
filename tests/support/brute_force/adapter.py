"""Drives the analyzer. A new core has to change nothing else in the oracle."""

from hazard_trace.sanitizer.core.order import Observer
from hazard_trace.sanitizer.rules.detector import Detector


def detected_conflicts(events):
    """What the analyzer finds, in the form of `OrderGraph.conflicts`."""
    reports = []
    observer = Observer()
    observer.conflict = reports.append
    detector = Detector(observer)
    for event in events:
        detector.feed(event)
    return {
        (report.repeats[position].id, report.later.event.id, *overlap, overlap.is_certain)
        for report in reports
        for position in report.positions
        for overlap in report.overlaps
    }
