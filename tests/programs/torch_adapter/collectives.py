"""Collectives that PyTorch's watchdog sees complete. Only the last lacks a wait that it needs."""

import time

import torch
import torch.distributed as dist


def reduce_without_waiting(values):
    work = dist.all_reduce(values, async_op=True)
    time.sleep(0.3)  # The watchdog polls every 0.1 s. The findings are the same if it has not.
    return work


dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=2)

# PyTorch keeps the tensor of a dropped collective until it is complete.
reduce_without_waiting(torch.ones(5, device="cuda"))
reduce_without_waiting(torch.ones(5, device="cuda"))
reused = [torch.zeros(5, device="cuda") for _ in range(8)]

gradient = torch.ones(6, device="cuda")
work = reduce_without_waiting(gradient)
gradient.div_(2)
work.wait()
dist.destroy_process_group()
