"""Launches `count` from the cubin in its argument."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "forms"))
from launcher import launch

launch(Path(sys.argv[1]).read_bytes(), "count")
