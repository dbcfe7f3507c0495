"""Why no kernel of a program can run."""

from dap_cuda.targets.base import Target
from dap_cuda.targets.launch import LaunchTarget

TRITONS_INTERPRETER = (
    ' Triton can run this kernel in Python, on tensors of the CPU: set "tritonInterpreter".'
)


def why_no_gpu(target: Target) -> str:
    """Empty if one may."""
    if not target.may_have_gpu:
        return "No NVIDIA GPU is available here, so no kernel can run. `dap-cuda doctor` says more."
    environment = target.environment if isinstance(target, LaunchTarget) else {}
    if environment.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides every GPU, so no kernel can run unless it is changed."
    return ""
