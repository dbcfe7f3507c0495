"""Starts the agent, and then removes each trace of it that no worker needs."""

import os
import sys


def _start() -> None:
    folder = os.path.dirname(__file__)
    try:
        agent = __import__("_dap_cuda_agent", fromlist=["starting"])
        if not agent.starting.start():
            others = os.environ.pop("PYTHONPATH").partition(os.pathsep)[2]
            if others:
                os.environ["PYTHONPATH"] = others
    finally:
        sys.path.remove(folder)
        sys.path_importer_cache.pop(folder, None)
        del sys.modules["sitecustomize"]
    try:
        # The user's own. If there is none, `site` ignores the error, as it would have without us.
        __import__("sitecustomize")
    finally:
        agent.starting.start_debugging()


_start()
