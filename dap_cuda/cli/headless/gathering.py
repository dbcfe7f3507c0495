"""Asks the adapter for all that a report says about one stop."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable
from typing import TypeVar

import msgspec

from dap_cuda.client.client import Body, Client, RequestFailed
from dap_cuda.cuda.coordinates import linear, short, summarise
from dap_cuda.debuginfo.library_code import is_library_code
from dap_cuda.jit.snapshots import read_source
from dap_cuda.protocol import report
from dap_cuda.protocol.cuda import MAX_PAGE, Focus, GpuThread, Kernel, Warp

MOST_FRAMES = 64
_LINES_AROUND = 3
_MOST_HOST_THREADS = 16
_MOST_PLACES = 32
_MOST_ELEMENTS = 16

T = TypeVar("T")
Line = tuple[str | None, int | None]


class Gatherer:
    def __init__(self, client: Client, event: Body) -> None:
        self._client = client
        self._event = event
        self._thread: int = event["threadId"]

    async def stop(self, prints: list[str], pid: int | None, rank: int | None) -> report.Stop:
        threads = (await self._ask("threads")).get("threads", [])
        frames = await self._frames(self._thread)
        focus = msgspec.convert((await self._ask("cuda/focus")).get("focus"), Focus | None)
        label = next((at for at, each in enumerate(frames) if _is_label(each)), len(frames))
        frames, python = frames[:label], frames[label + 1 :]
        # A crash in a library is read in the code that called it.
        readable = [each for each in frames if _has_source(each)]
        # So is a fault in a library's kernel, in the Python code that launched it.
        own = [each for each in readable if not is_library_code(_frame(each).path or "")]
        own += filter(_has_source, python)
        shown = next(iter(own or readable or frames), None)
        is_exception = self._event["reason"] == "exception"
        info = await self._ask("exceptionInfo", threadId=self._thread) if is_exception else {}
        return report.Stop(
            reason=self._event["reason"],
            title=self._event.get("description") or self._event["reason"].capitalize(),
            detail=self._event.get("text") or info.get("description", ""),
            is_fault=is_exception or "check" in self._event,
            pid=pid,
            rank=rank,
            thread=next((each["name"] for each in threads if each["id"] == self._thread), ""),
            focus=focus,
            frames=list(map(_frame, frames)),
            source_frame=frames.index(shown) if shown in frames else 0,
            source=await self._source(shown) if shown and _has_source(shown) else [],
            locals=await self._locals(shown) if shown else {},
            prints=[await self._print(each, shown) for each in prints],
            other_threads=await self._others(focus, threads, frames),
            python_stack=list(map(_frame, python or await self._python_stack(threads, focus))),
            place=_frame(shown) if shown else None,
            more=info.get("details", {}).get("message", "") if "faultKind" in self._event else "",
            related=msgspec.convert(self._event.get("related", []), list[report.Related]),
            check=self._event.get("check"),
            buffer=msgspec.convert(self._event.get("buffer"), report.Buffer | None),
        )

    async def _ask(self, command: str, **arguments: object) -> Body:
        """A part that cannot be had must not cost the rest of the report."""
        try:
            return await self._client.request(command, arguments)
        except RequestFailed:
            return {}

    async def _frames(self, thread: int) -> list[Body]:
        body = await self._ask("stackTrace", threadId=thread, levels=MOST_FRAMES)
        return list(body.get("stackFrames", []))

    async def _source(self, frame: Body) -> list[report.SourceLine]:
        source = frame["source"]
        if source.get("sourceReference"):
            text = (await self._ask("source", **source)).get("content", "")
        else:
            text = read_source(source["path"])
        return lines_around(text, frame["line"])

    async def _locals(self, frame: Body) -> dict[str, str]:
        scopes = (await self._ask("scopes", frameId=frame["id"])).get("scopes", [])
        reference = next((s["variablesReference"] for s in scopes if s["name"] == "Locals"), 0)
        rows = await self._ask("variables", variablesReference=reference) if reference else {}
        return {
            each["name"]: await self._spelled_out(each["value"], each)
            for each in rows.get("variables", [])
            # debugpy's folders of special names have no value.
            if each["value"]
        }

    async def _print(self, expression: str, frame: Body | None) -> report.Printed:
        arguments = {"expression": expression, "context": "watch"}
        try:
            body = await self._client.request(
                "evaluate", arguments | {"frameId": frame and frame["id"]}
            )
        except RequestFailed as error:
            return report.Printed(expression, None, str(error))
        return report.Printed(expression, await self._spelled_out(body["result"], body), None)

    async def _spelled_out(self, value: str, variable: Body) -> str:
        """An array shows only its length, and nobody can expand it in a report."""
        length = variable.get("indexedVariables", 0)
        if value != f"[{length}]":
            return value
        page = {"filter": "indexed", "start": 0, "count": _MOST_ELEMENTS}
        body = await self._ask(
            "variables", variablesReference=variable["variablesReference"], **page
        )
        shown = [each["value"] for each in body.get("variables", [])]
        rest = [f"... {length - len(shown)} more"] * (length > len(shown))
        return f"{{{', '.join(shown + rest)}}}"

    async def _python_stack(self, threads: list[Body], focus: Focus | None) -> list[Body]:
        pythons = [each for each in threads if each["name"].startswith("Python: ")]
        if not pythons or (focus is None and any(each["id"] == self._thread for each in pythons)):
            return []
        waiting = [each for each in pythons if "(waiting at " in each["name"]]
        frames = await self._frames((waiting or pythons)[0]["id"])
        return [each for each in frames if "instructionPointerReference" not in each]

    async def _others(
        self, focus: Focus | None, threads: list[Body], stack: list[Body]
    ) -> report.OtherThreads:
        hosts = [each for each in threads if each["name"].startswith(("Host: ", "Python: "))]
        host = []
        for thread in [each for each in hosts if each["id"] != self._thread][:_MOST_HOST_THREADS]:
            frames = await self._frames(thread["id"])
            top = next(iter([*filter(_has_source, frames), *frames]), None)
            host.append(report.HostThread(thread["name"], _frame(top) if top else None))
        others = report.OtherThreads([], [], host)
        # A Triton program's frames have no address, and its threads are all at one statement.
        if focus and stack and "instructionPointerReference" in stack[0]:
            with contextlib.suppress(RequestFailed):
                (kernel,) = await self._rows("kernels", Kernel, kernel=focus.kernel)
                where = {"kernel": focus.kernel, "block": focus.block}
                block = await self._rows("threads", GpuThread, **where)
                # Where the stack puts the stopped thread, for an address with no line of its own.
                known = {
                    row.pc: (top.path, top.line)
                    for top in map(_frame, stack[:1])
                    for row in block
                    if row.thread == focus.thread
                }
                others.block = _in_block(block, kernel, known)
                others.grid = await self._in_grid(focus, kernel, known)
        return others

    async def _in_grid(
        self, focus: Focus, kernel: Kernel, known: dict[str, Line]
    ) -> list[report.Crowd]:
        warps = await self._rows("warps", Warp, kernel=kernel.kernel)
        # A warp that faulted is shown at the fault, and others at its address are not.
        own = focus.device, focus.sm, focus.warp
        alike: dict[str, list[Warp]] = defaultdict(list)
        for warp in warps:
            alike["own" if (warp.device, warp.sm, warp.warp) == own else warp.pc].append(warp)
        groups = sorted(alike.items(), key=lambda each: (each[0] != "own", -len(each[1])))
        crowds: dict[Line, report.Crowd] = {}
        for position, (_, group) in enumerate(groups):
            warp, count = group[0], len(group)
            place: Line = None, None
            if position < _MOST_PLACES:
                where = {"block": warp.block, "thread": warp.first_active_thread}
                for row in await self._rows("threads", GpuThread, kernel=warp.kernel, **where):
                    place = _line_of(row, known)
            example = f"such as in block {short(warp.block, kernel.grid_dim)}"
            crowds.setdefault(place, report.Crowd(*place, 0, example)).count += count
        return _largest_first(crowds.values())

    async def _rows(self, word: str, kind: type[T], **where: object) -> list[T]:
        rows: list[T] = []
        while True:
            page = {"start": len(rows), "count": MAX_PAGE}
            body = await self._client.request(f"cuda/{word}", where | page)
            rows += (msgspec.convert(each, kind) for each in body[word])
            if len(rows) >= body["total"] or not body[word]:
                return rows


def _in_block(block: list[GpuThread], kernel: Kernel, known: dict[str, Line]) -> list[report.Crowd]:
    by_line: dict[Line, list[GpuThread]] = defaultdict(list)
    for row in block:
        by_line[_line_of(row, known)].append(row)
    return _largest_first(
        report.Crowd(path, line, len(rows), _indices(rows, kernel))
        for (path, line), rows in by_line.items()
    )


def _line_of(row: GpuThread, known: dict[str, Line]) -> Line:
    return (row.path, row.line) if row.path else known.get(row.pc, (None, None))


def _indices(rows: list[GpuThread], kernel: Kernel) -> str:
    size = kernel.block_dim
    return summarise((linear(each.thread, size), short(each.thread, size)) for each in rows)


def _largest_first(crowds: Iterable[report.Crowd]) -> list[report.Crowd]:
    return sorted(crowds, key=lambda each: -each.count)


def _is_label(frame: Body) -> bool:
    return frame.get("presentationHint") == "label"


def _has_source(frame: Body) -> bool:
    is_subtle = frame.get("presentationHint") == "subtle"
    return "source" in frame and not (is_subtle or frame["source"].get("presentationHint"))


def _frame(frame: Body) -> report.Frame:
    source = frame.get("source") or {}
    path = source.get("path") or source.get("name")
    return report.Frame(frame["name"], path, frame["line"] if path else None)


def lines_around(text: str, line: int, longest: int | None = None) -> list[report.SourceLine]:
    first = max(line - _LINES_AROUND, 1)
    lines = text.removesuffix("\n").split("\n")[first - 1 : line + _LINES_AROUND] if text else []
    return [report.SourceLine(at, valid(each[:longest])) for at, each in enumerate(lines, first)]


def valid(text: str) -> str:
    return text.encode("utf-8", "replace").decode()
