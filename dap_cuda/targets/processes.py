"""What /proc says about a process that the adapter did not start."""

import os
from collections.abc import Iterator
from pathlib import Path

from dap_cuda.cuda.driver import CONTEXT_THREAD
from dap_cuda.errors import UserError
from dap_cuda.linux import system

LARGEST_PID = 1 << 22
# Of /proc/PID/stat, counted from the field after the state.
_EXIT_FIELD = 48
_YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")
_NO_PTRACE = "In a container, add `--cap-add=SYS_PTRACE`."


def read_proc(pid: int, name: str) -> bytes:
    return system.read_file(f"/proc/{pid}/{name}")


def link_of(pid: int, name: str) -> str:
    return system.read_link(f"/proc/{pid}/{name}")


def _parse_status(listing: bytes) -> dict[str, str]:
    pairs = (line.partition(":") for line in os.fsdecode(listing).splitlines())
    return {name: value.strip() for name, _, value in pairs}


def parse_environment(listing: bytes) -> dict[str, str]:
    pairs = (each.partition("=") for each in os.fsdecode(listing).split("\0"))
    return {name: value for name, _, value in pairs}


def is_python(executable: str, maps: bytes) -> bool:
    return os.path.basename(executable).startswith("python") or b"/libpython3" in maps


def tracer_in(status: bytes) -> int:
    return int(_parse_status(status).get("TracerPid", 0))


def parent_of(pid: int) -> int:
    return int(_status(pid).get("PPid", 0))


def descendants(pid: int) -> Iterator[int]:
    for thread in threads_of(pid):
        for child in map(int, read_proc(pid, f"task/{thread}/children").split()):
            yield child
            yield from descendants(child)


def has_started_cuda(pid: int) -> bool:
    names = (read_proc(pid, f"task/{each}/comm") for each in threads_of(pid))
    return f"{CONTEXT_THREAD}\n".encode() in names


def thread_states(pid: int) -> Iterator[str]:
    """A letter for each thread, as `ps` shows it."""
    listings = (read_proc(pid, f"task/{each}/stat") for each in threads_of(pid))
    return (each.rpartition(b") ")[2][:1].decode() for each in listings if each)


def is_dead(pid: int) -> bool:
    """Its first thread can be a zombie while the others live."""
    return all(state in ("Z", "X") for state in thread_states(pid))


def zombies_status(pid: int) -> int | None:
    """As a shell gives it. None once the process has been waited for."""
    state, *fields = read_proc(pid, "stat").rpartition(b") ")[2].split() or [b""]
    if state != b"Z" or len(fields) <= _EXIT_FIELD:
        return None
    code = os.waitstatus_to_exitcode(int(fields[_EXIT_FIELD]))
    return code if code >= 0 else 128 - code


def check_attachable(pid: int) -> None:
    status = _status(pid)
    if not status:
        raise UserError(
            f"There is no process {pid}. For one in a container or on another machine, use "
            '"target" or "ssh". Inside a container, nvidia-smi may show the host\'s numbers.'
        )
    if status["Tgid"] != str(pid):
        raise UserError(f"{pid} is a thread. Attach to its process, {status['Tgid']}.")
    if status["State"].startswith(("Z", "X")):
        raise UserError(f"The {_name(pid)} has already ended, so there is nothing to attach to.")
    ancestor = os.getpid()
    while ancestor and ancestor != pid:
        ancestor = parent_of(ancestor)
    if ancestor:
        raise UserError(
            f"The {_name(pid)} is dap-cuda or has started it, and stopping it would stop the "
            "debugger. Check the number, or start dap-cuda from somewhere else."
        )


def why_refused(pid: int) -> str:
    """Asked only after cuda-gdb has failed, since it may have rights that the adapter lacks."""
    check_attachable(pid)
    status, start = _status(pid), f"Cannot attach to {_name(pid)}:"
    if tracer := int(status.get("TracerPid", 0)):
        return f"{start} {_name(tracer)} is already debugging it. Detach that one first."
    owners = set(status["Uid"].split())
    if owners != {str(os.geteuid())}:
        fix = _NO_PTRACE if os.geteuid() == 0 else "Run dap-cuda as that user, or as root."
        return f"{start} it belongs to user {min(owners - {str(os.geteuid())})}. {fix}"
    scope = _YAMA.read_text().strip() if _YAMA.exists() else "0"
    if scope == "3":
        return f"{start} kernel.yama.ptrace_scope is 3, which forbids debugging until a reboot."
    if scope != "0":
        return (
            f"{start} kernel.yama.ptrace_scope is {scope}, which forbids attaching. Run `sudo "
            f"sysctl kernel.yama.ptrace_scope=0`, or launch it with dap-cuda. {_NO_PTRACE}"
        )
    return f"{start} the system does not let cuda-gdb trace it. {_NO_PTRACE}"


def _status(pid: int) -> dict[str, str]:
    return _parse_status(read_proc(pid, "status"))


def _name(pid: int) -> str:
    return f"process {pid} ({_status(pid).get('Name', 'gone')})"


def threads_of(pid: int) -> list[str]:
    return system.list_folder(f"/proc/{pid}/task")
