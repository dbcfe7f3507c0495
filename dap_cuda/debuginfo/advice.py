"""What to tell the user about how a kernel was built."""

from dap_cuda.protocol.config import DebugInfo

OUT_OF_REGISTERS = (
    "A kernel launch failed for lack of registers (CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES), so that "
    "kernel did not run. A debug build (-G) needs more of them, and dap-cuda cannot limit them in "
    "relocatable code, or for a target such as sm_90a. Give the kernel __launch_bounds__, or set "
    '"debugInfo" to "lines".'
)
COMPILED_BEFORE = (
    "A kernel string that was compiled before dap-cuda attached takes no breakpoints. Launch the "
    "program with dap-cuda, or break on the kernel's name."
)


def no_variables(file: str, built_with: DebugInfo | None, configured: DebugInfo) -> str:
    """`built_with` is None for code whose compile the adapter had no part in."""
    is_python = file.endswith(".py")
    if built_with == "full":
        reason = "This function has no variables here."
    elif configured == "lines" and (built_with or is_python):
        reason = '"debugInfo" is "lines", so this kernel has line tables only. Use "full".'
    elif built_with == "lines":
        reason = (
            "This kernel is not one of your strings, so it stayed optimised and has line tables "
            "only. Set a breakpoint in it and restart to get its variables."
        )
    elif is_python:
        reason = "Its compiler gave this function line tables only."
    elif file:
        reason = (
            "None is recorded: a build with line tables only (-lineinfo, Rust) has none. Use -G."
        )
    else:
        reason = "This code has no debug information. Build it with -G."
    return f"{reason} The Registers scope shows what the thread holds."
