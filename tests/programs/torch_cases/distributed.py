"""torch.distributed over NCCL, as the first of two ranks. On the stand-in they never talk."""

from contextlib import contextmanager

import torch
import torch.distributed as dist
from common import N, fork, join, ready
from torch import nn
from torch.distributed.fsdp import fully_shard


@contextmanager
def _process_group():
    dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=2)
    yield
    dist.destroy_process_group()


def _train(model):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(3):
        optimizer.zero_grad()
        model(torch.ones(4, 16, device="cuda")).sum().backward()
        optimizer.step()


def all_reduce_not_awaited(fixed):
    with _process_group():
        gradient = ready()
        work = dist.all_reduce(gradient, async_op=True)  # race
        if fixed:
            work.wait()
        gradient.div_(2)  # race


def all_gather_not_awaited(fixed):
    with _process_group():
        shard, weights = ready(), ready(2 * N)
        work = dist.all_gather_into_tensor(weights, shard, async_op=True)  # race
        if fixed:
            work.wait()
        weights[N:].sum()  # race


def reduce_scatter_input_reused(fixed):
    with _process_group():
        shard, gradient = ready(), ready(2 * N)
        with torch.cuda.stream(side := fork()):
            dist.reduce_scatter_tensor(shard, gradient)  # race
        if fixed:
            join(side)
        gradient[N:].zero_()  # race


def root_reads_what_it_broadcasts():
    with _process_group():
        values = ready()
        work = dist.broadcast(values, src=0, async_op=True)
        values.sum()
        work.wait()
        dist.reduce(values, dst=0)
        dist.barrier()


def data_parallel():
    with _process_group():
        _train(nn.parallel.DistributedDataParallel(nn.Linear(16, 16).cuda()))


def fully_sharded():
    with _process_group():
        model = nn.Sequential(*(nn.Linear(16, 16) for _ in range(3))).cuda()
        for module in (*model, model):
            fully_shard(module)
        _train(model)
