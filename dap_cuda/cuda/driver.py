"""Tells the CUDA driver's own host threads and frames from the user's."""

import os
import re

from dap_cuda.gdb.records import Frame

_LIBRARY = re.compile(r"lib(cuda|cudart|cudadebugger|nvrtc)[.-]")
_C_LIBRARY = re.compile(r"lib(c|pthread)[.-]")
_SHIM = "dapcuda_"
_STUB = "__device_stub__"
_GENERATED = ("libcudart_static_", _STUB, "__cudart", "__cudaLaunch", _SHIM)
CONTEXT_THREAD = "cuda-EvtHandlr"


def is_driver_name(thread_name: str) -> bool:
    return thread_name == CONTEXT_THREAD or bool(re.fullmatch(r"cuda[0-9a-f]{6,}", thread_name))


def is_driver_frame(frame: Frame) -> bool:
    library = os.path.basename(frame.library)
    return bool(_LIBRARY.match(library)) or frame.function.startswith(_GENERATED)


def is_shim_frame(frame: Frame) -> bool:
    return frame.function.startswith(_SHIM)


def is_launch_wait(frame: Frame) -> bool:
    return frame.function == f"{_SHIM}wait"


def from_launch(frames: list[Frame]) -> list[Frame]:
    """If the thread waits for the GPU in the shim, its stack from the caller on."""
    if not any(map(is_shim_frame, frames)):
        return frames
    last = max(at for at, each in enumerate(frames) if is_driver_frame(each))
    # nvcc calls its stub from a function that has the kernel's name.
    return frames[last + 1 + frames[last].function.startswith(_STUB) :] or frames


def is_nameless_driver_frame(frame: Frame) -> bool:
    is_nameless = frame.function == "??" or frame.function.startswith(("libcudart_static_", _SHIM))
    return is_nameless and is_driver_frame(frame)


def is_driver_stack(frames: list[Frame]) -> bool:
    """Whether a whole stack holds nothing but the driver and the C library."""
    others = [frame for frame in frames if not is_driver_frame(frame)]
    return len(others) < len(frames) and all(map(_is_c_library, others))


def _is_c_library(frame: Frame) -> bool:
    return bool(_C_LIBRARY.match(os.path.basename(frame.library))) or frame.file.startswith(".")
