"""A trace says that the program has `__managed__` variables, which the recorder cannot see."""

import sqlite3
import subprocess
from contextlib import closing

import pytest

from hazard_trace.tracer.collect.modules import ModuleWriter
from hazard_trace.tracer.trace.writer import Store
from support.importer import link

NOTE = "unwatched", "library.so has __managed__ variables, which are not watched"


def gaps_of(path):
    with closing(sqlite3.connect(":memory:")) as trace:
        ModuleWriter(Store(trace), path.parent).check_imports(str(path))
        return trace.execute("SELECT kind, detail FROM gaps").fetchall()


@pytest.mark.parametrize("name", ["__cudaRegisterManagedVar", "__hipRegisterManagedVar"])
def test_with_a_shared_runtime(tmp_path, name):
    assert gaps_of(link(tmp_path / "library.so", imports=[name])) == [NOTE]


def test_with_a_static_one(tmp_path):
    library = link(tmp_path / "library.so", imports=["__cudaRegisterVar"])
    assert gaps_of(library) == []

    subprocess.run(["objcopy", "--rename-section=.data=__nv_managed_data__", library], check=True)
    assert gaps_of(library) == [NOTE]
