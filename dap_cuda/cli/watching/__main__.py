"""The watcher's process."""

import json
import os
import shutil
import signal
import sys


def _run() -> int:
    given = json.loads(sys.argv[1])
    if given["caller"]:
        # So that it is no child of the program, which may wait for its children, or kill them.
        if pid := os.fork():
            print(pid)
            return 0
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    # A dump holds the program's data.
    os.umask(0o077)
    try:
        os.chdir(given["cwd"])
        import asyncio

        from dap_cuda.cli.headless.caller import PASSED_SIGNALS
        from dap_cuda.cli.watching.starting import Settings
        from dap_cuda.cli.watching.watcher import watch_job

        signal.pthread_sigmask(signal.SIG_SETMASK, PASSED_SIGNALS)
        return asyncio.run(watch_job(Settings(**given)))
    finally:
        # Otherwise `dap-cuda watch` does that, if it has not been killed.
        if os.getppid() != given["starter"]:
            shutil.rmtree(given["folder"], ignore_errors=True)


sys.exit(_run())
