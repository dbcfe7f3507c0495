"""Messages of cuda-gdb and the CUDA driver that mean debugging cannot work, and their fixes."""

import re

from dap_cuda.linux import system

NO_BACK_END = (
    "The CUDA driver cannot load its debugger back end, libcudadebugger.so.1, so GPU code cannot "
    "be debugged. Install the driver package that holds it, in the driver's own version; in a "
    "container, update the NVIDIA Container Toolkit so that it is mounted."
)
NO_PTRACE = (
    "The system does not let cuda-gdb trace programs (ptrace: Operation not permitted). In a "
    "container, add `--cap-add=SYS_PTRACE`; otherwise set kernel.yama.ptrace_scope to 0 or 1."
)
_FATAL = {
    "Could not find CUDA Debugger back-end": NO_BACK_END,
    "ptrace: Operation not permitted": NO_PTRACE,
    "Incompatible CUDA driver version": (
        "This cuda-gdb does not work with the installed NVIDIA driver. Update the driver, or run "
        "`dap-cuda setup` for a cuda-gdb of the driver's major version."
    ),
    "CUDA ELF Image contains unknown ABI version": (
        "The GPU code was built by a CUDA toolkit newer than this cuda-gdb. Use that toolkit's "
        'cuda-gdb ("debuggerPath"), or run `dap-cuda setup`.'
    ),
    ": Selected thread is running.": (
        "This cuda-gdb hangs when GPU code is loaded while a `watch` is set. Use the editor's data "
        "breakpoints, or the cuda-gdb that `dap-cuda setup` installs."
    ),
    "The CUDA driver has hit an internal error": (
        "The CUDA driver's debugger back end has failed. Check that libcudadebugger.so.1 is of the "
        "driver's own version, and that programs may run from $TMPDIR. `dap-cuda doctor` says more."
    ),
    "All CUDA devices are used for display": (
        "The GPU drives a display and cannot be halted. Put "
        'CUDA_DEBUGGER_SOFTWARE_PREEMPTION=1 in "env", or use another GPU.'
    ),
}
OUT_OF_REGISTERS = "LAUNCH_OUT_OF_RESOURCES"
LONGEST_SIGN = max(map(len, _FATAL))

# A whole word, as a register listing has a line for `errorpc`.
_COMPLAINT = re.compile(r"warning:|(?:cuda api )?errors?\b", re.IGNORECASE)
_FAULT_ERROR = re.compile(r"Driver error detected: Returning (?:700|71[4-9]) \((\w+)\)")
_NOISE = re.compile(
    r"INVALID_CONTEXT|No CUDA context is current|cuGetProcAddress|cudaVersion argument"
    # The checks try a kernel's handle as both kinds.
    r"|Cannot pass CUkernel handle|from cuFuncGetName"
    # The shim asks for parameters and variables until the driver refuses.
    r"|outside of kernel parameter count|from cuFuncGetParamInfo|from cuModuleGetGlobal"
    r"|Global host symbol \S+ not tracked"
    r"|No CUDA focus could be set"
    r"|Sticky error detected|single-stepped|libthread_db|auto-load"
    r"|address space randomization|No such file or directory|failed to validate condition"
    r"|Error in testing|current language does not match"
    r"|\.gnu_debugaltlink|Source file is more recent"
    r"|Invalid remote reply: timeout|File transfers from remote"
    r"|[Rr]emote (?:connection closed|communication error)"
)


def fatal_problem(text: str) -> str | None:
    return next((advice for sign, advice in _FATAL.items() if sign in text), None)


def missed_fault(text: str) -> str | None:
    """The driver logs a fault's error only if cuda-gdb has let the program go on after it."""
    if not (error := _FAULT_ERROR.search(text)):
        return None
    return (
        f"A kernel has had a GPU fault ({error[1]}) that cuda-gdb did not stop at. It can miss one "
        "near the end of an optimised kernel, most often before 13.2. Switch the check `bounds` "
        "on, or run `dap-cuda setup` for a newer one."
    )


def is_worth_showing(line: str) -> bool:
    """Whether a line that cuda-gdb printed unasked tells the user anything."""
    return bool(_COMPLAINT.match(line)) and not _NOISE.search(line)


def has_gpu() -> bool:
    return system.exists("/dev/nvidiactl") or is_wsl_gpu()


def is_wsl_gpu() -> bool:
    return system.exists("/dev/dxg")
