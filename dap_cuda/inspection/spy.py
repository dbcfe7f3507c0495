"""The Python stacks of a process that is held, read from outside it by py-spy."""

import asyncio
import contextlib
import os
import re
import shutil
import sysconfig
from collections.abc import Awaitable, Callable

import msgspec

from dap_cuda.errors import UserError

READ_SECONDS = 10


class Local(msgspec.Struct, frozen=True):
    name: str
    addr: int = 0
    repr: str | None = None

    @property
    def text(self) -> str:
        # py-spy gets the sign of these wrong.
        text = self.repr or "<unreadable>"
        return re.sub(r'("[^"]*")|[+-]bigint', lambda match: match[1] or "<large int>", text)


class PythonFrame(msgspec.Struct, frozen=True):
    name: str
    filename: str
    line: int
    locals: tuple[Local, ...] | None = None
    is_entry: bool = False
    is_shim_entry: bool = False
    # It stands for an op that ran earlier, and is not on the stack.
    has_returned: bool = False

    @property
    def was_called_from_c(self) -> bool:
        return self.is_entry or self.is_shim_entry


class PythonThread(msgspec.Struct, frozen=True):
    # The pthread handle. The system's id is known only from Python 3.11.
    thread_id: int
    frames: list[PythonFrame]
    os_thread_id: int | None = None
    owns_gil: bool = False
    thread_name: str | None = None


async def read_stacks(
    pid: int, run_remotely: Callable[[list[str]], Awaitable[bytes]] | None
) -> list[PythonThread]:
    arguments = ["dump", "--nonblocking", "--json", "--locals", "--pid", str(pid)]
    if run_remotely:
        output = errors = await run_remotely(["py-spy", *arguments])
    else:
        output, errors = await _run_here(arguments)
    try:
        return msgspec.json.decode(output, type=list[PythonThread])
    except msgspec.DecodeError as error:
        said = errors.decode("utf-8", "replace").strip().partition("\n")[0]
        if run_remotely and "not found" in said:
            raise UserError("Install py-spy on the program's machine.") from None
        raise UserError(f"py-spy said: {said or error}") from None


async def _run_here(arguments: list[str]) -> tuple[bytes, bytes]:
    pipe = asyncio.subprocess.PIPE
    try:
        process = await asyncio.create_subprocess_exec(
            _find_py_spy(), *arguments, stdin=asyncio.subprocess.DEVNULL, stdout=pipe, stderr=pipe
        )
    except OSError as error:
        raise UserError(f"py-spy does not start: {error.strerror}.") from None
    try:
        return await asyncio.wait_for(process.communicate(), READ_SECONDS)
    except asyncio.TimeoutError:
        raise UserError(f"py-spy did not answer in {READ_SECONDS} s.") from None
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()


def _find_py_spy() -> str:
    # An editor starts the adapter without activating its environment.
    folders = [sysconfig.get_path("scripts"), sysconfig.get_path("scripts", "posix_user")]
    if found := shutil.which("py-spy", path=os.pathsep.join([*folders, *os.get_exec_path()])):
        return found
    raise UserError("py-spy is missing. Install it in dap-cuda's environment.")
