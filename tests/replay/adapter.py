"""`python -m tests.replay.adapter record|replay FILE TEST_FOLDER` is the adapter, on stdio.

A replay that has gone wrong says why in `TEST_FOLDER/replay.txt`.
"""

import asyncio
import sys
from collections import deque
from pathlib import Path

from dap_cuda.linux import system
from dap_cuda.protocol.framing import Deframer, decode, encode
from dap_cuda.server.connection import Connection
from dap_cuda.server.stdio import serve_stdio
from dap_cuda.session import parts
from tests.replay import recording
from tests.replay.player import Player
from tests.replay.recorder import Recorder


class Requests:
    """Gives the connection one request at a time, each once it is admitted."""

    def __init__(self, reader, tape, paths):
        self._reader, self._tape, self._paths = reader, tape, paths
        self._deframer, self._waiting = Deframer(), deque()

    async def read(self, size):
        while not self._waiting:
            if not (data := await self._reader.read(size)):
                return b""
            self._waiting += map(decode, self._deframer.feed(data))
        request = self._waiting.popleft()
        if request["command"] == "launch":
            self._paths.note_launch(request["arguments"])
        if request["command"] != "initialize":
            await self._tape.admit(request["command"])
        return encode(request)


async def serve(mode, file, test_folder):
    paths = recording.Paths(test_folder)
    tape = Recorder(paths) if mode == "record" else Player(recording.load(file), paths)
    tape.install()
    # Whole files are recorded, as an offset depends on the lengths of this machine's paths.
    read_whole = system.read_file
    system.read_file = lambda path, start=0: read_whole(path)[start:]
    parts.Gdb = tape.debugger(parts.Gdb)
    serve_connection = Connection.serve

    async def serve_admitted(connection):
        connection._reader = Requests(connection._reader, tape, paths)
        tape.editor = connection._session.editor
        await serve_connection(connection)

    Connection.serve = serve_admitted
    if mode == "record":
        await serve_stdio()
        recording.save(file, tape.steps)
        return
    playing = asyncio.create_task(tape.play())
    await serve_stdio()
    if playing.done():
        playing.result()
    tape.finish()
    Path(test_folder, "replay.txt").write_text(tape.problem)


if __name__ == "__main__":
    asyncio.run(serve(*sys.argv[1:]))
