"""Work that does not come from a plain operator on the main thread."""

import ctypes
import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import torch
from common import fork, join, ready
from torch.cuda import Stream, stream

# One kernel, which takes a pointer. The stand-in skips it, so it needs no body.
_PTX = b""".version 7.0
.target sm_70
.address_size 64
.visible .entry touch(.param .u64 values) { ret; }
"""


def _launch(tensor):
    driver = ctypes.CDLL("libcuda.so.1")
    module, kernel = ctypes.c_void_p(), ctypes.c_void_p()
    assert driver.cuModuleLoadData(ctypes.byref(module), _PTX) == 0
    assert driver.cuModuleGetFunction(ctypes.byref(kernel), module, b"touch") == 0
    pointer = ctypes.c_void_p(tensor.data_ptr())
    arguments = (ctypes.c_void_p * 1)(ctypes.addressof(pointer))
    current = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
    assert driver.cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, current, arguments, None) == 0


@torch.library.custom_op("cases::accumulate", mutates_args=["total"])
def _accumulate(total: torch.Tensor, values: torch.Tensor) -> None:
    _launch(total)
    _launch(values)


@torch.library.custom_op("cases::twice", mutates_args=[])
def _twice(values: torch.Tensor) -> torch.Tensor:
    return values * 2


@torch.library.custom_op("cases::twice_aside", mutates_args=[])
def _twice_aside(values: torch.Tensor, joins: bool) -> torch.Tensor:
    with stream(side := fork()):
        result = values * 2
    if joins:
        join(side)
    return result


def plain_thread(fixed):
    """Joining a thread does not wait for what it has queued."""
    values, side = ready(), Stream()

    def produce():
        with stream(side):
            values.add_(1)  # race

    (thread := threading.Thread(target=produce)).start()
    thread.join()
    if fixed:
        join(side)
    values.sum()  # race


def thread_starts_on_the_default_stream(fixed):
    values = ready()

    def consume():
        with stream(side if fixed else None):
            values.sum()  # race

    with stream(side := Stream()), ThreadPoolExecutor(1) as pool:
        values.add_(1)  # race
        pool.submit(consume).result()


def download_read_by_a_worker(fixed):
    result = ready().to("cpu", non_blocking=True)  # race
    copied = torch.cuda.current_stream().record_event()

    def read():
        if fixed:
            copied.synchronize()
        result.tolist()  # race

    with ThreadPoolExecutor(1) as pool:
        pool.submit(read).result()


def gradient_of_a_side_stream(fixed):
    weight = ready().requires_grad_()
    with stream(side := fork()):
        (weight * 2).sum().backward()
    if fixed:
        join(side)
    weight.grad.norm()  # race


def initial_gradient(fixed):
    weight = ready().requires_grad_()
    gradient = torch.ones_like(weight)  # race
    with stream(fork() if fixed else Stream()):
        (weight * 2).backward(gradient)


def gradient_hook(fixed):
    weight, total, side = ready().requires_grad_(), ready(), Stream()

    def reduce(parameter):
        if fixed:
            side.wait_stream(torch.cuda.current_stream())
        with stream(side):
            total.add_(parameter.grad)  # race

    weight.register_post_accumulate_grad_hook(reduce)
    (weight * 2).sum().backward()


def custom_backward(fixed):
    class Doubling(torch.autograd.Function):
        @staticmethod
        def forward(context, values):
            return values * 2

        @staticmethod
        def backward(context, gradient):
            with stream(side := fork()):
                result = gradient * 2  # race
            if fixed:
                join(side)
            return result

    Doubling.apply(ready().requires_grad_().exp()).sum().backward()


def custom_operator_writes(fixed):
    total, values = ready(), ready()
    with stream(side := fork()):
        _accumulate(total, values)  # race
    if fixed:
        join(side)
    total.sum()  # race


def custom_operator_returns(fixed):
    values = ready()
    with stream(side := fork()):
        result = _twice(values)  # race
    if fixed:
        join(side)
    result.sum()  # race


def custom_operator_with_a_stream_inside(fixed):
    values = ready()
    result = _twice_aside(values, fixed)  # race
    result.sum()  # race


def direct_launch(fixed):
    values = ready()
    with stream(side := fork()):
        _launch(values)  # race
    if fixed:
        join(side)
    values.zero_()  # race


def child_process(fixed):
    """It is a new interpreter, as the workers of a server or of torchrun are."""
    ready()
    if multiprocessing.parent_process() is None:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(child_process, fixed).result()
        return
    values = ready()
    with stream(side := fork()):
        values.add_(1)  # race
    if fixed:
        join(side)
    values.sum()  # race
    torch.cuda.synchronize()


def backward_across_streams():
    """Autograd runs each node on the stream of its forward, and adds the waits."""
    weight = ready().requires_grad_()
    hidden = weight * 2
    with stream(side := fork()):
        branch = hidden.exp()
    join(side)
    (branch + hidden).sum().backward()
    weight.grad.norm()


def threads_with_a_stream_each():
    weight = ready(64, 64)

    def serve(_):
        with stream(Stream()):
            return (weight @ weight).relu().sum().item()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(serve, range(6)))


def custom_operators_share_an_input():
    values, totals = ready(), [ready(), ready()]
    for total in totals:
        with stream(Stream()):
            _accumulate(total, values)


def direct_launches_on_neighbours():
    first, second = ready(100), ready(100)
    with stream(fork()):
        _launch(first)
    _launch(second)
    second.zero_()
