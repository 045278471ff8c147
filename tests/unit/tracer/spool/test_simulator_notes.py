import pytest

from hazard_trace.tracer.launch.simulation import STANDINS
from hazard_trace.tracer.spool.simulator_notes import NOTES_FILE, SimulatorNotes


@pytest.fixture
def gaps(tmp_path):
    def read(device, *notes, saw_ggml=True):
        (tmp_path / NOTES_FILE).write_text("\n".join(notes))
        return SimulatorNotes(tmp_path).gaps(device, saw_ggml)

    return read


def test_a_refusal_counts_only_where_the_real_backend_does_more(gaps):
    notes = ["used", "refused ggml_backend_split_buffer_type", "refused ggml_backend_get_features"]

    (gap,) = gaps("integrated", *notes)

    assert (gap.kind, gap.is_blind) == ("untested", False)
    assert "-sm row" in gap.detail
    assert gaps("vulkan", *notes) == gaps("metal", *notes) == []


def test_an_unknown_request_is_stated_once_by_its_name(gaps):
    (gap,) = gaps("metal", "refused ggml_of_the_future", "used", "refused ggml_of_the_future")

    assert "lacks ggml_of_the_future" in gap.detail


def test_each_stand_in_suggests_a_ggml_gpu_if_ggml_ran_without_it(gaps):
    nearest = {one: gaps(one, "standin X")[0].detail.split()[-1] for one in STANDINS}

    assert nearest == {"cuda": "discrete", "hip": "discrete", "hip-apu": "integrated"}
    assert "ggml" not in gaps("hip", "standin HIP", saw_ggml=False)[0].detail
