"""One module a feature: typed arguments in, a response body out."""

from dap_cuda.handlers import (
    arrays,
    breakpoints,
    console,
    cuda,
    execution,
    findings,
    going_back,
    jobs,
    lifecycle,
    memory,
    python,
    recording,
    threads,
    variables,
    views,
)
from dap_cuda.handlers.registry import HANDLERS

__all__ = [
    "HANDLERS",
    "arrays",
    "breakpoints",
    "console",
    "cuda",
    "execution",
    "findings",
    "going_back",
    "jobs",
    "lifecycle",
    "memory",
    "python",
    "recording",
    "threads",
    "variables",
    "views",
]
