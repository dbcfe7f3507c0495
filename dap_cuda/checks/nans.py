"""The operation that made a NaN which is being stored."""

import math
import struct
from dataclasses import replace
from typing import NamedTuple

from dap_cuda.checks.arrays import Arrays
from dap_cuda.checks.finding import finding
from dap_cuda.checks.reports import KernelReport, named
from dap_cuda.cuda.coordinates import linear, unlinear
from dap_cuda.cuda.faults import Fault
from dap_cuda.cuda.memory import Location
from dap_cuda.cuda.names import plain_name
from dap_cuda.gdb.call_graph import symbol_address
from dap_cuda.gdb.records import Frame
from dap_cuda.linux import system
from dap_cuda.protocol.report import Related
from dap_cuda.ptx.floats import Floats
from dap_cuda.ptx.nans import EVENT_COUNT, EVENTS, Event
from dap_cuda.ptx.rewriting import Site

_ROW = struct.Struct("<QIII4xQ3QQ")
_LAUNCH_SHIFT = 40


class _Noted(NamedTuple):
    order: int
    site: Site
    event: Event
    thread: int
    block: int
    operands: tuple[int, ...]


async def explain(report: KernelReport, arrays: Arrays) -> Fault | None:
    """None if nothing that was noted can have led to this store."""
    causes = _causes(report, await _noted(report))
    if not causes:
        return None
    first, thread = causes[0], report.thread
    if first.block == report.words[1]:
        thread = replace(thread, thread=unlinear(first.thread, report.kernel.block_dim))
    who = report.subject(thread) if first.block == report.words[1] else "another block"
    made, stored = report.line_of(first.site), report.line_of(report.site)
    where = f" at {named(made)}" if made else ""
    if first.event.kind == "made":
        title, cause = "NaN made", f"A NaN is made{where}, in {who}, by {_operation(first)}."
    else:
        title = "NaN in an argument"
        cause = f"A NaN comes in{where}, in {who}, with {await _source(first, report, arrays)}."
    is_here = first.block == report.words[1] and (
        thread == report.thread or report.module.is_triton
    )
    site = _frame_at(first.site, report) if is_here and made != stored else None
    storing = "The thread is" if is_here else f"{report.subject().capitalize()} is"
    there = f" at {named(stored)}" if stored and made != stored else ""
    later = ", and the variables show what they hold there" if site else ""
    outcome = f" {storing} about to store it{there}{later}."
    others = dict.fromkeys(filter(None, (report.line_of(each.site) for each in causes)))
    more = ", ".join(named(each) for each in others if each != made)
    places = [Related("made", *made)] if made else []
    places += [Related("write", *stored)] if stored else []
    fault = finding("nan", title, cause + outcome, site, places)
    return replace(fault, more=more and f"Later NaNs came from {more}.")


async def _noted(report: KernelReport) -> list[_Noted]:
    address = system.parse_file(symbol_address, report.module_path, EVENTS)
    data = await report.memory.read_exactly(Location(address), EVENT_COUNT * _ROW.size)
    found = []
    for key, order, number, thread, block, *operands, again in _ROW.iter_unpack(data):
        site = report.module.sites.get(number)
        is_current = block >> _LAUNCH_SHIFT == report.words[1] >> _LAUNCH_SHIFT
        # Two threads may have written one row at once.
        expected = (block * 0x9E3779B97F4A7C15 + (number << 32 | thread)) % 2**64
        if site and isinstance(site.detail, Event) and is_current and key == again == expected:
            found.append(_Noted(order, site, site.detail, thread, block, tuple(operands)))
    return sorted(found, key=lambda each: each.order)


def _causes(report: KernelReport, noted: list[_Noted]) -> list[_Noted]:
    """The likeliest first: what was not thrown away, in the storing thread, and earliest."""
    functions = {e.function.name: e.function for e in [report.site, *(n.site for n in noted)]}
    floats = {name: Floats(each) for name, each in functions.items()}
    known: dict[tuple[str, int], tuple[set[int], bool]] = {}

    def leads(source: Site, to: Site) -> bool:
        if (key := (to.function.name, to.index)) not in known:
            known[key] = floats[key[0]].upstream(to.index)
        inside, leaves = known[key]
        return source.index in inside if source.function is to.function else leaves

    causes = [e for e in noted if e.event.kind != "dropped" and leads(e.site, report.site)]
    drops: dict[tuple[int, int], list[_Noted]] = {}
    for each in (each for each in noted if each.event.kind == "dropped"):
        drops.setdefault((each.block, each.thread), []).append(each)
    own = linear(report.thread.thread, report.kernel.block_dim)

    def rank(cause: _Noted) -> tuple[bool, bool, bool]:
        later = (e for e in drops.get((cause.block, cause.thread), ()) if e.order > cause.order)
        is_dropped = any(leads(cause.site, each.site) for each in later)
        is_other = cause.thread != own and not report.module.is_triton
        return is_dropped, cause.block != report.words[1], is_other

    ranked = sorted(causes, key=rank)
    return [each for each in ranked if rank(each)[0] == rank(ranked[0])[0]]


def _operation(noted: _Noted) -> str:
    name, types = noted.event.operation, noted.event.types
    if not types:
        return "a sum of two products"
    # Of two halves in one register, the one with an infinity or a zero is the cause.
    lanes = list(
        zip(*(_numbers(*each) for each in zip(noted.operands, types, strict=False)), strict=False)
    )
    numbers = max(lanes, key=lambda each: sum(2 * math.isinf(e) + (e <= 0) for e in each))
    call = f"{plain_name(name).removeprefix('__nv_')}({', '.join(['{}'] * len(numbers))})"
    form = name if "{}" in name else call
    return f"`{form.format(*(f'{each:.6g}' for each in numbers))}`"


def _numbers(bits: int, type: str) -> list[float]:
    data = bits.to_bytes(8, "little")
    if type.startswith("bf16"):
        halves = [struct.unpack("<f", b"\0\0" + data[at : at + 2])[0] for at in (0, 2)]
    elif type.startswith("f16"):
        halves = list(struct.unpack_from("<2e", data))
    else:
        return list(struct.unpack_from("<f" if type == "f32" else "<d", data))
    return halves[: 1 + type.endswith("x2")]


async def _source(noted: _Noted, report: KernelReport, arrays: Arrays) -> str:
    if noted.event.kind == "given":
        number = noted.event.operation.rpartition("_")[2]
        return f"the kernel's argument {int(number) + 1}" if number.isdecimal() else "an argument"
    address, bits, _ = noted.operands
    # It may be the second of two halves.
    address += 2 * (not math.isnan(_numbers(bits, noted.event.types[0])[0]))
    if arrays.target.is_python:
        arrays.python.stacks.clear()
        await (named_arrays := arrays.python.frames.arrays).look()
        if found := named_arrays.holding(address):
            return f"`{found[0]}{list(found[2])}`"
    return f"the memory at {address:#x}"


def _frame_at(site: Site, report: KernelReport) -> Frame | None:
    if not (line := report.compiled_line(site)):
        return None
    is_same = site.function is report.site.function
    name = report.frames[0].function if is_same else plain_name(site.function.name)
    return Frame(0, 0, name, *line)
