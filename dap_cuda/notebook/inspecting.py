"""Jupyter's own requests about variables and modules, which ipykernel answers if it can."""

import ast
import asyncio
import contextlib

from dap_cuda.client.client import Body, Client, RequestFailed
from dap_cuda.errors import UserError
from dap_cuda.notebook.messaging import Messaging

_EMPTY: dict[str, Body] = {
    "inspectVariables": {"variables": []},
    "variables": {"variables": []},
    "modules": {"modules": [], "totalModules": 0},
    "richInspectVariables": {"data": {}, "metadata": {}},
}
BETWEEN_STOPS = frozenset(_EMPTY)
LISTS = ("inspectVariables", "modules")


class Inspecting:
    def __init__(self, messaging: Messaging) -> None:
        self._messaging = messaging
        self._latest = dict(_EMPTY)
        self._pending: dict[asyncio.Future[Body], str] = {}

    def latest(self, command: str) -> Body:
        return {"success": True, "body": self._latest[command]}

    async def ask_kernel(self, request: Body) -> Body:
        command, answer = request["command"], asyncio.Future[Body]()

        def on_reply(reply: asyncio.Future[Body]) -> None:
            if self._pending.pop(answer, None) and not answer.done():
                answer.set_result({"success": True} | reply.result())

        self._pending[answer] = command
        self._messaging.ask("control", "debug_request", request).add_done_callback(on_reply)
        response = await answer
        if command in LISTS and response["success"]:
            self._latest[command] = response["body"]
        return response

    def on_stop(self) -> None:
        """An answer that came after the stop would take the place of its variables."""
        while self._pending:
            answer, command = self._pending.popitem()
            if not answer.done():
                answer.set_result(self.latest(command))


async def rich_value(adapter: Client, arguments: Body) -> Body:
    name, frame = arguments["variableName"], {"frameId": arguments.get("frameId")}
    if not name.isidentifier():
        return _EMPTY["richInspectVariables"]
    # It fails where no Python can run, and the plain text is all that there is then.
    with contextlib.suppress(RequestFailed, ValueError, SyntaxError):
        call = {"expression": f"get_ipython().display_formatter.format({name})"}
        shown = await adapter.request("evaluate", call | frame | {"context": "clipboard"})
        data, metadata = ast.literal_eval(shown["result"])
        return {"data": data, "metadata": metadata}
    plain = await adapter.request("evaluate", {"expression": name, "context": "watch"} | frame)
    return {"data": {"text/plain": plain["result"]}, "metadata": {}}


async def copy_to_globals(adapter: Client, arguments: Body) -> Body:
    source, target = arguments["srcVariableName"], arguments["dstVariableName"]
    if not (source.isidentifier() and target.isidentifier()):
        raise UserError("Only a variable that has a name can be copied.")
    change = {"expression": f"globals()[{target!r}]", "value": source}
    return await adapter.request("setExpression", change | {"frameId": arguments["srcFrameId"]})
