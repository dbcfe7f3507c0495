"""A NaN that one of PyTorch's ops made, and that the program has kept."""

from dap_cuda.agent.checks_format import OpNan
from dap_cuda.checks.finding import finding
from dap_cuda.checks.reports import Line, named
from dap_cuda.cuda.faults import Fault
from dap_cuda.gdb.records import Frame
from dap_cuda.protocol.report import Related

_FATES = {
    "read": "The host reads it",
    "printed": "It is printed",
    "parameter": "It is in a parameter",
    "left": "A tensor holds it as the program ends with an exception",
}


def explain(nan: OpNan, fate: str, kept: Line | None) -> Fault:
    """`fate` is how it was kept, and `kept` is where."""
    op = nan.op.lstrip("_")
    where = f" at {named(nan.line)}" if nan.line else ""
    if nan.is_backward:
        where = " in the backward pass" + (f" of {named(nan.line)}" if nan.line else "")
    if nan.is_given:
        title = "NaN in an argument"
        said = [f"`{op}` is given a NaN{where}, in {nan.element}."]
    else:
        title = "NaN made"
        verb = "appears" if nan.is_in_place else "is made"
        said = [f"A NaN {verb}{where}, by `{nan.operation}`, in {nan.element}.", nan.remark]
    if nan.is_in_place:
        said.append("That op overwrites its first operand, which may have held the NaN already.")
    if nan.is_revived:
        said.append("The forward pass masks it, but the backward pass does not. Mask the input.")
    said.append(_FATES[fate] + (f" at {named(kept)}." if kept else "."))
    if nan.mixed_with:
        others = " or ".join(map(named, nan.mixed_with))
        said.append(f"It has mixed with a NaN from {others}, so that may be the one.")
    places = [Related("made", *each) for each in (nan.line, *nan.mixed_with) if each]
    places += [Related("write" if fate == "parameter" else "read", *kept)] if kept else []
    site = Frame(-1, 0, op, *nan.line) if nan.line and nan.line != kept else None
    return finding("nan", title, " ".join(filter(None, said)), site, places)
