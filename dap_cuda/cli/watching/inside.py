"""`dap_cuda.watch()`, for a process that something else has started."""

import importlib.util
import os
import sys

from dap_cuda import agent
from dap_cuda.cli.headless.options import OUT
from dap_cuda.cli.watching.starting import (
    WATCHED,
    Settings,
    Started,
    start_watcher,
    why_not_started,
)
from dap_cuda.targets.processes import has_started_cuda

# It holds a lock on the cache.
_started: list[Started] = []


def watch(
    out: str | os.PathLike[str] | None,
    timeout: float | None,
    stall: float | None,
    rank: int | None,
    size: int | None,
) -> None:
    for name, seconds in (("timeout", timeout), ("stall", stall)):
        if seconds is not None and not seconds > 0:
            raise ValueError(f"{name} must be a number of seconds above 0, not {seconds!r}")
    if rank is not None and not 0 <= rank < (rank + 1 if size is None else size):
        raise ValueError(f"rank must be from 0 to size - 1, not {rank!r}")
    # It is watched already, or is being debugged.
    if agent.PACKAGE in sys.modules:
        return
    settings = Settings(os.path.abspath(out or OUT), timeout, stall, caller=os.getpid())
    if has_started_cuda(os.getpid()):
        settings.remarks.append(
            "CUDA had started before dap_cuda.watch(), so faults leave no dump. Call it earlier."
        )
    # A child of a watched process must not take its parent's settings for the user's.
    prefixes = "CUDA_ENABLE_COREDUMP" if WATCHED in os.environ else ()
    given = {name: value for name, value in os.environ.items() if not name.startswith(prefixes)}
    try:
        _started.append(started := start_watcher(settings, given))
    except OSError as error:
        print(f"dap-cuda: This process runs unwatched: {why_not_started(error)}.", file=sys.stderr)
        return
    os.environ.update(started.variables)
    path = started.folder / "startup" / agent.PACKAGE / "__init__.py"
    spec = importlib.util.spec_from_file_location(agent.PACKAGE, path)
    assert spec
    assert spec.loader
    spec.loader.exec_module(
        sys.modules.setdefault(spec.name, importlib.util.module_from_spec(spec))
    )
    facts = {"rank": rank and int(rank), "size": size and int(size), "job": _ray_job()}
    importlib.import_module(f"{agent.PACKAGE}.watched").start(**facts)


def _ray_job() -> str:
    ray = sys.modules.get("ray")
    if not (ray and ray.is_initialized()):
        return ""
    context = ray.get_runtime_context()
    # Each cluster counts its jobs from 1.
    return f"{context.worker.node.session_name} {context.get_job_id()}"
