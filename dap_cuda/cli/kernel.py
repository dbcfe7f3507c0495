"""`dap-cuda kernel`. This is read at each start-up, so it imports little."""

import argparse
import sys


def add_command(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    kernel = commands.add_parser("kernel", help="debug in Jupyter notebooks")
    actions = kernel.add_subparsers(dest="action", metavar="ACTION", required=True)
    install = actions.add_parser("install", help="register the Jupyter kernel dap-cuda")
    install.add_argument(
        "--python", metavar="PATH", help="the interpreter that runs the cells; it needs ipykernel"
    )
    place = install.add_mutually_exclusive_group()
    place.add_argument("--user", action="store_true", help="for you alone, which is the default")
    place.add_argument("--prefix", metavar="DIR", help="for the Jupyter of that environment")


async def run(arguments: argparse.Namespace) -> int:
    from dap_cuda.notebook.kernelspec import install

    print(install(arguments.python or sys.executable, arguments.prefix))
    return 0
