"""Tensors of many kinds in an extension's C++, on the device that argv[1] names."""

import sys

import torch
from torch.utils.cpp_extension import load_inline

SOURCE = """
#include <ATen/core/Tensor.h>
#include <torch/library.h>
int64_t look(const at::Tensor& x, at::Tensor turned, at::TensorList others) {
  at::Tensor nothing;
  c10::IntArrayRef sizes = x.sizes();
  c10::SmallVector<int64_t, 4> steps(x.strides().begin(), x.strides().end());
  std::optional<at::Tensor> maybe = turned;
  auto view = turned.accessor<float, 2>();
  c10::BFloat16 scale = 1.5f;
  return sizes[0] + steps[0] + view.size(0) + nothing.defined() + maybe->dim() + scale;  // @look
}
TORCH_LIBRARY(looking, library) { library.def("look", &look); }
"""
load_inline("looking", SOURCE, no_implicit_headers=True, is_python_module=False)
counting = torch.arange(24, device=sys.argv[1])
others = [
    counting[5],
    counting.half()[20:],
    counting[:2] > 0,
    counting[:0],
    counting[:4].reshape(2, 1, 1, 1, 1, 2).int(),
    torch.empty(3, device="meta"),
    torch.eye(2).to_sparse(),
]
x = (counting / 4).bfloat16().reshape(4, 6)
print(torch.ops.looking.look(x, counting.float().reshape(4, 6).T[1:3], others))
