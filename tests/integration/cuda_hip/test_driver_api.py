"""The driver API's transfers, from a program that is built on the real headers."""

import pytest

from support.gpu_toolkits import toolkit

WRITES = """SELECT call, group_concat(offset || '+' || length, ' ') FROM access_log a
    JOIN event_log USING (event) WHERE mode = 'write' AND a.queue = 'CUDA1:stream1'
    GROUP BY event"""
EXPECTED = [
    ("cuMemcpyHtoDAsync_v2", "1+10"),
    ("cuMemcpyDtoHAsync_v2", "2+20"),
    ("cuMemcpyDtoDAsync_v2", "3+30"),
    ("cuMemcpyAsync", "4+40"),
    ("cuMemcpyPeerAsync", "5+50"),
    ("cuMemcpy2DAsync_v2", "106+8 206+8"),
    ("cuMemcpy3DAsync_v2", "400+8 800+8"),
    ("cuMemsetD8Async", "0+3"),
    ("cuMemsetD16Async", "0+6"),
    ("cuMemsetD32Async", "0+12"),
    ("cuMemsetD2D8Async", "0+3 64+3"),
    ("cuMemsetD2D16Async", "0+6 64+6"),
    ("cuMemsetD2D32Async", "0+12 64+12"),
]


@pytest.mark.parametrize(
    ("runtime", "variant"),
    [("cuda13", ""), pytest.param("cuda12", "_ptsz", marks=pytest.mark.slow)],
)
def test_each_transfer_has_its_bytes_and_its_device(run, tmp_path, runtime, variant):
    flags = ["-DCUDA_API_PER_THREAD_DEFAULT_STREAM"] * bool(variant)
    program = toolkit(runtime).compile("driver_transfers.cpp", tmp_path / "it", "-lcuda", *flags)
    simulate = "--simulate", "cuda", "--devices", 2

    racy, fixed = run([program], *simulate), run([program, "fixed"], *simulate)

    assert racy.status == 1
    assert sum(finding["count"] for finding in racy.findings) == len(EXPECTED) - 1
    fixed.assert_clean()
    assert "not recorded" not in str(fixed.report["coverage"]["gaps"])
    assert fixed.query(WRITES) == [(call + variant, written) for call, written in EXPECTED]
