"""Real llama.cpp runs on a discrete GPU that must not be flagged."""

import pytest

from support.builds import KNOWN_HARMLESS, NEWEST, on_builds

pytestmark = pytest.mark.slow

recent_builds = pytest.mark.parametrize("build", [9222, NEWEST], indirect=True)
DISCRETE = ("--simulate", "discrete")


@pytest.fixture
def text(tmp_path):
    path = tmp_path / "text.txt"
    path.write_text("the rain in spain stays mainly in the plain " * 30)
    return path


def assert_clean_with_graphs(recording):
    recording.assert_clean()
    assert recording.report["coverage"]["graph_launches"] > 0
    assert recording.gaps("untested") == []


@pytest.mark.parametrize("build", [7327, 7880], indirect=True)
def test_server_has_nothing_at_all(drive):
    assert_clean_with_graphs(drive("discrete", [70], gate=()))


@recent_builds
def test_perplexity_has_nothing_at_all(run, build, model, text):
    shape = ["-ngl", 99, "-c", 128, "-b", 128, "-ub", 16, "--chunks", 2, "--no-warmup"]
    assert_clean_with_graphs(
        run(build.tool("llama-perplexity", model, "-f", text, *shape), *DISCRETE)
    )


@recent_builds
def test_bench_has_nothing_at_all(run, build, model):
    shape = ["-ngl", 99, "-p", 64, "-n", 8, "-ub", 16, "-r", 2]
    assert_clean_with_graphs(run(build.tool("llama-bench", model, *shape), *DISCRETE))


@recent_builds
def test_embedding_has_nothing_at_all(run, build, model):
    shape = ["-ngl", 99, "--no-warmup", "--pooling", "mean", "-p", "one line\nand another"]
    assert_clean_with_graphs(run(build.tool("llama-embedding", model, *shape), *DISCRETE))


@recent_builds
@pytest.mark.parametrize("variant", ["-ngl 2", "-nkvo", "-fa off", "-ub 64 -ngl 2"])
def test_server_variants_have_only_start_up(exercise, variant):
    assert_clean_with_graphs(exercise("discrete", server=("-np", 4, "-ub", 16, *variant.split())))


@recent_builds
def test_a_draft_model_has_only_start_up(run, build, model):
    draft = ["-md", model, "-ngld", 99, "--spec-type", "draft-simple", "--draft-p-min", 0]
    command = build.server(model, "-ngl", 99, "-np", 4, "-ub", 16, *draft)
    recording = run(command, *DISCRETE, "--exercise", gate=KNOWN_HARMLESS)

    assert_clean_with_graphs(recording)
    assert recording.report["coverage"]["queues"] == 2
    assert recording.gaps("workload") == []
    drafts = "SELECT count(*) FROM event_log WHERE operation = 'graph_launch' GROUP BY queue"
    assert max(recording.query(drafts)) > (100,)


@on_builds(9222, "newest", quick=0)
def test_moving_the_cache_about(exercise, tmp_path):
    (slots := tmp_path / "slots").mkdir()
    shape = ["-c", 256, "-np", 1, "-ub", 16]
    moved = exercise("discrete", server=[*shape, "--context-shift", "--slot-save-path", slots])
    plain = exercise("discrete", server=shape)
    copies = """SELECT DISTINCT operation FROM access_log WHERE tensor = 'cache_k_l0'
                AND operation IN ('tensor_get', 'tensor_set') ORDER BY 1"""
    shifts = "SELECT count(*) FROM access_log WHERE tensor LIKE 'cache_k_l0%' AND consumer = 'ROPE'"

    assert_clean_with_graphs(moved)
    assert moved.gaps("workload") == []
    assert moved.query(copies) == [("tensor_get",), ("tensor_set",)]
    assert moved.query(shifts) > plain.query(shifts) == [(0,)]
    assert list(slots.iterdir()) == []


@on_builds(9222, "newest")
def test_mtp_has_only_start_up(exercise, mtp_model, build):
    mtp = ("--spec-type", "draft-mtp", "--spec-draft-n-max", 3)
    recording = exercise("discrete", server=("-np", 4, "-ub", 16, *mtp), model=mtp_model)

    assert_clean_with_graphs(recording)
    assert recording.report["coverage"]["queues"] == 2
    # Both the host and the graphs write the hidden state, and still there is not even a possible
    # finding. The newest build keeps it in a table on the device; the older one downloads it.
    tensor, by_host = {
        9222: ("h_pre_norm", ["tensor_get_async"]),
        "newest": ("h_nextn_dev", ["tensor_get", "tensor_set"]),
    }[build.name]
    writers = "SELECT DISTINCT operation FROM access_log WHERE tensor = ? AND mode = 'write'"
    assert sorted(one for (one,) in recording.query(writers, tensor)) == ["graph_launch", *by_host]


@on_builds(9222, 5649, 6441, 7880, "newest")
@pytest.mark.parametrize("device", ["vulkan", "metal"])
def test_the_other_devices_have_only_start_up_and_the_same_answers(drive, device):
    shape = {"server": ("-np", 2)}
    slow = drive(device, [70, 43], "--schedule", "late", **shape)

    assert_clean_with_graphs(slow)
    assert slow.stdout == drive("discrete", [70, 43], **shape).stdout
