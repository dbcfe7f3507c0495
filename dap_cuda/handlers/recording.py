"""What `record:` logpoints have recorded: the console's command, and the view's request."""

import os

from dap_cuda.control.run_state import RunState
from dap_cuda.debuginfo.compiled_texts import source_of
from dap_cuda.errors import UserError
from dap_cuda.handlers.registry import Policy, request
from dap_cuda.launches.recorded import Recorded
from dap_cuda.protocol.dap import Source
from dap_cuda.protocol.views import RecordedLogpoint, RecordingArguments, RecordingBody, RecordMap
from dap_cuda.session.session import Session

_NEAR_LAUNCHES = 500
_NOTHING = "Nothing has been recorded. Set a logpoint such as `record: sum; a[i]` in a kernel."


async def record_command(session: Session, text: str) -> str:
    """`-record` sums it up, and `-record DIR` saves it."""
    recorded = await _up_to_date(session)
    if not (folder := text.strip().removeprefix('"').removesuffix('"')):
        return recorded.summary([*recorded.logpoints])
    return recorded.save(folder)


@request("cuda/recording", RecordingArguments, Policy.READ)
async def recording(session: Session, arguments: RecordingArguments) -> RecordingBody:
    """A choice that has no rows gives way to the default, so a view can keep its settings."""
    from dap_cuda.launches.records.heat_map import HeatMap
    from dap_cuda.launches.records.summary import facts_of

    recorded = await _up_to_date(session)
    specs = {each.spec.site: each.spec for each in recorded.store.parts}
    spec = specs.get(arguments.logpoint or 0, next(iter(specs.values())))
    name = arguments.expression if arguments.expression in spec.recorded else spec.recorded[0]
    parts = recorded.store.parts_of(spec)
    launches = set().union(*(each.launches() for each in parts))
    numbers = sorted({number for _, number in launches})
    at = numbers.index(arguments.launch if arguments.launch in numbers else max(launches)[1])
    parts = [own for each in parts if len(own := each.where(each.launch == numbers[at]))]
    is_on_gpu, column = any(each.is_unfinished for each in parts), spec.recorded.index(name)
    is_whole = spec.condition == "1" and not (is_on_gpu or recorded.store.dropped)
    heat_map = HeatMap(parts, column, arguments, recorded.logpoints.get(spec, False), is_whole)
    summary = f"{facts_of(parts, column, recorded.naming(spec).format)}."
    summary += " This launch has not ended, so more rows may come." * is_on_gpu
    program = session.require_debuggee().kernels.programs.get(spec.path)
    return RecordingBody(
        [RecordedLogpoint(site, str(each), [*each.recorded]) for site, each in specs.items()],
        RecordMap(
            logpoint=spec.site,
            expression=name,
            launch=numbers[at],
            launches=numbers[max(at - _NEAR_LAUNCHES, 0) : at + _NEAR_LAUNCHES],
            is_on_gpu=is_on_gpu,
            source=source_of(program)
            if program
            else Source(os.path.basename(spec.path), spec.path),
            line=session.editor.line_out(spec.line),
            title=heat_map.title,
            summary=f"{summary} {recorded.about_dropped()}".strip(),
            columns=heat_map.columns,
            rows=heat_map.rows,
            cells=heat_map.cells(),
        ),
    )


async def _up_to_date(session: Session) -> Recorded:
    debuggee = session.require_debuggee()
    if debuggee.execution.state is RunState.STOPPED:
        await debuggee.recorded.catch_up()
    elif debuggee.execution.state is RunState.EXITED:
        raise UserError('The program has ended. To keep a recording, set "recordTo".')
    debuggee.recorded.take_in()
    if not debuggee.recorded.store.parts:
        raise UserError(_NOTHING)
    return debuggee.recorded
