"""Notes what a real run takes in and gives out."""

import asyncio
import contextlib
import re

from dap_cuda.editor.editor import Editor
from dap_cuda.linux import system
from dap_cuda.targets.debug_agents import DebugAgents
from tests.replay import questions

READS = ("read_file", "read_link", "list_folder", "exists", "now", "parse_file")


def question_of(paths, function, arguments):
    return paths.hide(" ".join([function, *(getattr(e, "__name__", e) for e in arguments)]))


def signal_command(pid, number, thread=0):
    return f"<signal {number:d} to {pid} {thread}>"


def _is_watching_agents():
    with contextlib.suppress(RuntimeError, AttributeError):
        return asyncio.current_task().get_coro().cr_code is DebugAgents._watch.__code__
    return False


class Recorder:
    def __init__(self, paths):
        self.steps = []
        self._paths = paths

    def install(self):
        for name in READS:
            setattr(system, name, self._noting_reads(name, getattr(system, name)))
        send_signal, program_output = system.send_signal, Editor.program_output

        def signal(*arguments):
            self.steps.append(["send", signal_command(*arguments)])
            send_signal(*arguments)

        async def sleep(seconds):
            await asyncio.sleep(seconds)
            self.steps.append(["timer", seconds])

        async def output(editor, category, text):
            self.steps.append(["output", category, self._paths.hide(text)])
            await program_output(editor, category, text)

        system.send_signal, system.sleep, Editor.program_output = signal, sleep, output
        questions.record(self.steps, self._paths)

    async def admit(self, command):
        self.steps.append(["request", command])

    def debugger(self, base):
        recorder = self

        class Recorded(base):
            is_open = False

            def __init__(self, trace):
                left_out = set()

                def note(channel, text):
                    token = re.match(r"\d*", text)[0]
                    if channel == "mi>" and questions.is_left_out.get():
                        left_out.add(token)
                    if self.is_open and token not in left_out:
                        hidden = recorder._paths.hide(re.sub(r"^\d+", "", text))
                        recorder.steps.append(["send" if channel == "mi>" else "line", hidden])
                    trace(channel, text)

                super().__init__(note)

            async def start(self, *arguments):
                self.is_open = True
                recorder.steps.append(["send", "<start>"])
                await super().start(*arguments)

            async def close(self):
                if self.is_open:
                    self.is_open = False
                    recorder.steps.append(["send", "<close>"])
                await super().close()

        return Recorded

    def _noting_reads(self, name, function):
        def read(*arguments):
            answer = function(*arguments)
            # That task keeps its own time, and a replay leaves it out.
            if _is_watching_agents():
                return answer
            question = question_of(self._paths, name, arguments)
            kept = answer.decode("latin-1") if isinstance(answer, bytes) else answer
            is_text = isinstance(kept, str) and "<file>" not in question
            self.steps.append(["read", question, self._paths.hide(kept) if is_text else kept])
            return answer

        return read
