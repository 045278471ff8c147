"""Side streams, events, and the kinds of operator."""

import torch
import torch.nn.functional as F  # noqa: N812
from common import N, fork, join, ready
from torch.cuda import Event, Stream, stream


def input_of_side_stream(fixed):
    doubled = ready() * 2  # race
    with stream(fork() if fixed else Stream()):
        doubled.sum()  # race


def output_of_side_stream(fixed):
    values = ready()
    with stream(side := fork()):
        doubled = values * 2  # race
    if fixed:
        join(side)
    doubled.sum()  # race


def overwritten_while_read(fixed):
    values = ready()
    with stream(side := fork()):
        values.sum()  # race
    if fixed:
        join(side)
    values.zero_()  # race


def two_writers(fixed):
    values = ready()
    with stream(side := fork()):
        values.fill_(1)  # race
    if fixed:
        side.synchronize()
    values.fill_(2)  # race


def wait_in_the_wrong_direction(fixed):
    values, side, main = ready(), Stream(), torch.cuda.current_stream()
    values.add_(1)  # race
    side.wait_stream(main) if fixed else main.wait_stream(side)
    with stream(side):
        values.sum()  # race


def wait_inside_the_stream_context(fixed):
    """There the current stream is the side stream, which then waits for itself."""
    values, side, main = ready(), Stream(), torch.cuda.current_stream()
    values.add_(1)  # race
    with stream(side):
        side.wait_stream(main if fixed else torch.cuda.current_stream())
        values.sum()  # race


def event_recorded_too_early(fixed):
    values, event = ready(), Event()
    with stream(fork()):
        event.record()
        values.add_(1)  # race
        if fixed:
            event.record()
    event.wait()
    values.sum()  # race


def event_waited_before_its_record(fixed):
    values, event = ready(), Event()
    side = fork()
    event.wait()
    with stream(side):
        values.add_(1)  # race
        event.record()
    if fixed:
        event.wait()
    values.sum()  # race


def chain_of_three_streams(fixed):
    values, first, second = ready(), Stream(), Stream(priority=-1)
    with stream(first):
        values.add_(1)  # race
    if fixed:
        second.wait_event(first.record_event())
    join(second)
    values.sum()  # race


def generic_stream_api(fixed):
    values, side = ready(), torch.Stream("cuda")
    with side:
        values.add_(1)  # race
    if fixed:
        torch.accelerator.current_stream().wait_stream(side)
    values.sum()  # race


def matmul(fixed):
    matrix = ready(64, 64)
    with stream(side := fork()):
        product = matrix @ matrix  # race
    if fixed:
        join(side)
    product.relu()  # race


def half_linear_weight(fixed):
    inputs, weight, bias = (ready(*shape, dtype=torch.half) for shape in ((8, 64), (64, 64), (64,)))
    with stream(side := fork()):
        weight.mul_(2)  # race
    if fixed:
        join(side)
    F.linear(inputs, weight, bias)  # race


def attention_keys(fixed):
    query, keys = (ready(1, 4, 128, 64, dtype=torch.bfloat16) for _ in range(2))
    with stream(side := fork()):
        keys[:, :, -1] = 0  # race
    if fixed:
        join(side)
    F.scaled_dot_product_attention(query, keys, keys)  # race


def out_argument(fixed):
    values, result = ready(), ready()
    with stream(side := fork()):
        torch.add(values, values, out=result)  # race
    if fixed:
        join(side)
    result.sum()  # race


def second_output(fixed):
    values = ready(64, 64)
    with stream(side := fork()):
        best = values.max(dim=0)  # race
    if fixed:
        join(side)
    best.indices + 1  # race


def foreach_in_place(fixed):
    tensors = [ready() for _ in range(3)]
    with stream(side := fork()):
        torch._foreach_mul_(tensors, 2)  # race
    if fixed:
        join(side)
    tensors[2].sum()  # race


def list_of_inputs(fixed):
    tensors = [ready() for _ in range(3)]
    with stream(side := fork()):
        tensors[1].add_(1)  # race
    if fixed:
        join(side)
    torch.cat(tensors)  # race


def index_tensor(fixed):
    table, index = ready(64, 64), ready(8, dtype=torch.long)
    with stream(side := fork()):
        index.add_(1)  # race
    if fixed:
        join(side)
    table[index]  # race


def running_statistics(fixed):
    """The schema of batch norm does not say that it writes them."""
    inputs, mean, variance = ready(8, 4), ready(4), ready(4)
    with stream(side := fork()):
        F.batch_norm(inputs, mean, variance, training=True)  # race
    if fixed:
        join(side)
    mean.sum()  # race


def inference_mode(fixed):
    with torch.inference_mode():
        matrix = ready(64, 64)
        with stream(side := fork()):
            result = F.linear(matrix, matrix)  # race
        if fixed:
            join(side)
        result.softmax(-1)  # race


def item_on_another_stream(fixed):
    """It waits for the current stream only."""
    values = ready()
    with stream(side := fork()):
        total = values.sum()  # race
    if fixed:
        join(side)
    total.item()  # race


def copy_between_devices(fixed):
    source = ready()
    with stream(side := fork()):
        source.add_(1)  # race
    if fixed:
        join(side)
    source.to("cuda:1")  # race


def overlapping_slices(fixed):
    values = ready()
    with stream(fork()):
        values[: N // 2 + (0 if fixed else 1)].add_(1)  # race
    values[N // 2 :].add_(1)  # race


def overlapping_columns(fixed):
    matrix = ready(64, 64)
    with stream(fork()):
        matrix[:, :32].add_(1)  # race
    matrix[:, 32 if fixed else 31 :].add_(1)  # race


def interleaved_elements(fixed):
    values = ready()
    with stream(fork()):
        values[::2].add_(1)  # race
    values[1 :: 2 if fixed else 3].add_(1)  # race


def transposed_view(fixed):
    matrix = ready(64, 64)
    with stream(fork()):
        matrix.T[3].zero_()  # race
    matrix[5, 4 if fixed else 3 :].sum()  # race


def view_as_another_dtype(fixed):
    values = ready()
    with stream(fork()):
        values.view(torch.uint8)[: 4 if fixed else 5].zero_()  # race
    values[1:].sum()  # race


def shared_readers():
    matrix = ready(64, 64)
    for side in (Stream(), Stream()):
        with stream(side):
            matrix @ matrix, matrix.sum(), torch.cat([matrix, matrix]), matrix.clone()


def heads_of_a_cache():
    cache = ready(2, 4, 16, 8)
    for head in range(4):
        with stream(Stream()):
            cache[:, head, 2:9].mul_(2)


def halves_of_a_product():
    matrix, result = ready(64, 64), ready(64, 128)
    for half in result.chunk(2, dim=1):
        with stream(Stream()):
            torch.mm(matrix, matrix, out=half)


def expanded_row():
    matrix = ready(64, 64)
    with stream(fork()):
        matrix[1:].zero_()
    matrix[0].expand(64, 64).sum()


def metadata_of_a_busy_tensor():
    """None of these reads an element."""
    matrix = ready(64, 64)
    with stream(fork()):
        matrix.add_(1)
    matrix.view(-1), matrix.T, matrix.detach(), matrix.contiguous(), matrix.float(), matrix.split(8)
    torch.ones_like(matrix), torch.randn_like(matrix), matrix.new_zeros(8), matrix[:0].sum()
    matrix.unsqueeze_(0), matrix.is_pinned(), ready().type_as(matrix)


def polled_event():
    values = ready()
    with stream(side := fork()):
        values.add_(1)
    done = side.record_event()
    while not done.query():
        pass
    values.sum()


def ordered_through_the_host():
    values = ready()
    with stream(fork()):
        values.add_(1).sum().item()
    values.zero_()


def double_buffering():
    buffers, producer = [ready(), ready()], Stream()
    consumed = [Event(), Event()]
    for step in range(6):
        with stream(producer):
            consumed[step % 2].wait()
            buffers[step % 2].fill_(step)
        join(producer)
        buffers[step % 2].sum()
        consumed[step % 2].record()


def random_numbers_on_two_streams():
    for side in (Stream(), Stream()):
        with stream(side):
            F.dropout(torch.randn(N, device="cuda"))


def rows_chosen_by_an_index():
    """Each stream writes its own slots of a cache."""
    cache, rows = ready(64, 64), ready(4, 64)
    slots = torch.arange(8).cuda().chunk(2)
    for own in slots:
        with stream(fork()):
            cache.index_copy_(0, own, rows)


def row_chosen_twice(fixed):
    cache, row, slot = ready(64, 64), ready(1, 64), torch.tensor([3]).cuda()
    with stream(side := fork()):
        cache.index_copy_(0, slot, row)  # race
    if fixed:
        join(side)
    cache.sum()  # race


def diagonal_and_the_rest(fixed):
    matrix = ready(64, 64)
    with stream(fork()):
        matrix.diagonal().zero_()  # race
    matrix.diagonal(1 if fixed else 0).sum()  # race


def channels_of_an_image(fixed):
    image = ready(2, 4, 8, 8).to(memory_format=torch.channels_last)
    with stream(fork()):
        image[:, :2, 1:5, 2:6].zero_()  # race
    image[:, 2 if fixed else 1 :, 3:, 3:].mul_(2)  # race


def optimizer_on_a_side_stream(fixed):
    model, inputs = torch.nn.Linear(16, 16).cuda(), ready(4, 16)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    model(inputs).sum().backward()
    with stream(side := fork()):
        optimizer.step()  # race
    if fixed:
        join(side)
    model(inputs)  # race


def gradients_read_by_a_fused_optimizer():
    """Its schema says that it writes them, which it does only to unscale them."""
    model = torch.nn.Linear(16, 16).cuda()
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    model(ready(4, 16)).sum().backward()
    with stream(fork()):
        model.weight.grad.norm()
    optimizer.step()


def statistics_shared_in_evaluation():
    norm, inputs = torch.nn.BatchNorm1d(4).cuda().eval(), ready(8, 4)
    for side in (Stream(), Stream()):
        with stream(side):
            norm(inputs)


def convolution_weight(fixed):
    image, weight = ready(2, 4, 8, 8), ready(4, 4, 3, 3)
    with stream(side := fork()):
        F.conv2d(image, weight)  # race
    if fixed:
        join(side)
    weight.zero_()  # race


def fourier_transform(fixed):
    signal = ready(4, 256)
    with stream(side := fork()):
        spectrum = torch.fft.rfft(signal)  # race
    if fixed:
        join(side)
    spectrum + 1  # race


def external_stream(fixed):
    values, side = ready(), fork()
    with stream(torch.cuda.ExternalStream(side.cuda_stream)):
        values.add_(1)  # race
    if fixed:
        join(side)
    values.sum()  # race
