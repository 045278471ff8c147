"""Uploads three batches to a GPU through one pinned buffer, and prints what arrived."""

import ctypes
from ctypes import byref, c_size_t, c_void_p

SIZE = 4096
BATCHES = [1, 2, 3]
TO_DEVICE, TO_HOST = 1, 2


def cuda(name: str, *arguments: object) -> None:
    if status := getattr(ctypes.CDLL("libcudart.so.12"), f"cuda{name}")(*arguments):
        raise SystemExit(f"cuda{name} failed with error {status}")


def allocate(name: str) -> c_void_p:
    memory = c_void_p()
    cuda(name, byref(memory), c_size_t(SIZE))
    return memory


def upload(targets: list[c_void_p], pinned: c_void_p, stream: c_void_p) -> None:
    for batch, target in zip(BATCHES, targets, strict=True):
        ctypes.memset(pinned, batch, SIZE)
        cuda("MemcpyAsync", target, pinned, c_size_t(SIZE), TO_DEVICE, stream)
        cuda("StreamSynchronize", stream)


def first_byte(target: c_void_p) -> int:
    byte = ctypes.c_ubyte()
    cuda("Memcpy", byref(byte), target, c_size_t(1), TO_HOST)
    return byte.value


def main() -> None:
    stream = c_void_p()
    cuda("StreamCreate", byref(stream))
    targets = [allocate("Malloc") for _ in BATCHES]
    upload(targets, allocate("MallocHost"), stream)
    print("sent", *BATCHES, "and the GPU got", *map(first_byte, targets))


if __name__ == "__main__":
    main()
