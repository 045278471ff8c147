"""Prints what PyTorch computes and decides in the places where an observer could interfere."""

import sys
import warnings

import torch
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import _get_current_dispatch_mode

warnings.simplefilter("ignore")
torch.manual_seed(0)
with FakeTensorMode():  # The recorder first meets PyTorch here.
    print(torch.cuda.is_available(), (torch.ones(2, device="cuda") + 1).shape)
values = torch.randn(4, 8).pin_memory()
device = values.cuda()
print(device.cpu().equal(values), _get_current_dispatch_mode(), "sitecustomize" in sys.modules)

layer = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
layer(values[None]).square().mean().backward()
with torch.inference_mode():
    print(
        layer.linear1.weight.grad.sum().item().hex(), layer.eval()(values[None]).sum().item().hex()
    )

lazy = torch.randn(3)._lazy_clone()
print(lazy.sum().item().hex(), torch._C._is_cow_tensor(lazy))
print((values.to_sparse() * 2).to_dense().sum().item().hex(), values.to_mkldnn().relu().shape)
print(torch.nested.nested_tensor([values, values[:2]]).relu().size(0))
print(torch.vmap(torch.func.grad(lambda row: row.sin().sum()))(values).sum().item().hex())
print(torch.ones([1] * 20).sum(), torch.ones(3, device="meta").sum(), torch.ones(0).sum())

loss = device.clone().requires_grad_().exp().sum()
loss.backward()
for failing in (lambda: device @ device, lambda: values.add_(device), loss.backward):
    try:
        failing()
    except RuntimeError as error:
        print(str(error)[:30])

with torch.autograd.profiler.profile() as profile, torch.profiler.record_function("range"):
    device.relu()
print([event.name for event in profile.function_events if "::" in event.name])

compiled = torch.compile(lambda one: one.cos() * 2, backend="aot_eager", fullgraph=True)
print(compiled(values).sum().item().hex(), compiled(device).shape)
print(torch._dynamo.utils.counters["stats"]["unique_graphs"])
device.tanh()
torch.cuda.synchronize()
