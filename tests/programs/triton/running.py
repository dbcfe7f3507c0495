"""Launches the kernels that are named, and prints a digest of each one's output."""

import hashlib
import sys

import inputs
import kernels
import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def tensor(array, dtype):
    """Made on the CPU, so that none of PyTorch's kernels is loaded, and a dump stays small."""
    return torch.as_tensor(array).to(dtype).to(DEVICE)


def zeros_like(other):
    return tensor(torch.zeros(other.shape), other.dtype)


def softmax(programs=8):
    logits = tensor(inputs.LOGITS, torch.float32)
    weights = zeros_like(logits)
    sizes = inputs.ROWS, inputs.COLUMNS, inputs.SCALE
    kernels.softmax[(programs,)](logits, weights, *sizes, 1024)  # @launch
    return weights  # @launched


def million():
    return softmax(1_000_000)


def matmul():
    left, right = (tensor(each, torch.float16) for each in (inputs.LEFT, inputs.RIGHT))
    kernels.matmul[(2, 2)](left, right, out := zeros_like(left), 128, True, 64, 32)
    return out


def attention():
    q, k, v = (tensor(e, torch.bfloat16) for e in (inputs.QUERIES, inputs.KEYS, inputs.VALUES))
    kernels.attention[(2, 2)](q, k, v, out := zeros_like(q), 128, 0.125, 64, 64, 64)
    return out


def ordered():
    lock = torch.zeros(1, dtype=torch.int32, device=DEVICE)
    kernels.ordered[(3,)](lock, out := torch.zeros(3, dtype=torch.int64, device=DEVICE), 8)
    return out


def graph():
    left = tensor(inputs.LEFT, torch.float16)
    kernels.matmul[(2, 2)](left, left, out := zeros_like(left), 128, False, 64, 32)
    with torch.cuda.graph(recorded := torch.cuda.CUDAGraph()):
        kernels.matmul[(2, 2)](left, left, out, 128, True, 64, 32)
    recorded.replay()
    return out


def overrun():
    logits = tensor(inputs.LOGITS, torch.float32)
    kernels.softmax[(8,)](logits, logits, 8, 1 << 28, 1.0, 1024)
    return logits


def stray():
    kernels.stray[(1,)](out := tensor([0] * 8, torch.float32), 1 << 40, 128)
    return out


for name in sys.argv[1:]:
    result = globals()[name]().cpu().float().numpy()
    print(name, hashlib.sha256(result.tobytes()).hexdigest()[:16], flush=True)
