"""Tries out the edit of a Triton or Numba kernel. See `agent/libraries/rebuilds/trial.py`."""

import asyncio
import contextlib
import json
import os
from dataclasses import dataclass

import msgspec

from dap_cuda.errors import UserError
from dap_cuda.jit.copies import AgentPlaces
from dap_cuda.linux import system

_SECONDS = 120
_START = (
    "import importlib, json, sys; sys.path[:] = json.loads(sys.argv.pop()); "
    "importlib.import_module(sys.argv.pop()).main()"
)


class Outcome(msgspec.Struct):
    """The place is that of the error, or else of the kernel's first statement."""

    file: str = ""
    line: int = 0
    error: str = ""
    refusal: str = ""


@dataclass(frozen=True)
class Description:
    """Of a kernel that the agent can compile again."""

    file: str
    pid: int
    name: str
    symbol: str
    # The user's files that have its functions.
    paths: list[str]
    python: str
    sys_path: list[str]
    trial: str


def read_description(agent: AgentPlaces, number: int) -> Description | None:
    file = os.path.join(agent.folder, f"{agent.pid}-{number}.kernel")
    head = system.read_file(file).partition(b"\n")[0]
    return Description(file, agent.pid, **json.loads(head)) if head else None


async def try_out(kernel: Description, edits: dict[str, tuple[str, str]]) -> Outcome:
    entries = system.read_file(f"/proc/{kernel.pid}/environ").split(b"\0")
    environment = dict(each.split(b"=", 1) for each in entries if b"=" in each[1:])
    # That would start the agent.
    environment.pop(b"PYTHONPATH", None)
    arguments = kernel.file, json.dumps(edits), kernel.trial, json.dumps(kernel.sys_path)
    try:
        process = await asyncio.create_subprocess_exec(
            *(kernel.python, "-B", "-c", _START, *arguments),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            cwd=os.path.dirname(kernel.file),
            env=environment | {b"CUDA_VISIBLE_DEVICES": b""},
        )
    except OSError as error:
        raise UserError(f"The edit could not be tried out: {error}.") from None
    try:
        output, errors = await asyncio.wait_for(process.communicate(), _SECONDS)
    except asyncio.TimeoutError:
        raise UserError(f"The edited kernel did not compile within {_SECONDS} s.") from None
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
    with contextlib.suppress(msgspec.DecodeError):
        return msgspec.json.decode(output.strip().rpartition(b"\n")[2], type=Outcome)
    why = errors.decode(errors="replace").strip().rpartition("\n")[2] or "the compiler has crashed"
    raise UserError(f"The edit could not be tried out: {why.rstrip('.')}. Restart the program.")
