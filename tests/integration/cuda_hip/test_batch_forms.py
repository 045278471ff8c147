"""The forms of a batch of copies, whose arguments changed with CUDA 13 under the same names."""

import pytest

from support.gpu_toolkits import toolkit

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("version", ["cuda12", "cuda13"])
def test_each_form_has_its_stream_and_its_exact_bytes(run, tmp_path, version):
    program = toolkit(version).compile("batch_forms.cpp", tmp_path / "program", "-g0", "-lcuda")
    for name in ("volume", "driver", "looked_up"):
        racy = run([program, name], "--simulate", "cuda")

        assert racy.shapes == {
            ("write-after-write", "memcpy_batch_async", "memset_async", "certain")
        }
        assert racy.findings[0]["earlier"]["actor"] == "CUDA0:stream1", name
        run([program, name, "fixed"], "--simulate", "cuda").assert_clean()
