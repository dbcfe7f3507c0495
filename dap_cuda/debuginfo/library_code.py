"""Tells the code that `justMyCode` passes over."""

import re

from dap_cuda.agent import is_installed

_THEIRS = re.compile(
    # The system's and the C++ library's.
    r"^/usr/(?:include|lib)/|/include/c\+\+/"
    # A CUDA toolkit's, as NVIDIA, conda and NVRTC lay it out, and the launch stubs of nvcc.
    r"|/targets/[^/]+/include/|/cuda(?:-[\d.]+)?/(?:bin/\.\./)?include/"
    r"|__nv_nvrtc|\.cudafe1\.(?:stub\.c|cpp|gpu)$"
    # Python's own, and what `torch.compile` writes.
    r"|^<|/lib(?:64)?/python3\.\d+t?/|/(?:torch)?inductor[^/]*/\w\w/\w{40,}\.py$"
)


def is_library_code(file: str) -> bool:
    return is_installed(file) or _THEIRS.search(file) is not None
