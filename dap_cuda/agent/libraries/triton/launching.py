"""Puts a probed build in the place of a kernel that has a breakpoint, except while it is tuned.

One with no breakpoint may get a build with checks in the same way.
"""

from __future__ import annotations

import contextlib
import copy
import ctypes
import linecache
import os
import re
import threading
from dataclasses import dataclass, field
from typing import Any, Callable
from weakref import WeakKeyDictionary

from ... import checks_format, link, probe_format, workers
from .. import checks, driver
from ..wrapping import Arguments, Call, around
from .probes import Conditions

# The adapter adds 1 whenever the breakpoints change, which spares a question at each launch.
_changes = ctypes.c_uint32(1)
_lock = threading.RLock()


class _Current(threading.local):
    is_tuning = False
    tuner: Any = None
    # What is said after the kernel's name.
    note = ""


current = _Current()


@dataclass
class _Choice:
    """For one compiled kernel."""

    # Compiles it with probes, given the conditions.
    compile: Callable[[Any, Conditions], Any]
    changes: int = 0
    chosen: Any = None
    # By their conditions. None is for one that could not be made.
    builds: dict[str, Any] = field(default_factory=dict)


# Not in the kernels themselves, which Inductor pickles.
_choices: WeakKeyDictionary[Any, _Choice] = WeakKeyDictionary()


def offer(kernel: Any, compile: Callable[[Any, Conditions], Any]) -> None:
    # Inductor keeps the launchers of the kernels that it has written, and looks into them.
    if not str(getattr(kernel.src.fn, "__module__", "")).startswith("torch._inductor"):
        _choices[kernel] = _Choice(compile)


def install(compiled_kernel: Any) -> None:
    launcher_of = compiled_kernel.run.fget

    def run(kernel: Any) -> Callable[..., Any]:
        plain: Callable[..., Any] = launcher_of(kernel)
        if current.is_tuning or (choice := _choices.get(kernel)) is None:
            return plain

        def launch(x: int, y: int, z: int, stream: int, *rest: Any) -> Any:
            if current.is_tuning or (probed := _choose(kernel, choice)) is None:
                return plain(x, y, z, stream, *rest)
            return probed.run(x, y, z, stream, probed.function, probed.packed_metadata, *rest[2:])

        return launch

    compiled_kernel.run = property(run)


def triton_autotuner(module: Any) -> None:
    @around(module.Autotuner, "run", "self")
    def _(arguments: Arguments, call: Call) -> Any:
        before, current.tuner = current.tuner, arguments["self"]
        try:
            return call()
        finally:
            current.tuner = before

    @around(module.Autotuner, "_bench")
    def _(arguments: Arguments, call: Call) -> Any:
        before, current.is_tuning = current.is_tuning, True
        link.ask("tuning", is_on=True)
        try:
            return call()
        finally:
            current.is_tuning = before
            link.ask("tuning", is_on=before)


def _choose(kernel: Any, choice: _Choice) -> Any:
    if choice.changes != _changes.value:
        with _lock:
            workers.on_gpu_use()
            changes, conditions = _changes.value, _conditions_for(kernel)
            if conditions is not None and repr(conditions) not in choice.builds:
                choice.builds[repr(conditions)] = _make(kernel, conditions)
            choice.changes, choice.chosen = changes, choice.builds.get(repr(conditions))
            if conditions is None and checks.needs_ptx():
                choice.chosen = choice.builds[repr(None)] = choice.chosen or _checked(kernel)
    return choice.chosen


def _checked(kernel: Any) -> Any:
    """Loads it again, under other bytes, for which the adapter has the PTX to add checks to."""
    twin = copy.copy(kernel)
    # The ELF header has padding there.
    twin.module, twin.kernel = None, kernel.kernel[:15] + b"\1" + kernel.kernel[16:]
    checks.offer(twin.kernel, (checks_format.TRITON + kernel.asm["ptx"]).encode())
    with contextlib.suppress(Exception), driver.outside_capture():
        twin._init_handles()
        return twin
    return None


def _conditions_for(kernel: Any) -> Conditions | None:
    """Those of its breakpoints, by file and line. None if it has no breakpoint."""
    # Before it is optimised, the IR has a line of each function that the kernel calls.
    source = kernel.asm.get("source", "")
    places = sorted(set(re.findall(r'loc\("([^"]*)":(\d+):0\)', source)))
    functions = [
        (os.path.realpath(path), int(line), _name_on(path, int(line))) for path, line in places
    ]
    answer = link.ask("probes", functions=functions, changes=ctypes.addressof(_changes))
    if answer is None:
        return None
    conditions: Conditions = {}
    for path, line, condition in answer:
        conditions.setdefault(path, {})[line] = condition
    return conditions


def _name_on(path: str, line: int) -> str:
    found = re.search(r"\bdef\s+(\w+)", linecache.getline(path, line))
    return found[1] if found else ""


def build(kernel: Any, conditions: Conditions) -> Any:
    if kernel.src.fn.is_gluon() or kernel.metadata.num_ctas > 1:
        raise NotImplementedError("it is a Gluon kernel, or has num_ctas over 1")
    config = getattr(current.tuner, "best_config", None)
    settings = {**config.kwargs, "num_warps": config.num_warps} if config else {}
    current.note = ", ".join(f"{name}={value}" for name, value in settings.items())
    try:
        return _choices[kernel].compile(kernel, conditions)
    except Exception:
        if not conditions:
            raise
    # The adapter then tests them, and says what is wrong with one.
    return _choices[kernel].compile(kernel, {})


def _make(kernel: Any, conditions: Conditions) -> Any:
    try:
        probed = build(kernel, conditions)
        # cuda-gdb would put its breakpoint in only one of the copies.
        if b"$dapcuda_probe\0" not in probed.kernel:
            raise RuntimeError("this version of ptxas inlines the probes")
        with driver.outside_capture():
            probed._init_handles()
            metadata = probed.metadata
            slots = driver.most_resident(probed.function, 32 * metadata.num_warps, metadata.shared)
            rows = slots * probe_format.ROW.size
            table = driver.allocate(rows + slots * metadata.dap_cuda_slot_bytes)
            address = driver.address_of(probed.module, probe_format.SYMBOL)
            place = table.to_bytes(8, "little") + slots.to_bytes(4, "little")
            driver.write({table: bytes(rows), address + probe_format.TABLE_AT: place})
    except Exception as error:
        reason = (str(error).strip() or repr(error)).splitlines()[-1]
        link.ask("unprobed", name=kernel.name, reason=reason)
        return None
    link.ask("probed", name=kernel.name, address=address)
    return probed
