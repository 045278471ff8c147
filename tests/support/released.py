"""Unpacks tests/released, and describes an installed version in the terms of its expected results.

tests/released/make.py runs this on the release, and the tests run it on the working tree.
"""

import hashlib
import inspect
import json
import lzma
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import click

from hazard_trace.sanitizer import api
from hazard_trace.tracer.trace.connection import connect
from hazard_trace.tracer.trace.schema import VIEWS
from hazard_trace.viewer import exit_codes
from hazard_trace.viewer.cli import cli

FOLDER = Path(__file__).parents[1] / "released"
FORMAT_2 = FOLDER / "format-2"
FORMAT_3 = FOLDER / "format-3"
TRACES = sorted(path.name.removesuffix(".db.xz") for path in FOLDER.glob("traces/*"))
SPOOLS = ["killed", "service"]
SERVERS = {
    "ggml-race": (9222, "integrated"),
    "ggml-clean": (9222, "discrete"),
    "ggml-old": (5649, "integrated"),
}
"""The traces of llama-server under --exercise, with the build and the device."""
_LOGS = ("event_log", "access_log", "stack_log")


def expected(name, release=FOLDER):
    return json.loads((release / f"expected/{name}.json").read_text())


def unpack_trace(name, folder, release=FOLDER):
    path = folder / f"{name}.db"
    path.write_bytes(lzma.decompress((release / f"traces/{name}.db.xz").read_bytes()))
    return path


def unpack_spool(name, folder, release=FOLDER):
    (folder / name).mkdir()
    with tarfile.open(release / f"spools/{name}.tar.xz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            (folder / member.name).write_bytes(archive.extractfile(member).read())
    return folder / name


def collect_spool(name, folder, command, release=FOLDER):
    """Under an empty root, so that this machine's libraries give no frame a name."""
    spool = unpack_spool(name, folder, release)
    trace, root = folder / f"{name}.db", folder / "root"
    root.mkdir()
    assert command("collect", spool, "-o", trace, "--root", root)[0] == 0
    return trace


def views_of(trace, released=None):
    """Each view's columns, and the number and a hash of its rows. `released` picks the columns."""
    views = {}
    with closing(connect(trace)) as connection:
        connection.execute(f"CREATE TEMP VIEW all_events AS {VIEWS['all_events']}")
        for view in released or VIEWS:
            wanted = ", ".join(f"[{one}]" for one in released[view]["columns"]) if released else "*"
            cursor = connection.execute(f"SELECT {wanted} FROM ({VIEWS[view]})")
            views[view] = _summary_of(cursor)
    return views


def stored_views_of(trace):
    """The same of the views that the file itself holds, as any SQL client sees them."""
    with closing(sqlite3.connect(trace)) as connection:
        return {view: _summary_of(connection.execute(f"SELECT * FROM {view}")) for view in _LOGS}


def _summary_of(cursor):
    rows = sorted(map(json.dumps, cursor))
    return {
        "columns": [column[0] for column in cursor.description],
        "rows": len(rows),
        "sha256": hashlib.sha256("\n".join(rows).encode()).hexdigest(),
    }


def results_of(trace, gate, command):
    """`command` takes hazard-trace's arguments, and returns the exit code and the output."""

    def report(output_format):
        status, output = command("report", trace, "--format", output_format, *gate)
        assert status == 0
        return output

    sarif = json.loads(report("sarif"))
    return {
        "gate": gate,
        "status": command("check", trace, *gate)[0],
        "report": json.loads(report("json")),
        "sarif_keys": sorted(set(_key_paths(sarif))),
        "sarif_results": [
            [one["partialFingerprints"]["findingId/v1"], one["ruleId"], one["level"]]
            for one in sarif["runs"][0]["results"]
        ],
        "junit_keys": sorted(set(_attribute_paths(ElementTree.fromstring(report("junit"))))),
    }


def _key_paths(value, path=""):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _key_paths(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from _key_paths(inner, path)
    else:
        yield path


def _attribute_paths(element, path=""):
    path += f"/{element.tag}"
    yield from (path, *(f"{path}@{name}" for name in element.attrib))
    for child in element:
        yield from _attribute_paths(child, path)


def interface():
    return {
        "commands": {name: _parameters(one) for name, one in {"": cli, **cli.commands}.items()},
        "exit_codes": {
            name: code for name, code in vars(exit_codes).items() if name.isupper() and code
        },
        "python": {name: _python_name(getattr(api, name)) for name in api.__all__},
    }


def _parameters(command):
    """Options by each of their spellings, and arguments by their place."""
    arguments = [one for one in command.params if isinstance(one, click.Argument)]
    return {
        "arguments": [{"required": one.required, "many": one.nargs < 0} for one in arguments],
        "options": {
            spelling: {
                "required": one.required,
                "is_flag": one.is_flag,
                "multiple": one.multiple,
                "choices": sorted(map(str, getattr(one.type, "choices", ()))),
                "default": one.default if isinstance(one.default, str | int) else None,
                "variable": one.envvar,
            }
            for one in command.params
            if one not in arguments
            for spelling in one.opts + one.secondary_opts
        },
    }


def _python_name(thing):
    is_error = isinstance(thing, type) and issubclass(thing, Exception)
    parameters = [] if is_error else inspect.signature(thing).parameters.values()
    return {
        "attributes": sorted(name for name in vars(thing) if not name.startswith("_")),
        "parameters": [
            [one.name, one.kind.name, None if one.default is one.empty else repr(one.default)]
            for one in parameters
        ],
    }
