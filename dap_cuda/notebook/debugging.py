"""Jupyter's debug protocol. cuda-gdb is in the kernel only from `attach` to `disconnect`."""

import asyncio
import contextlib
import itertools
import os
from collections.abc import Awaitable, Callable

from dap_cuda.agent.notebook import NEEDS_RESTART
from dap_cuda.client.client import Body, RequestFailed
from dap_cuda.errors import UserError
from dap_cuda.jit.snapshots import read_source
from dap_cuda.notebook import inspecting
from dap_cuda.notebook.attachment import Attachment
from dap_cuda.notebook.breakpoints import Breakpoints
from dap_cuda.notebook.cells import HASH_SEED, Cells
from dap_cuda.notebook.channels import Message
from dap_cuda.notebook.faults import Faults
from dap_cuda.notebook.front_ends import FrontEnd
from dap_cuda.notebook.interrupts import PendingInterrupt
from dap_cuda.notebook.messaging import Messaging
from dap_cuda.notebook.process import KernelProcess
from dap_cuda.targets.signals import CRASHES

_RESUMING = ("continue", "next", "stepIn", "stepOut")
_JUPYTERS_OWN = ("launch", "restart", "terminate")
_ENDS_KERNEL = "The kernel ends when you continue, so it needs a restart.\n"
_GPU_FAULTS = ("gpu", "assert", "trap")


class Debugging:
    def __init__(
        self,
        kernel: KernelProcess,
        cells: Cells,
        messaging: Messaging,
        faults: Faults,
        start_task: Callable[[Awaitable[None]], None],
    ) -> None:
        self._kernel = kernel
        self._cells = cells
        self._messaging = messaging
        self._faults = faults
        self._start_task = start_task
        self._inspecting = inspecting.Inspecting(messaging)
        self._front_end = FrontEnd({}, cells, kernel)
        self._numbers = itertools.count(1)
        # Held while the debugger is turned on or off.
        self._turn = asyncio.Lock()
        self._adapter: Attachment | None = None
        self._attaching: asyncio.Future[None] | None = None
        self._initialized: Body = {}
        self._breakpoints = Breakpoints(messaging)
        messaging.before_cell_end = lambda: self._breakpoints.mention_pending(cells.earlier)
        self._stop: Body | None = None
        self._has_faulted = self._is_interrupting = False
        self._pending_interrupt = PendingInterrupt()
        # Held while cuda-gdb lets go of the kernel.
        self._detaching = asyncio.Lock()
        # The texts that were compiled for earlier debug sessions, and may still be launched.
        self._compiled: list[str] = []

    @property
    def is_stopped(self) -> bool:
        return self._stop is not None

    async def answer(self, message: Message) -> Body:
        request = message.content
        command = request.get("command")
        try:
            outcome = await self._answer(request | {"arguments": request.get("arguments") or {}})
        except UserError as error:
            outcome = {"success": False, "message": str(error), "body": {}}
        except Exception as error:
            problem = f"{command} failed with {error!r}. Check its arguments."
            outcome = {"success": False, "message": problem, "body": {}}
        heading = {"type": "response", "request_seq": request.get("seq", 0), "command": command}
        return outcome | heading | {"seq": next(self._numbers)}

    async def interrupt(self) -> Body:
        if self._has_faulted:
            await self.turn_off()
        elif self._adapter and self._stop and not self._is_interrupting:
            self._is_interrupting = True
            self._pending_interrupt.expect()
            self._start_task(self._interrupt_at_stop(self._adapter, self._stop["threadId"]))
        else:
            async with self._detaching:
                if self._attaching and self._attaching.done():
                    self._pending_interrupt.expect()
                self._kernel.interrupt()
        return {"status": "ok"}

    async def shut_down(self) -> None:
        """The rest of a cell that is at a stop must not run."""
        await self._pending_interrupt.delivery()
        if self._stop:
            await self.interrupt()
            await self._pending_interrupt.delivery()
        await self.end()

    async def end(self) -> None:
        """For a kernel that is ending, and so need not be put back as it was."""
        self._pending_interrupt.forget()
        if self._adapter:
            self._adapter.restores_kernel = False
        await self.turn_off()

    async def turn_off(self) -> None:
        if self._attaching:
            self._attaching.cancel()
        async with self._turn:
            await self._pending_interrupt.delivery()
            await self._detach()

    async def _answer(self, request: Body) -> Body:
        command, arguments = request["command"], request["arguments"]
        if not isinstance(command, str):
            raise UserError('A request needs a string "command".')
        if command in inspecting.BETWEEN_STOPS and not self._stop:
            return await self._inspecting.ask_kernel({"seq": 0, "type": "request"} | request)
        if command in inspecting.LISTS:
            return self._inspecting.latest(command)
        if command == "initialize":
            return await self._initialize(arguments)
        if command in _JUPYTERS_OWN:
            raise UserError("Use the notebook's own commands to restart or end its kernel.")
        if (body := await self._own_answer(command, arguments)) is not None:
            return {"success": True, "body": body}
        adapter = await self._attached()
        if command == "source":
            path = arguments.get("source", {}).get("path")
            reference = self._front_end.references.get(path) or arguments["sourceReference"]
            arguments = {"sourceReference": reference}
        elif command in _RESUMING and self._has_faulted:
            await self.turn_off()
            return {"success": True, "body": {}}
        wanted = self._front_end.to_adapter(command, arguments)
        return self._front_end.response(arguments, await self._forward(adapter, command, wanted))

    async def _forward(self, adapter: Attachment, command: str, arguments: Body) -> Body:
        response = await adapter.response(command, arguments)
        if command == "setBreakpoints" and response["success"]:
            path = arguments["source"].get("path", "")
            self._breakpoints.note_set(path, arguments["breakpoints"], response)
        return response

    async def _own_answer(self, command: str, arguments: Body) -> Body | None:
        match command:
            case "debugInfo":
                return self._info()
            case "dumpCell":
                return {"sourcePath": self._cells.save(arguments["code"])}
            case "source" if text := self._text_of(arguments):
                return {"content": text}
            case "attach":
                await self._attach(arguments)
            case "configurationDone":
                await self._attached()
            case "disconnect":
                await self.turn_off()
            case "richInspectVariables":
                return await inspecting.rich_value(await self._attached(), arguments)
            case "copyToGlobals":
                return await inspecting.copy_to_globals(await self._attached(), arguments)
            case _:
                return None
        return {}

    def _text_of(self, arguments: Body) -> str:
        source = arguments.get("source", {})
        if arguments.get("sourceReference") or source.get("sourceReference"):
            return ""
        path = source.get("path", "")
        return self._cells.texts.get(path) or (read_source(path) if os.path.isabs(path) else "")

    def _info(self) -> Body:
        listed = self._breakpoints.by_path.items()
        return {
            "isStarted": self._adapter is not None,
            "hashMethod": "Murmur2",
            "hashSeed": HASH_SEED,
            "tmpFilePrefix": os.path.join(self._cells.folder, ""),
            "tmpFileSuffix": ".py",
            "breakpoints": [{"source": path, "breakpoints": each} for path, each in listed],
            "stoppedThreads": [self._stop["threadId"]] if self._stop else [],
            "richRendering": True,
            "exceptionPaths": ["Python Exceptions"],
            "copyToGlobals": True,
        }

    async def _initialize(self, traits: Body) -> Body:
        async with self._turn:
            self._front_end = FrontEnd(traits, self._cells, self._kernel)
            if self._adapter is None:
                adapter = Attachment(self._kernel, self._messaging, self._on_event)
                self._adapter = await adapter.__aenter__()
                self._start_task(self._notice_end(adapter))
                # What differs between front ends is seen to here.
                kept = {key: value for key, value in traits.items() if not key.startswith("client")}
                kept = {"adapterID": "dap-cuda"} | kept
                self._initialized = await adapter.response("initialize", kept)
            return self._front_end.response(traits, self._initialized)

    async def _attach(self, arguments: Body) -> None:
        async with self._turn:
            if (adapter := self._adapter) is None:
                raise UserError("Send initialize first.")
            just_my_code = arguments.get("justMyCode") is not False
            compiled = self._compiled + self._faults.reporter.compiled_kernels()
            self._attaching = self._attaching or asyncio.ensure_future(
                adapter.attach(just_my_code, compiled)
            )
            await asyncio.wait([attaching := self._attaching])
            if attaching.cancelled():
                raise UserError("The debugger was turned off while it waited for the kernel.")
            if error := attaching.exception():
                await self._detach()
                self._messaging.say(f"The debugger did not start. {error}\n")
                raise error
            self._cells.begin_debug_session()
            self._publish("initialized", {})

    async def _attached(self) -> Attachment:
        await self._pending_interrupt.delivery()
        async with self._turn:
            if self._adapter is None or self._attaching is None:
                raise UserError("The debugger is off. Send initialize and attach first.")
            return self._adapter

    async def _detach(self) -> None:
        if (adapter := self._adapter) is None:
            return
        stop, self._adapter, self._attaching = self._stop, None, None
        self._stop, self._breakpoints = None, Breakpoints(self._messaging)
        if stop:
            self._publish("continued", {"threadId": stop["threadId"], "allThreadsContinued": True})
        if self._has_faulted:
            # cuda-gdb would end it, or after an assert let it go on as if nothing had happened.
            self._messaging.fail_cells("GPUFault", NEEDS_RESTART)
            self._kernel.kill()
            # Not awaited: the proxy ends with the kernel, and the request must be answered first.
            self._start_task(adapter.close())
            return
        with self._messaging.holding_cells():
            async with self._detaching:
                self._compiled = await adapter.compiled_kernels() or self._compiled
                await adapter.close()
        self._publish("terminated", {})

    async def _notice_end(self, adapter: Attachment) -> None:
        await adapter.ended()
        if adapter is self._adapter:
            self._pending_interrupt.forget()
            self._messaging.say(
                "The debugger has ended. Turn it on again to stop at breakpoints.\n"
            )
            await self.turn_off()

    async def _interrupt_at_stop(self, adapter: Attachment, thread: int) -> None:
        """Python sees the signal only after the GPU kernel's end, so its warps must all pass."""
        cell = self._messaging.running
        # At a Python stop, the adapter would send a SIGINT to remove them, and take ours for that.
        paths = list(self._breakpoints.by_path) if self._kernel.is_frozen else []
        with contextlib.suppress(UserError):
            for path in paths:
                # One that fails, as for a text with no path, must not keep the signal back.
                with contextlib.suppress(RequestFailed):
                    await adapter.set_breakpoints(path)
            self._kernel.interrupt()
            await adapter.request("continue", {"threadId": thread})
        await self._pending_interrupt.delivery()
        await self._messaging.end_of(cell)
        self._is_interrupting = False
        if adapter is self._adapter:
            with self._messaging.holding_cells(), contextlib.suppress(UserError):
                for path in paths:
                    wanted = self._breakpoints.by_path[path]
                    arguments = {"source": {"path": path}, "breakpoints": wanted}
                    await self._forward(adapter, "setBreakpoints", arguments)

    def _on_event(self, event: Body) -> None:
        name, body, adapter = event["event"], event.get("body") or {}, self._adapter
        self._pending_interrupt.note_event(name, body)
        # debugpy then says that it has lost the thread, which the next cell gives it again.
        if name == "output" and self._is_interrupting:
            return
        if name == "output" and not self._front_end.shows_output:
            self._messaging.say(body["output"])
        if adapter is None or name in ("initialized", "exited"):
            return
        if name == "terminated":
            self._start_task(self.turn_off())
        elif name == "stopped" and self._is_passed(body):
            adapter.send("continue", {"threadId": body["threadId"]})
        elif name == "stopped":
            self._stop = body
            # The signal waits for the user's resume, if the stop has come first.
            self._pending_interrupt.forget()
            self._inspecting.on_stop()
            self._start_task(self._show_stop(adapter, body))
        elif name == "continued":
            # JupyterLab forgets only the thread that is named.
            if stop := self._stop:
                self._stop = None
                self._publish(name, body | {"threadId": stop["threadId"]})
        else:
            if name == "breakpoint":
                self._breakpoints.note_event(event)
            self._publish(name, self._front_end.placed(body))

    def _is_passed(self, stop: Body) -> bool:
        if "signal" in stop:
            return stop["signal"] not in CRASHES
        return self._is_interrupting and "faultKind" not in stop

    async def _show_stop(self, adapter: Attachment, stop: Body) -> None:
        """As a task, it comes after the answers that the stop has brought about."""
        if stop.get("faultKind") in _GPU_FAULTS and not self._has_faulted:
            self._has_faulted = True
            with contextlib.suppress(UserError):
                report = await self._faults.reporter.of_stop(adapter, stop)
                self._messaging.say(f"{report}\n{_ENDS_KERNEL}")
        elif "faultKind" in stop and not self._front_end.shows_output:
            self._messaging.say(f"{stop['description']}\n{stop['text']}\n")
        if stop is self._stop:
            self._publish("stopped", stop)

    def _publish(self, name: str, body: Body) -> None:
        event = {"seq": next(self._numbers), "type": "event", "event": name, "body": body}
        self._messaging.channels.publish("debug_event", event, {})
