import torch

N = 1 << 14


def ready(*shape, dtype=torch.float32):
    """A tensor on the GPU with no work pending."""
    tensor = torch.ones(shape or (N,), dtype=dtype, device="cuda")
    torch.cuda.synchronize()
    return tensor


def pinned(*shape, dtype=torch.float32):
    return torch.ones(shape or (N,), dtype=dtype).pin_memory()


def fork():
    """A side stream that follows what the current one has queued."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    return side


def join(side):
    torch.cuda.current_stream().wait_stream(side)


def use_expandable_segments():
    torch._C._accelerator_setAllocatorSettings("expandable_segments:True")
    ready()
    assert all(segment["is_expandable"] for segment in torch.cuda.memory_snapshot())
