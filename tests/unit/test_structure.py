"""The source keeps the shape that docs/development.md describes."""

import ast
import re
from collections import defaultdict
from graphlib import TopologicalSorter

import pytest

from support.tool import REPOSITORY

TREES = {
    path.relative_to(REPOSITORY).with_suffix("").parts: ast.parse(path.read_text())
    for top in ("tracer", "sanitizer", "viewer")
    for path in (REPOSITORY / top).rglob("*.py")
}


def imported_by(module):
    """Imports inside functions and for type checking count too."""
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            yield from (tuple(alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = module[: -node.level] if node.level else ()
            base += tuple(node.module.split(".")) if node.module else ()
            for alias in node.names:
                yield (*base, alias.name) if (*base, alias.name) in TREES else base


IMPORTS = {module: set(imported_by(module)) for module in TREES}


def folder_of(module):
    """A module that lies in a top folder stands for itself."""
    return "/".join(module[:2])


def folders_imported_by(prefix):
    return {
        folder_of(other)
        for module, others in IMPORTS.items()
        if "/".join(module).startswith(prefix)
        for other in others
        if other in TREES and not "/".join(other).startswith(prefix)
    }


@pytest.mark.parametrize("node", [tuple, folder_of], ids=["modules", "folders"])
def test_there_is_no_import_cycle(node):
    graph = defaultdict(set)
    for module, others in IMPORTS.items():
        graph[node(module)] |= {node(other) for other in others if other in TREES} - {node(module)}

    assert len(list(TopologicalSorter(graph).static_order())) > 20


def test_the_package_imports_itself_only_by_relative_names():
    assert [
        module for module in TREES if any(one[0] == "hazard_trace" for one in IMPORTS[module])
    ] == []


def test_the_tracer_knows_nothing_of_the_rest():
    names = {
        node.name
        for module, tree in TREES.items()
        for node in ast.walk(tree)
        if module[0] == "tracer" and isinstance(node, ast.ClassDef)
    }

    assert folders_imported_by("tracer") == set()
    assert "Event" in names
    assert [name for name in names if re.search("Conflict|Finding|Analy|Verdict", name)] == []


@pytest.mark.parametrize(
    ("stage", "earlier"),
    [
        ("core", set()),
        ("rules", {"core"}),
        ("findings", {"core", "rules"}),
        ("analysis", {"core", "rules", "findings"}),
        ("gate", {"core", "findings", "analysis"}),
    ],
)
def test_a_stage_of_the_sanitizer_imports_only_earlier_ones(stage, earlier):
    shared = {"tracer/trace", "tracer/errors", "tracer/progress", "tracer/hot_loops"}
    imported = folders_imported_by(f"sanitizer/{stage}/")

    assert "tracer/trace" in imported
    assert imported <= shared | {f"sanitizer/{name}" for name in earlier}


def test_a_part_of_the_tracer_imports_only_earlier_ones():
    tiers = ["trace", "symbols coverage spool kernels", "collect", "workloads", "launch", "doctor"]
    ranks = {f"tracer/{name}": rank for rank, tier in enumerate(tiers) for name in tier.split()}

    for part, rank in ranks.items():
        later = {one for one in folders_imported_by(f"{part}/") if ranks.get(one, -1) > rank}
        assert later == set(), part
    assert folders_imported_by("sanitizer") & ranks.keys() == {"tracer/trace"}


def test_the_sanitizer_knows_nothing_of_the_viewer():
    assert [one for one in folders_imported_by("sanitizer") if one.startswith("viewer")] == []


def test_the_core_names_no_api():
    sources = {
        path.name: path.read_text() for path in (REPOSITORY / "sanitizer/core").rglob("*.py")
    }
    api = re.compile(
        r"ggml|cuda|\bhip\b|vulkan|metal|torch|sqlite|(?-i:Operation\.|Kind\.BACKEND)", re.I
    )

    assert "order.py" in sources
    assert [name for name, text in sources.items() if api.search(text)] == []


def test_no_two_classes_share_a_name():
    places = defaultdict(list)
    for module, tree in TREES.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef):
                places[node.name.lstrip("_")].append("/".join(module))

    assert len(places) > 100
    assert {name: modules for name, modules in places.items() if modules[1:]} == {}
