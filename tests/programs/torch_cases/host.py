"""Copies with non_blocking=True, and what the host does meanwhile."""

import io

import numpy as np
import torch
from common import N, fork, join, pinned, ready
from torch.cuda import Event, Stream, stream


def _wait(fixed):
    if fixed:
        torch.cuda.current_stream().synchronize()


def _source():
    return torch.arange(float(N)).cuda()


def upload_rewritten_by_an_operator(fixed):
    staging = pinned()
    staging.cuda(non_blocking=True)  # race
    _wait(fixed)
    staging.add_(1)  # race


def upload_rewritten_by_indexing(fixed):
    staging = pinned()
    staging.cuda(non_blocking=True)  # race
    _wait(fixed)
    staging[7] = 5  # race


def upload_rewritten_with_the_same_values(fixed):
    staging = pinned()
    staging.cuda(non_blocking=True)  # race
    _wait(fixed)
    staging.copy_(torch.ones(N))  # race


def upload_rewritten_through_numpy(fixed):
    """An inference server keeps such an array for the inputs of each step."""
    staging, device, copied = pinned(), ready(), Event()
    array = staging.numpy()
    for step in range(3):
        if fixed:
            copied.synchronize()
        array[:16] = step
        device[:16].copy_(staging[:16], non_blocking=True)  # race
        copied.record()


def upload_awaited_by_a_stream_only(fixed):
    staging = pinned()
    with stream(side := Stream()):
        staging.cuda(non_blocking=True)  # race
    side.synchronize() if fixed else join(side)
    staging.zero_()  # race


def upload_used_on_another_stream(fixed):
    staging = pinned()
    with stream(side := Stream()):
        batch = staging.cuda(non_blocking=True)  # race
    if fixed:
        join(side)
    batch.sum()  # race


def download_read_by_an_operator(fixed):
    result = _source().to("cpu", non_blocking=True)  # race
    _wait(fixed)
    result.sum()  # race


def download_read_by_item(fixed):
    result = _source().sum().to("cpu", non_blocking=True)  # race
    _wait(fixed)
    result.item()  # race


def download_read_by_tolist(fixed):
    result = _source().to("cpu", non_blocking=True)  # race
    _wait(fixed)
    result.tolist()  # race


def download_read_by_numpy(fixed):
    result = _source().to("cpu", non_blocking=True)  # race
    _wait(fixed)
    result.numpy().sum()  # race


def download_read_by_a_condition(fixed):
    finished = _source().any().to("cpu", non_blocking=True)  # race
    _wait(fixed)
    bool(finished)  # race


def download_printed(fixed):
    result = _source()[:4].to("cpu", non_blocking=True)  # race
    _wait(fixed)
    str(result)  # race


def download_awaited_on_the_wrong_stream(fixed):
    values, result = _source(), pinned()
    with stream(side := fork()):
        result.copy_(values, non_blocking=True)  # race
    (side if fixed else torch.cuda.current_stream()).synchronize()
    result[:4].tolist()  # race


def download_overwritten_by_the_host(fixed):
    result = pinned()
    result.copy_(_source(), non_blocking=True)  # race
    _wait(fixed)
    result.zero_()  # race


def download_before_its_producer(fixed):
    tokens = _source().argmax()  # race
    with stream(side := fork() if fixed else Stream()):
        tokens.to("cpu", non_blocking=True)  # race
    side.synchronize()


def download_uploaded_on_another_stream(fixed):
    values, host = _source(), pinned()
    with stream(side := fork()):
        host.copy_(values, non_blocking=True)  # race
    if fixed:
        join(side)
    host.cuda(non_blocking=True)  # race


def prefetcher(fixed):
    """The usual one: the next batch is uploaded while this one is in use."""
    side, weights = Stream(), ready()

    def preload():
        with stream(side):
            return pinned().cuda(non_blocking=True)  # race

    upcoming = preload()
    for _ in range(4):
        join(side)
        batch = upcoming
        if fixed:
            batch.record_stream(torch.cuda.current_stream())
        upcoming = preload()
        weights.add_(batch)  # race


def pageable_upload_rewritten():
    """CUDA has staged pageable memory when the call returns."""
    source = torch.ones(N)
    source.cuda(non_blocking=True)
    source.zero_()


def blocking_copies():
    staging = pinned()
    device = staging.cuda()
    staging.zero_()
    staging.copy_(device).tolist(), device.cpu().numpy(), device.tolist(), device[0].item()


def upload_source_read():
    staging = pinned()
    staging.cuda(non_blocking=True)
    staging.sum(), staging.tolist(), staging[0].item(), staging.numpy().sum()


def other_half_of_a_staging_buffer():
    staging, device = pinned(2, N), ready()
    copied = [Event(), Event()]
    for step in range(6):
        copied[step % 2].synchronize()
        staging[step % 2].fill_(step)
        device.copy_(staging[step % 2], non_blocking=True)
        copied[step % 2].record()


def metadata_of_a_download():
    result = _source().to("cpu", non_blocking=True)
    first = result.view(2, -1)[0].detach()
    len(result), result.is_pinned(), result.data_ptr(), torch.zeros_like(result), result.cpu()
    torch.cuda.synchronize()
    first.tolist()


def download_covered_by_a_later_item():
    values = _source()
    result = values.to("cpu", non_blocking=True)
    values.sum().item()
    result.tolist()


def round_trip_on_one_stream():
    _source().to("cpu", non_blocking=True).cuda(non_blocking=True).sum()


def outputs_read_one_step_late():
    side, pending = Stream(), []
    for _ in range(4):
        tokens = _source().argmax()
        side.wait_stream(torch.cuda.current_stream())
        with stream(side):
            pending.append((tokens, tokens.to("cpu", non_blocking=True), side.record_event()))
        if len(pending) == 2:
            _, result, copied = pending.pop(0)
            copied.synchronize()
            result.tolist()


def download_read_by_numpy_itself(fixed):
    result = _source().to("cpu", non_blocking=True)  # race
    _wait(fixed)
    np.asarray(result).sum()  # race


def download_used_as_a_scalar(fixed):
    values = _source()
    scale = values.max().to("cpu", non_blocking=True)  # race
    _wait(fixed)
    values * scale  # race


def download_saved(fixed):
    """A checkpoint that is taken without blocking."""
    state = {"weight": _source().to("cpu", non_blocking=True)}  # race
    _wait(fixed)
    torch.save(state, io.BytesIO())  # race


def download_converted(fixed):
    result = _source().to("cpu", torch.half, non_blocking=True)  # race
    _wait(fixed)
    result.float()  # race


def array_taken_early_and_read_late():
    result = pinned()
    array = result.numpy()
    result.copy_(_source(), non_blocking=True)
    torch.cuda.synchronize()
    array.sum()
