"""Whether a write to the GPU's watched memory is a stop for the user."""

from dataclasses import dataclass, replace

from dap_cuda.control.hits import Hits
from dap_cuda.cuda.coordinates import ThreadKey
from dap_cuda.editor.editor import Editor
from dap_cuda.inspection.stop_info import StopInfo
from dap_cuda.launches.changes import Written
from dap_cuda.launches.writes import Writes


@dataclass
class WriteStops:
    writes: Writes
    hits: Hits
    editor: Editor

    async def stop_for(self, written: Written, thread: ThreadKey) -> StopInfo | None:
        info = await self.hits.register([each.logical for each in written.changes], thread)
        if info is None:
            return None
        await self.writes.end_search()
        stopping = [each for each in written.changes if each.logical.user.id in info.breakpoint_ids]
        note = "; ".join(map(str, stopping))
        self.editor.say(sentence := f"{note}, by {written.writer}.")
        self.writes.breakpoints.drop_temporary(info.breakpoint_ids)
        return replace(info, note=note, detail=sentence)
