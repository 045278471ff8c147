"""In a simulation a direct store has its stack, and nothing else about the run changes."""

import pytest

from support.bare import on_standin
from support.builds import on_builds

OFF = "--no-store-stacks"
STORE = ("write-after-read", "memcpy_async", "host_store", "certain")


@pytest.fixture
def play(run, compiled):
    def start(*words, options=(), flags=()):
        program = compiled("store_stacks.cpp", None, *flags, *on_standin())
        recording = run([program, *words], "--simulate", "cuda", *options)
        assert "exited with status 0" in recording.stderr
        return recording

    return start


def writers_of(recording):
    (finding,) = [one for one in recording.findings if one["later"]["operation"] == "host_store"]
    return {writer["function"]: writer["tensors"] for writer in finding["writers"]}


@pytest.mark.slow
def test_every_writer_is_named_and_all_else_is_as_without(play):
    usual, plain = play("writers"), play("writers", options=[OFF])

    assert list(writers_of(usual)) == ["fill_positions", "fill_mask"]
    assert list(writers_of(plain)) == [None]
    assert usual.shapes == plain.shapes == {STORE}
    assert (usual.ids, usual.stdout) == (plain.ids, "3 3\n")
    assert usual.report["coverage"]["gaps"] == plain.report["coverage"]["gaps"]
    assert "before the write in writers" in usual.findings[0]["advice"]
    play("writers", "fixed").assert_clean()


def test_a_system_call_can_fill_a_guarded_page_and_is_a_writer(play):
    assert set(writers_of(play("system_calls"))) == {"load_input", "fill_positions"}


@pytest.mark.slow
def test_a_handler_a_child_and_a_thread_without_signals_are_not_disturbed(play):
    assert list(writers_of(play("own_handler_and_child"))) == ["fill_positions"]


@pytest.mark.slow
def test_a_hooked_call_reads_nothing_above_its_callers_stack(play):
    assert play("top_of_a_stack").shapes == {STORE}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["busy_neighbour", "raw_handler", "debugged", "asynchronous_io"])
def test_where_guards_cannot_be_kept_the_store_is_found_without_a_stack(play, name):
    recording = play(name)

    assert (recording.shapes, list(writers_of(recording))) == ({STORE}, [None])
    assert recording.report["coverage"]["blind"] == []


@pytest.mark.slow
def test_a_program_with_the_symbols_of_go_gets_no_guard(play):
    recording = play("writers", flags=["-rdynamic", "-Wl,--defsym=crosscall2=main"])

    assert (recording.shapes, list(writers_of(recording))) == ({STORE}, [None])


@on_builds(9222, "newest", quick=0)
def test_each_input_of_llama_cpp_has_its_writer(drive):
    recording = drive("integrated", [70])

    writers = writers_of(recording)
    (store,) = [one for one in recording.findings if one["writers"]]
    assert None not in writers
    assert {"llama_kv_cache::set_input_k_idxs", "llama_kv_cache::set_input_v_idxs"} < set(writers)
    assert sorted(name for names in writers.values() for name in names) == sorted(store["tensors"])
    assert "before the write in llm_graph_" in store["advice"]
