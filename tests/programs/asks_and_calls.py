"""Asks the adapter as a library's patch does, and then calls C code that takes a breakpoint."""

import ctypes
import sys

from _dap_cuda_agent.link import ask


def work(library):
    return library.square(7)  # @calls


print(ask("function", path=__file__), ask("is_users", text="__global__ void k() {}"))
print(work(ctypes.CDLL(sys.argv[1])))
