"""The rows that a `record:` logpoint writes on the GPU.

The module has a variable `dapcuda_launch` of `LAUNCH_BYTES`, which the shim fills in. It begins
with the launch's number and the address of the records, which is 0 if none are wanted. There, two
words come first: the bytes used and the capacity. A thread adds its row's size to the first, and
writes the row after the two if all of it fits. All rows of one build have the same size.

`READABLE_BYTES` before the records is the memory that a logpoint may read in this launch: a count,
in the room of one `RANGE`, and then that many ranges, in order. `rebuilds/readable.py` reads them.
"""

from __future__ import annotations

import struct

LAUNCH_VARIABLE = "dapcuda_launch"
LAUNCH_BYTES = 80
HEADER = struct.Struct("<QQ")
# Where it starts and ends.
RANGE = struct.Struct("<QQ")
READABLE_BYTES = RANGE.size * (1 + 65536)
# Its site, its size, the launch, the types, the block and the thread. Then 8 bytes for each value.
ROW = struct.Struct("<4I3I3I")
# From this bit up, the size's word has one for each value that could not be read.
UNREAD_SHIFT = 16
MOST_VALUES = 8
# Four bits for each value, from the lowest. It fills the low bytes of its place. 0 is for none.
TYPES = (
    *("", "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64"),
)
