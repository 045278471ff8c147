"""python_cost LIBRARY: prints the nanoseconds of a call through ctypes, under 5 and 50 frames."""

import ctypes
import sys
import time

CALLS = 20_000
ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)
cuda = ctypes.CDLL(None)
stream, event = ctypes.c_void_p(), ctypes.c_void_p()
cuda.cudaStreamCreateWithFlags(ctypes.byref(stream), 1)
cuda.cudaEventCreate(ctypes.byref(event))


def time_under(frames: int) -> float:
    if frames > 2:
        return time_under(frames - 1)
    start = time.thread_time_ns()
    for _ in range(CALLS):
        cuda.cudaEventRecord(event, stream)
    return (time.thread_time_ns() - start) / CALLS


print(time_under(5), time_under(50))
