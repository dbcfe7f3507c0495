"""Why a breakpoint had not bound, or a kernel's was never hit, when the program ended."""

import asyncio
import os
import shutil
import subprocess
from dataclasses import dataclass

from dap_cuda.agent import is_installed
from dap_cuda.breakpoints.logical import LogicalBreakpoint, LogicalBreakpoints
from dap_cuda.breakpoints.resolver import edited, syntax_problem
from dap_cuda.debuginfo.advice import COMPILED_BEFORE
from dap_cuda.editor.editor import Editor
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.problems import is_wsl_gpu
from dap_cuda.jit.builds import Builds
from dap_cuda.jit.kernels import Kernels
from dap_cuda.sources.literals import SourceFile
from dap_cuda.sources.sides import Side
from dap_cuda.targets.base import Target

# Editors also send the breakpoints of files that have nothing to do with this program.
_OUR_FILES = (".py", ".cu", ".cuh", ".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".rs")
_ON_WSL = (
    " On WSL2, GPU debugging also needs the Windows registry value "
    r"HKLM\SOFTWARE\NVIDIA Corporation\GPUDebugger\EnableInterface set to 1."
)


def _why_not_hit(logical: LogicalBreakpoint) -> str:
    if logical.hits or logical.has_stopped or not logical.has_gpu_code:
        return ""
    if logical.spec.access:
        return (
            "No kernel has written there"
            + " with the condition true" * bool(logical.spec.condition)
            + "."
        )
    if not logical.was_on_gpu:
        return "Its kernel was compiled, but never launched."
    met = " with the condition true" if logical.spec.condition or logical.spec.launches else ""
    return f"Its kernel was not launched after it was set, or no thread got there{met}."


@dataclass
class UnboundReport:
    gdb: Gdb
    kernels: Kernels
    builds: Builds
    target: Target

    async def deliver(self, breakpoints: LogicalBreakpoints, editor: Editor) -> None:
        for logical in breakpoints.by_id.values():
            if logical.is_bound and (reason := _why_not_hit(logical)):
                logical.caveat = reason
                breakpoints.publish(logical)
                editor.say(f"Breakpoint {logical.spec} was never hit. {reason}")
            if (
                logical.spec.access
                and logical.has_gpu_code
                and not (logical.is_bound or logical.failure)
            ):
                editor.say(f"Breakpoint {logical.spec} never bound. No such kernel was launched.")
            if logical.is_bound or logical.spec.is_on_address:
                continue
            for locspec in logical.numbers:
                breakpoints.check_build(logical, locspec)
            if logical.is_in_kernel and breakpoints.why_no_gpu and not logical.failure:
                # A file that never ran would not stop on a GPU either.
                file = (
                    logical.context.file if logical.spec.in_python and not logical.numbers else None
                )
                problem = file and self._why_not_run(file)
                logical.failure = problem or breakpoints.why_no_gpu_for(logical)
            elif not logical.failure:
                logical.failure = await self._explain(logical) + breakpoints.doubt_about(logical)
            breakpoints.publish(logical)
            if not logical.spec.path or logical.spec.path.endswith(_OUR_FILES):
                editor.say(f"Breakpoint {logical.spec} never bound. {logical.failure}")

    async def _explain(self, logical: LogicalBreakpoint) -> str:
        spec = logical.spec
        if logical.context.side is Side.PYTHON and self.target.why_no_debugpy:
            return (
                "No process that was being debugged has run that file. If a script starts Python "
                "with `exec`, leave that word out."
            )
        if logical.context.side is Side.PYTHON:
            return "debugpy did not get it before the program ended. It needs Python 3.8 or later."
        if spec.function:
            called = "" if logical.context.side is Side.NATIVE else ", or called in Python"
            return (
                f"No function named '{spec.function}' was loaded{called}. Check the name; a "
                "kernel is loaded only when the program uses it."
            )
        context = logical.context
        is_compiled = any(locspec.literal for locspec in logical.numbers)
        if spec.in_python or is_compiled or not context.is_native:
            return self._explain_jit(logical, is_compiled)
        if any(locspec.device_function for locspec in logical.numbers):
            return await self._explain_device_line(spec.path)
        name = os.path.basename(spec.path)
        if {locspec.file for locspec in logical.numbers} & set(await self.gdb.source_files(name)):
            return "There is no code on that line or after it. Move the breakpoint to a statement."
        if self.target.is_one_of_many:
            return (
                f"This process has loaded no debug information for {name}. Another may have run "
                "it: only the workers that use the GPU are debugged, and they need -g (and -G)."
            )
        return (
            f"No code that was loaded has debug information for {name}. Build it with -g (and -G "
            'for device code); if it was built in another folder, set "sourceMap".'
        )

    def _explain_jit(self, logical: LogicalBreakpoint, is_compiled: bool) -> str:
        context, file = logical.context, logical.context.file
        if self.builds.level == "off":
            return '"debugInfo" is "off", so kernels are compiled as they are. Remove that key.'
        if file and self.kernels.index.snapshots.is_edited(file):
            return edited(file)
        if (
            file
            and context.spec.in_python
            and not is_compiled
            and (problem := self._why_not_run(file))
        ):
            return problem
        if not logical.numbers and any(map(self.kernels.variants, context.literals)):
            return (
                "Its string was compiled, but without this line, or the line is a placeholder "
                "whose text is empty or cannot be told from its neighbours'. Set the breakpoint "
                "where that text is written, or in the compiled text (-compiled)."
            )
        if not logical.numbers and not (self.target.is_at_start or self.target.is_worker):
            return COMPILED_BEFORE
        if not logical.numbers:
            return (
                "No text that holds this line was compiled for the GPU. The program did not get "
                "that far, compiled it in a child process, took a binary from a cache of its own, "
                'or changed it beyond recognition. "breakOnLaunch" shows each compiled text.'
            )
        levels = {self.builds.built_with.get(locspec.file) for locspec in logical.numbers}
        if "off" in levels:
            return "The kernel was compiled without -G, to keep the program's own cache clean."
        if context.python_function and self.builds.lacks_agent:
            return (
                f"Its debug information could not be switched on: {self.target.why_no_agent}. Ask "
                "its compiler for that yourself, as with Numba's `debug=True, opt=False`."
            )
        if context.python_function:
            return (
                "No code for that line reached the GPU: the function did not run there, the line "
                "has no code, or its compiler gives no Python lines (cupyx.jit, torch.compile). If "
                "the breakpoint was set after the function was defined, restart."
            )
        return (
            "The string was compiled, but no code on that line reached the GPU: the kernel was "
            "never launched, nothing calls its function, or the line has no code or is in a macro."
            + (_ON_WSL if is_wsl_gpu() else "")
        )

    def _why_not_run(self, file: SourceFile) -> str:
        index = self.kernels.index
        if index.has_run(file.path):
            return ""
        is_known = index.has_agent and not is_installed(file.path)
        return syntax_problem(file) or ("The program did not load that file." if is_known else "")

    async def _explain_device_line(self, path: str) -> str:
        if await asyncio.to_thread(self._lacks_device_debug_info):
            return "The device code has no debug information. Build it with `nvcc -g -G`."
        return (
            f"No device code for that line was loaded: nothing in {os.path.basename(path)} was "
            "launched, nothing calls that function, or the file was built without -G."
            + (_ON_WSL if is_wsl_gpu() else "")
        )

    def _lacks_device_debug_info(self) -> bool:
        tool = shutil.which("cuobjdump", path=self.gdb.environment["PATH"])
        if not tool:
            return False
        try:
            command = [tool, "--dump-resource-usage", self.target.executable]
            listing = subprocess.run(command, capture_output=True, timeout=3).stdout
        except (OSError, subprocess.TimeoutExpired):
            return False
        return b"Fatbin" in listing and b"has debug info" not in listing
