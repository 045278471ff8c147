"""What ordinary programs do on one stream. All of it must run on the stand-in, and be clean."""

import copy
import io

import torch
import torch.nn.functional as F  # noqa: N812
from common import ready
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

FLOATS = (torch.float32, torch.float16, torch.bfloat16, torch.float64)


def _differentiate(module, *inputs):
    result = module.cuda()(*inputs)
    (result[0] if isinstance(result, tuple) else result).sum().backward()


def products():
    for dtype in (*FLOATS, torch.complex64):
        matrix, vector = ready(32, 32, dtype=dtype), ready(32, dtype=dtype)
        batch = ready(4, 32, 32, dtype=dtype)
        matrix @ matrix, matrix @ vector, vector @ vector, batch @ batch, batch @ matrix.T
        F.linear(matrix, matrix, vector), torch.baddbmm(batch, batch, batch)
        torch.outer(vector, vector), torch.einsum("bij,jk->bik", batch, matrix)
    torch._int_mm(ready(32, 32, dtype=torch.int8), ready(32, 32, dtype=torch.int8).T)


def product_settings():
    matrix = ready(32, 32)
    torch.set_float32_matmul_precision("high")
    matrix @ matrix
    torch.backends.cuda.preferred_blas_library("cublaslt")
    matrix @ matrix, matrix.half() @ matrix.half()


def convolutions():
    torch.backends.cudnn.enabled = torch.backends.cudnn.benchmark = True
    image = ready(2, 4, 8, 8)
    _differentiate(nn.Conv1d(4, 4, 3), image[:, :, 0])
    _differentiate(nn.Conv2d(4, 4, 3), image.to(memory_format=torch.channels_last))
    _differentiate(nn.Conv2d(4, 4, 3, groups=4), image)
    _differentiate(nn.Conv2d(4, 4, 3, dilation=2).half(), image.half())
    _differentiate(nn.Conv3d(2, 2, 3), image[None])
    _differentiate(nn.ConvTranspose2d(4, 4, 3), image)


def image_layers():
    norms = [nn.BatchNorm2d(4), nn.GroupNorm(2, 4), nn.InstanceNorm2d(4), nn.RMSNorm(8)]
    pools = [nn.Upsample(scale_factor=2, mode="bilinear"), nn.MaxPool2d(2), nn.AvgPool2d(2)]
    _differentiate(nn.Sequential(*norms, *pools, nn.Dropout(), nn.GELU()), ready(2, 4, 8, 8))
    F.grid_sample(ready(2, 4, 8, 8), ready(2, 8, 8, 2), align_corners=True)


def recurrent_layers():
    for layer in (nn.LSTM, nn.GRU, nn.RNN):
        _differentiate(layer(8, 8, num_layers=2), ready(3, 2, 8))


def attention():
    for dtype in FLOATS:
        query = ready(2, 4, 128, 64, dtype=dtype).requires_grad_()
        for options in ({"is_causal": True}, {"attn_mask": ready(128, 128, dtype=torch.bool)}):
            F.scaled_dot_product_attention(query, query, query, **options).sum().backward()
        with torch.no_grad():
            F.scaled_dot_product_attention(query[:, :, :1], query, query, dropout_p=0.1)


def optimizers():
    optim = torch.optim
    choices = [(kind, {}) for kind in (optim.Adam, optim.RMSprop, optim.Adagrad, optim.NAdam)]
    choices += [(optim.AdamW, {"fused": True}), (optim.SGD, {"momentum": 0.9, "foreach": False})]
    for kind, options in choices:
        model = nn.Linear(8, 8).cuda()
        optimizer = kind(model.parameters(), lr=0.1, **options)
        for _ in range(2):
            optimizer.zero_grad()
            _differentiate(model, ready(4, 8))
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()


def mixed_precision():
    model = nn.Linear(8, 8).cuda()
    optimizer, scaler = torch.optim.SGD(model.parameters(), lr=0.1), torch.amp.GradScaler()
    with torch.autocast("cuda"):
        loss = checkpoint(model, ready(4, 8), use_reentrant=False).sum()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()


def sorting_and_indexing():
    values, index = ready(64, 512), ready(8, dtype=torch.long)
    values.sort(), values.flatten().sort(), values.topk(4), values.cumsum(1), values.argmax()
    values[index], values.index_select(0, index), values.gather(0, index[None])
    values[index] = 0
    values.index_add_(0, index, values[:8].clone())
    torch.cat([values, values]), torch.where(values > 0, values, 0), values.tril(), values.std()
    _differentiate(nn.Embedding(8, 8), index)
    _differentiate(nn.EmbeddingBag(8, 8), index[None])


def shapes_from_data():
    """The sizes come from kernels, which the stand-in skips."""
    values = torch.arange(64.0).cuda()
    values.nonzero(), values[values > 3], values.masked_select(values > 3), values.unique()
    str(values)


def sampling():
    torch.manual_seed(0)
    weights = torch.rand(4, 64, device="cuda").softmax(-1)
    torch.multinomial(weights, 1), torch.randperm(64, device="cuda"), torch.randn_like(weights)
    torch.cuda.set_rng_state(torch.cuda.get_rng_state())


def kernels_compiled_at_run_time():
    ready().erfinv()


def fourier_transforms():
    signal = ready(4, 256)
    torch.fft.irfft(torch.fft.rfft(signal)), torch.fft.fft2(signal)
    torch.stft(signal, 64, window=ready(64), return_complex=True)


def linear_algebra():
    linalg = torch.linalg
    for matrix in (ready(8, 8), ready(16, 8, 8), ready(40, 40, dtype=torch.complex128)):
        linalg.inv(matrix), linalg.solve(matrix, matrix), linalg.det(matrix), linalg.qr(matrix)
        torch.cholesky_solve(matrix, linalg.cholesky(matrix))
        linalg.eigh(matrix), linalg.svd(matrix), linalg.lstsq(matrix, matrix)


def data_loader():
    data = TensorDataset(torch.ones(16, 8), torch.ones(16))
    for workers in (0, 1):
        for inputs, labels in DataLoader(data, batch_size=4, pin_memory=True, num_workers=workers):
            inputs.cuda(non_blocking=True).sum(1) + labels.cuda(non_blocking=True)


def saving_and_loading():
    model, file = nn.Linear(8, 8).cuda(), io.BytesIO()
    torch.save(copy.deepcopy(model).state_dict(), file)
    file.seek(0)
    model.load_state_dict(torch.load(file))
    model.half().cpu()


def timing_and_statistics():
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    with torch.cuda.nvtx.range("step"):
        ready().sum()
    end.record()
    end.synchronize()
    assert start.elapsed_time(end) > 0
    torch.cuda.memory_summary(), torch.cuda.mem_get_info(), torch.cuda.get_device_properties()
    torch.cuda.empty_cache()


def out_of_memory():
    try:
        torch.empty(1 << 40, device="cuda")
    except torch.OutOfMemoryError:
        ready().sum()
    else:
        raise AssertionError("four terabytes were granted")


def two_devices():
    first = ready(8, 8)
    second = first.to("cuda:1")
    (second @ second).to("cuda:0", non_blocking=True) + first


def profiler():
    with torch.profiler.profile() as profile:
        ready().sum()
    assert profile.key_averages()
