"""cuda.core's file cache is moved to the run's folder."""

from __future__ import annotations

import os
from typing import Any

from .. import watch
from .builds import digest
from .wrapping import Arguments, Call, around


def cuda_core_cache(module: Any) -> None:
    @around(module.FileStreamProgramCache, "__init__", "path")
    def _(arguments: Arguments, call: Call) -> Any:
        # Another worker's binary would spare this one the compile that its debug session must see.
        name = digest((arguments["path"], os.getpid()))
        arguments["path"] = os.path.join(watch.RUN_FOLDER, "cuda-core", name)
        return call()
