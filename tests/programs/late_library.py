"""Loads a C library only after PyTorch has loaded a kernel."""

import ctypes
import sys

import torch

torch.ones(8, device="cuda").cumsum(0).cpu()
print(ctypes.CDLL(sys.argv[1]).twice(4))
