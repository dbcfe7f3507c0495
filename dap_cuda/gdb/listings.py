"""Disassembles a GPU module in the background, before the first step needs it.

To step, cuda-gdb runs cuobjdump once for each function, and answers nothing for the half second
that this takes. It finds a stand-in on its PATH, which prints the whole module's listing if that
is ready, and otherwise runs the real tool.
"""

import asyncio
import contextlib
import os
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

from dap_cuda.gdb.apart import has_ended, start_apart
from dap_cuda.gdb.commands import Gdb

# A library's module has thousands of kernels, and would take far longer than the few that are used.
_LARGEST_MODULE = 2 << 20
# The editor's first questions come first.
_DELAY_SECONDS = 0.05
_LONGEST_SECONDS = 30.0
# The order of the arguments differs between versions. One that is not known is for the real tool.
_STAND_IN = """\
#!/bin/sh
sass= json= module= other= last=
for word do
  case "$last $word" in
    "--function "* | *" --function") ;;
    *" --dump-sass") sass=1 ;;
    *" -json") json=1 ;;
    *) other=$other$module module=$word ;;
  esac
  last=$word
done
listing={folder}/"${{module##*/}}.json"
if [ "$sass$json$other" = 11 ] && [ -f "$listing" ]; then exec cat "$listing"; fi
exec {tool} "$@"
"""


class Listings:
    def __init__(self, gdb: Gdb, run_folder: Path) -> None:
        self._gdb = gdb
        self._folder = run_folder / "listings"
        self._tool: str | None = None
        self._tasks: dict[str, asyncio.Task[None]] = {}

    def install(self, path: str) -> str:
        """Takes cuda-gdb's PATH, and returns it with the stand-in first."""
        self._tool = shutil.which("cuobjdump", path=path)
        if not self._tool or os.pathsep in str(self._folder):
            return path
        self._folder.mkdir()
        words = {"folder": shlex.quote(str(self._folder)), "tool": shlex.quote(self._tool)}
        stand_in = self._folder / "cuobjdump"
        stand_in.write_bytes(os.fsencode(_STAND_IN.format(**words)))
        stand_in.chmod(0o700)
        return f"{self._folder}{os.pathsep}{path}"

    async def prepare(self, address: int) -> asyncio.Task[None] | None:
        """Begins on the module that holds this GPU address."""
        _, module = await self._gdb.section_at(address) or ("", "")
        if self._tool and module and module not in self._tasks:
            self._tasks[module] = asyncio.create_task(self._make(self._tool, Path(module)))
        return self._tasks.get(module)

    async def close(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    async def _make(self, tool: str, module: Path) -> None:
        await asyncio.sleep(_DELAY_SECONDS)
        unfinished = self._folder / f"{module.name}.part"
        with contextlib.suppress(OSError):
            if module.stat().st_size > _LARGEST_MODULE:
                return
            with unfinished.open("wb") as output:
                process = start_apart(
                    [tool, "--dump-sass", str(module), "-json"],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.DEVNULL,
                    env=self._gdb.environment | {"TMPDIR": str(self._folder)},
                )
            try:
                await has_ended(process, _LONGEST_SECONDS)
            finally:
                if process.returncode is None:
                    os.killpg(process.pid, signal.SIGKILL)
            if process.returncode == 0:
                unfinished.rename(unfinished.with_suffix(".json"))
