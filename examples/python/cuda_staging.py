"""cuda-python: a pinned staging buffer is refilled while its upload is still pending.

    hazard-trace run --check --simulate cuda -- python cuda_staging.py [fixed]

With `--schedule late`, the racy program also prints the wrong batches.
"""

import ctypes
import sys
from typing import Any

from cuda.bindings import driver as cu

BATCHES = 3
SIZE = 4096


def must(result: tuple[Any, ...]) -> Any:
    if result[0] != cu.CUresult.CUDA_SUCCESS:
        raise RuntimeError(result[0].name)
    return result[-1]


def upload_batches(device: int, fixed: bool) -> None:
    staging = must(cu.cuMemAllocHost(SIZE))
    stream = must(cu.cuStreamCreate(cu.CUstream_flags.CU_STREAM_NON_BLOCKING))
    uploaded = must(cu.cuEventCreate(cu.CUevent_flags.CU_EVENT_DISABLE_TIMING))
    for batch in range(BATCHES):
        if fixed:
            must(cu.cuEventSynchronize(uploaded))
        ctypes.memset(staging, batch + 1, SIZE)
        must(cu.cuMemcpyHtoDAsync(device + batch * SIZE, staging, SIZE, stream))
        must(cu.cuEventRecord(uploaded, stream))
    must(cu.cuStreamSynchronize(stream))


def main() -> None:
    must(cu.cuInit(0))
    must(cu.cuCtxSetCurrent(must(cu.cuDevicePrimaryCtxRetain(must(cu.cuDeviceGet(0))))))
    device = int(must(cu.cuMemAlloc(BATCHES * SIZE)))
    upload_batches(device, fixed="fixed" in sys.argv[1:])

    result = bytearray(BATCHES * SIZE)
    must(cu.cuMemcpyDtoH(result, device, len(result)))
    print("batches on the device:", *result[::SIZE])


if __name__ == "__main__":
    main()
