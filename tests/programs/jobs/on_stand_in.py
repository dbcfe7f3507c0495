"""Launches on the stand-in for libcuda.so.1, and hands over a real dump as the driver would."""

import ctypes
import lzma
import os
import sys
import threading
import time

import cuda.bindings.runtime  # noqa: F401

driver = ctypes.CDLL("libcuda.so.1")
MODE, DUMP = sys.argv[1:3]
KERNELS = {}


def launch(name):
    kernel = KERNELS.setdefault(name, ctypes.create_string_buffer(bytes(8) + name))
    driver.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None)  # @launches


def write_dump():
    with lzma.open(DUMP) as packed:
        data = packed.read()
    with open(named_by("CUDA_COREDUMP_FILE"), "wb", buffering=0) as file:
        file.write(data[:1000])
        time.sleep(0.3)
        file.write(data[1000:])


def named_by(variable):
    return os.environ[variable].replace("%p", str(os.getpid()))


def serve(pipe):
    while os.read(pipe, 1):
        write_dump()


os.mkfifo(named_by("CUDA_COREDUMP_PIPE"))
pipe = os.open(named_by("CUDA_COREDUMP_PIPE"), os.O_RDWR)
threading.Thread(target=serve, args=[pipe], daemon=True).start()
for _ in range(5000):
    launch(b"_ZN2at6native4fillIfEEvPT_")
launch(b"gather")
if MODE == "busy":
    for _ in range(300):
        launch(b"gather")
        time.sleep(0.01)
if MODE in ("waits", "busy"):
    print("waiting", flush=True)
    sys.stdin.readline()  # @waits
elif MODE == "late":
    threading.Timer(0.1, write_dump).start()
else:
    write_dump()  # @synchronises
    if MODE == "raises":
        raise RuntimeError("CUDA error: an illegal memory access was encountered")
    time.sleep(60)
    print("went on")
