"""Takes the agent's questions about Triton's and Numba's kernels to the parts that they concern."""

from collections.abc import Callable
from typing import Any

from dap_cuda.checks.running import Checks
from dap_cuda.control.launch_blocking import LaunchBlocking
from dap_cuda.control.program_hits import ProgramHits
from dap_cuda.control.python_kernels import PythonKernels
from dap_cuda.editor.editor import Editor
from dap_cuda.jit.kernels import Kernels
from dap_cuda.launches.following import Launches


def triton_answers(
    hits: ProgramHits,
    launches: LaunchBlocking,
    checks: Checks,
    following: Launches,
    compiled: Kernels,
    editor: Editor,
    may_probe: bool,
) -> dict[str, Callable[..., Any]]:
    async def tuning(is_on: bool) -> None:
        await hits.set_tuning(is_on)
        # A wait after each launch would be timed along with the kernel.
        await launches.suspend(is_on)
        await checks.suspend(is_on)
        await following.suspend(is_on)

    kernels = PythonKernels(hits, following, hits.breakpoints, compiled, editor)
    following.hooks.append(kernels)
    return {
        "probes": kernels.for_triton if may_probe else lambda **_: None,
        "guards": kernels.for_numba if may_probe else lambda **_: None,
        "probed": kernels.on_probed,
        "copied": kernels.on_copied,
        "refused": kernels.on_refused,
        "not_rebuilt": kernels.on_not_rebuilt,
        "not_rerun": kernels.on_not_rerun,
        "unprobed": lambda name, reason: editor.warn_once(
            f"The blocks of the Triton kernel {name} cannot be shown: {reason}. It stops by "
            "hardware thread, on the lines of its optimised build."
        ),
        "tuning": tuning,
    }
