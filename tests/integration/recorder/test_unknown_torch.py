"""A build of PyTorch that is not understood gets a gap, and is recorded as any other program."""

import sys

import pytest

from support.builds import compile_program

CALL = "import ctypes, sys; ctypes.CDLL(sys.argv[1]).fill_twice(sys.argv[2] == 'fixed')"


def fill_twice(folder, variant, *flags):
    library = folder / "libc10_cuda.so"
    flags = "-shared", "-fPIC", "-Wl,-soname,libtorch_cuda.so", *flags
    compile_program("unknown_torch.cpp", library, *flags)
    return [sys.executable, "-S", "-c", CALL, library, variant]


def test_a_build_that_crashes_the_probe_is_recorded_as_before(run, tmp_path):
    recording = run(fill_twice(tmp_path, "racy", "-DCRASHES"), "--simulate=cuda")

    assert recording.shapes == {("write-after-write", "memset_async", "memset_async", "certain")}
    assert ["(a tensor is missing" in gap for gap in recording.gaps("torch")] == [True]


@pytest.mark.slow
@pytest.mark.parametrize(("options", "gaps"), [((), 1), (("--no-torch",), 0)])
def test_a_build_without_the_functions_is_a_gap_unless_it_is_not_followed(
    run, tmp_path, options, gaps
):
    recording = run(fill_twice(tmp_path, "fixed"), "--simulate=cuda", *options)

    recording.assert_clean()
    assert len(recording.gaps("torch")) == gaps
