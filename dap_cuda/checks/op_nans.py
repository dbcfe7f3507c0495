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
    "left": "A tensor still holds it as the program ends",
}


def explain(nan: OpNan, fate: str, kept: Line | None) -> Fault:
    """`fate` is how it was kept, and `kept` is where."""
    op = nan.op.lstrip("_")
    where = f" at {named(nan.line)}" if nan.line else ""
    if nan.is_backward:
        where = " in the backward pass" + (f" of {named(nan.line)}" if nan.line else "")
    if nan.is_given:
        title = "NaN in an argument"
        said = [f"A NaN comes in{where}, where `{op}` is given it in {nan.element}."]
    else:
        title = "NaN made"
        verb = "appears" if nan.is_in_place else "is made"
        said = [f"A NaN {verb}{where}, by `{nan.operation}`, in {nan.element}.", nan.remark]
    if nan.is_in_place:
        said.append("That op overwrites its first operand, which may have held the NaN already.")
    if nan.is_revived:
        said.append("The forward pass masks it, but the backward pass does not. Mask the input.")
    said.append(_FATES[fate] + (f" at {named(kept)}." if kept else "."))
    places = [Related("made", *nan.line)] if nan.line else []
    places += [Related("write" if fate == "parameter" else "read", *kept)] if kept else []
    site = Frame(-1, 0, op, *nan.line) if nan.line and nan.line != kept else None
    return finding("nan", title, " ".join(filter(None, said)), site, places)
