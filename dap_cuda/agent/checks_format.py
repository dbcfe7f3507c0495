"""What the agent, `shim/checks.c`, the kernels and the adapter share while a check is on.

The tables are two counts, and then two lists of arrays, each in the order of their addresses:
the blocks of the libraries' pools, and the driver's allocations.
"""

from __future__ import annotations

import hashlib
import struct
from dataclasses import dataclass

MOST_ARRAYS = 65536
# Where it starts and ends, where its padding ends, and the places that made and freed it.
ARRAY = struct.Struct("<QQQII")
POOLED_AT = 32
WHOLE_AT = POOLED_AT + MOST_ARRAYS * ARRAY.size
TABLES_BYTES = WHOLE_AT + MOST_ARRAYS * ARRAY.size
# In the run's folder: a line of JSON for each place in Python, which are numbered from 1.
PLACES_FILE = "places-"
# In the run's folder: the PTX that each cubin was made from.
PTX_FOLDER = "ptx"
# The same for those that get no checks as they are loaded, but may get a data breakpoint's code.
LATER_PTX_FOLDER = "later-ptx"
ELF_HEADER_BYTES = 64
# What the PTX of a Triton kernel begins with.
TRITON = "// Triton\n"
# A line of a Python kernel's PTX: its arrays by name, as `launches.arguments.Pointer`s in JSON.
PARAMETERS = "// Arrays: "


@dataclass(frozen=True)
class OpNan:
    """Where a NaN was first seen among PyTorch's ops."""

    op: str
    line: tuple[str, int] | None
    # Then the line is the forward op's.
    is_backward: bool
    element: str
    # Such as `0 / 0`, and a sentence on the arguments.
    operation: str = ""
    remark: str = ""
    # It was in an argument already.
    is_given: bool = False
    is_in_place: bool = False
    # The forward pass dropped it, and the backward pass did not.
    is_revived: bool = False
    # The lines of other NaNs that have got into one tensor with it.
    mixed_with: tuple[tuple[str, int], ...] = ()


def cubin_size(header: bytes) -> int:
    segments, sections, *sizes = struct.unpack_from("<32xQQ6x4H", header)
    return int(max(segments + sizes[0] * sizes[1], sections + sizes[2] * sizes[3]))


def ptx_name(cubin: bytes) -> str:
    # CuPy drops a last zero, as it would a string's.
    return hashlib.sha256(cubin[: cubin_size(cubin)].rstrip(b"\0")).hexdigest()
