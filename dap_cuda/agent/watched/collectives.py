"""Tells the watcher a process's rank, and what PyTorch's flight recorder holds."""

from __future__ import annotations

import _thread
import atexit
import contextlib
import os
import pickle
import signal
import sys
from typing import Any, Iterator

from ..watch_format import ALL, ASK, STACK
from . import endings, exceptions, notes

_turn = _thread.allocate_lock()
_serving: set[int] = set()


def follow(c10d: Any) -> None:
    update = c10d._update_default_pg

    def update_and_note(group: Any) -> None:
        update(group)
        with contextlib.suppress(Exception):
            _on_group(c10d, group)

    c10d._update_default_pg = update_and_note
    if c10d.is_initialized():
        _on_group(c10d, c10d._get_default_group())


def _on_group(c10d: Any, group: Any) -> None:
    if group is None:
        return
    if os.getpid() not in _serving:
        _serving.add(os.getpid())
        endings.write_stacks_to(notes.path_of(STACK))
        exceptions.after_exception = lambda: _tell(c10d, ALL)
        os.mkfifo(notes.path_of(ASK), 0o600)
        # Not earlier, as a thread makes a fork unsafe. The group has threads of its own.
        _thread.start_new_thread(_serve, (c10d, notes.open_aside(notes.path_of(ASK), os.O_RDWR)))
        # A thread that is in PyTorch as Python shuts down would abort the process.
        atexit.register(_turn.acquire, timeout=5)
    notes.write("group", rank=group.rank(), size=group.size(), parent=os.getppid())


def _serve(c10d: Any, pipe: int) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    with contextlib.suppress(OSError):
        while question := os.read(pipe, 1):
            _tell(c10d, question)


def _tell(c10d: Any, question: bytes) -> None:
    if _turn.acquire(timeout=2):
        with contextlib.suppress(Exception):
            if question == ALL:
                notes.write("collectives", groups=list(_groups(c10d)))
            else:
                groups = c10d._world.pg_names
                notes.write("count", count=sum(e._get_sequence_number_for_group() for e in groups))
        _turn.release()


def _groups(c10d: Any) -> Iterator[dict[str, Any]]:
    # Each back end has its own recorder.
    module = sys.modules["torch"]._C._distributed_c10d
    dumps = filter(None, (getattr(module, e, None) for e in ("_dump_nccl_trace", "_dump_fr_trace")))
    # To write the stacks, it would import that module, which takes seconds.
    has_stacks = "torch._inductor.codecache" in sys.modules
    recorded = (pickle.loads(dump(True, has_stacks, False)) for dump in dumps)
    entries = [entry for each in recorded for entry in each.get("entries", [])]
    for group, name in c10d._world.pg_names.copy().items():
        own = [e for e in entries if e["process_group"][0] == name and not e["is_p2p"]]
        # With none, the recorder may be off, or the group's may have been overwritten.
        if not own and group._get_sequence_number_for_group():
            continue
        pending = next((e for e in own if not e["retired"] and e["state"] != "completed"), None)
        yield {
            "name": name,
            "size": group.size(),
            "entered": max((each["collective_seq_id"] for each in own), default=0),
            "pending": pending and _described(pending),
        }


def _described(entry: dict[str, Any]) -> dict[str, Any]:
    op = entry["profiling_name"].partition(":")[2]
    # Other ops may be given another shape in each rank.
    shapes = entry["input_sizes"][:4] if op in ("all_reduce", "broadcast") else []
    return {
        "number": entry["collective_seq_id"],
        "op": op,
        "shapes": ", ".join(str(list(each)) for each in shapes),
        "frames": [(e["name"], e["filename"], e["line"]) for e in entry.get("frames", [])],
    }
