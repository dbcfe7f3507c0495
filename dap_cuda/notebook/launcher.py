"""What Jupyter runs: starts the proxy, and becomes the kernel.

The user's interpreter runs it by path, so it imports nothing of ours but the agent. Installed
kernelspecs hold that path, and its arguments: dap-cuda's interpreter, and then ipykernel's own.
"""

import json
import os
import socket
import subprocess
import sys


def main() -> None:
    if sys.path[0] == os.path.dirname(os.path.realpath(__file__)):
        del sys.path[0]
    python = sys.argv.pop(1)
    link, other_end = socket.socketpair()
    with other_end:
        proxy = [python, "-m", "dap_cuda.cli.kernel_proxy", str(other_end.fileno())]
        # Through a shell that exits, so that the proxy is no child of the kernel's. A cell may
        # wait for all of those, and VS Code kills them before they can clean up.
        subprocess.run(
            ["/bin/sh", "-c", '"$@" &', "sh", *proxy],
            pass_fds=[other_end.fileno()],
            start_new_session=True,
            cwd="/",
            check=True,
        )
    lines = link.makefile("rb")
    hello = {"pid": os.getpid(), "parent": os.getppid(), "cwd": os.getcwd()}
    link.sendall(json.dumps(hello).encode() + b"\n")
    try:
        plan = json.loads(lines.readline())
    except (OSError, ValueError):
        sys.exit(f"dap-cuda did not start with {python}. Run `dap-cuda kernel install` again.")
    os.environ.update(plan["environment"])
    sys.path.insert(0, plan["agent"])
    kernel = __import__("_dap_cuda_agent.notebook.kernel", fromlist=["run"])
    sys.path.remove(plan["agent"])
    kernel.run(link, lines, plan, [python, "-m", "dap_cuda"])


if __name__ == "__main__":
    main()
