"""Answers the agent on a socket, as there is no debugger to stop at its doorbell."""

import asyncio
import contextlib
import json
import socket
from pathlib import Path

from dap_cuda.agent import QUESTION, QUESTION_SOCKET
from dap_cuda.agent.handover import short_path
from dap_cuda.jit.agent_link import AgentLink

_LONGEST_QUESTION = 1 << 28


def listen(run_folder: Path) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    with short_path(str(run_folder / QUESTION_SOCKET)) as address:
        listener.bind(address)
    listener.listen()
    return listener


async def serve_questions(run_folder: Path, agent: AgentLink) -> asyncio.Server:
    return await serve_on(listen(run_folder), agent)


async def serve_on(listener: socket.socket, agent: AgentLink) -> asyncio.Server:
    """Each process of the job asks here, a line at a time."""

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            question = (await reader.readline()).decode()
            # The others are about breakpoints, and get no answer.
            if question and json.loads(question.removeprefix(QUESTION))["kind"] in agent.answers:
                writer.write(await agent.answer(question) or b"")
                await writer.drain()

    return await asyncio.start_unix_server(answer, sock=listener, limit=_LONGEST_QUESTION)
