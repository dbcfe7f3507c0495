"""What each library needs so that the user's kernels can be debugged, and its own are not.

This file runs before the program does. A library's own is imported only along with that library.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

# The file here, and its function, that each module is given to, once it has run.
_PATCHES = {
    "cupy.cuda.compiler": "cupy.cupy_compiler",
    "cuda.core.utils._program_cache._file_stream": "cuda_core.cuda_core_cache",
    "pycuda.compiler": "pycuda.pycuda_compiler",
    "torch.utils.cpp_extension": "torch.torch_extensions",
    "numba.cuda.compiler": "numba.numba_compiler",
    "numba.cuda.dispatcher": "numba.numba_dispatcher",
    "numba.cuda.lowering": "numba.numba_lowering",
    "triton.compiler.code_generator": "triton.triton_generator",
    "triton.compiler.compiler": "triton.triton_compiler",
    "warp._src.build": "warp.warp_cache",
    "warp._src.context": "warp.warp_modules",
}


def _run_and_patch(module: ModuleType, loader: Any) -> None:
    from importlib import import_module

    from .. import link

    file, function = _PATCHES[module.__name__].split(".")
    patch = getattr(import_module(f".{file}", __name__), function)
    # The program may have pointed them at its own caches meanwhile.
    link.restore_cache_variables()
    loader.exec_module(module)
    try:
        patch(module)
    except Exception as error:
        link.ask("unsupported", module=module.__name__, error=repr(error))


RUNNERS = dict.fromkeys(_PATCHES, _run_and_patch)
