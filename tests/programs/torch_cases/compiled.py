"""Kernels that Triton compiles and launches."""

import triton
import triton.language as tl
from common import fork, join, ready
from torch.cuda import Stream, stream


@triton.jit
def _double(source, result, size: tl.constexpr):
    offsets = tl.arange(0, size)
    tl.store(result + offsets, tl.load(source + offsets) * 2)


def triton_output(fixed):
    source, result = ready(128), ready(128)
    with stream(side := fork()):
        _double[(1,)](source, result, 128)  # race
    if fixed:
        join(side)
    result.sum()  # race


def triton_input(fixed):
    source, result = ready(128), ready(128)
    source.add_(1)  # race
    with stream(fork() if fixed else Stream()):
        _double[(1,)](source, result, 128)  # race


def triton_launches_share_an_input():
    source, results = ready(128), [ready(128), ready(128)]
    for result in results:
        with stream(Stream()):
            _double[(1,)](source, result, 128)
    source.sum()
