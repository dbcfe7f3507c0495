"""Lists the arrays in PyTorch's and CuPy's pools, before a launch that is checked or kept."""

from __future__ import annotations

import ctypes
import json
import os
import sys
import threading
from bisect import bisect_left
from collections import deque
from typing import Any, Callable, Iterable, Tuple

from .. import checks_format, link, watch
from . import checks
from .callers import Line, lines_from, users_line
from .versions import tolerating

# As in `checks_format.ARRAY`.
Array = Tuple[int, int, int, int, int]

_MOST_FREED = 256
_HISTORY = 1024
# The number of a place that is not known.
_SOMEWHERE = 0xFFFFFFFF

_pools: dict[str, Callable[[], list[Array]]] = {}
_places: dict[Line, int] = {}
_lock = threading.RLock()
_kept = threading.local()


def _list_pools() -> int:
    arrays: list[Array] = []
    for library, arrays_of in _pools.items():
        with tolerating(library):
            arrays += arrays_of()
    arrays = sorted(arrays)[: checks_format.MOST_ARRAYS]
    rows = [checks_format.ARRAY.pack(*each) for each in arrays]
    _kept.table = ctypes.create_string_buffer(b"".join([len(rows).to_bytes(8, "little"), *rows]))
    return ctypes.addressof(_kept.table)


_callback = ctypes.CFUNCTYPE(ctypes.c_void_p)(_list_pools)


def _is_wanted() -> bool:
    return bool(link.ask("pools", address=ctypes.cast(_callback, ctypes.c_void_p).value))


def _place_of(stack: Iterable[Line]) -> int:
    if (place := users_line(stack)) is None:
        return _SOMEWHERE
    with _lock:
        if place not in _places:
            path = os.path.join(watch.RUN_FOLDER, f"{checks_format.PLACES_FILE}{os.getpid()}")
            with open(path, "a") as file:
                file.write(json.dumps(place) + "\n")
            _places[place] = len(_places) + 1
    return _places[place]


def _with_freed(live: list[Array], freed: Iterable[Array]) -> list[Array]:
    """Adds the newest freed array at each address, unless any of it has been used since."""
    arrays = sorted(live)
    for each in freed:
        at = bisect_left(arrays, each)
        is_free = at == 0 or max(arrays[at - 1][1:3]) <= each[0]
        if is_free and (at == len(arrays) or arrays[at][0] >= max(each[1:3])):
            arrays.insert(at, each)
    return arrays


def use_given(arrays: list[tuple[int, int, int]]) -> None:
    """For a replay. Each has its start, its end, and the end of its padding."""
    if _is_wanted():
        _pools["replay"] = lambda: [(*each, _SOMEWHERE, 0) for each in arrays]


def torch_pool(cuda: Any) -> None:
    last: list[Any] = [None, []]

    def start() -> None:
        # With another allocator, each tensor is one of the driver's allocations.
        if cuda.get_allocator_backend() == "native" and _is_wanted():
            if "bounds" in checks.wanted():
                cuda.memory._record_memory_history("all", "all", "python", max_entries=_HISTORY)
            _pools["torch"] = arrays_of

    def arrays_of() -> list[Array]:
        counts = cuda.memory_stats_as_nested_dict()
        state = counts["allocation"]["all"], counts["segment"]["all"], cuda.current_device()
        if state != last[0]:
            last[:] = state, _torch_arrays(cuda.memory._snapshot())
        return list(last[1])

    def start_if_possible() -> None:
        with tolerating("torch"):
            start()

    cuda._lazy_call(start_if_possible)


def _torch_arrays(snapshot: dict[str, Any]) -> list[Array]:
    def place(entry: dict[str, Any]) -> int:
        return _place_of((each["filename"], each["line"]) for each in entry.get("frames", ()))

    live: list[Array] = []
    spans = []
    for segment in snapshot["segments"]:
        start, end = segment["address"], segment["address"] + segment["total_size"]
        spans.append((start, end))
        # A graph rightly uses its own pool's blocks after they are freed.
        if any(segment["segment_pool_id"]):
            live.append((start, end, end, _SOMEWHERE, 0))
            continue
        for block in (each for each in segment["blocks"] if each["state"] != "inactive"):
            at = block["address"]
            live.append((at, at + block["requested_size"], at + block["size"], place(block), 0))
    made: dict[int, dict[str, Any]] = {}
    frees: deque[tuple[dict[str, Any], dict[str, Any]]] = deque(maxlen=_MOST_FREED)
    for event in (event for trace in snapshot["device_traces"] for event in trace):
        if event["action"] == "alloc":
            made[event["addr"]] = event
        elif event["action"] == "free_requested":
            frees.appendleft((made.pop(event["addr"], {}), event))
    freed = []
    for making, freeing in frees:
        start, end = freeing["addr"], freeing["addr"] + freeing["size"]
        # What has gone back to the driver may be anything now. It only explains a fault.
        is_pooled = any(first <= start and end <= last for first, last in spans)
        freed.append((start, end, end if is_pooled else start, place(making), place(freeing)))
    return _with_freed(live, freed)


def cupy_pool(cupy: Any) -> None:
    if not _is_wanted():
        return
    has_places = "bounds" in checks.wanted()
    live: dict[int, Array] = {}
    freed: deque[Array] = deque(maxlen=_MOST_FREED)
    # What the pool should have in use, and in all.
    sizes = {"used": 0, "total": 0}

    def here() -> int:
        return _place_of(lines_from(sys._getframe())) if has_places else _SOMEWHERE

    class Hook(cupy.cuda.MemoryHook):  # type: ignore[misc]
        name = "dap-cuda"

        def alloc_postprocess(self, mem_size: int, mem_ptr: int, **_: int) -> None:
            sizes["total"] += mem_size * bool(mem_ptr)

        def malloc_postprocess(self, size: int, mem_size: int, mem_ptr: int, **_: int) -> None:
            if mem_ptr:
                live[mem_ptr] = mem_ptr, mem_ptr + size, mem_ptr + mem_size, here(), 0
                sizes["used"] += mem_size

        def free_postprocess(self, mem_size: int, mem_ptr: int, **_: int) -> None:
            if array := live.pop(mem_ptr, None):
                freed.appendleft((*array[:4], here()))
                sizes["used"] -= mem_size

    def arrays_of() -> list[Array]:
        pool = cupy.get_default_memory_pool()
        # A hook sees only its own thread, and every pool and GPU.
        if pool.used_bytes() != sizes["used"]:
            if has_places:
                link.ask("unseen_arrays")
            return []
        if (total := pool.total_bytes()) != sizes["total"]:
            sizes["total"] = total
            freed.clear()
        return _with_freed(list(live.values()), list(freed))

    Hook().__enter__()
    _pools["cupy"] = arrays_of
