"""Negates random views of one tensor, and prints where their elements lie in it, as JSON."""

import json
import random

import torch

MAPPING = 20 << 20
SIZE = 1 << 12

torch._C._accelerator_setAllocatorSettings("expandable_segments:True")
whole = torch.empty(2 * MAPPING, dtype=torch.uint8, device="cuda")
start = MAPPING - SIZE // 16  # The views cross from the segment's first mapping into its second.
generator, views = random.Random(0), []
for _ in range(200):
    dtype = generator.choice([torch.int8, torch.float16, torch.float32, torch.float64])
    sizes = [generator.randint(1, 3) for _ in range(generator.randint(0, 7))]
    strides = [generator.choice([0, 1, 2, 3, 6, 9, 40, 100]) for _ in sizes]
    offset, width = generator.randint(0, 30), dtype.itemsize
    whole.view(dtype).as_strided(sizes, strides, start // width + offset).neg()
    elements = torch.arange(SIZE).as_strided(sizes, strides, offset).flatten().tolist()
    views.append([start + one * width + byte for one in set(elements) for byte in range(width)])
print(json.dumps({"mapping": MAPPING, "views": views}))
