"""Reads an export as the Trace Event format says to, and asserts that it keeps to the format."""

import json
from collections import defaultdict
from dataclasses import dataclass

_COMMON = {"name": str, "cat": str, "ph": str, "ts": int | float, "pid": int, "tid": int}
_OWN_FIELDS = {
    "X": {"dur": int | float, "args": dict},
    "i": {"s": str, "args": dict},
    "s": {"id": int},
    "f": {"id": int, "bp": str},
    "M": {"args": dict},
}


@dataclass
class Slice:
    process: str
    track: str
    category: str
    name: str
    start: int
    end: int
    """In nanoseconds."""
    args: dict


@dataclass
class Flow:
    category: str
    name: str
    start: Slice
    end: Slice


class Export:
    def __init__(self, text):
        document = json.loads(text)
        assert document["displayTimeUnit"] in ("ms", "ns")
        self.about, records = document["otherData"], document["traceEvents"]
        for record in records:
            _check_fields(record)
        self._names = {
            (one["name"], one["pid"], one["tid"] if one["name"] == "thread_name" else None): name
            for one in records
            if one["ph"] == "M" and (name := one["args"]["name"])
        }
        self.slices, self.flows = [], []
        self._open, self._started = defaultdict(list), {}
        for record in sorted(records, key=lambda one: (one["ts"], -one.get("dur", 0))):
            if record["ph"] != "M":
                self._read(record)
        assert not self._started, "a flow has no end"

    def of(self, category):
        return [one for one in self.slices if one.category == category]

    def arrows(self, category):
        """Each flow's name, and the track and the event at each of its ends."""
        return [
            (
                flow.name,
                *((end.track.split(" (")[0], end.args["event"]) for end in (flow.start, flow.end)),
            )
            for flow in self.flows
            if flow.category == category
        ]

    def _read(self, record):
        pid, tid, start = record["pid"], record["tid"], round(record["ts"] * 1000)
        enclosing = self._open[pid, tid]
        while enclosing and enclosing[-1].end < start:
            enclosing.pop()
        if record["ph"] in "Xi":
            end = start + round(record.get("dur", 0) * 1000)
            place = self._names["process_name", pid, None], self._names["thread_name", pid, tid]
            new = Slice(*place, record["cat"], record["name"], start, end, record["args"])
            assert not enclosing or end <= enclosing[-1].end, f"{new} sticks out of {enclosing}"
            enclosing.append(new)
            self.slices.append(new)
            return
        assert enclosing, f"no slice encloses {record}"
        key = record["cat"], record["name"], record["id"]
        if record["ph"] == "s":
            assert key not in self._started
            self._started[key] = enclosing[-1]
        else:
            self.flows.append(Flow(*key[:2], self._started.pop(key), enclosing[-1]))


def _check_fields(record):
    fields = _COMMON | _OWN_FIELDS[record["ph"]]
    assert record.keys() == fields.keys(), record
    assert all(isinstance(record[name], kind) for name, kind in fields.items()), record
    assert record["ts"] >= 0 and record.get("dur", 0) >= 0, record
    assert record.get("s", "t") in ("g", "p", "t") and record.get("bp", "e") == "e", record
