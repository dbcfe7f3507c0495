"""Tells the watcher which of a rank's processes is the one that MPI knows."""

from __future__ import annotations

import os
from typing import Any

from . import notes


def follow(mpi: Any) -> None:
    # Libraries import it only to ask whether there is a job, which gives a world of one.
    if mpi.Is_initialized() and not mpi.Is_finalized() and (world := mpi.COMM_WORLD).size > 1:
        notes.write("group", rank=world.rank, size=world.size, parent=os.getppid())
