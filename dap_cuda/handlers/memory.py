"""Bytes, arrays and machine code."""

import base64
import binascii
import contextlib
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any

from dap_cuda.cuda.focus import ThreadGone
from dap_cuda.cuda.memory import ADDRESS_LIMIT, Location
from dap_cuda.errors import UserError
from dap_cuda.handlers.registry import Policy, request
from dap_cuda.protocol.dap import DisassembleArguments, ReadMemoryArguments, WriteMemoryArguments
from dap_cuda.session.session import Session

# In base64, a read must still fit in one message.
MAX_READ = 32 << 20
MAX_WRITE = 64 << 10


@request("readMemory", ReadMemoryArguments, Policy.READ, supportsReadMemoryRequest=True)
async def read_memory(session: Session, arguments: ReadMemoryArguments) -> dict[str, Any]:
    memory, count = session.stopped()[0].memory, arguments.count
    if count > MAX_READ:
        raise UserError(f"{count:,} bytes is over the limit of {MAX_READ >> 20} MiB for one read.")
    async with _selected(session, arguments.memory_reference, arguments.offset) as location:
        data = await memory.read(location, count)
        body: dict[str, Any] = {"address": f"{location.address % ADDRESS_LIMIT:#x}"}
        if rest := count - len(data):
            body["unreadableBytes"] = await memory.unreadable_run(location + len(data), rest)
    return body | {"data": data}


@request("writeMemory", WriteMemoryArguments, supportsWriteMemoryRequest=True)
async def write_memory(session: Session, arguments: WriteMemoryArguments) -> dict[str, Any]:
    debuggee, _ = session.stopped()
    if not debuggee.target.is_live:
        raise UserError("A core dump cannot be changed.")
    try:
        data = base64.b64decode(arguments.data, validate=True)
    except (binascii.Error, ValueError):
        raise UserError('"data" is not valid base64.') from None
    if len(data) > MAX_WRITE:
        raise UserError(
            f"{len(data):,} bytes is over the limit of {MAX_WRITE >> 10} KiB for one write."
        )
    async with _selected(session, arguments.memory_reference, arguments.offset) as location:
        room = len(await debuggee.memory.read(location, len(data)))
        if room < len(data) and not (room and arguments.allow_partial):
            raise UserError(
                f"There is no memory at {location.address + room:#x}. Nothing was written."
            )
        debuggee.values.objects.invalidate()
        session.editor.variables_changed()
        await debuggee.memory.write(location, data[:room])
    return {"offset": arguments.offset, "bytesWritten": room}


@request("disassemble", DisassembleArguments, Policy.READ, supportsDisassembleRequest=True)
async def disassemble(session: Session, arguments: DisassembleArguments) -> dict[str, Any]:
    debuggee, info = session.stopped()
    address = (
        Location.parse(arguments.memory_reference).address + arguments.offset
    ) % ADDRESS_LIMIT
    first, count = arguments.instruction_offset, arguments.instruction_count
    return {"instructions": await debuggee.code.page(info, address, first, count)}


@contextlib.asynccontextmanager
async def _selected(session: Session, reference: str, offset: int) -> AsyncIterator[Location]:
    debuggee, info = session.stopped()
    location = Location.parse(reference) + offset
    async with contextlib.AsyncExitStack() as stack:
        try:
            await stack.enter_async_context(debuggee.selector.at(location.thread or info.thread))
        except ThreadGone:
            if location.space not in ("", "generic"):
                raise
            # A pointer to global memory outlives the thread that held it.
            location = replace(location, space="", thread=None)
        yield location
