"""Launches on the stand-in for libcuda.so.1, and hands over a real dump as the driver would."""

import atexit
import ctypes
import importlib
import lzma
import os
import sys
import threading
import time

if sys.argv[1] == "late":
    # As a GPU library does, when it is imported.
    atexit.register(print, "unloaded", flush=True)
importlib.import_module("cuda.bindings.runtime")

driver = ctypes.CDLL("libcuda.so.1")
MODE, DUMP = sys.argv[1:3]
KERNELS = {}


def launch(name):
    kernel = KERNELS.setdefault(name, ctypes.create_string_buffer(bytes(8) + name))
    driver.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None)  # @launches


def write_dump():
    with lzma.open(DUMP) as packed:
        data = packed.read()
    path = os.environ["CUDA_COREDUMP_FILE"].replace("%p", str(os.getpid()))
    with open(path, "wb", buffering=0) as file:
        file.write(data[:1000])
        time.sleep(0.3)
        print("dumped", flush=True)
        file.write(data[1000:])


def be_the_drivers_thread():
    with open("/proc/thread-self/comm", "w") as file:
        file.write("cuda-EvtHandlr")
    has_context.set()
    threading.Event().wait()


has_context = threading.Event()
threading.Thread(target=be_the_drivers_thread, daemon=True).start()
has_context.wait()
for _ in range(5000):
    launch(b"_ZN2at6native4fillIfEEvPT_")
launch(b"gather")
if MODE == "busy":
    for _ in range(300):
        launch(b"gather")
        time.sleep(0.01)
if MODE in ("waits", "late"):
    # The C code prints this exception, and goes on.
    ctypes.pythonapi.PyRun_SimpleStringFlags(b"raise OSError('in a destructor')", None)
if MODE in ("waits", "busy"):
    print("waiting", flush=True)
    sys.stdin.readline()  # @waits
elif MODE == "no_dump":
    ctypes.c_int.in_dll(driver, "fault").value = 700
elif MODE == "late":
    driver.cuInit(0)
    driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)
    ctypes.c_char_p.in_dll(driver, "late_dump").value = KERNELS["dump"] = DUMP.encode()
else:
    write_dump()  # @synchronises
    if MODE == "raises":
        raise RuntimeError("CUDA error: an illegal memory access was encountered")
    time.sleep(60)
    print("went on")
