"""A job whose workers compile a kernel string, which needs no GPU. Argument: how they start."""

import multiprocessing
import os
import subprocess
import sys

from cuda.bindings import nvrtc

KERNEL = r"""
extern "C" __global__ void share(float* y) {
  y[threadIdx.x] = 7;  // @kernel
}
"""


def work(rank):
    before = rank + 10  # @before
    _, program = nvrtc.nvrtcCreateProgram(KERNEL.encode(), b"share.cu", 0, [], [])
    nvrtc.nvrtcCompileProgram(program, 1, [b"-arch=sm_90"])
    binary = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
    nvrtc.nvrtcGetCUBIN(program, binary)
    build = "debug" if b".debug_info" in binary else "plain"  # @after
    os.write(1, f"rank {rank} {build} {before}\n".encode())
    if os.environ.get("CRASHING_RANK") == str(rank):
        os.abort()  # @crash


def idle():
    os.write(1, b"idle\n")


if __name__ == "__main__":
    how = sys.argv[1]
    if how == "worker":  # @choice
        work(int(os.environ.get("RANK") or os.environ["OMPI_COMM_WORLD_RANK"]))
    elif how == "impatient":
        for delay in (0.02, 0.1, 0.2, 0.3, 0.4, 0.5):
            worker = multiprocessing.get_context("fork").Process(target=work, args=(0,))
            worker.start()
            worker.join(delay)
            worker.kill()
            worker.join()
    elif how == "ranks":
        command = [sys.executable, __file__, "worker"]
        others = [subprocess.Popen(command, env={**os.environ, "RANK": rank}) for rank in "01"]
        sys.exit(sum(each.wait() != 0 for each in others))
    else:
        context = multiprocessing.get_context(how)
        workers = [context.Process(target=work, args=(rank,)) for rank in range(2)]
        workers.append(context.Process(target=idle))
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
        sys.exit(any(worker.exitcode for worker in workers))
