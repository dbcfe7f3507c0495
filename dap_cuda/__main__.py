"""How the dap-cuda process begins and ends."""

import contextlib
import gc
import os
import sys


def run() -> int:
    try:
        # Here, so that Ctrl-C during the imports is no traceback.
        from dap_cuda.cli.main import main

        status = main()
    except KeyboardInterrupt:
        status = 130
    if "rattler" in sys.modules:
        # Its threads cannot be joined, and crash a Python that is shutting down.
        # https://github.com/PyO3/pyo3-async-runtimes/issues/40
        with contextlib.suppress(OSError):
            sys.stdout.flush()
        os._exit(status)
    # Python would spend a tenth of a second collecting what the exit frees anyway.
    gc.freeze()
    return status


if __name__ == "__main__":
    sys.exit(run())
