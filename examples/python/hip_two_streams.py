"""hip-python: one stream downloads a buffer that another may still be filling.

    hazard-trace run --check --simulate hip -- python hip_two_streams.py [fixed]

With `--schedule late`, the racy program also prints the wrong value.
"""

import ctypes
import sys
from typing import Any

from hip import hip

SIZE = 4096


def must(result: tuple[Any, ...]) -> Any:
    if result[0] != hip.hipError_t.hipSuccess:
        raise RuntimeError(result[0].name)
    return result[-1]


def fill_and_download(host: Any, device: Any, fixed: bool) -> None:
    compute = must(hip.hipStreamCreateWithFlags(hip.hipStreamNonBlocking))
    transfer = must(hip.hipStreamCreateWithFlags(hip.hipStreamNonBlocking))
    filled = must(hip.hipEventCreate())
    must(hip.hipMemsetAsync(device, 42, SIZE, compute))
    must(hip.hipEventRecord(filled, compute))
    if fixed:
        must(hip.hipStreamWaitEvent(transfer, filled, 0))
    must(hip.hipMemcpyDtoHAsync(host, device, SIZE, transfer))
    must(hip.hipStreamSynchronize(transfer))


def main() -> None:
    host, device = must(hip.hipHostMalloc(SIZE, 0)), must(hip.hipMalloc(SIZE))
    fill_and_download(host, device, fixed="fixed" in sys.argv[1:])
    print("downloaded:", *ctypes.string_at(int(host), 1))
    must(hip.hipDeviceSynchronize())


if __name__ == "__main__":
    main()
