"""python_scenarios NAME [fixed]: CUDA calls through ctypes, for Python 3.9 and later.

For each marked call it prints its Python stack, as the interpreter itself has it.
"""

import asyncio
import ctypes
import json
import os
import sys
import threading
import time

SIZE = 256
DEFAULT_KIND = 4
FIXED = sys.argv[2:] == ["fixed"]

cuda = ctypes.CDLL(None)
libc = ctypes.CDLL("libc.so.6")
size = ctypes.c_size_t(SIZE)


def made_by(function, *arguments):
    handle = ctypes.c_void_p()
    assert function(ctypes.byref(handle), *arguments) == 0
    return handle


device = made_by(cuda.cudaMalloc, size)
pinned = made_by(cuda.cudaMallocHost, size)
first, second = (made_by(cuda.cudaStreamCreateWithFlags, 1) for _ in range(2))


def marked(value, getframe=sys._getframe, dumps=json.dumps, write=os.write):
    frames, frame = [], getframe(1)
    while frame:
        code = frame.f_code
        frames.append(
            [getattr(code, "co_qualname", code.co_name), code.co_filename, frame.f_lineno]
        )
        frame = frame.f_back
    write(1, dumps(frames).encode() + b"\n")
    return value


def wait_if_fixed():
    if FIXED:
        cuda.cudaDeviceSynchronize()


def fill():
    cuda.cudaMemsetAsync(marked(device), 1, size, first)
    wait_if_fixed()


def download():
    cuda.cudaMemcpyAsync(marked(pinned), device, size, DEFAULT_KIND, second)


def plain():
    fill()
    download()


def two_sites():
    fill()
    cuda.cudaMemcpyAsync(pinned, device, size, DEFAULT_KIND, second)
    cuda.cudaMemcpyAsync(pinned, device, size, DEFAULT_KIND, second)


class Étage:
    def 读取(self):  # noqa: N802
        fill()
        self.𠮷()

    def 𠮷(self):  # noqa: N802
        download()


def names():
    Étage().读取()


def recursion(depth=400):
    return recursion(depth - 1) if depth else plain()


def recursion_through_native_code(depth=60):
    return list(map(recursion_through_native_code, [depth - 1])) if depth else plain()


def threads():
    for work in (fill, download):
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()


def generators():
    def steps():
        yield fill()

    def outer():
        yield from steps()

    async def fetch():
        await asyncio.sleep(0)
        download()

    for _ in outer():
        asyncio.run(fetch())


def specialized():
    """Hot code is rewritten in place, and a hot constructor gets a frame of CPython's own."""

    class Hot:
        def __init__(self, is_last):
            if is_last:
                plain()

    for count in range(3000):
        Hot(count == 2999)


def generated():
    """Each function is freed before the next is made, which is likely to get its address."""
    for number in range(40):
        scope = {"fill": fill}
        exec(compile("\n" * number + f"def f{number}(): fill()", f"<{number}>", "exec"), scope)
        scope[f"f{number}"]()
        scope.clear()
    download()


def callback():
    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    def compare(one, other):
        plain()
        return 0

    libc.qsort(ctypes.create_string_buffer(2), ctypes.c_size_t(2), ctypes.c_size_t(1), compare)


class Parting:
    def __del__(self, call=cuda.cudaMemsetAsync, mark=marked, rest=(2, size, second), to=device):
        call(mark(to), *rest)


def shutdown():
    global parting
    fill()
    parting = Parting()


def outliving_threads():
    """They are in native code, and go on calling, while the interpreter frees their frames."""
    helper = ctypes.CDLL(os.environ["HELPER_LIBRARY"])
    for _ in range(2):
        threading.Thread(target=helper.record_for_ever, daemon=True).start()
    time.sleep(0.02)
    plain()


def fork():
    fill()
    cuda.cudaDeviceSynchronize()
    if os.fork() == 0:
        plain()
        os._exit(0)
    os.wait()


def early_read():
    download()
    wait_if_fixed()
    return marked((ctypes.c_char * SIZE).from_address(pinned.value))[7]


globals()[sys.argv[1]]()
