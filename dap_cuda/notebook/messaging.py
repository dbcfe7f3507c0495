"""What the proxy itself says to the kernel, and in the output of the cell that is running."""

import asyncio
import contextlib
from collections.abc import Iterator

from dap_cuda.notebook.cells import Cells
from dap_cuda.notebook.channels import Body, Channels, Message


class Messaging:
    def __init__(self, channels: Channels, cells: Cells) -> None:
        self.channels = channels
        self._cells = cells
        self._answers: dict[str, asyncio.Future[Body]] = {}
        # The execute requests that have had no reply, oldest first.
        self._unfinished: dict[str, Message] = {}
        self._count = 0
        self._unsaid: list[str] = []
        self._held: list[Message] | None = None
        self._finished = asyncio.Event()

    @property
    def running(self) -> Message | None:
        return next(iter(self._unfinished.values()), None)

    async def end_of(self, cell: Message | None) -> None:
        while cell and cell.header["msg_id"] in self._unfinished:
            self._finished.clear()
            await self._finished.wait()

    def ask(self, channel: str, kind: str, content: Body) -> asyncio.Future[Body]:
        message = self.channels.make(kind, content, {}, [])
        answer = self._answers[message.header["msg_id"]] = asyncio.Future[Body]()
        self.channels.to_kernel(channel, message)
        return answer

    def say(self, text: str) -> None:
        """With no cell running, it waits for the next."""
        self._unsaid.append(text)
        if self.running and not self.running.content.get("silent"):
            self._say_all(self.running.header)

    def fail_cells(self, name: str, text: str) -> None:
        """For a kernel that will never reply."""
        error = {"ename": name, "evalue": text, "traceback": [f"{name}: {text}"]}
        for number, request in enumerate(self._unfinished.values()):
            if not number:
                self.channels.publish("error", error, request.header)
            outcome = {"status": "aborted"} if number else {"status": "error", **error}
            self.channels.reply("shell", request, outcome | {"execution_count": self._count})
            self.channels.publish("status", {"execution_state": "idle"}, request.header)
        self._unfinished.clear()

    @contextlib.contextmanager
    def holding_cells(self) -> Iterator[None]:
        held = self._held = []
        try:
            yield
        finally:
            self._held = None
            for message in held:
                self.on_request(message)

    def on_request(self, message: Message) -> None:
        if self._held is not None:
            self._held.append(message)
            return
        if message.kind == "execute_request":
            self._unfinished[message.header["msg_id"]] = message
        self.channels.to_kernel("shell", message)

    def on_reply(self, channel: str, message: Message) -> None:
        if answer := self._answers.pop(message.parent.get("msg_id", ""), None):
            if not answer.done():
                answer.set_result(message.content)
            return
        self.channels.to_client(channel, message)
        if self._unfinished.pop(message.parent.get("msg_id", ""), None):
            self._finished.set()

    def on_published(self, message: Message) -> None:
        if message.kind == "status" and self.channels.is_ours(message.parent):
            return
        self.channels.to_client("iopub", message)
        if message.kind == "execute_input":
            self._count = message.content["execution_count"]
            self._cells.note_run(message.content["code"], self._count)
            self._say_all(message.parent)

    def _say_all(self, cell: Body) -> None:
        for text in self._unsaid:
            self.channels.publish(
                "stream", {"name": "stderr", "text": self._cells.named(text)}, cell
            )
        self._unsaid.clear()
