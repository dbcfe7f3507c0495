"""Starts the parts of the agent that this kind of run needs."""

from __future__ import annotations

import os

from . import libraries, watch
from .watch_format import WATCHER_FILE

_is_watched = os.path.exists(os.path.join(watch.RUN_FOLDER, WATCHER_FILE))
if _is_watched:
    from . import watched
else:
    from . import sanitized, workers


def start() -> bool:
    """Returns whether the program's children need the agent too."""
    if _is_watched:
        watched.start()
        return True
    watch.start(libraries.RUNNERS)
    return sanitized.start() or workers.start()


def start_debugging() -> None:
    if not _is_watched:
        workers.start_debugging()
