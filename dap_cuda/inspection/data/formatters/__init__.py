"""How library types are shown. To add one, write a function in its library's file.

A pattern is matched against the whole type name, without its namespaces, as nvcc leaves those out.
Each formatter that matches is tried. A value that has the fields of none is shown raw.
"""

from dap_cuda.inspection.data.formatters import cuda, python_arrays, std, torch
from dap_cuda.inspection.data.formatters.cuda import narrow_float, vector_type
from dap_cuda.inspection.data.formatters.registry import formatter_for, formatters_for

__all__ = [
    "cuda",
    "formatter_for",
    "formatters_for",
    "narrow_float",
    "python_arrays",
    "std",
    "torch",
    "vector_type",
]
