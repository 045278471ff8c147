"""What a trace holds, what it must not, and that the manual is true to it."""

import re
import shutil
import stat

import pytest

from hazard_trace.tracer.privacy import public_command, public_name, scrub
from hazard_trace.tracer.symbols.demangle import function_name
from hazard_trace.tracer.trace.events import Operation
from hazard_trace.tracer.trace.schema import TABLES, VIEWS
from support.tool import REPOSITORY

MANUAL = REPOSITORY / "docs/trace-format.md"


def test_the_manuals_queries_give_answers(exercise):
    recording = exercise("integrated")
    queries = re.findall(r"```sql\n(.*?)```", MANUAL.read_text(), re.DOTALL)

    assert len(queries) == 3
    assert all(recording.query(query) for query in queries)
    assert recording.query("PRAGMA foreign_key_check") == []


def test_the_manual_names_every_table_column_and_operation():
    documented = set(re.findall(r"`(\w+)`", MANUAL.read_text()))
    columns = {column for table in TABLES.values() for column in table}

    assert {*TABLES, *VIEWS, *columns, *Operation} - documented == set()


def test_a_trace_holds_no_secret(run, build, model, tmp_path):
    home = tmp_path / "secret-home"
    home.mkdir()
    own_model = shutil.copy(model, home / "secret-model.gguf")
    command = build.server(
        own_model, "-ngl", 99, "-ub", 16, "--api-key", "secret-key", "-a", "-secret"
    )
    planted = {"HOME": str(home), "SECRET_TOKEN": "secret-value", "CUDA_VISIBLE_DEVICES": "secret"}
    recording = run(command, "--simulate", "integrated", "--exercise", env=planted, cwd=home)

    assert recording.status == 1
    assert b"secret" not in recording.trace.read_bytes().lower()
    assert recording.report["program"]["command"] == "llama-server ... -t 1 ... -ngl 99 -ub 16 ..."
    assert stat.S_IMODE(recording.trace.stat().st_mode) == 0o600


def test_prompts_of_equal_length_record_the_same_ranges_on_weights(run, build, model):
    def ranges(prompt):
        command = build.tool(
            "llama-embedding", model, "-ngl", 99, "--pooling", "mean", "-p", prompt
        )
        return run(command, "--simulate", "discrete").query(
            """SELECT tensor, offset, length FROM access_log
               WHERE allocation IN (SELECT id FROM buffers WHERE usage = 'weights')
               ORDER BY event"""
        )

    first = ranges("a b c")

    assert any(tensor == "token_embd.weight" for tensor, _, _ in first)
    assert ranges("x y z") == first


def test_home_directories_are_scrubbed():
    assert scrub("/home/someone/src/llama.cpp") == "~/src/llama.cpp"
    assert scrub("/root/src/a.cpp") == "~/src/a.cpp"
    assert scrub("/usr/src/rooted/a.cpp") == "/usr/src/rooted/a.cpp"


def test_an_rpc_servers_address_is_dropped():
    assert public_name("RPC0[some-host:50052]#mask#0") == "RPC0#mask#0"
    assert public_name("RPC0[a-name-that-was-cut-sh") == "RPC0"


def test_only_settings_of_known_shape_are_kept():
    command = ["/opt/llama-cli", "-p", "my prompt", "-ngl", "99", "-c", "a secret", "1234"]

    assert public_command(command) == "llama-cli ... -ngl 99 -c ..."


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("llama_decode", "llama_decode"),
        ("ggml_visit.part.0", "ggml_visit"),
        ("_ZN13llama_context6decodeER11llama_batch", "llama_context::decode"),
        ("_ZNK13llama_context9get_schedEv.cold", "llama_context::get_sched"),
        ("_ZN1AclEPFviE", "A::operator()"),
        ("_Z4nameB5cxx11v", "name"),
        ("_Znot_mangled", "_Znot_mangled"),
    ],
)
def test_function_names(symbol, name):
    assert function_name(symbol) == name
