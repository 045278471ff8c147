"""Never a false green: runs that show nothing say so, with the reason."""

import shlex
import shutil
import struct
import sys

import pytest
from elftools.elf.elffile import ELFFile

from support.builds import KNOWN_HARMLESS, with_library
from support.tool import free_port, ready_url

INTEGRATED = ("--simulate", "integrated")


def test_a_cpu_only_run(run, build, model):
    recording = run(build.server(model, "-ngl", 0, "-np", 4, "-ub", 16), "--exercise")

    recording.assert_inconclusive("no asynchronous work was observed: ggml ran on the CPU only")
    assert (
        recording.query("SELECT count(*) FROM event_log WHERE operation = 'host_graph'")[0][0] > 40
    )


def test_a_simulated_gpu_that_is_not_used(exercise):
    recording = exercise("integrated", server=("-ub", 16, "--device", "none"))

    recording.assert_inconclusive(
        "--simulate did not take effect: the program gave the simulated GPU no"
    )


def test_a_fully_static_program(run, compiled):
    recording = run([compiled("idle.cpp", None, "-static")], *INTEGRATED)

    recording.assert_inconclusive("idle is statically linked")
    recording.assert_inconclusive("--simulate did not take effect")


def altered_ggml(build, folder, victim, replacement):
    """A copy of the build's ggml in which one exported function does what another does."""
    library = folder / "libggml-base.so.0"
    shutil.copy(build.libraries / library.name, library)
    with library.open("r+b") as file:
        table = ELFFile(file).get_section_by_name(".dynsym")
        symbols = {
            symbol.name: (index, symbol) for index, symbol in enumerate(table.iter_symbols())
        }
        file.seek(table["sh_offset"] + symbols[victim][0] * table["sh_entsize"] + 8)
        file.write(struct.pack("<Q", symbols[replacement][1]["st_value"]))
    return library


@pytest.mark.parametrize(
    ("victim", "replacement"),
    [
        pytest.param("ggml_get_data", "ggml_get_name", id="a tensor field has moved"),
        pytest.param(
            "ggml_backend_event_wait", "ggml_backend_event_record", id="a signature differs"
        ),
        pytest.param("ggml_backend_graph_plan_compute", "ggml_abort", id="the probe crashes"),
    ],
)
def test_an_unrecognised_layout(exercise, build, tmp_path, victim, replacement):
    library = altered_ggml(build, tmp_path, victim, replacement)
    recording = exercise("integrated", wrapper=with_library(library))

    recording.assert_inconclusive(f"layout is not recognised: {victim}")
    recording.assert_inconclusive("--simulate did not take effect: this ggml's interface layout")
    assert recording.report["program"]["exit_status"] == 0
    assert not any("workload" in reason for reason in recording.report["reasons"])


def test_a_failed_drive_command(run, build, model):
    port = free_port()
    workload = ["--ready", f"http://127.0.0.1:{port}/health", "--drive", "exit 7"]
    command = build.server(model, "-ngl", 99, port=port)
    recording = run(command, "--simulate", "discrete", *workload, gate=KNOWN_HARMLESS)

    recording.assert_inconclusive("the --drive command exited with status 7")
    assert recording.report["coverage"]["graph_launches"] > 0


def test_a_server_that_cannot_load_its_model(run, build, tmp_path):
    recording = run(build.server(tmp_path / "absent.gguf"), *INTEGRATED, "--exercise")

    recording.assert_inconclusive("the program exited with status 1")
    recording.assert_inconclusive("the workload failed: the program ended before")
    assert not any("-ngl" in reason or "SHARED" in reason for reason in recording.report["reasons"])


def test_a_recording_cut_short_with_work_pending(run, compiled, build):
    def killed_behind_a_shell(*variant):
        program = [compiled("scenarios.cpp", build), "die_with_work_pending", *variant]
        return run(["sh", "-c", '"$@"; true', "sh", *program], *INTEGRATED)

    recording = killed_behind_a_shell()

    recording.assert_inconclusive("the recording of scenarios was cut short with work pending")
    (pending,) = recording.report["pending"]
    assert (pending["actor"], pending["operation"]) == ("SIM0", "graph_launch")
    assert pending["host_waiting"] is False
    assert killed_behind_a_shell("fixed").report["reasons"] == [
        "scenarios was not seen to exit: it died, or outlived the program"
    ]


def test_a_program_that_replaces_itself_with_work_pending(scenario):
    scenario("replace_itself").assert_inconclusive("cut short with work pending")
    scenario("replace_itself", "fixed").assert_clean()


@pytest.mark.parametrize(
    ("ending", "verdict"), [("exit 1", "clean"), ("kill -SEGV $$", "inconclusive")]
)
def test_only_a_crash_is_a_failure_after_being_told_to_stop(run, compiled, build, ending, verdict):
    script = f"\"$@\"; trap '{ending}' TERM; kill -TERM $PPID; while :; do sleep 0.1; done"
    program = [compiled("scenarios.cpp", build), "set", "fixed"]

    assert run(["sh", "-c", script, "sh", *program], *INTEGRATED).report["verdict"] == verdict


def test_a_ready_url_that_another_server_answers(run, build, model):
    port = free_port()
    connect = shlex.join(
        [sys.executable, "-c", f"import socket; socket.create_connection(('127.0.0.1', {port}))"]
    )
    server = build.server(model, "-ngl", 99, port=port)
    with ready_url() as stale:
        workload = ["--ready", stale, "--drive", f"until {connect} 2>/dev/null; do sleep 0.1; done"]
        recording = run(server, *INTEGRATED, *workload, gate=KNOWN_HARMLESS)

    recording.assert_inconclusive("give --ready the program's own port")


def test_lost_events_stop_the_recording_and_not_the_program(run, compiled, build):
    program = [compiled("scenarios.cpp", build), "long_run", "fixed"]
    recording = run(["sh", "-c", 'ulimit -f 2048; exec "$@"', "sh", *program], *INTEGRATED)

    recording.assert_inconclusive("events were lost")
    assert recording.stdout == "finished\n"


def test_a_finding_outranks_a_failure(run, compiled, build):
    program = [compiled("scenarios.cpp", build), "set"]
    recording = run(["sh", "-c", '"$@"; exit 9', "sh", *program], *INTEGRATED)

    assert recording.status == 1
    assert recording.report["reasons"] == ["the program exited with status 9"]
