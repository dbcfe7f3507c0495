"""Holds arrays in every kind of place, and calls a C function to stop in."""

import ctypes
import importlib.util

import numpy

GRID = numpy.arange(24.0).reshape(4, 6)


class Trainer:
    def __init__(self):
        self.rate, self.name, self.big = 0.25, "tränër", -(2**70)
        self.batch = {"ids": numpy.array([[5, 6], [7, 130]], "int32"), 3: [None, True, (1, "a")]}


def with_torch():
    import torch

    model = torch.nn.Sequential(torch.nn.Embedding(5, 3), torch.nn.ReLU())
    torch.nn.init.constant_(model[0].weight, 1.5)
    brain = torch.arange(24).reshape(2, 3, 4).to(torch.bfloat16)
    with torch.inference_mode():
        inferred = torch.tensor(7)
    wide = torch.arange(64).reshape([2] * 6)
    odd = [torch.tensor([1j]).conj(), torch.zeros(2, device="meta"), torch.eye(2).to_sparse()]
    return model, brain[1].T, inferred, wide, odd


def with_cupy():
    import cupy

    # Host memory stands in for the GPU's.
    memory = cupy.cuda.UnownedMemory(GRID.ctypes.data, GRID.nbytes, GRID, device_id=0)
    return cupy.ndarray((3, 2), "float64", cupy.cuda.MemoryPointer(memory, 8), strides=(48, 16))


def step(trainer):
    turned = GRID.T[::-1]
    if importlib.util.find_spec("torch"):
        model, brain, inferred, wide, odd = with_torch()
    if importlib.util.find_spec("cupy"):
        theirs = with_cupy()
    ctypes.CDLL(None).getppid()
    return locals()


step(Trainer())
