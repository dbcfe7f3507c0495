"""What each library needs so that the user's kernels can be debugged, and its own are not.

This file runs before the program does. A library's own is imported only along with that library.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

    from ..watch import Runner

# The file here, and its function, that each module is given to, once it has run.
_PATCHES = {
    "cupy": "pools.cupy_pool",
    "cupy._core.raw": "cupy_launches.cupy_raw_kernels",
    "torch": "torch_nans.torch_ops",
    "torch.cuda": "pools.torch_pool",
    "numba.cuda.codegen": "numba.numba_codegen",
    "cupy.cuda.compiler": "cupy.cupy_compiler",
    "cuda.core.utils._program_cache._file_stream": "cuda_core.cuda_core_cache",
    "pycuda.compiler": "pycuda.pycuda_compiler",
    "torch.utils.cpp_extension": "torch.torch_extensions",
    "numba.cuda.compiler": "numba.numba_compiler",
    "numba.cuda.dispatcher": "numba.numba_dispatcher",
    "numba.cuda.lowering": "numba.numba_lowering",
    "torch.cuda.graphs": "graphs.torch_graphs",
    "torch._inductor.graph": "inductor.inductor_graph",
    "torch._inductor.ir": "inductor.inductor_loops",
    "torch._inductor.loop_body": "inductor.inductor_bodies",
    "torch._inductor.codegen.triton": "inductor.inductor_triton",
    "torch._inductor.codecache": "inductor.inductor_cache",
    "torch._inductor.async_compile": "inductor.inductor_compiles",
    "triton.compiler.code_generator": "triton.compiling.triton_generator",
    "triton.compiler.compiler": "triton.compiling.triton_compiler",
    "triton.runtime.cache": "triton.hashing.triton_cache",
    "triton.runtime.autotuner": "triton.launching.triton_autotuner",
    "warp._src.build": "warp.warp_builds",
    "warp._src.codegen": "warp.warp_kernels",
    "warp._src.context": "warp.warp_modules",
    "helion.runtime.kernel": "helion.helion_kernels",
    "jax._src.compilation_cache": "pallas.jax_cache",
    "jax._src.compiler": "pallas.xla_caches",
    "jax._src.pallas.mosaic_gpu.lowering": "pallas.mosaic_lowering",
    "jax._src.pallas.triton.lowering": "pallas.triton_lowering",
    "cuda.tile._compile": "cutile.cutile_compiler",
    "cuda.tile._passes.ast2hir": "cutile.cutile_functions",
    "tilelang.env": "tilelang.tilelang_settings",
    "tilelang.jit": "tilelang.tilelang_compiler",
    "tilelang.autotuner.tuner": "tilelang.tilelang_tuner",
    "cutlass.base_dsl.dsl": "cute.cute_compiler",
    "numba_cuda_mlir.descriptor": "numba_mlir.numba_mlir_dispatcher",
}
# A module above that has moved would never be patched, so it is looked for along with its library.
# By what the program imports: a name that tells the library from a namesake, and its package.
_LIBRARIES = {
    "warp": ("launch", "warp"),
    "helion": ("kernel", "helion"),
    "jax.experimental.pallas": ("pallas_call", "jax"),
    "cuda.tile": ("kernel", "cuda.tile"),
    "tilelang": ("jit", "tilelang"),
    "cutlass.cute": ("kernel", "cutlass"),
    "numba_cuda_mlir": ("__path__", "numba_cuda_mlir"),
}


def _run_and_patch(module: ModuleType, loader: Any) -> None:
    from importlib import import_module

    from .. import link

    file, function = _PATCHES[module.__name__].rsplit(".", 1)
    patch = getattr(import_module(f".{file}", __name__), function)
    # The program may have pointed them at its own caches meanwhile.
    link.restore_cache_variables()
    loader.exec_module(module)
    try:
        patch(module)
    except Exception as error:
        link.ask("unsupported", module=module.__name__, error=repr(error))


def _run_and_check(module: ModuleType, loader: Any) -> None:
    from .versions import check_modules

    loader.exec_module(module)
    sign, package = _LIBRARIES[module.__name__]
    if sign in vars(module) and "__path__" in vars(module):
        check_modules(package, [each for each in _PATCHES if each.startswith(f"{package}.")])


RUNNERS: dict[str, Runner] = {
    **dict.fromkeys(_PATCHES, _run_and_patch),
    **dict.fromkeys(_LIBRARIES, _run_and_check),
}
