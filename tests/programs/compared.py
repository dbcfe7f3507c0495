"""A product whose last two columns are wrong in the later rows. `torch` makes tensors of it."""

import os
import sys

import numpy


def check(a, b, out, expected):
    os.getppid()  # @here
    print("done", float(out.sum()))


a, b = numpy.ones((8, 4), "float32"), numpy.arange(24, dtype="float32").reshape(4, 6)
out = a @ b
out[5:, 4:] += [1, 2]
arrays = a, b, out, a @ b
if "torch" in sys.argv:
    import torch

    arrays = [torch.from_numpy(each).bfloat16().T.contiguous().T for each in arrays]
    masked = torch.zeros(1) / 0
a = numpy.zeros((48, 6), "float32")
check(*arrays)
if "torch" in sys.argv:
    print(masked.nan_to_num().item())
