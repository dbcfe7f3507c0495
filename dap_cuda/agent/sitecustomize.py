"""Starts the agent, and then removes each trace of how it came to be loaded."""

import os
import sys


def _start() -> None:
    folder = os.path.dirname(__file__)
    others = os.environ.pop("PYTHONPATH").partition(os.pathsep)[2]
    if others:
        os.environ["PYTHONPATH"] = others
    try:
        __import__("_dap_cuda_agent.watch").watch.start()
    finally:
        sys.path.remove(folder)
        sys.path_importer_cache.pop(folder, None)
        del sys.modules["sitecustomize"]
    # The user's own. If there is none, `site` ignores the error, as it would have without us.
    __import__("sitecustomize")


_start()
