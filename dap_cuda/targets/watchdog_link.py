"""The adapter's side of the watchdog, through which every detach goes."""

import contextlib
import json
import subprocess
from dataclasses import asdict, dataclass, field
from typing import Any

from dap_cuda.gdb.apart import has_ended, script_command, start_apart
from dap_cuda.gdb.commands import Gdb
from dap_cuda.targets import watchdog
from dap_cuda.targets.context import Context

_WAIT_SECONDS = 8.0


@dataclass
class Plan:
    detaches: bool = True
    may_interrupt: bool = True
    # The two ends of a shell that has the function `interrupt`.
    shell: tuple[int, int] | None = None
    pid: int = 0
    is_remote: bool = False
    # The parent of a launched program whose family is to be killed.
    starter: int = 0
    # An expression has called a function in the program, which may never return.
    is_calling: bool = False
    last_commands: list[str] = field(default_factory=list)


class WatchdogLink:
    def __init__(self, context: Context) -> None:
        self.plan = Plan()
        self._context = context
        self._watchdog: subprocess.Popen[bytes] | None = None

    @property
    def is_at_work(self) -> bool:
        return self._watchdog is not None and self._watchdog.returncode is None

    def begin(self, gdb: Gdb) -> None:
        """Call before the program is first resumed."""
        if self._watchdog or not (handles := gdb.handles):
            return
        log = self._context.log_descriptor()
        facts = {"gdb": handles, "log": log, "folder": str(self._context.folder)}
        self._watchdog = start_apart(
            # As an argument, so that there is no moment at which it has no plan.
            script_command(watchdog.__file__, json.dumps(asdict(self.plan) | facts)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            pass_fds=(*handles[1:], *(self.plan.shell or ()), *filter(None, [log])),
            cwd="/",
        )

    def amend(self, **changes: Any) -> None:
        vars(self.plan).update(changes)
        if self.is_at_work:
            self._tell()

    def dismiss(self) -> None:
        """For a watchdog that was there only in case of the adapter's death."""
        if self._watchdog:
            with self._watchdog:
                self._watchdog.kill()

    async def release(self, gdb: Gdb, pid: int | None) -> None:
        self.begin(gdb)
        if self._watchdog is None:
            await gdb.close()
            return
        self._tell()
        gdb.let_go()
        assert self._watchdog.stdin
        assert self._watchdog.stdout
        with self._watchdog.stdout as outcome:
            self._watchdog.stdin.close()
            is_done = await has_ended(self._watchdog, _WAIT_SECONDS)
            problem = outcome.read().decode() if is_done else ""
        if pid and self.plan.detaches and not is_done:
            self._context.console.say(f"cuda-gdb is still detaching from process {pid}.")
        elif problem == watchdog.ENDED:
            self._context.console.say(
                f"Process {pid} has ended. cuda-gdb cannot let a program go on after a GPU fault."
            )
        elif pid and self.plan.detaches and problem:
            self._context.console.say(
                f"Process {pid} could not be detached in good order ({problem}). It may be left "
                "stopped, or with breakpoints in it."
            )

    def _tell(self) -> None:
        assert self._watchdog
        assert self._watchdog.stdin
        # Once its input is closed, it is carrying out the plan that it has.
        with contextlib.suppress(OSError, ValueError):
            self._watchdog.stdin.write(json.dumps(asdict(self.plan)).encode() + b"\n")
