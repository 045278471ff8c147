"""One race in each function, each on tensors of its own. The argument `fixed` cures all."""

import sys
import threading

import torch
from torch.cuda import Stream, stream


def wait():
    if sys.argv[1:] == ["fixed"]:
        torch.cuda.synchronize()


def ready(*shape):
    tensor = torch.ones(shape, device="cuda")
    torch.cuda.synchronize()
    return tensor


def linear():
    """It is a copy of the bias and then a product, which both write the result."""
    inputs, weight, bias = ready(3, 4), ready(5, 4), ready(3, 5)
    with stream(Stream()):
        result = torch.nn.functional.linear(inputs, weight, bias)
    wait()
    result.relu()


def reuse():
    values = ready(6)
    with stream(Stream()):
        values.neg_()
    wait()
    del values
    torch.zeros(6, device="cuda")


def in_a_thread():
    values = ready(7)
    with stream(Stream()):
        values.neg_()
    wait()
    (thread := threading.Thread(target=lambda: values.exp())).start()
    thread.join()


def backward():
    weight, factor = ready(8).requires_grad_(), ready(8)
    (weight * factor).backward(ready(8))
    wait()
    with stream(Stream()):
        factor.zero_()


def picked_rows():
    """Which rows these touch depends on data, so the finding is only possible."""
    cache, row, values = ready(9, 2), ready(1).long(), ready(1, 2)
    torch.cuda.synchronize()
    with stream(Stream()):
        cache.index_copy_(0, row, values)
    wait()
    cache.index_select(0, row)


def copies():
    host, values = torch.ones(10).pin_memory(), ready(10)
    with stream(Stream()):
        values.copy_(host, non_blocking=True)
    wait()
    values.cpu()


def store():
    host = torch.ones(11).pin_memory()
    host.cuda(non_blocking=True)
    wait()
    host.add_(1)


def early_read():
    host = ready(12).to("cpu", non_blocking=True)
    wait()
    host.tolist()


def printed():
    host = ready(13).to("cpu", non_blocking=True)
    wait()
    str(host)


for case in (linear, reuse, in_a_thread, backward, picked_rows, copies, store, early_read, printed):
    case()
    torch.cuda.synchronize()
