"""What the browser shows: an indexed trace, and a gate that grows as findings are accepted."""

from dataclasses import replace

from ...sanitizer.findings.grouping import GroupedFinding
from ...sanitizer.gate.add_suppression import accept
from ...sanitizer.gate.suppression_files import shipped_sets
from ...sanitizer.gate.verdict import Gate, judge, load_gate
from ...sanitizer.timeline.follow import Follower
from ...sanitizer.timeline.queries import Index
from ..explain.narrator import Narrator

DEFAULT_FILE = "hazard-trace.toml"


class Model:
    def __init__(
        self, name: str, source: Index | Follower, gate: Gate, suppressions: list[str]
    ) -> None:
        self.name = name
        self.suppressions = suppressions
        self.follower = source if isinstance(source, Follower) else None
        self._adopt(source.index() if isinstance(source, Follower) else source, gate)

    def update(self) -> None:
        """Takes in what the follower has analysed. It makes new findings, with old fingerprints."""
        if self.follower:
            self._adopt(self.follower.index(), self.result.gate)

    def _adopt(self, index: Index, gate: Gate) -> None:
        self.index = index
        self.narrator = Narrator(index)
        self.result = judge(index.analysis, gate)

    @property
    def accepted_file(self) -> str:
        files = [name for name in self.suppressions if name not in shipped_sets()]
        return files[-1] if files else DEFAULT_FILE

    def accept(self, finding: GroupedFinding, reason: str, file: str) -> None:
        accept(file, finding, self.result.conflicts[finding.fingerprint], reason)
        names = [*(name for name in self.suppressions if name != file), file]
        gate = replace(self.result.gate, suppressions=load_gate(suppressions=names).suppressions)
        self.suppressions, self.result = names, judge(self.index.analysis, gate)

    def queues_of(self, finding: GroupedFinding) -> list[str]:
        """The labels of the queues in all its conflicts."""
        labels = self.narrator.labels
        conflicts = self.result.conflicts[finding.fingerprint]
        queues = (side.queue for one in conflicts for side in (one.earlier, one.later))
        return list(dict.fromkeys(labels.get(queue, queue.name) for queue in queues if queue))

    def _fields(self, finding: GroupedFinding) -> dict[str, list[str]]:
        kind = str(finding.kind)
        return {
            "id": sorted(finding.names),
            "fingerprint": [finding.fingerprint],
            "kind": [kind, "".join(word[0] for word in kind.split("-"))],
            "certainty": [finding.certainty],
            "tensor": list(finding.tensors),
            "queue": self.queues_of(finding),
        }

    def select(self, query: str, column: str | None, descending: bool) -> list[GroupedFinding]:
        findings = [one for one in self.result.findings if _matches(query, self._fields(one))]
        if column is None:
            return sorted(findings, key=lambda one: (not self.result.gate.fails(one), -one.count))
        if column == "conflicts":
            return sorted(findings, key=lambda one: one.count, reverse=descending)
        return sorted(findings, key=lambda one: self._fields(one)[column], reverse=descending)


def _matches(query: str, fields: dict[str, list[str]]) -> bool:
    """Whether every word is part of some field, or with `field:word` of that one."""
    for word in query.lower().split():
        name, colon, rest = word.partition(":")
        if colon and name in fields:
            word, values = rest, fields[name]
        else:
            values = [value for field in fields.values() for value in field]
        if word and not any(word in value.lower() for value in values):
            return False
    return True
