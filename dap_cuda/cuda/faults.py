"""What went wrong at an exception stop, in plain words, and where."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from dap_cuda.cuda import exceptions
from dap_cuda.cuda.names import bare_name
from dap_cuda.gdb.records import Frame
from dap_cuda.protocol.report import Buffer, Related

API_ERROR_SIGNAL = "CUDA API ERROR"
ASSERT = "Warp Assert"
TRAP_SIGNAL = "SIGTRAP"
ENDS_PROGRAM = "A program cannot go on after a GPU fault, so it is ended."
RAN_PAST = "Values written by this line, and by the next few, may be wrong."

# The CUDA runtime and the Python libraries probe with calls that are expected to fail.
_ROUTINE_API_ERROR = re.compile(
    r"CUresult=(201|600)\b|\(0x(c9|258)\)|INVALID_CONTEXT|NOT_READY|cuGetProcAddress"
    r"|Cannot pass CUkernel handle|cuFuncGetName"
)


@dataclass(frozen=True)
class Fault:
    kind: Literal["gpu", "assert", "trap", "hostAccess", "api", "signal", "finding"]
    # For a finding, its check.
    id: str
    title: str
    explanation: str
    site: Frame | None = None
    # What would make the explanation too long for a first look.
    more: str = ""
    related: tuple[Related, ...] = ()
    buffer: Buffer | None = None

    @property
    def is_fatal(self) -> bool:
        return self.kind in ("gpu", "assert", "trap")

    def with_message(self, message: str) -> "Fault":
        """Adds what the driver had to say, if anything."""
        said = f"{self.explanation} The driver says: {message.strip()}"
        return replace(self, explanation=said) if message.strip() else self


def gpu_fault(name: str, thread: str | None, site: Frame | None, attempt: str = "") -> Fault:
    """`thread` names the one that cuda-gdb focused: for most faults, just a warp's first.

    `attempt` is what the faulting instruction does, such as "write 4 bytes".
    """
    meaning = exceptions.meaning(name)
    if name.lower() == exceptions.HOST_ACCESS:
        return Fault("hostAccess", name, "Managed memory used by the host", f"{meaning}.")
    if thread is None and site and site.level < 0:
        explanation = (
            f"{meaning}. The thread ended before the GPU stopped, so its index and its values are "
            "gone. The check `bounds` stops before such an access."
        )
        return Fault("gpu", name, f"GPU fault: {name}", explanation, site)
    if thread is None:
        explanation = f"{meaning}. The thread is gone; a build with -G is more likely to keep it."
        return Fault("gpu", name, f"GPU fault: {name}", explanation)
    if name == ASSERT:
        explanation = f"{meaning}, in {thread}."
        return Fault("assert", name, "Device assert failed", explanation)
    tried = bool(attempt) * (
        f" It tried to {attempt}, but the registers no longer show in which lane. "
        "compute-sanitizer can tell."
    )
    whereabouts = (
        RAN_PAST
        if site
        else "The GPU did not say which instruction faulted; it is at or before the line shown."
    )
    return Fault(
        "gpu",
        name,
        f"GPU fault: {name}",
        f"{meaning}. Only the warp is known, that of {thread}; any of its active lanes may be "
        f"the one.{tried} {whereabouts}",
        site,
    )


def missed(error: int) -> Fault:
    """One that only the host's CUDA error tells of."""
    explanation = (
        f"A recent kernel has faulted, with CUDA error {error}. It had ended before cuda-gdb could "
        "stop it, so its line and thread are not known. The check `bounds` stops before a bad "
        "access."
    )
    return Fault("gpu", f"CUDA error {error}", "GPU fault", explanation)


def trap(thread: str) -> Fault:
    explanation = (
        f"A thread ran __trap(), or a breakpoint instruction. Only the warp is known, that of "
        f"{thread}; any of its active lanes may be the one."
    )
    return Fault("trap", TRAP_SIGNAL, "GPU trap", explanation)


def api_error(report: str) -> Fault | None:
    """None for the errors that are part of normal operation."""
    if _ROUTINE_API_ERROR.search(report):
        return None
    call = re.search(r"(\w+) returned \(?(\w+)", report)
    if not call:
        return Fault("api", "CUDA API error", "CUDA API error", report)
    detail = report.partition("): ")[2]
    explanation = f"{call[1]} failed with {call[2]}{f': {detail}' if detail else ''}."
    return Fault("api", call[2], f"CUDA API error in {call[1]}", explanation)


def host_signal(name: str, meaning: str) -> Fault:
    return Fault("signal", name, f"Signal {name}", f"The program received {name}: {meaning}.")


def at_fault_site(frames: list[Frame], site: Frame) -> list[Frame]:
    """The stack as it was at the fault. A frame that has since returned gets level -1."""
    # The site's file is named as it was given to the compiler, often with no folder.
    files = {f"/{each.file}" for each in frames}
    for name, line in ((site.file, site.line), site.inlined_at):
        # In a header, such as that of atomicAdd, the line that matters is the call.
        if name and (known := [each[1:] for each in files if each.endswith(f"/{name}")]):
            site = replace(site, file=min(known), line=line)
            break
    file = site.file
    for index, frame in enumerate(frames):
        if bare_name(frame.function) == bare_name(site.function):
            top = replace(frame, address=site.address, file=file, line=site.line, inlined="")
            return [top, *frames[index + 1 :]]
    return [replace(site, file=file, level=-1), *frames]


def without_assert_machinery(frames: list[Frame]) -> list[Frame]:
    """Drops the library frames that a failed assert stops in, so that its line is on top."""
    names = [bare_name(frame.function) for frame in frames[:-1]]
    last = [index for index, name in enumerate(names) if name.startswith("__assert")]
    return frames[last[-1] + 1 :] if last else frames
