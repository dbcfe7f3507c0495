"""A seeded walk through a debug session: bursts of requests, sensible or not, with no waiting."""

import asyncio
import random
from dataclasses import dataclass, field

from tests.reliability.order import RESUMES, Order
from tests.support import Dap, eventually

PATIENCE_SECONDS = 60
_CONSOLE = ["cuda", "cuda thread 3", "cuda block 1", "-halt", "-exec info frame", "-stdin x"]
_LISTS = ["kernels", "blocks", "threads", "warps", "lanes", "sms", "devices"]
_HANDLES = ("variablesReference", "memoryReference", "instructionPointerReference")


@dataclass
class Subject:
    config: dict
    lines: dict[str, list[int]]
    functions: list[str]
    expressions: list[str]
    conditions: list[str]
    # By file and line, an expression that is true in any thread that stands there.
    truths: dict[tuple[str, int], str] = field(default_factory=dict)


class Walk(Dap):
    def __init__(self, env, log, subject, seed):
        super().__init__(env, log)
        self.order = Order()
        self._subject = subject
        self._random = random.Random(seed)
        # Old handles stay, so that stale ones are sent too.
        self._seen = {name: [1] for name in ("thread", "frame", "variablesReference")}
        self._seen |= {"memoryReference": ["0x10"], "instructionPointerReference": ["0x10"]}

    def on_received(self, message):
        super().on_received(message)
        self.order.see(message)
        body = message.get("body", {}) if message["type"] == "response" else {}
        for rows, kind in (("threads", "thread"), ("stackFrames", "frame")):
            self._seen[kind] += [row["id"] for row in body.get(rows, [])[:3] if "id" in row]
        for rows in ("stackFrames", "scopes", "variables"):
            for name in _HANDLES:
                self._seen[name] += [row[name] for row in body.get(rows, [])[:3] if row.get(name)]

    async def run(self, bursts):
        traits = {"clientID": self._random.choice(["vscode", "neovim"])}
        lines = {path: [self._random.choice(each)] for path, each in self._subject.lines.items()}
        await self.start(self._subject.config, lines, **traits)
        await eventually(lambda: self.order.state != "running", PATIENCE_SECONDS)
        for _ in range(bursts):
            await self._burst()
            assert not self.order.faults
            if self._random.random() < 0.5:
                await self._come_to_rest()
        # The last burst races with the end.
        sent = [self.send(*self._choose()) for _ in range(self._random.randrange(4))]
        await self.request("disconnect")
        assert all(each.done() for each in sent)

    async def _burst(self):
        sent = []
        for _ in range(self._random.randint(1, 6)):
            sent.append(self.send(*self._choose()))
            await asyncio.sleep(self._random.choice([0, 0, 0, 0.002, 0.02, 0.1]))
        await asyncio.wait(sent, timeout=PATIENCE_SECONDS)
        assert all(each.done() for each in sent), "a request was not answered"

    async def _come_to_rest(self):
        """Whatever has gone before, the program can be paused, and then shows true values."""
        order = self.order
        if order.state == "running":
            await self.send("pause", {"threadId": order.thread})
            await eventually(lambda: order.state != "running", PATIENCE_SECONDS)
        if order.state != "stopped":
            await self.send("restart")
            return
        seen = len(self.received)
        stack = await self.send("stackTrace", {"threadId": order.thread})
        top = next(iter(stack["body"].get("stackFrames", [])), {"id": 0, "line": 0})
        truth = self._subject.truths.get((top.get("source", {}).get("path"), top["line"]))
        value = truth and await self.send("evaluate", {"expression": truth, "frameId": top["id"]})
        await self.send("scopes", {"frameId": top["id"]})
        # `terminate` resumes the program, for it to end by itself.
        is_ending = any(each.get("command") == "terminate" for each in self.received)
        changes = ("stopped", "terminated", *["continued"] * is_ending)
        if not any(each.get("event") in changes for each in self.received[seen:]):
            assert stack["success"] or "has ended" in stack["message"], stack
            if truth and not value.get("message", "").startswith("Python is frozen"):
                assert value["body"].get("result") in ("1", "true", "True"), value

    def _handle(self, kind):
        seen = self._seen[kind]
        return self._random.choice(seen[-4:] if self._random.random() < 0.8 else seen)

    def _wish(self):
        pick, subject = self._random.choice, self._subject
        kinds = [{}, {}, {}, {"hitCondition": "3"}, {"condition": pick(subject.conditions)}]
        return pick([*kinds, {"logMessage": f"{{{pick(subject.expressions)}}}"}])

    def _choose(self):
        pick, subject = self._random.choice, self._subject
        thread = {"threadId": pick([self.order.thread] * 3 + [self._handle("thread")])}
        frame = {"frameId": self._handle("frame")}
        asked = {"expression": pick(subject.expressions), **frame}
        path = pick(list(subject.lines))
        lines = self._random.sample(subject.lines[path], self._random.randrange(3))
        by_line = {
            "source": {"path": path},
            "breakpoints": [self._wish() | {"line": n} for n in lines],
        }
        by_name = [{"name": pick(subject.functions)}] * self._random.randrange(2)
        code = {"memoryReference": self._handle("instructionPointerReference")}
        weighted = [
            (24, pick(RESUMES), thread),
            (2, "next", thread | {"granularity": "instruction"}),
            (8, "pause", thread),
            (10, "setBreakpoints", by_line),
            (3, "setFunctionBreakpoints", {"breakpoints": by_name}),
            (2, "setExceptionBreakpoints", {"filters": []}),
            (5, "threads", None),
            (8, "stackTrace", thread),
            (6, "scopes", frame),
            (6, "variables", {"variablesReference": self._handle("variablesReference")}),
            (6, "evaluate", asked | {"context": pick(["watch", "hover"])}),
            (3, "evaluate", {"expression": pick(_CONSOLE), "context": "repl"}),
            (1, "completions", {"text": "la", "column": 3, **frame}),
            (1, "exceptionInfo", thread),
            (1, "readMemory", {"memoryReference": self._handle("memoryReference"), "count": 16}),
            (1, "disassemble", code | {"instructionCount": 4}),
            (3, "cuda/focus", {"thread": [self._random.randrange(40)]}),
            (2, f"cuda/{pick(_LISTS)}", {"count": 4}),
            (2, pick(["cuda/evaluateAcross", "cuda/arrayView"]), asked),
            (2, pick(["cuda/locate", "cuda/blockMap"]), thread),
            (1, "cuda/inlineValues", frame),
            (3, "cancel", {"requestId": self.requests[-1]}),
            (1, "configurationDone", None),
            (1, "restart", None),
            (0.5, "terminate", None),
            (0.5, "launch", subject.config),
        ]
        return self._random.choices(weighted, [each[0] for each in weighted])[0][1:]
