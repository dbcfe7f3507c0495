"""Texts that stand in for a missing source.

VS Code selects no frame that it cannot open, and then shows neither variables nor the exception.
"""

import msgspec

from dap_cuda.debuginfo.compiled_texts import CompiledTexts
from dap_cuda.editor.editor import Editor
from dap_cuda.protocol.dap import StackFrame

NOT_FOUND = "not found"


def can_be_opened(frame: StackFrame) -> bool:
    return bool(frame.source and not (frame.source.presentation_hint or frame.presentation_hint))


def with_stand_in(frame: StackFrame, texts: CompiledTexts, editor: Editor) -> StackFrame:
    source = frame.source
    if frame.presentation_hint == "label" or (source and not source.presentation_hint):
        return frame
    line = max(editor.line_in(frame.line), 1) if source else 1
    if source is None:
        name, origin = "no source", "no line information"
        said = [
            f"{frame.name} has no line information.",
            "Build it with -g, and GPU code with -G or -lineinfo.",
            "The frame's menu in Call Stack has Open Disassembly View.",
        ]
    elif source.path:
        name, origin = source.name or "", NOT_FOUND
        said = [
            f"This is line {line} of {name}, which was not found.",
            f"It was built as {source.path}",
            "Type -source and its file or folder in the console. For a kernel",
            "string, that is the Python file.",
        ]
    else:
        name, origin = source.name or "", "changed since the build"
        said = [f"This is line {line} of {name}, which has changed since the build."]
    text = "\n" * (line - 1) + "".join(f"// {each}\n" for each in said)
    return msgspec.structs.replace(
        frame,
        source=texts.stand_in(name, text, origin),
        line=editor.line_out(line),
        column=int(editor.traits.columns_start_at1),
        presentation_hint=None,
    )
