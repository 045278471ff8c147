"""Whole models, fed from a side stream. The racy variants do not wait for it."""

import torch
import torch.nn.functional as F  # noqa: N812
from common import join
from torch import nn
from torchvision.models import ResNet
from torchvision.models.resnet import BasicBlock
from torchvision.ops import roi_align
from transformers import LlamaConfig, LlamaForCausalLM


def _prefetch(batch, waits):
    with torch.cuda.stream(side := torch.cuda.Stream()):
        batch = batch.pin_memory().cuda(non_blocking=True)
    if waits:
        join(side)
    batch.record_stream(torch.cuda.current_stream())
    return batch


def _update(optimizer, logits):
    labels = torch.zeros(len(logits), dtype=torch.long, device="cuda")
    loss = F.cross_entropy(logits, labels)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss.item()


def transformer_training(fixed):
    layer = nn.TransformerEncoderLayer(64, 4, 128, batch_first=True)
    layers = [nn.Embedding(100, 64), nn.TransformerEncoder(layer, 2), nn.Linear(64, 100)]
    model = nn.Sequential(*layers).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(2):
        tokens = _prefetch(torch.randint(100, (4, 32)), fixed)  # race
        with torch.autocast("cuda", torch.bfloat16):
            logits = model(tokens)  # race
        _update(optimizer, logits.flatten(0, 1))


def resnet_training(fixed):
    """ResNet-18."""
    with torch.device("cuda"):
        model = ResNet(BasicBlock, [2, 2, 2, 2], num_classes=10)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    for _ in range(2):
        images = _prefetch(torch.rand(2, 3, 32, 32), fixed)  # race
        _update(optimizer, model(images))  # race


def hugging_face_forward(fixed):
    sizes = {"vocab_size": 100, "hidden_size": 64, "intermediate_size": 128}
    config = LlamaConfig(**sizes, num_hidden_layers=2, num_attention_heads=4)
    model = LlamaForCausalLM(config).half().cuda().eval()
    tokens = _prefetch(torch.randint(100, (1, 16)), fixed)  # race
    with torch.inference_mode():
        model(tokens).logits[0, -1].argmax().item()  # race


def operator_of_an_extension(fixed):
    image = _prefetch(torch.rand(1, 3, 32, 32), fixed)  # race
    roi_align(image, torch.zeros(2, 5, device="cuda"), 4)  # race
