"""Asks debugpy about a Python stop, and puts its answers in the session's own numbers."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterator
from functools import partial

from dap_cuda.agent import FIRST_THREAD_ID
from dap_cuda.editor.editor import Editor
from dap_cuda.editor.handles import Handles
from dap_cuda.errors import UserError
from dap_cuda.inspection.threads import Threads
from dap_cuda.protocol.dap import Thread
from dap_cuda.python.link import Body, DebugpyLink

# An evaluation in C code can keep the GIL, and with it debugpy, for as long as it likes.
_THREADS_SECONDS = 2.0
_KEEPS_RUNNING = " The evaluation goes on, and its result will be printed here."


class PythonViews:
    """Each method sends its request at once, and returns what to await without the lock."""

    def __init__(
        self,
        link: DebugpyLink,
        threads: Threads,
        editor: Editor,
        numbers: Iterator[int],
        line_now: Callable[[str, int], int],
    ) -> None:
        self._line_now = line_now
        self._link = link
        self._threads = threads
        self._editor = editor
        self._numbers = numbers
        self._frames: Handles[int] = Handles("Frame", numbers)
        self._variables: Handles[int] = Handles("Variable reference", numbers)
        self._frame_ids: dict[int, int] = {}
        self._thread_ids: dict[int, int] = {}
        self.sources: dict[int, int] = {}
        self.shown_thread = 0
        # Done, with the reason, once the stop can no longer be asked about.
        self._closed: asyncio.Future[str] | None = None
        self._evaluations: set[asyncio.Future[Body]] = set()
        self._inspections: set[asyncio.Future[Body]] = set()

    @property
    def is_inspecting(self) -> bool:
        """Whether the program is running code only to show a value."""
        return bool(self._inspections) and not self._evaluations

    def open(self, thread: int) -> None:
        self.shown_thread = self.thread_id(thread)
        if self._closed is None or self._closed.done():
            self._closed = asyncio.get_running_loop().create_future()

    def close(self, reason: str) -> None:
        if self._closed and not self._closed.done():
            self._closed.set_result(reason)
        for each in (self._frames, self._variables, self._frame_ids, self._inspections):
            each.clear()

    async def evaluations_ended(self) -> None:
        if self._evaluations:
            await asyncio.wait(self._evaluations)

    def thread_id(self, debugpys: int) -> int:
        # A thread whose system id the agent did not find keeps a number of debugpy's.
        system_id = debugpys - FIRST_THREAD_ID
        ours = self._threads.id_of_system_thread(system_id)
        self._thread_ids[ours] = debugpys
        return ours

    def debugpy_thread(self, thread_id: int) -> int:
        if thread_id not in self._thread_ids:
            raise UserError(
                f"Thread {thread_id} is not one of Python's, and only those are stopped now."
            )
        return self._thread_ids[thread_id]

    async def threads(self) -> Body:
        answer = self._link.post("threads")
        await asyncio.wait([answer], timeout=_THREADS_SECONDS)
        if answer.done() and not answer.exception():
            self._threads.last_host = [
                Thread(self.thread_id(each["id"]), f"Python: {each['name']}")
                for each in answer.result()["threads"]
            ]
        listed = self._threads.last_host
        return {"threads": sorted(listed, key=lambda each: each.id != self.shown_thread)}

    def ask(self, command: str, arguments: Body) -> Awaitable[Body]:
        arguments = {key: value for key, value in arguments.items() if value is not None}
        translations: dict[str, Callable[[int], int]] = {
            "threadId": self.debugpy_thread,
            "frameId": self._frames.get,
            "variablesReference": self._variables.get,
            "sourceReference": self.sources.__getitem__,
        }
        for key in translations.keys() & arguments.keys():
            arguments[key] = translations[key](arguments[key])
        answer = self._link.post(command, arguments)
        is_typed = arguments.get("context") == "repl"
        running = self._evaluations if is_typed else self._inspections
        running.add(answer)
        answer.add_done_callback(running.discard)
        assert self._closed
        return self._answer(answer, self._closed, arguments["expression"] if is_typed else "")

    def ask_in_frame(self, command: str, arguments: Body) -> Awaitable[Body]:
        """With an empty `frameId`, in the top frame."""
        is_unnamed = "frameId" in arguments and not arguments["frameId"]
        return (self._in_top_frame if is_unnamed else self.ask)(command, arguments)

    async def _in_top_frame(self, command: str, arguments: Body) -> Body:
        """For a request that names no frame, which debugpy would run in an empty one."""
        stack = await self.ask("stackTrace", {"threadId": self.shown_thread, "levels": 1})
        top = next((each["id"] for each in stack["stackFrames"]), None)
        return await self.ask(command, arguments | {"frameId": top})

    async def _answer(
        self, answer: asyncio.Future[Body], closed: asyncio.Future[str], typed: str
    ) -> Body:
        either: list[asyncio.Future[Body] | asyncio.Future[str]] = [answer, closed]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if typed and not answer.done():
            answer.add_done_callback(partial(self._print_result, typed))
            reason = closed.result().replace("cancelled", "The program was resumed.")
            raise UserError(reason + _KEEPS_RUNNING)
        if closed.done() and not typed:
            raise UserError(closed.result())
        return self._translated(answer.result())

    def _print_result(self, expression: str, answer: asyncio.Future[Body]) -> None:
        if self._link.is_up:
            result = answer.exception() or answer.result()["result"] or "done"
            self._editor.say(f"{expression} -> {result}")

    def _translated(self, body: Body) -> Body:
        for item in (body, *body.get("scopes", ()), *body.get("variables", ())):
            if reference := item.get("variablesReference"):
                item["variablesReference"] = self._variables.add(reference)
        for scope in body.get("scopes", ()):
            scope.pop("source", None)
        if "stackFrames" in body:
            body["stackFrames"] = list(map(self._frame, body["stackFrames"]))
        return body

    def _frame(self, frame: Body) -> Body:
        if frame["id"] not in self._frame_ids:
            self._frame_ids[frame["id"]] = self._frames.add(frame["id"])
        path = frame["source"]["path"]
        source = {"name": os.path.basename(path), "path": path}
        if reference := frame["source"].get("sourceReference"):
            known = (ours for ours, theirs in self.sources.items() if theirs == reference)
            source["sourceReference"] = next(known, 0) or next(self._numbers)
            self.sources[source["sourceReference"]] = reference
        kept = {key: frame[key] for key in ("name", "presentationHint") if key in frame}
        return kept | {
            "id": self._frame_ids[frame["id"]],
            "line": self._editor.line_out(self._line_now(path, frame["line"])),
            "column": int(self._editor.traits.columns_start_at1),
            "source": source,
            "canRestart": False,
        }
