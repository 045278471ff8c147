"""What an index holds, and how its summary is stored."""

import io
import pickle
from dataclasses import dataclass, is_dataclass
from enum import Enum
from importlib import import_module
from typing import Any

from ...tracer.trace.events import NO_ACCESSES, EventId, Footprint, Queue
from ..analysis.result import Analysis

Lane = int
"""0 for the host; a queue's place in `Summary.queues`, from 1."""
HOST: Lane = 0

SCHEMA = """
CREATE TABLE summary (stamp TEXT, data BLOB);
CREATE TABLE spans (lane INT, event INT, operation TEXT, until INT, is_cut INT,
                    PRIMARY KEY (lane, event)) WITHOUT ROWID;
CREATE TABLE edges (cause INT, waiter INT, lane INT, mark INT, rule TEXT,
                    PRIMARY KEY (cause, waiter, lane, mark)) WITHOUT ROWID;
CREATE TABLE occurrences (shape INT, later INT, earlier INT, later_lane INT, earlier_lane INT,
                          conflicts INT, last_wait INT, so_far INT,
                          PRIMARY KEY (shape, later, earlier)) WITHOUT ROWID;
"""
_PACKAGE = __name__.partition(".")[0]


@dataclass
class Summary:
    analysis: Analysis
    """Once stored, without its events' footprints."""
    queues: list[Queue]
    shapes: list[int]
    """Under which number each site's occurrences are stored."""
    last_event: EventId


class _Pickler(pickle.Pickler):
    def persistent_id(self, value: object) -> str | None:
        return "footprint" if isinstance(value, Footprint) else None


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, identity: object) -> Footprint:
        return NO_ACCESSES

    def find_class(self, module: str, name: str) -> Any:
        """Only this package's plain values, so that loading a file runs no code."""
        if module.startswith((f"{_PACKAGE}.tracer.", f"{_PACKAGE}.sanitizer.")):
            found = getattr(import_module(module), name)
            if isinstance(found, type) and (is_dataclass(found) or issubclass(found, tuple | Enum)):
                return found
        raise pickle.UnpicklingError(f"{module}.{name} is not a value of an analysis")


def pack(summary: Summary) -> bytes:
    file = io.BytesIO()
    _Pickler(file, pickle.HIGHEST_PROTOCOL).dump(summary)
    return file.getvalue()


def unpack(data: bytes) -> Summary:
    summary = _Unpickler(io.BytesIO(data)).load()
    if not isinstance(summary, Summary):
        raise pickle.UnpicklingError("not a summary")
    return summary
