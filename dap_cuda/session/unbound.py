"""Why a breakpoint had still not bound when the program ended."""

import asyncio
import os
import shutil
import subprocess
from dataclasses import dataclass

from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.problems import has_gpu, is_wsl_gpu
from dap_cuda.jit.kernels import Kernels
from dap_cuda.protocol.config import DebugInfo
from dap_cuda.session.binder import Binder, Binding
from dap_cuda.session.editor import Editor

# Editors also send the breakpoints of files that have nothing to do with this program.
_OUR_FILES = (".py", ".cu", ".cuh", ".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".rs")
_NO_GPU = "No NVIDIA GPU is available here, so no kernel ran. `dap-cuda doctor` says more."
_ON_WSL = (
    " On WSL2, GPU debugging also needs the Windows registry value "
    r"HKLM\SOFTWARE\NVIDIA Corporation\GPUDebugger\EnableInterface set to 1."
)


@dataclass
class UnboundReport:
    gdb: Gdb
    kernels: Kernels
    executable: str
    debug_info: DebugInfo

    async def deliver(self, binder: Binder, editor: Editor) -> None:
        for binding in binder.bindings.values():
            if binding.is_bound:
                continue
            binding.failure = binding.failure or await self._explain(binding)
            binder.publish(binding)
            if not binding.wish.path or binding.wish.path.endswith(_OUR_FILES):
                editor.say(f"Breakpoint {binding.wish} never bound. {binding.failure}")

    async def _explain(self, binding: Binding) -> str:
        wish = binding.wish
        if wish.function:
            return (
                f"No function named '{wish.function}' was loaded. Check the name; a kernel is "
                "loaded only when the program uses it."
            )
        if wish.in_python:
            return self._explain_kernel_string(binding)
        if binding.device_function:
            return await self._explain_device_line(wish.path)
        name = os.path.basename(wish.path)
        if {file for file, _ in binding.numbers} & set(await self.gdb.source_files(name)):
            return "There is no code on that line or after it. Move the breakpoint to a statement."
        return (
            f"No code that was loaded has debug information for {name}. Build it with -g (and -G "
            'for device code); if it was built in another folder, set "sourceMap".'
        )

    def _explain_kernel_string(self, binding: Binding) -> str:
        if self.debug_info == "off":
            return '"debugInfo" is "off", so kernel strings are not captured. Remove that key.'
        if not binding.numbers:
            return (
                "This kernel string was never compiled as it is written. Either the program did "
                "not get that far, or it changed the text first (%, format, replace, dedent), "
                "passed it as a header, took a binary from a cache of its own, or compiled it in "
                "another process."
            )
        if not has_gpu():
            return _NO_GPU
        if self.kernels.uses_fixed_cache(os.path.realpath(binding.wish.path)):
            return "The kernel was compiled without -G, to keep the program's own cache clean."
        return (
            "The string was compiled, but no code on that line reached the GPU: the line has no "
            "code, nothing calls its function, or the kernel was never loaded."
            + (_ON_WSL if is_wsl_gpu() else "")
        )

    async def _explain_device_line(self, path: str) -> str:
        if await asyncio.to_thread(self._lacks_device_debug_info):
            return "The device code has no debug information. Build it with `nvcc -g -G`."
        if not has_gpu():
            return _NO_GPU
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
            command = [tool, "--dump-resource-usage", self.executable]
            listing = subprocess.run(command, capture_output=True, timeout=3).stdout
        except (OSError, subprocess.TimeoutExpired):
            return False
        return b"Fatbin" in listing and b"has debug info" not in listing
