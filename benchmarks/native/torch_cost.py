"""Prints the processor time of one PyTorch operator, in nanoseconds, for the fastest round."""

import time

import torch

ROUNDS, STEPS, OPERATORS = 7, 300, 4

values, weights = torch.ones(64, 64, device="cuda"), torch.ones(64, 64, device="cuda")
staging = torch.ones(8).pin_memory()  # From now on, operators on the host are looked at too.
times = []
for _ in range(ROUNDS):
    start = time.process_time_ns()
    for _ in range(STEPS):
        (values @ weights + values).relu_().sum()
    torch.cuda.synchronize()
    times.append(time.process_time_ns() - start)
print(min(times) / (STEPS * OPERATORS))
