"""Calls the stand-in for the CUDA driver, at argv[1], and prints what that has seen."""

import ctypes
import json
import os
import signal
import subprocess
import sys
from ctypes import byref, c_int, c_long, c_size_t

driver = ctypes.CDLL(sys.argv[1])
driver.cuInit(0)
if sys.argv[2] == "exec":
    os.execv(sys.executable, [sys.executable, __file__, sys.argv[1], "launches"])


def left_after(launch, kernel, stream=0):
    launch(byref(kernel), 1, 1, 1, 1, 1, 1, 0, c_size_t(stream), None, None)  # @launch
    return kernel.value


seen = {}
if sys.argv[2] == "launches":
    seen["left"] = left_after(driver.cuLaunchKernel, c_long(5), 77)
    seen["stream"] = driver.queried_stream()
    left_after(driver.cuLaunchKernel_ptsz, c_long(5))
    seen["default stream"] = driver.queried_stream()
    c_int.in_dll(driver, "capturing").value = 1
    seen["left in a capture"] = left_after(driver.cuLaunchKernel, c_long(5))
elif sys.argv[2] == "chores":
    signal.signal(signal.SIGCHLD, lambda *_: seen.update(signals=seen.get("signals", 0) + 1))
    seen["child"] = subprocess.run(["sh", "-c", "exit 3"]).returncode
    if not (child := os.fork()):
        os._exit(0)
    os.waitpid(child, 0)
    ctypes.CDLL("libresolv.so.2")
elif sys.argv[2].endswith((".fatbin", ".ptx")):
    with open(sys.argv[2], "rb") as file:
        driver.cuModuleLoadData(byref(c_size_t()), image := file.read())
    loaded = ctypes.string_at(c_size_t.in_dll(driver, "loaded").value, 4)
    seen["is replaced"] = loaded == b"\x7fELF" != image[:4]
    for size in (4096, 1000):
        driver.cuMemAlloc_v2(byref(address := c_size_t()), c_size_t(size))
    kernels = [bytes(8) + name for name in (b"_Z4fillPii", b"_ZN2at6native4gemmEv")]
    for kernel in kernels:
        driver.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None)
        count, *first = (c_size_t * 4).in_dll(driver, "tables_at_launch")
        seen.setdefault("tables", []).append([count, *(each - address.value for each in first)])
elif sys.argv[2] == "tuning":
    from _dap_cuda_agent import link

    for is_on in (True, False):
        link.ask("tuning", is_on=is_on)
        seen[is_on] = left_after(driver.cuLaunchKernel, c_long(5))
elif sys.argv[2] == "fault":
    c_int.in_dll(driver, "fault").value = 700
    left_after(driver.cuLaunchKernel, c_long(5))
elif sys.argv[2].startswith("late"):
    driver.cuDevicePrimaryCtxRetain(byref(c_size_t()), 0)
    left_after(driver.cuLaunchKernel, c_long(5))
    c_int.in_dll(driver, "late_fault").value = 700
    if sys.argv[2] == "late_reset":
        driver.cuDevicePrimaryCtxReset_v2(0)  # @resets
elif sys.argv[2] == "endless":
    endless = c_long(1 << 60)
    first = left_after(driver.cuLaunchKernel, endless)
    seen["waits again"] = left_after(driver.cuLaunchKernel, endless) != first
    seen["left"] = left_after(driver.cuLaunchKernel, c_long(5))
else:
    address, pitch = c_size_t(), c_size_t()
    for size in (1000, 4 << 20, 4_016_000):
        driver.cuMemAlloc_v2(byref(address), c_size_t(size))
        seen[size] = driver.allocated_bytes()
    seen["copies"] = [driver.cuMemcpyDtoH_v2(None, address, c_size_t(size + n)) for n in (0, 1)]
    seen["sets"] = [driver.cuMemsetD32Async(address, 0, c_size_t(size // 4 + n)) for n in (0, 1)]
    driver.cuMemAllocPitch_v2(byref(address), byref(pitch), c_size_t(2500), c_size_t(1001), 4)
    seen["rows"] = driver.allocated_bytes() / pitch.value
print(json.dumps(seen))
