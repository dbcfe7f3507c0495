"""Stands in for cuda-gdb and for the machine, with a recording.

The steps are played in order, and each that is the adapter's or the test's to take is waited for.
A command that changes the program or its breakpoints must come exactly as it did. A question may
be left out, repeated or moved between two such commands, so that code can be changed with no GPU.
"""

import asyncio
import contextlib
import os
import re
from collections import defaultdict, deque
from dataclasses import dataclass, field

from dap_cuda.linux import system
from dap_cuda.mi.records import parse_line
from dap_cuda.targets import family
from dap_cuda.targets.debug_agents import DebugAgents
from tests.replay import questions
from tests.replay.recorder import READS, question_of, signal_command
from tests.replay.recording import AGAIN

_CHANGE = re.compile(
    r"<|-exec-|-break-(?!info)|-data-write|-var-assign|-gdb-set cuda"
    r'|-interpreter-exec console "(?:handle|t?catch|kill|signal)\b'
)
_SELECTION = re.compile(r"-cuda-focus-switch|-thread-select")
_IN_A_THREAD = re.compile(r"-exec-(?!interrupt)|-data-|-stack-|-var-(?!delete)|-interpreter-exec")
_FOR_ALL_THREADS = re.compile(r'-interpreter-exec console "(?:(?:\w+ )?mem\b|handle|t?catch)')
# How long the adapter may be silent before a question counts as left out, and a change as missing.
_QUESTION_SECONDS, _CHANGE_SECONDS = 5, 20


@dataclass(eq=False)
class Step:
    index: int
    kind: str
    key: object
    value: object = None
    is_change: bool = False
    is_taken: bool = False
    # For a command, the lines that answer it. For such a line, that command.
    answer: list = field(default_factory=list)
    command: "Step | None" = None


class Selection:
    """An answer depends on the thread and the frame that were selected last."""

    def __init__(self):
        self._thread = self._frame = ""

    def key(self, command):
        key = command
        if _SELECTION.match(command):
            self._thread, self._frame = command, ""
        elif command.startswith("-stack-select-frame"):
            self._frame = "" if command.endswith(" 0") else command
        elif _IN_A_THREAD.match(command) and not _FOR_ALL_THREADS.match(command):
            key = f"{command} (after {self._thread or 'the stop'} {self._frame})"
        if command.startswith("-exec-"):
            self._thread = self._frame = ""
        return key


def _parse(recorded):
    steps, unanswered, selection = [], deque(), Selection()
    for index, (kind, key, *value) in enumerate(recorded):
        steps.append(step := Step(index, kind, key, *value))
        if kind == "send":
            step.key, step.is_change = selection.key(key), bool(_CHANGE.match(key))
            if key == "<start>":
                unanswered.clear()
            elif not key.startswith("<"):
                unanswered.append(step)
        elif kind == "line" and unanswered and key[0] in "~&^":
            step.command = unanswered.popleft() if key[0] == "^" else unanswered[0]
            step.command.answer.append(key)
    return steps


class Player:
    def __init__(self, recorded, paths):
        self.problem = ""
        self.editor = self._gdb = None
        self._paths = paths
        self._steps = _parse(recorded)
        self._by_key = defaultdict(list)
        for step in self._steps:
            self._by_key[step.kind, step.key].append(step)
        self._changes = deque(each for each in self._steps if each.is_change)
        self._requests = deque(each for each in self._steps if each.kind == "request")
        # The indices of the step that is played, and of the last step and change that were taken.
        self._position, self._latest, self._last_change = 0, -1, -1
        self._selection = Selection()
        # The token of each command that awaits its answer, its step, and whether that is in order.
        self._unanswered = deque()
        self._sleepers = defaultdict(deque)
        self._admission = None
        self._has_news = asyncio.Event()

    def install(self):
        for name in READS:
            setattr(system, name, lambda *arguments, name=name: self._read(name, arguments))
        system.send_signal = lambda *arguments: self._send(signal_command(*arguments))
        system.sleep = self._sleep
        questions.replay(self._read, self._send, self._paths)
        # A recorded process id may be any process's here.
        system.read_memory = lambda pid, address, count: b""
        os.kill = os.killpg = lambda pid, number: None
        family.family_of = lambda *arguments: set()
        DebugAgents._watch = lambda agents, program: asyncio.sleep(0)

    def debugger(self, base):
        player = self

        class Replayed(base):
            async def start(self, path, arguments, cwd, environment, *_):
                self.environment, self._gone, self._input = dict(environment), None, self
                player._gdb = self
                player._unanswered.clear()
                player._send("<start>")

            def write(self, data):
                token, command = re.fullmatch(r"(\d+)(.*)\n", data.decode()).groups()
                player._send(player._paths.hide(command), token)

            async def close(self):
                if self._gone is None:
                    self.on_exit = lambda message: None
                    player._send("<close>")
                    self._lose("The debug session has ended.")

        return Replayed

    async def admit(self, command):
        """Holds a request back until the point at which it came."""
        due = self._requests[0].key if self._requests else "no request"
        if command != due:
            self._fail(f"The test sent {command}, and the recording has {due}.")
        if not self.problem:
            self._admission = asyncio.get_running_loop().create_future()
            self._has_news.set()
            await self._admission

    async def play(self):
        # After one question has been left out, the rest of its run is not waited for.
        is_silent = False
        for step in self._steps:
            self._position = step.index
            is_question = step.kind in ("send", "read") and not step.is_change
            is_silent &= is_question or (step.kind == "line" and step.command is not None)
            while not (self.problem or self._plays(step) or is_silent):
                if not (await self._news(step) or step.kind == "request"):
                    if step.is_change:
                        self._fail(f"The adapter did not send {step.key}.")
                    is_silent = is_question
                    break
            if step.kind in ("request", "timer"):
                # In a real run too, what that woke has its turn before the next line is read.
                for _ in range(3):
                    await asyncio.sleep(0)
        self._position = len(self._steps)

    def finish(self):
        if self._changes:
            self._fail(f"The adapter did not send {self._changes[0].key}.")

    def _plays(self, step):
        """Returns whether the step is over."""
        if step.kind == "line":
            self._play_line(step)
        elif step.kind == "output":
            self.editor._pass_on(step.key, self._paths.restore(step.value))
        elif step.kind == "request":
            if not self._admission or self._admission.done():
                return False
            self._requests.popleft()
            self._admission.set_result(None)
        elif step.kind == "timer":
            sleepers = self._sleepers[step.key]
            while sleepers and sleepers[0].done():
                sleepers.popleft()
            if not sleepers:
                return self._latest > step.index
            sleepers.popleft().set_result(None)
        else:
            return step.is_taken or (not step.is_change and self._latest > step.index)
        return True

    async def _news(self, awaited):
        self._has_news.clear()
        seconds = _CHANGE_SECONDS if awaited.is_change else _QUESTION_SECONDS
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(self._has_news.wait(), seconds)
        return self._has_news.is_set()

    def _play_line(self, step):
        self._answer_out_of_order()
        if step.command is None:
            self._emit(step.key)
        elif self._unanswered and self._unanswered[0][1] is step.command:
            token = self._unanswered.popleft()[0] if step.key[0] == "^" else ""
            self._emit(token + step.key)
            self._answer_out_of_order()

    def _answer_out_of_order(self):
        while self._unanswered and not self._unanswered[0][2]:
            token, step, _ = self._unanswered.popleft()
            for line in step.answer:
                self._emit(token * (line[0] == "^") + line)

    def _emit(self, line):
        if self._gdb._gone is None:
            self._gdb._trace("mi<", line := self._paths.restore(line))
            self._gdb._route(parse_line(line))

    def _send(self, command, token=None):
        key = self._selection.key(command)
        if not _CHANGE.match(command):
            step, is_in_order = self._take("send", key)
        elif self._changes and self._changes[0].key == key:
            step, is_in_order = self._changes.popleft(), True
            self._note_taken(step)
            self._last_change = step.index
        else:
            step = None
        if step is None:
            due = self._changes[0].key if self._changes else "none"
            self._fail(f"The adapter sent {key}, which is not in the recording. Next is {due}.")
        elif token:
            self._unanswered.append((token, step, is_in_order))
            asyncio.get_running_loop().call_soon(self._answer_out_of_order)

    def _read(self, name, arguments):
        question = question_of(self._paths, name, arguments)
        step, _ = self._take("read", question)
        step = step or self._nearest(self._by_key["read", question])
        if step is None:
            return {"read_file": b"", "read_link": "", "list_folder": [], "exists": False}.get(name)
        is_text = isinstance(step.value, str) and "<file>" not in question
        answer = self._paths.restore(step.value) if is_text else step.value
        return answer.encode("latin-1") if name == "read_file" else answer

    def _take(self, kind, key):
        """The step that answers a question, and whether it is still ahead."""
        end = self._changes[0].index if self._changes else len(self._steps)
        until = min(end, self._requests[0].index) if self._requests else end
        # A read is answered at once, and may overtake the commands of another task.
        start = self._position if kind == "read" else max(self._position, self._latest)
        steps = [each for each in self._by_key[kind, key] if self._last_change < each.index < end]
        for step in steps:
            if start <= step.index < until and not step.is_taken:
                self._note_taken(step)
                return step, True
        return self._nearest(steps), False

    def _nearest(self, steps):
        past = [each for each in steps if each.index <= max(self._position, self._latest)]
        return past[-1] if past else next(iter(steps), None)

    def _note_taken(self, step):
        step.is_taken = True
        if step.kind == "send":
            self._latest = max(self._latest, step.index)
        self._has_news.set()

    async def _sleep(self, seconds):
        self._sleepers[seconds].append(woken := asyncio.get_running_loop().create_future())
        self._has_news.set()
        await woken

    def _fail(self, problem):
        if self.problem:
            return
        self.problem = f"{problem} {AGAIN}"
        self._has_news.set()
        if self._admission and not self._admission.done():
            self._admission.set_result(None)
        if self._gdb:
            asyncio.get_running_loop().call_soon(self._gdb._lose, self.problem)
