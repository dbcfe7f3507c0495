"""Puts a probed build in the place of a kernel that has a breakpoint, except while it is tuned.

One with no breakpoint may get a build with edits, or with checks, in the same way.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import linecache
import os
import re
import sys
import threading
from dataclasses import dataclass, field
from typing import Any, Callable, Iterable
from weakref import WeakKeyDictionary

from ... import checks_format, link, probe_format
from .. import checks, driver, parameters
from ..builds import digest
from ..rebuilds import changes
from ..wrapping import Arguments, Call, around
from . import editing, expressions, probes
from .probes import Build, Conditions, Logpoints

# What a launch's parameters depend on, besides the signature.
_LAUNCH_FACTS = ("global_scratch_size", "profile_scratch_size", "tensordesc_meta")


class _Current(threading.local):
    is_tuning = False
    tuner: Any = None
    # What is said after the kernel's name.
    note = ""


current = _Current()


@dataclass
class _Choice:
    """For one compiled kernel."""

    options: dict[str, Any]
    # Compiles it, or an edit of it, with probes.
    compile: Callable[[Any, Build], Any]
    # Whether it is itself the edit of another, whose choice counts.
    is_edit: bool = False
    changes: int = 0
    description: int = 0
    conditions: Conditions = field(default_factory=dict)
    logpoints: Logpoints = field(default_factory=list)
    chosen: Any = None
    # By what they were made for. None is for one that could not be made.
    builds: dict[str, Any] = field(default_factory=dict)


# Not in the kernels themselves, which Inductor pickles.
_choices: WeakKeyDictionary[Any, _Choice] = WeakKeyDictionary()


def offer(kernel: Any, options: dict[str, Any], compile: Callable[[Any, Build], Any]) -> None:
    # Inductor keeps the launchers of the kernels that it has written, and looks into them.
    if not str(getattr(kernel.src.fn, "__module__", "")).startswith("torch._inductor"):
        _choices[kernel] = _Choice(options, compile)


def install(compiled_kernel: Any) -> None:
    launcher_of = compiled_kernel.run.fget

    def run(kernel: Any) -> Callable[..., Any]:
        plain: Callable[..., Any] = launcher_of(kernel)
        choice = _choices.get(kernel)
        if choice is None or choice.is_edit or (current.is_tuning and not changes.edits):
            return plain

        def launch(x: int, y: int, z: int, stream: int, *rest: Any) -> Any:
            other = (_edited if current.is_tuning else _choose)(kernel, choice)
            rebuild = functools.partial(_rebuild, kernel, choice, other or kernel)
            with changes.launching(choice.description, rebuild):
                if other is None:
                    return plain(x, y, z, stream, *rest)
                return other.run(x, y, z, stream, other.function, other.packed_metadata, *rest[2:])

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


def _rebuild(kernel: Any, choice: _Choice, launched: Any, shape: Any) -> int:
    new = _choose(kernel, choice) or kernel
    facts = [[getattr(e.metadata, name, None) for name in _LAUNCH_FACTS] for e in (new, launched)]
    if facts[0] != facts[1]:
        raise RuntimeError("the new one needs other tensor descriptors")
    shape[3], shape[6] = 32 * new.metadata.num_warps, new.metadata.shared
    return int(new.function)


def _choose(kernel: Any, choice: _Choice) -> Any:
    """None for the kernel itself."""
    if choice.changes != changes.count():
        with changes.lock:
            count = changes.count()
            choice.chosen, choice.changes = _chosen_anew(kernel, choice), count
    return choice.chosen


def _chosen_anew(kernel: Any, choice: _Choice) -> Any:
    conditions = _conditions_for(kernel, choice.logpoints)
    if edited := _edited(kernel, choice):
        conditions = _conditions_for(edited, choice.logpoints)
    if conditions is not None:
        choice.conditions = conditions
        # Without it, an edit is refused.
        with contextlib.suppress(Exception):
            choice.description = choice.description or editing.described(kernel, choice.options)
        return _probed(edited or kernel, choice, choice.logpoints) or edited
    key = f"checked {(edited or kernel).hash}"
    if checks.needs_ptx() and not choice.builds.get(key):
        choice.builds[key] = _checked(edited or kernel)
    return choice.builds.get(key) or edited


def _probed(kernel: Any, choice: _Choice, logpoints: Logpoints) -> Any:
    if (key := repr((kernel.hash, choice.conditions, logpoints))) not in choice.builds:
        choice.builds[key] = _make(kernel, choice.conditions, list(logpoints))
    return choice.builds[key]


def _edited(kernel: Any, choice: _Choice) -> Any:
    """None if it has no edits, or if they do not compile."""
    files = sorted(each.file for each in changes.edits.values())
    if files and repr(files) not in choice.builds:
        choice.builds[repr(files)] = None
        try:
            if source := editing.edited_source(kernel.src, changes.edits):
                key = digest((source.hash(), files))
                source.hash = lambda: key
                compile = sys.modules[type(kernel).__module__].compile
                edited = compile(source, kernel.metadata.target, choice.options)
                _choices[edited].is_edit = True
                with driver.outside_capture():
                    edited._init_handles()
                choice.builds[repr(files)] = edited
        except Exception as error:
            link.ask("not_rebuilt", name=kernel.name, reason=expressions.reason_of(error))
    return choice.builds.get(repr(files))


def ptx_of(kernel: Any) -> bytes:
    """As the adapter takes it."""
    return f"{checks_format.TRITON}{parameters.of_triton(kernel)}{kernel.asm['ptx']}".encode()


def _checked(kernel: Any) -> Any:
    """Loads it again, under other bytes, for which the adapter has the PTX to add checks to."""
    twin = copy.copy(kernel)
    # The ELF header has padding there.
    twin.module, twin.kernel = None, kernel.kernel[:15] + b"\1" + kernel.kernel[16:]
    checks.offer(twin.kernel, ptx_of(kernel))
    with contextlib.suppress(Exception), driver.outside_capture():
        twin._init_handles()
        return twin
    return None


def _conditions_for(kernel: Any, logpoints: Logpoints | None = None) -> Conditions | None:
    """Those of its breakpoints. None if it has no breakpoint. It fills in the list."""
    # Before it is optimised, the IR has a line of each function that the kernel calls.
    source = kernel.asm.get("source", "")
    places = sorted(set(re.findall(r'loc\("([^"]*)":(\d+):0\)', source)))
    functions = [
        (os.path.realpath(path), int(line), _name_on(path, int(line))) for path, line in places
    ]
    breakpoints = changes.ask("probes", functions)
    if logpoints is not None:
        logpoints[:] = [each for each in breakpoints or [] if each["recorded"]]
    if breakpoints is None:
        return None
    return _joined((e["file"], e["line"], e["condition"]) for e in breakpoints if not e["recorded"])


def _name_on(path: str, line: int) -> str:
    found = re.search(r"\bdef\s+(\w+)", linecache.getline(path, line))
    return found[1] if found else ""


def build(kernel: Any, conditions: Conditions, logpoints: Logpoints | None = None) -> Any:
    """Leaves out what does not compile, and takes such a logpoint off the list."""
    if kernel.src.fn.is_gluon() or kernel.metadata.num_ctas > 1:
        raise NotImplementedError("it is a Gluon kernel, or has num_ctas over 1")
    config = getattr(current.tuner, "best_config", None)
    settings = {**config.kwargs, "num_warps": config.num_warps} if config else {}
    current.note = ", ".join(f"{name}={value}" for name, value in settings.items())
    logpoints = [] if logpoints is None else logpoints
    while True:
        try:
            return _choices[kernel].compile(kernel, Build(conditions, logpoints))
        except Exception as error:
            if not (conditions or logpoints):
                raise
            culprit, why = probes.current.failure or (None, changes.reason_of(error))
        if isinstance(culprit, dict) or not conditions:
            refused = [each for each in logpoints if culprit in (each, None)]
            link.ask("refused", refused=[(each["site"], why) for each in refused])
            logpoints[:] = [each for each in logpoints if each not in refused]
        else:
            # The adapter then tests it, and says what is wrong with it.
            conditions = _without(conditions, culprit) if culprit else {}


def _without(conditions: Conditions, culprit: str) -> Conditions:
    left = (
        (path, line, each)
        for path, lines in conditions.items()
        for line, text in lines.items()
        for each in text.split(probe_format.EITHER)
        if each != culprit
    )
    return _joined(left)


def _joined(conditions: Iterable[tuple[str, int, str]]) -> Conditions:
    joined: Conditions = {}
    for path, line, text in conditions:
        lines = joined.setdefault(path, {})
        lines[line] = probe_format.EITHER.join(filter(None, [lines.get(line), text]))
    return joined


def _make(kernel: Any, conditions: Conditions, logpoints: Logpoints) -> Any:
    try:
        probed = build(kernel, conditions, logpoints)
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
        link.ask("unprobed", name=kernel.name, reason=changes.reason_of(error))
        return None
    link.ask("probed", name=kernel.name, address=address, sites=[e["site"] for e in logpoints])
    return probed
