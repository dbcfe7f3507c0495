"""`stand_ins.py DRIVER FOLDER SCRIPT ARGS` runs a script with real compilers, and no GPU.

Each build is loaded and launched on the stand-in for the driver. The folder gets its PTX and cubin.
"""

import ctypes
import itertools
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy

driver, folder = ctypes.CDLL(sys.argv[1]), Path(sys.argv[2])
driver.cuInit(0)
numbers, builds = itertools.count(1), {}
agent = __import__("_dap_cuda_agent.libraries.driver", fromlist=["driver"])
agent._library = lambda: driver


def load(name, cubin, ptx):
    driver.cuModuleLoadData(ctypes.byref(module := ctypes.c_void_p()), cubin)
    # The stand-in has room for no longer one.
    name = name.encode()[:247]
    driver.cuModuleGetFunction(ctypes.byref(function := ctypes.c_void_p()), module, name)
    builds[function.value] = cubin, ptx
    return module.value, function.value


def launch(function):
    driver.cuLaunchKernel(ctypes.c_void_p(function), 1, 1, 1, 32, 1, 1, 0, None, None, None)
    (folder / f"{(number := next(numbers))}.cubin").write_bytes(builds[function][0])
    (folder / f"{number}.ptx").write_text(builds[function][1])


def for_numba():
    numpy.row_stack = numpy.vstack
    from numba import cuda
    from numba.cuda import codegen, dispatcher

    class Array(numpy.ndarray):
        copy_to_host = numpy.ndarray.copy

    def get_cufunc(library):
        if not library._cufunc_cache:
            cubin = bytes(library.get_cubin().code)
            _, handle = load(library._entry_name, cubin, library.get_asm_str())
            library._cufunc_cache[0] = SimpleNamespace(
                module=SimpleNamespace(initialized=True),
                attrs=SimpleNamespace(maxthreads=1024),
                kernel=handle,
                handle=handle,
            )
        return library._cufunc_cache[0]

    dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=(9, 0))
    dispatcher.driver._to_core_stream = lambda stream: stream
    dispatcher.launch = lambda stream, config, kernel: launch(kernel)
    dispatcher.LaunchConfig = dict
    dispatcher._Kernel._prepare_args = lambda *arguments: None
    codegen.CUDACodeLibrary._ensure_cc = lambda library, cc: (9, 0)
    codegen.CUDACodeLibrary.get_cufunc = get_cufunc
    cuda.to_device = lambda array: array.view(Array)


def for_triton():
    import torch
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import CompiledKernel

    class Driver:
        get_current_device = get_current_stream = staticmethod(lambda *device: 0)
        get_current_target = staticmethod(lambda: GPUTarget("cuda", 90, 32))

    def init_handles(kernel):
        kernel.module, kernel.function = load(kernel.name, kernel.kernel, kernel.asm["ptx"])
        kernel._run = lambda x, y, z, stream, function, *rest: launch(function)

    triton.runtime.driver.set_active(Driver())
    CompiledKernel._init_handles = init_handles
    torch.Tensor.cuda = lambda tensor: tensor
    agent.most_resident = lambda *shape: 1
    agent.address_of = lambda module, name: 0
    agent.write = lambda pieces: None
    # With no GPU, the adapter could not read a probed build's variable.
    link = sys.modules["_dap_cuda_agent.link"]
    ask = link.ask
    link.ask = lambda kind, **fields: None if kind == "probed" else ask(kind, **fields)


sys.argv = sys.argv[3:]
for_numba() if "numba" in Path(sys.argv[0]).name else for_triton()
sys.path.insert(0, str(Path(sys.argv[0]).parent))
runpy.run_path(sys.argv[0], run_name="__main__")
