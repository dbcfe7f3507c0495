"""An access before or after an array, or after its free."""

from dap_cuda.checks.arrays import Array, Arrays, Name
from dap_cuda.checks.finding import finding
from dap_cuda.checks.reports import KernelReport, named
from dap_cuda.cuda.faults import Fault
from dap_cuda.protocol.report import Buffer, Related
from dap_cuda.ptx.bounds import Access

_VERBS = {"read": "reads", "write": "writes", "update": "updates"}


async def explain(report: KernelReport, arrays: Arrays) -> Fault:
    access = report.site.detail
    assert isinstance(access, Access)
    address, entry = report.words
    array = await arrays.at_entry(entry)
    name = None if array.is_freed else await arrays.python_name(array.start, array.end)
    if name is None:
        async with arrays.selector.at(report.thread, report.frames[-1].level):
            name = await arrays.argument_name(array.start, array.end)
    # A vector may begin inside.
    address = array.end if array.start <= address < array.end and not array.is_freed else address
    width = (name and name.item_size) or access.width
    subject = report.subject()
    start = f"{subject[0].upper()}{subject[1:]} {_VERBS[access.verb]}"
    if array.is_freed:
        title, said = "Use after free", f"{start} {_title(array, name)}, {lifetime(array)}."
    else:
        title = f"{access.verb.capitalize()} out of bounds"
        made = f" It was made at {named(array.made)}." if array.made else ""
        said = f"{start} {_whereabouts(address, width, array, name)}.{made}"
    return finding("bounds", title, said, None, related(array), buffer(address, array, name))


def lifetime(array: Array) -> str:
    made = f"made at {named(array.made)} and " if array.made else ""
    return f"which was {made}freed{f' at {named(array.freed)}' if array.freed else ''}"


def related(array: Array) -> list[Related]:
    made = [Related("allocated", *array.made)] if array.made else []
    return made + ([Related("freed", *array.freed)] if array.freed else [])


def buffer(address: int, array: Array, name: Name | None) -> Buffer:
    about = (name.name, name.dtype or None, name.shape) if name else (None, None, None)
    return Buffer(array.end - array.start, address - array.start, array.is_freed, *about)


def _title(array: Array, name: Name | None) -> str:
    if name is None:
        return f"an array of {array.end - array.start:,} bytes"
    return f"`{name.name}`" + (f" ({name.dtype}, shape {name.shape})" if name.dtype else "")


def _whereabouts(address: int, width: int, array: Array, name: Name | None) -> str:
    side = "before the start" if address < array.start else "past the end"
    offset, size = address - array.start, array.end - array.start
    unit = "element" if width and not (offset % width or size % width) else "byte"
    step = width if unit == "element" else 1
    is_part = name and name.address != array.start
    whole = f"the memory that holds {_title(array, name)}" if is_part else _title(array, name)
    return f"{unit} {offset // step:,} of {whole}, {side} of its {size // step:,} {unit}s"
