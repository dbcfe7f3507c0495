"""Starts the watcher, in a process of its own, so that its failure is not the job's."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from dap_cuda import shim
from dap_cuda.agent.watch_format import DUMP, ENDINGS, PROCESSES, WATCHER_FILE
from dap_cuda.jit.agent_link import install_agent
from dap_cuda.jit.cache import JobCache
from dap_cuda.sanitizer.questions import listen

# Names the watcher's temporary folder, in each process that it watches.
WATCHED = "DAP_CUDA_WATCHED"
# The lines that `dap-cuda watch` sends to the watcher.
PROGRAM, LOOK, STATUS = "program", "look", "status"
# With fewer skips than these, cuda-gdb 13.0 crashes on the dump. The abort is left to the watcher,
# so that the program can raise its error, and its stack can be read.
DUMP_FLAGS = (
    "skip_nonrelocated_elf_images,skip_global_memory,skip_shared_memory,skip_local_memory,"
    "skip_constbank_memory,skip_abort"
)
ENDINGS_IMAGE = Path(shim.__file__).with_name("endings.elf")
_DUMP_SWITCHES = ("CUDA_ENABLE_COREDUMP_ON_EXCEPTION", "CUDA_ENABLE_USER_TRIGGERED_COREDUMP")


@dataclass
class Settings:
    out: str
    timeout: float | None = None
    stall: float | None = None
    kill_after: float = 10
    is_json: bool = False
    is_verbose: bool = False
    # Set if the program has called `dap_cuda.watch()`.
    caller: int | None = None
    cwd: str = field(default_factory=os.getcwd)
    starter: int = field(default_factory=os.getpid)
    folder: str = ""
    listener: int = -1
    remarks: list[str] = field(default_factory=list)


@dataclass
class Started:
    folder: Path
    watcher: subprocess.Popen[bytes]
    # What the job's processes need in their environment, and what loads the agent in them.
    variables: dict[str, str]
    loading: dict[str, str]
    cache: JobCache


def start_watcher(settings: Settings, environment: Mapping[str, str]) -> Started:
    folder = Path(tempfile.mkdtemp(prefix="dap-cuda-"))
    try:
        (folder / PROCESSES).mkdir()
        cache = JobCache(folder, os.getcwd())
        loading = install_agent(folder, cache.folders, environment.get("PYTHONPATH", ""))
        variables = {WATCHED: str(folder), **_dump_variables(folder, environment, settings)}
        watcher, pid = _spawn(settings, folder, environment)
        (folder / WATCHER_FILE).write_text(f"{pid} {os.stat('/proc/self/ns/pid').st_ino}")
    except OSError:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return Started(folder, watcher, variables, loading, cache)


def why_not_started(error: OSError) -> str:
    # That of a copy lists each file.
    if isinstance(error, shutil.Error):
        return f"there is no room in {tempfile.gettempdir()}"
    return str(error)


def is_watched(environment: Mapping[str, str]) -> bool:
    return WATCHED in environment and os.path.isdir(environment[WATCHED])


def _dump_variables(folder: Path, given: Mapping[str, str], settings: Settings) -> dict[str, str]:
    if own := [name for name in _DUMP_SWITCHES if given.get(name) == "1"]:
        settings.remarks.append(
            f"{own[0]} is set, so the GPU's core dumps are left to you, and GPU faults are not "
            "reported. Unset it, or give their folder to `dap-cuda report`."
        )
        return {}
    return {
        **_preloading(folder, given),
        "CUDA_ENABLE_COREDUMP_ON_EXCEPTION": "1",
        "CUDA_COREDUMP_FILE": f"{folder / PROCESSES / DUMP}.%p",
        "CUDA_COREDUMP_GENERATION_FLAGS": DUMP_FLAGS,
    }


def _preloading(folder: Path, given: Mapping[str, str]) -> dict[str, str]:
    if os.uname().machine != "x86_64":
        return {}
    (folder / ENDINGS).symlink_to(ENDINGS_IMAGE)
    # LD_PRELOAD has no quoting. The link is the second choice, as it goes when the job ends.
    choices = str(ENDINGS_IMAGE), str(folder / ENDINGS)
    library = next((each for each in choices if " " not in each and ":" not in each), None)
    # AddressSanitizer ends a program in which it is not the first library.
    asan_options = "verify_asan_link_order=0", given.get("ASAN_OPTIONS")
    return {
        "LD_PRELOAD": ":".join(filter(None, [given.get("LD_PRELOAD"), library])),
        "ASAN_OPTIONS": ":".join(filter(None, asan_options)),
    }


def _spawn(
    settings: Settings, folder: Path, environment: Mapping[str, str]
) -> tuple[subprocess.Popen[bytes], int]:
    pipe, is_inside = subprocess.PIPE, settings.caller is not None
    with listen(folder) as listener:
        settings.folder, settings.listener = str(folder), listener.fileno()
        # A scheduler signals each process of a job, and the watcher is to see what comes of that.
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            watcher = subprocess.Popen(
                [sys.executable, "-m", __package__, json.dumps(asdict(settings))],
                0,
                stdin=pipe,
                stdout=pipe if is_inside else None if settings.is_json else subprocess.DEVNULL,
                env=environment,
                # Or the program's own modules would come before Python's.
                cwd=folder,
                pass_fds=[settings.listener],
                start_new_session=True,
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    if not is_inside:
        return watcher, watcher.pid
    if not (said := watcher.communicate()[0].strip()).isdigit():
        raise OSError(f"{sys.executable} could not start the watcher")
    return watcher, int(said)
