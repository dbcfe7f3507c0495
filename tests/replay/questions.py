"""What a Python program tells the adapter, taken as text.

In MI, the agent's questions and their answers are hex, in which no path can be replaced.
"""

import contextvars
import re

from dap_cuda.agent import ANSWER, QUESTION
from dap_cuda.cuda.programs import Programs
from dap_cuda.gdb.commands import Gdb
from dap_cuda.inspection import spy
from dap_cuda.jit.calls import Calls
from tests.replay.recording import ROOT

# Set while the adapter sends MI that a step of another kind stands for.
is_left_out = contextvars.ContextVar("is_left_out", default=False)
STACKS = "python stacks"


def answer_command(paths, address, data):
    return paths.hide(f"<answer at {address:#x} {data.decode()}>")


def _is_answer(data):
    return data.startswith(ANSWER.encode())


async def _leaving_out(call):
    token = is_left_out.set(True)
    try:
        return await call
    finally:
        is_left_out.reset(token)


def record(steps, paths):
    text_at, write, run_spy = Calls.text_at, Gdb.write_host_memory, spy._run_here

    async def noting_text(calls, address):
        text = await _leaving_out(text_at(calls, address))
        # A kernel's text is hashed, so it must come back as it was.
        steps.append(["read", f"text {address}", paths.hide(text) if QUESTION in text else text])
        return text

    async def noting_answer(gdb, address, data):
        if not _is_answer(data):
            return await write(gdb, address, data)
        steps.append(["send", answer_command(paths, address, data)])
        return await _leaving_out(write(gdb, address, data))

    async def noting_stacks(arguments):
        output, errors = await run_spy(arguments)
        steps.append(["read", STACKS, paths.hide(output.decode())])
        return output, errors

    Calls.text_at, Gdb.write_host_memory, spy._run_here = noting_text, noting_answer, noting_stacks


def replay(read, send, paths):
    write, add = Gdb.write_host_memory, Programs.add

    async def recorded_text(calls, address):
        return read(f"text {address}", ())

    async def checking_answer(gdb, address, data):
        if not _is_answer(data):
            return await write(gdb, address, data)
        return send(answer_command(paths, address, data))

    async def recorded_stacks(arguments):
        return (read(STACKS, ()) or "[]").encode(), b""

    async def adding_here(programs, name, address):
        """A probed kernel's paths are packed in GPU memory, as they were on that machine."""
        await add(programs, name, address)
        for site in programs.builds[-1].layout.sites:
            site.path = re.sub(r"^.*(?=/tests/programs/)", lambda _: str(ROOT), site.path)

    Programs.add = adding_here
    Calls.text_at, Gdb.write_host_memory = recorded_text, checking_answer
    spy._run_here = recorded_stacks
