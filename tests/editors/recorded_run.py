"""Plays a GPU run to an editor: `python -m tests.editors.recorded_run DUMP...`.

The dumps were saved at the stops of one thread, a Step Over apart. A real adapter answers for each
in turn, so unlike a replay this takes any question, in any order.
"""

import asyncio
import itertools
import os
import sys

from dap_cuda.client.client import Client
from dap_cuda.errors import UserError
from dap_cuda.protocol.framing import Deframer, decode, encode

# Each stop has handles of its own, so that one from the stop before is refused, as in a live run.
HANDLES_A_STOP = 100_000
_numbers = itertools.count(1)


def send(message):
    sys.stdout.buffer.write(encode(message | {"seq": next(_numbers)}))
    sys.stdout.buffer.flush()


def shifted(value, by):
    if isinstance(value, list):
        return [shifted(each, by) for each in value]
    if not isinstance(value, dict):
        return value
    handles = {"frameId", "variablesReference", *["id"] * ("column" in value and "name" in value)}
    return {k: v and v + by if k in handles else shifted(v, by) for k, v in value.items()}


class AtStop(Client):
    def __init__(self, dump, number):
        super().__init__()
        self._dump, self._number = dump, number
        self._has_stopped = False
        self.is_heard = number == 0

    def on_received(self, message):
        if message.get("event") == "stopped" and not self._has_stopped:
            self.is_heard = self._has_stopped = True
            reason = "step" if self._number else "breakpoint"
            body = {key: message["body"][key] for key in ("threadId", "allThreadsStopped")}
            send(message | {"body": body | {"reason": reason}})
        elif self.is_heard and message["type"] == "event":
            send(message)

    async def answer(self, request):
        command, by = request["command"], self._number * HANDLES_A_STOP
        arguments = shifted(request.get("arguments") or {}, -by)
        if command == "launch":
            command, arguments = "attach", {"coreFile": self._dump, "cwd": arguments["cwd"]}
        try:
            return {"success": True, "body": shifted(await self.request(command, arguments), by)}
        except UserError as error:
            return {"success": False, "message": str(error)}


async def requests():
    deframer = Deframer()
    while data := await asyncio.to_thread(os.read, 0, 1 << 16):
        for each in deframer.feed(data):
            yield decode(each)


def respond(request, outcome):
    send(
        {"type": "response", "request_seq": request["seq"], "command": request["command"]} | outcome
    )


async def main():
    incoming, opening = requests(), []
    for number, dump in enumerate(sys.argv[1:]):
        async with AtStop(dump, number) as adapter:
            for request in opening:
                await adapter.answer(request)
            async for request in incoming:
                if request["command"] == "next":
                    break
                respond(request, await adapter.answer(request))
                if request["command"] in ("initialize", "launch", "configurationDone"):
                    opening.append(request)
            else:
                return
            adapter.is_heard = False
            respond(request, {"success": True})
            body = {"threadId": request["arguments"]["threadId"], "allThreadsContinued": True}
            send({"type": "event", "event": "continued", "body": body})


if __name__ == "__main__":
    asyncio.run(main())
