"""A frame's locals, each beside the last line that named it."""

import re

from dap_cuda.editor.editor import Editor
from dap_cuda.inspection.stacks import FrameRef
from dap_cuda.protocol.views import InlineValue, InlineValuesBody
from dap_cuda.session.debuggee import Debuggee
from dap_cuda.sources.compiled_lines import written_line
from dap_cuda.sources.mentions import last_mentions_in_c, last_mentions_in_python

_LONGEST = 40


async def inline_values(debuggee: Debuggee, frame: FrameRef, editor: Editor) -> InlineValuesBody:
    places = debuggee.places
    source = places.locate(frame.file, frame.line).source
    mentions = _mentions(debuggee, frame) if source and frame.level >= 0 else {}
    found = []
    for name, text in (await debuggee.variables.texts(frame) if mentions else {}).items():
        # An address says nothing at a glance, unless it is one that no memory has.
        if name not in mentions or re.match(r"0x[0-9a-f]{5}", text):
            continue
        place = places.locate(frame.file, mentions[name])
        if source and place.source and place.source.path == source.path:
            text = text if len(text) <= _LONGEST else f"{text[:_LONGEST]}…"
            found.append(InlineValue(editor.line_out(place.line), name, text))
    return InlineValuesBody(sorted(found, key=lambda each: each.line), source)


def _mentions(debuggee: Debuggee, frame: FrameRef) -> dict[str, int]:
    if not frame.file.endswith(".py") and (text := debuggee.places.text_of(frame.file)):
        return last_mentions_in_c(text, written_line(frame.line))
    if not (frame.file.endswith(".py") and (path := debuggee.paths.find(frame.file))):
        return {}
    file = debuggee.kernels.index.read(path)
    function = next(iter(file.functions_at(frame.line)), None)
    first = function.lines.start if function else frame.line
    return last_mentions_in_python(file.text, range(first, frame.line + 1))
