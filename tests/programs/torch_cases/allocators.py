"""The caching allocators, which hand a freed block out again without waiting."""

import torch
from common import N, fork, join, pinned, ready, use_expandable_segments
from torch.cuda import Stream, stream


def input_freed_under_a_reader(fixed):
    values = ready()
    with stream(side := fork()):
        values.sum()  # race
    if fixed:
        values.record_stream(side)
    del values
    torch.zeros(N, device="cuda")  # race


def output_freed_under_a_reader(fixed):
    with stream(side := Stream()):
        batch = torch.ones(N, device="cuda")
    join(side)
    batch.sum()  # race
    if fixed:
        batch.record_stream(torch.cuda.current_stream())
    del batch
    with stream(side):
        torch.zeros(N, device="cuda")  # race


def recorded_on_the_wrong_stream(fixed):
    values = ready()
    with stream(side := fork()):
        values.add_(1)  # race
    values.record_stream(side if fixed else torch.cuda.current_stream())
    del values
    torch.zeros(N, device="cuda")  # race


def recorded_on_one_of_two_streams(fixed):
    values, first, second = ready(), Stream(), Stream()
    with stream(first):
        values.sum()
    first.synchronize()
    with stream(second):
        values.max()  # race
    values.record_stream(first)
    if fixed:
        values.record_stream(second)
    del values
    for _ in range(3):
        torch.zeros(N, device="cuda")  # race


def joined_before_the_free(fixed):
    values = ready()
    with stream(side := fork()):
        values.sum()  # race
    if fixed:
        join(side)
    del values
    torch.zeros(N, device="cuda")  # race


def block_split_for_a_smaller_tensor(fixed):
    values = ready()
    with stream(side := fork()):
        values.sum()  # race
    if fixed:
        values[:8].record_stream(side)
    del values
    _first = torch.empty(128, device="cuda")
    torch.zeros(128, device="cuda")  # race


def new_tensor_filled_on_a_side_stream(fixed):
    """Its block may still be in use on the stream that it was allocated on."""
    temporary = ready()
    temporary.add_(1)  # race
    del temporary
    fresh = torch.empty(N, device="cuda")
    with stream(fork() if fixed else Stream()):
        fresh.zero_()  # race


def offloaded_and_dropped(fixed):
    activation, host = ready(), pinned()
    with stream(side := fork()):
        host.copy_(activation, non_blocking=True)  # race
    if fixed:
        activation.record_stream(side)
    del activation
    torch.zeros(N, device="cuda")  # race
    torch.cuda.synchronize()


def storage_resized_to_nothing(fixed):
    """This is how sharded training frees its gathered weights."""
    weights = ready()
    with stream(side := fork()):
        weights.sum()  # race
    if fixed:
        weights.record_stream(side)
    weights.untyped_storage().resize_(0)
    torch.zeros(N, device="cuda")  # race


def expandable_segment_reused(fixed):
    use_expandable_segments()
    values = ready(12 << 20)
    with stream(side := fork()):
        values.sum()  # race
    if fixed:
        values.record_stream(side)
    del values
    torch.zeros(12 << 20, device="cuda")  # race


def expandable_segment_across_mappings(fixed):
    use_expandable_segments()
    values = ready(12 << 20)
    with stream(side := fork()):
        values.add_(1)  # race
    if fixed:
        join(side)
    values[-8:].sum()  # race


def pinned_block_reused(fixed):
    """The allocator knows of a copy only if it came from a tensor that owns the block."""
    device, staging = ready(), pinned()
    source = staging if fixed else torch.from_numpy(staging.numpy()[8:])
    device[: len(source)].copy_(source, non_blocking=True)  # race
    del source, staging
    torch.empty(N, pin_memory=True).fill_(2)  # race


def neighbours_in_a_segment():
    for side, values in [(Stream(), ready(100)) for _ in range(4)]:
        with stream(side):
            values.add_(1)
        values.record_stream(side)


def reuse_on_one_stream():
    addresses = {(ready() * 2).data_ptr() for _ in range(4)}
    assert len(addresses) < 4


def recorded_blocks_come_back():
    side, addresses = Stream(), []
    for _ in range(12):
        values = torch.ones(N, device="cuda")
        addresses.append(values.data_ptr())
        side.wait_stream(torch.cuda.current_stream())
        with stream(side):
            values.sum()
        values.record_stream(side)
    assert len(set(addresses)) < len(addresses)


def recorded_before_the_use():
    values, side = ready(), fork()
    values.record_stream(side)
    values.sum()
    with stream(side):
        values.sum()
    del values
    for _ in range(3):
        torch.zeros(N, device="cuda")


def joined_between_the_free_and_the_reuse():
    values = ready()
    with stream(side := fork()):
        values.sum()
    del values
    join(side)
    torch.zeros(N, device="cuda")


def emptied_cache():
    values = ready()
    with stream(fork()):
        values.add_(1)
    del values
    torch.cuda.empty_cache()
    torch.zeros(N, device="cuda")


def expandable_segment_grows_and_shrinks():
    use_expandable_segments()
    for size in (1 << 20, 12 << 20, 6 << 20):
        values = ready(size)
        with stream(side := fork()):
            values.add_(1)
        values.record_stream(side)
        del values
        torch.cuda.empty_cache()


def pinned_temporaries():
    for step in range(8):
        torch.full((N,), step).pin_memory().cuda(non_blocking=True).sum()


def pinned_download_dropped():
    values = ready()
    for _ in range(4):
        values.to("cpu", non_blocking=True)
        torch.empty(N, pin_memory=True).fill_(2)


def private_pool():
    pool = torch.cuda.MemPool()
    with torch.cuda.use_mem_pool(pool):
        values = ready()
    with stream(side := fork()):
        values.sum()
    join(side)
