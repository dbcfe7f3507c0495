"""Keeps breakpoints out of a remote program's forked children.

cuda-gdbserver does not see forks, so a child would inherit each breakpoint, cuda-gdb's own among
them, and die at the first that it reached. They are all out of the program at a stop. So the
forking thread is stopped at the system call, and taken through it behind cuda-gdb's back.
"""

from functools import partial

from dap_cuda.cuda.coordinates import HostKey
from dap_cuda.cuda.focus import Selector
from dap_cuda.gdb.breakpoints import at_symbol
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.records import Stop

# The number of `clone`, and the registers of its flags and its result.
_X86, _ARM = (56, "$rdi", "$rax"), (220, "$x0", "$x0")
_CLONE_VM = 0x100
# A signal came first, and the kernel will make the call again.
_RESTARTS = range(2**64 - 516, 2**64 - 511)


class Forks:
    def __init__(self, gdb: Gdb, pid: int) -> None:
        self._gdb = gdb
        self._pid = pid
        self._catchpoints: dict[int, int] = {}

    async def install(self) -> None:
        # Watching system calls all the time would slow every one of them.
        await self._gdb.breakpoints.internal(at_symbol("fork"), self._on_fork)

    async def _on_fork(self, stop: Stop) -> None:
        if (thread := stop.host_thread) in self._catchpoints:
            return
        async with Selector(self._gdb).at(HostKey(thread)) as gdb:
            clone, flags, result = _ARM if await gdb.is_on_arm() else _X86
            on_clone = partial(self._on_clone, flags, result)
            number = await gdb.breakpoints.catch(f"syscall {clone}", on_clone)
            self._catchpoints[thread] = number
            await gdb.breakpoints.set_condition(number, f"$_thread == {thread}")

    async def _on_clone(self, flags: str, result: str, stop: Stop) -> None:
        thread = stop.host_thread
        async with Selector(self._gdb).at(HostKey(thread)) as gdb:
            if "syscall-entry" not in stop.reasons or await gdb.evaluate_integer(flags) & _CLONE_VM:
                return
            (info,) = (each for each in await gdb.host_threads() if each.number == thread)
            # One step of that thread alone.
            await gdb.console(f"maint packet vCont;s:p{self._pid:x}.{int(info.system_id):x}")
            await gdb.console("maint flush register-cache")
            if await gdb.evaluate_integer(result) not in _RESTARTS:
                await self._gdb.breakpoints.delete(self._catchpoints.pop(thread))
