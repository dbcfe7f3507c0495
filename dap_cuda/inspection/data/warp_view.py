"""Values across threads as rows of the variables tree: the Warp scope, and `across EXPR`."""

import math
import re
from collections.abc import Callable

from dap_cuda.errors import UserError
from dap_cuda.gdb.type_names import dimensions
from dap_cuda.inspection.data.across import Across, Team
from dap_cuda.inspection.data.evaluator import Evaluator
from dap_cuda.inspection.data.rows import read_only
from dap_cuda.inspection.data.values import Values
from dap_cuda.inspection.stacks import FrameRef
from dap_cuda.protocol.cuda import AcrossScope, LaneValue
from dap_cuda.protocol.dap import Variable

# `across + 1` and `across - 1` are about a variable of that name.
COMMAND = re.compile(
    r"\s*across\s+(?![-+*&] |[/%=<>|^?.\[]|!=|&&|->)(?:(warp|block)\s*:(?!:))?(.+)", re.DOTALL
)
_LONGEST_ARRAY = 16


class WarpView:
    def __init__(
        self,
        across: Across,
        values: Values,
        evaluator: Evaluator,
        keep: Callable[[list[Variable]], int],
    ) -> None:
        """`keep` gives the handle under which some rows can be asked for."""
        self._across = across
        self._values = values
        self._evaluator = evaluator
        self._keep = keep

    async def locals(self, frame: FrameRef) -> list[Variable]:
        team = await self._across.team(frame, "warp")
        async with self._evaluator.reading(frame.thread, frame.level):
            listed = await self._values.locals(frame)
        rows = []
        for value in (each for each in listed if " " not in each.name):
            if math.prod(each or math.inf for each in dimensions(value.type)) > _LONGEST_ARRAY:
                rows.append(read_only(value.name, f"an array: try `across {value.name}[i]`"))
            elif value.is_formatted:
                # Formatting these in every lane would hold up all the other rows.
                rows.append(read_only(value.name, f"a library type: try `across {value.name}`"))
            else:
                row = self._row(value.name, team, await self._across.evaluate(team, value.name))
                row.evaluate_name = f"across {value.name}"
                rows.append(row)
        return rows

    async def command(self, frame: FrameRef, command: re.Match[str]) -> Variable:
        scope: AcrossScope = "block" if command[1] == "block" else "warp"
        team = await self._across.team(frame, scope)
        lanes = await self._across.evaluate(team, command[2].strip())
        errors = {each.error or "" for each in lanes if each.state == "active"}
        if len(errors) == 1 and re.match(r"No symbol|A syntax error|There is no", min(errors)):
            raise UserError(min(errors))
        return self._row(command[2].strip(), team, lanes)

    def _row(self, name: str, team: Team, lanes: list[LaneValue]) -> Variable:
        is_warp = team.scope == "warp"
        children = []
        for position, each in enumerate(lanes):
            label = f"thread {team.thread_label(position)}"
            text = f"<{each.error}>" if each.value is None else each.value
            text += " (diverged)" * (each.state == "diverged")
            children.append(read_only(f"lane {each.lane}, {label}" if is_warp else label, text))
        row = read_only(name, team.summary(lanes))
        row.variables_reference = self._keep(children)
        return row
