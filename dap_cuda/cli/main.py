"""Parses the command line. Each command imports what it needs, to keep start-up light."""

import argparse
import asyncio
import os
import sys

from dap_cuda import __version__
from dap_cuda.cli import kernel
from dap_cuda.cli.headless.options import add_commands
from dap_cuda.errors import UserError

TOOL_FAILED = 2


def main(argv: list[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        status = asyncio.run(_run(arguments))
        sys.stdout.flush()
        return status
    except UserError as error:
        print(f"dap-cuda: {error}", file=sys.stderr)
        return TOOL_FAILED
    except BrokenPipeError:
        # Or Python would try again, and complain, as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        print("dap-cuda: Cannot write the output: Broken pipe.", file=sys.stderr)
        return TOOL_FAILED


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="dap-cuda",
        description="A debug adapter for CUDA. With no command, it serves DAP on stdio.",
    )
    parser.add_argument("--version", action="version", version=f"dap-cuda {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    doctor = commands.add_parser("doctor", help="check that GPU debugging works here")
    doctor.add_argument("--json", action="store_true", help="print the report as JSON")
    setup = commands.add_parser("setup", help="install cuda-gdb and compute-sanitizer")
    setup.add_argument(
        "--gdb-version", metavar="X.Y", help="default: the newest that suits the driver"
    )
    setup.add_argument(
        "--check", action="store_true", help="install nothing, and exit with 1 if setup is needed"
    )
    demo = commands.add_parser("demo", help="debug a bundled kernel, showing the DAP exchange")
    for each in (doctor, demo):
        each.add_argument(
            "--python", metavar="PATH", help="where to look first for cuda-python and NVRTC"
        )
    processes = commands.add_parser("processes", help="list your processes, CUDA's users first")
    processes.add_argument("--json", action="store_true", help="print the list as JSON")
    serve = commands.add_parser("serve", help="serve DAP to your own editors as they connect")
    place = serve.add_mutually_exclusive_group(required=True)
    place.add_argument("--socket", metavar="PATH", help="a Unix socket to make")
    place.add_argument("--port", metavar="N", help="a port on 127.0.0.1; 0 takes a free one")
    serve.add_argument("--host", default="localhost", help="localhost or ::1")
    add_commands(commands)
    kernel.add_command(commands)
    return parser


async def _run(arguments: argparse.Namespace) -> int:
    if arguments.command == "doctor":
        from dap_cuda.cli.doctor import doctor

        return await doctor(arguments.json, arguments.python)
    if arguments.command == "setup":
        from dap_cuda.cli.setup import check, setup

        return check() if arguments.check else await setup(arguments.gdb_version)
    if arguments.command == "demo":
        from dap_cuda.cli.demo import demo

        return await demo(arguments.python)
    if arguments.command == "processes":
        from dap_cuda.cli.processes import processes

        return processes(arguments.json)
    if arguments.command in ("run", "check", "replay", "attach", "core"):
        from dap_cuda.cli.headless.runner import headless

        return await headless(arguments)
    if arguments.command == "watch":
        from dap_cuda.cli.watching.command import watch

        return watch(arguments)
    if arguments.command == "report":
        from dap_cuda.cli.watching.report import report

        return await report(arguments)
    if arguments.command == "kernel":
        return await kernel.run(arguments)
    if arguments.command == "serve":
        await _serve(arguments)
        return 0
    from dap_cuda.server.stdio import serve_stdio

    await serve_stdio()
    return 0


async def _serve(arguments: argparse.Namespace) -> None:
    from dap_cuda.server.sockets import serve_port, serve_socket

    if arguments.socket is not None:
        await serve_socket(arguments.socket)
        return
    host, colon, port = arguments.port.rpartition(":")
    if not (port.isdecimal() and len(port) < 6 and int(port) < 1 << 16):
        raise UserError(f"--port takes a number from 0 to 65535, not {arguments.port}.")
    await serve_port(host.strip("[]") if colon else arguments.host, int(port))
