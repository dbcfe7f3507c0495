"""What a probed Triton kernel and the adapter share. `probes.ptx` has the same offsets.

A probed kernel stores its variables as it goes, and each of its programs can wait before any
statement. Its module has one global, SYMBOL: a header, a byte for each site that says whether to
wait there, and the layout as compressed JSON. Core dumps hold all this, so it has a version.
"""

import struct

VERSION = 1
SYMBOL = "dapcuda_probes"
# The one file in a probed kernel's line table. The adapter has a breakpoint on this line.
FILE, STOP_LINE = "dapcuda_probes.ptx", 3
# The adapter's part of the header: a count that releases the waiting programs when it goes up, the
# only slot that it releases, the slot that steps and to what depth, and whether there is news.
# Slots count from 1 here, and 0 is none.
ORDERS = struct.Struct("<5I")
# The address of the table of slots, their number, the sites, the layout's size, and VERSION.
TABLE, TABLE_AT = struct.Struct("<Q4I"), 32
MODES_AT = 64
NEVER, IF_CONDITION, ALWAYS = range(3)
# A slot's row in the table: its state, its site, the site whose variables it is storing, how often
# it has waited, its program's index, and whether the site's condition held. The variables of all
# slots follow the rows.
ROW = struct.Struct("<8I")
FREE, RUNNING, WAITING = range(3)
# The site of a program that has run no statement yet, or its last.
OUTSIDE = 0
# Joins the conditions of one site. None can have it.
EITHER = "\0"
# As in `sources/compiled_lines.py`: added to a line's number for Numba's guards, and their markers.
TEST_LINES, MARKER_LINES = 2_000_000, 3_000_000
