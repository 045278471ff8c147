"""CUDA graphs: a replay has the accesses that were captured."""

import torch
from common import N, fork, join, pinned, ready
from torch import nn
from torch.cuda import CUDAGraph, Stream, stream


def _capture(function, *inputs, **options):
    with torch.cuda.graph(graph := CUDAGraph(), **options):
        output = function(*inputs)
    return graph, output


def input_overwritten_during_a_replay(fixed):
    static, batch = ready(), ready()
    graph, _output = _capture(torch.relu, static)
    graph.replay()  # race
    with stream(fork() if fixed else Stream()):
        static.copy_(batch)  # race


def replay_before_its_input(fixed):
    static, batch = ready(64, 64), pinned(64, 64)
    static @ static
    graph, _output = _capture(torch.mm, static, static)
    with stream(side := fork()):
        static.copy_(batch, non_blocking=True)  # race
    if fixed:
        join(side)
    graph.replay()  # race


def output_read_during_a_replay(fixed):
    static = ready()
    graph, output = _capture(torch.relu, static)
    with stream(side := fork()):
        graph.replay()  # race
    if fixed:
        join(side)
    output.sum()  # race


def output_overwritten_by_the_next_replay(fixed):
    static, result = ready(), pinned()
    graph, output = _capture(torch.relu, static)
    graph.replay()
    with stream(side := fork()):
        result.copy_(output, non_blocking=True)  # race
    if fixed:
        join(side)
    graph.replay()  # race
    torch.cuda.synchronize()


def shared_pool_on_two_streams(fixed):
    """The graphs' temporaries lie in the same block."""
    static = ready()
    first, _one = _capture(lambda: (static * 2).sum())
    second, _other = _capture(lambda: (static * 3).sum(), pool=first.pool())
    with stream(side := fork()):
        first.replay()  # race
    if fixed:
        join(side)
    second.replay()  # race


def branches_of_one_graph(fixed):
    static = ready()
    with torch.cuda.graph(graph := CUDAGraph()):
        with stream(side := fork()):
            static.add_(1)
        if fixed:
            join(side)
        static.sum()
        join(side)
    graph.replay()  # race


def captured_upload_rewritten(fixed):
    staging, static = pinned(), ready()
    graph, _ = _capture(lambda: static.copy_(staging, non_blocking=True))
    graph.replay()  # race
    if fixed:
        torch.cuda.synchronize()
    staging.zero_()  # race


def capture_runs_nothing():
    static = ready()
    _graph, _ = _capture(static.add_, 1)
    static.sum()


def separate_graphs_on_two_streams():
    shared, halves = ready(), ready(2, N)
    graphs = [_capture(half.add_, shared)[0] for half in halves]
    for graph in graphs:
        with stream(fork()):
            graph.replay()


def captured_training_step():
    model = nn.Sequential(nn.Linear(16, 16), nn.Dropout(), nn.Linear(16, 1)).cuda()
    optimizer, static = torch.optim.Adam(model.parameters(), capturable=True), ready(8, 16)

    def step():
        optimizer.zero_grad()
        model(static).sum().backward()
        optimizer.step()

    with stream(side := fork()):
        step()
    join(side)
    graph, _ = _capture(step)
    for _ in range(2):
        static.copy_(pinned(8, 16), non_blocking=True)
        graph.replay()


def graphed_callable():
    inputs = ready(8, 16).requires_grad_()
    model = torch.cuda.make_graphed_callables(nn.Linear(16, 16).cuda(), (inputs,))
    for _ in range(2):
        model(inputs * 2).sum().backward()
