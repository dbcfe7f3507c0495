"""The adapter's own store: the libraries' caches while debugging, and each compiled text.

The libraries' caches sit above the compiler. A warm one would skip the compile that we capture, and
a cold one would store our debug binary under the key of the user's release build.
"""

import contextlib
import fcntl
import hashlib
import os
import shutil
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO

from dap_cuda.sources.naming import program_name

# A change to the layout, or to how a cached binary is built, needs a new version.
FORMAT = "v1"
RECIPES = "recipes"
MAX_BUILD_BYTES = 2 << 30
MAX_TEXT_BYTES = 128 << 20
MAX_CHECKSUM_BYTES = 32 << 20

# Whether each can outlast a run as it stands. The agent makes most of the others safe to keep.
_LIBRARY_CACHES = {
    "CUPY_CACHE_DIR": ("cupy", False),
    "PYCUDA_CACHE_DIR": ("pycuda", False),
    "PYTORCH_KERNEL_CACHE_PATH": ("jiterator", False),
    "TRITON_CACHE_DIR": ("triton", False),
    "WARP_CACHE_PATH": ("warp", False),
    "TILELANG_CACHE_DIR": ("tilelang", False),
    "CUTE_DSL_CACHE_DIR": ("cute", True),
    "CUDA_TILE_CACHE_DIR": ("cutile", True),
    "HELION_CACHE_DIR": ("helion", True),
    # Only the agent reads it. JAX's own variable would turn on a cache that the program has off.
    "DAP_CUDA_JAX_CACHE_DIR": ("jax", True),
    "NUMBA_CACHE_DIR": ("numba", True),
    "NUMBA_CUDA_MLIR_CACHE_DIR": ("numba-mlir", True),
    "TORCH_EXTENSIONS_DIR": ("torch-extensions", True),
    "TORCHINDUCTOR_CACHE_DIR": ("inductor", True),
}

_WATCHED_CACHES = ("CUPY_CACHE_DIR", "PYCUDA_CACHE_DIR", "TORCH_EXTENSIONS_DIR")

# For a program whose caches cannot be moved: the setting that keeps each library's off the disk,
# and what is in the path of its code that calls NVRTC.
CACHES_OFF = {"CuPy": ("CUPY_CACHE_IN_MEMORY", "1"), "PyTorch": ("USE_PYTORCH_KERNEL_CACHE", "0")}
CALLER_SIGNS = {"CuPy": "/cupy_backends/", "PyTorch": "/libtorch"}


def users_caches(environment: Mapping[str, str]) -> list[str]:
    """The keys of CACHES_OFF that a program with this environment has left on."""
    return [key for key, (name, off) in CACHES_OFF.items() if environment.get(name) != off]


def cache_home() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "dap-cuda").absolute()


class Recordings:
    """Each text in a file of its own, in UTF-8, under the name that it was compiled with."""

    def __init__(self) -> None:
        self.folder = cache_home() / FORMAT / "sources"

    def save(self, text: str) -> None:
        path = self.folder / program_name(text)
        with contextlib.suppress(OSError, UnicodeError):
            if read_recording(path) is None:
                self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
                draft = path.with_suffix(f".{os.getpid()}")
                draft.write_bytes(text.encode("utf-8", "surrogateescape"))
                draft.replace(path)
            # A newer modification time would make ninja compile it again.
            os.utime(path, ns=(time.time_ns(), path.stat().st_mtime_ns))

    def prune(self) -> None:
        _keep_latest(self.folder, MAX_TEXT_BYTES)


def read_recording(path: Path) -> str | None:
    """None unless the file holds the very text that its name was made from."""
    try:
        text = path.read_bytes().decode("utf-8", "surrogateescape")
    except OSError:
        return None
    return text if program_name(text) == path.name else None


class BuildCache:
    """One folder for each working folder and level. A run that finds it in use goes without."""

    def __init__(self, run_folder: Path, cwd: str, level: str) -> None:
        self._run = run_folder / "cache"
        self._shared = _builds_folder(cwd, level)
        self._lock: IO[bytes] | None = None

    def open(self) -> dict[str, tuple[str, str]]:
        """For each variable: the folder that it starts with, and the one that can be kept."""
        with contextlib.suppress(OSError):
            self._shared.mkdir(parents=True, exist_ok=True, mode=0o700)
            self._lock = _locked(self._shared)
            os.utime(self._shared)
        shared = self._shared if self._lock else self._run
        _unlock_extensions(shared)
        folders = {}
        for variable, (leaf, is_safe) in _LIBRARY_CACHES.items():
            pair = (shared if is_safe else self._run) / leaf, shared / leaf
            for folder in pair:
                folder.mkdir(parents=True, exist_ok=True)
            folders[variable] = str(pair[0]), str(pair[1])
        # The driver keys its cache on the real input and bounds it. Refilling it can take minutes.
        driver = str(cache_home() / "driver")
        return folders | {"CUDA_CACHE_PATH": (driver, driver)}

    def close(self) -> None:
        held, self._lock = self._lock, None
        if held is None:
            return
        held.close()
        prune()


class JobCache:
    """For `dap-cuda watch`, whose ranks all build the same, and share one folder at once."""

    def __init__(self, run_folder: Path, cwd: str) -> None:
        self._folder = _builds_folder(cwd, "watch")
        try:
            self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            os.utime(self._folder)
            if alone := _locked(self._folder):
                with alone:
                    _unlock_extensions(self._folder)
            # So that it is not pruned.
            self._lock = _locked(self._folder, fcntl.LOCK_SH)
        except OSError:
            self._folder = run_folder / "cache"

    @property
    def folders(self) -> dict[str, tuple[str, str]]:
        """As `BuildCache.open` gives them."""
        paths = {name: str(self._folder / _LIBRARY_CACHES[name][0]) for name in _WATCHED_CACHES}
        return {name: (path, path) for name, path in paths.items()}


def prune() -> None:
    """Drops the texts, checksums and builds that were used longest ago, until the rest fit."""
    Recordings().prune()
    _keep_latest(cache_home() / FORMAT / RECIPES, MAX_TEXT_BYTES)
    _keep_latest(cache_home() / FORMAT / "checksums", MAX_CHECKSUM_BYTES)
    total = 0
    with contextlib.suppress(OSError):
        builds = (cache_home() / FORMAT / "builds").iterdir()
        for folder in sorted(builds, key=os.path.getmtime, reverse=True):
            size = sum(map(_size_on_disk, _files_in(folder)))
            if total + size <= MAX_BUILD_BYTES:
                total += size
            elif lock := _locked(folder):
                with lock:
                    shutil.rmtree(folder, ignore_errors=True)


def _keep_latest(folder: Path, most_bytes: int) -> None:
    with contextlib.suppress(OSError):
        total = 0
        for _, path in sorted(((e.stat().st_atime, e) for e in folder.iterdir()), reverse=True):
            total += _size_on_disk(path)
            if total > most_bytes:
                path.unlink()


def _builds_folder(cwd: str, level: str) -> Path:
    key = hashlib.sha256(os.fsencode(cwd)).hexdigest()[:16]
    return cache_home() / FORMAT / "builds" / f"{key}-{level}"


def _unlock_extensions(folder: Path) -> None:
    """PyTorch would wait for ever on the lock of a build that was cut short."""
    for stale in folder.glob("torch-extensions/**/lock"):
        stale.unlink()


def _locked(folder: Path, kind: int = fcntl.LOCK_EX) -> IO[bytes] | None:
    file = (folder / "in-use").open("a+b")
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except OSError:
        file.close()
        return None
    return file


def _files_in(folder: Path) -> Iterator[Path]:
    return (Path(root, name) for root, _, names in os.walk(folder) for name in names)


def _size_on_disk(path: Path) -> int:
    status = path.lstat()
    return max(status.st_size, status.st_blocks * 512)
