"""What a frame is called."""

import os
import re

from dap_cuda.cuda.driver import is_nameless_driver_frame
from dap_cuda.cuda.names import readable
from dap_cuda.debuginfo.places import Place
from dap_cuda.gdb.records import Frame


def frame_name(frame: Frame, place: Place) -> str:
    if is_nameless_driver_frame(frame):
        return "[CUDA driver]"
    if frame.function == "??":
        return f"{frame.address:#x} in {os.path.basename(frame.library) or 'unknown code'}"
    name = readable(frame.function)
    if frame.inlined:
        # With line tables only, an inlined function has no frame of its own.
        name = f"{place.function or _unmangled(frame.inlined)} (inlined in {name})"
    elif place.function:
        name = place.function
    return f"{name} [{place.note}]" if place.note else name


def _unmangled(symbol: str) -> str:
    """The last of the names at the start of a C++ or Rust symbol."""
    names, position = [symbol], len(re.split(r"\d", symbol)[0])
    while symbol.startswith("_Z") and (size := re.compile(r"\d+").match(symbol, position)):
        position = size.end() + int(size[0])
        names.append(symbol[size.end() : position])
    return [name for name in names if not re.fullmatch(r"h[0-9a-f]{16}", name)][-1]
