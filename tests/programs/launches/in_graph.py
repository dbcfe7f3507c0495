"""Launches a kernel once, and then twice through a CUDA graph."""

import ctypes
from ctypes import byref, c_void_p

RELAXED = 2


def call(name, *arguments):
    assert not getattr(ctypes.CDLL("libcuda.so.1"), name)(*arguments), name


def run(launch, stream):
    launch()
    call("cuStreamBeginCapture_v2", handle := c_void_p(stream), RELAXED)
    launch()
    call("cuStreamEndCapture", handle, byref(graph := c_void_p()))
    call("cuGraphInstantiateWithFlags", byref(ready := c_void_p()), graph, ctypes.c_ulonglong(0))
    for _ in range(2):
        call("cuGraphLaunch", ready, handle)
    call("cuStreamSynchronize", handle)
