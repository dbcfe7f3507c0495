"""What the proxy itself says to the kernel, and in the output of the cell that is running."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator

from dap_cuda.notebook.cells import Cells
from dap_cuda.notebook.channels import Body, Channels, Message


class Messaging:
    def __init__(self, channels: Channels, cells: Cells) -> None:
        self.channels = channels
        self._cells = cells
        self._answers: dict[str, asyncio.Future[Body]] = {}
        # The execute requests that have not ended, oldest first.
        self._unfinished: dict[str, Message] = {}
        self._count = 0
        # Of those that are shown: a front end's silent ones are not.
        self._last_cell: Body = {}
        self._is_in_cell = False
        self._unsaid: list[str] = []
        self._held: list[Message] | None = None
        self._finished = asyncio.Event()
        self.before_cell_end: Callable[[], None] = lambda: None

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
        if self._is_in_cell:
            self._say_all(self._last_cell)

    def say_late(self, text: str) -> None:
        """In the cell that has ended last. JupyterLab shows that only in its log console."""
        self._publish_text(text, self._last_cell)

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
        self._finish(message.parent)

    def on_published(self, message: Message) -> None:
        if message.kind == "status" and self.channels.is_ours(message.parent):
            return
        is_idle = message.kind == "status" and message.content["execution_state"] == "idle"
        # The kernel does not reply to a request that it cannot read, or is interrupted outside of.
        if is_idle:
            self._finish(message.parent)
        if is_idle and self._is_in_cell and message.parent == self._last_cell:
            self.before_cell_end()
            self._is_in_cell = False
        self.channels.to_client("iopub", message)
        if message.kind == "execute_input":
            self._count, self._last_cell = message.content["execution_count"], message.parent
            self._is_in_cell = True
            self._cells.note_run(message.content["code"], self._count)
            self._say_all(message.parent)

    def _finish(self, request: Body) -> None:
        if self._unfinished.pop(request.get("msg_id", ""), None):
            self._finished.set()

    def _say_all(self, cell: Body) -> None:
        while self._unsaid:
            self._publish_text(self._unsaid.pop(0), cell)

    def _publish_text(self, text: str, cell: Body) -> None:
        self.channels.publish("stream", {"name": "stderr", "text": self._cells.named(text)}, cell)
