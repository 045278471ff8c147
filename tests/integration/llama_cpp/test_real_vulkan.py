"""The recorder on ggml's real Vulkan backend, over Mesa's software driver."""

from pathlib import Path

import pytest

from support.builds import KNOWN_HARMLESS

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


@pytest.fixture
def lavapipe():
    drivers = sorted(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"))
    if not drivers:
        pytest.skip("needs Mesa's software driver: Debian's package is mesa-vulkan-drivers")
    return {"VK_DRIVER_FILES": str(drivers[0]), "GGML_VK_VISIBLE_DEVICES": "0"}


def test_the_real_backend_has_the_bug_that_the_simulated_one_has(
    run, build, hybrid_model, lavapipe
):
    def serve(*flags, simulation=()):
        shape = ("-ngl", 99, "-c", 256, "-np", 1, "-ub", 16, "--no-warmup", "-fit", "off", *flags)
        command = build.server(hybrid_model, *shape)
        return run(command, *simulation, "--exercise", gate=KNOWN_HARMLESS, env=lavapipe)

    racy, control = serve("-nkvo"), serve()

    assert racy.query("SELECT DISTINCT backend FROM queues") == [("Vulkan",)]
    assert racy.status == 1
    assert racy.ids == serve("-nkvo", simulation=("--simulate", "vulkan")).ids
    control.assert_clean()
    assert control.report["coverage"]["graph_launches"] > 40
    assert not [gap for gap in control.report["coverage"]["gaps"] if "not recorded" in gap]
